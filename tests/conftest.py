from pathlib import Path

import pytest

import robench  # noqa: F401 (it sets OpenMP up, which must come before torch)

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout. Tests that need it skip without it."""
    if not SHARED.is_dir():
        pytest.skip("needs real data in ../shared")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def offline(tmp_path_factory):
    """No test downloads, or touches the user's data or cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROBENCH_OFFLINE", "1")
        patch.setenv("ROBENCH_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("ROBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield

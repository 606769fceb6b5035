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

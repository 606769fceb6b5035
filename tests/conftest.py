import os
import shutil
from pathlib import Path

import pytest

import robench  # noqa: F401 (it sets OpenMP up, which must come before torch)

# Parallel test processes share the cores. The tests of threading set their own thread counts.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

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


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        names = ("chromium", "chromium-browser", "google-chrome")
        places = map(shutil.which, (*names, playwright.chromium.executable_path))
        if not (program := next(filter(None, places), None)):
            stop = pytest.fail if os.environ.get("ROBENCH_NEEDS_BROWSER") else pytest.skip
            stop("needs Chromium")
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page on which an error, a dialog or a request beyond its files fails the test."""
    page, trouble = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, trouble.append)
    # Following a link cuts off what is still loading.
    page.on("requestfailed", lambda r: "ABORTED" in r.failure or trouble.append(r.url))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
    yield page
    page.close()
    assert list(map(str, trouble)) == []

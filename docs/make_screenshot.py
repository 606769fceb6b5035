"""Photograph a site's first page: `python docs/make_screenshot.py SITE docs/images/NAME.png`."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright


def main(site: str, picture: str, height: str = "1000") -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": int(height)})
        page.goto((Path(site) / "index.html").resolve().as_uri())
        page.screenshot(path=picture)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The system's Chromium, headless, with no network."""

import shutil
from contextlib import contextmanager

FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]


def program():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def new_page(**options):
    from playwright.sync_api import sync_playwright  # slow to import, and most runs need no browser

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program(), args=FLAGS)
        try:
            yield browser.new_context(offline=True, **options).new_page()
        finally:
            browser.close()

import os
import shutil

import pytest
from web_site import Site


@pytest.fixture
def start_site(cli, dsn, tmp_path):
    """Starts `fastclick serve` on a free loopback port. Its imports may read `site.folder`."""
    sites = []

    def start(*flags, **options):
        sites.append(Site(cli, tmp_path, flags, **options))
        return sites[-1]

    yield start
    for site in sites:
        site.stop()


@pytest.fixture
def site(start_site):
    return start_site()


@pytest.fixture(scope="session")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, site):
    """A signed-in page. A script error, a breach of the content policy or a request to elsewhere fails the test."""
    context = browser.new_context(base_url=site.url)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(site.url) or faults.append(request.url))
    page.goto(f"/login#{site.token}")
    page.wait_for_url("/")
    yield page
    context.close()
    assert not faults

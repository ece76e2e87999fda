from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from support.browser import chromium
from support.seat import Seat

expect.set_options(timeout=30_000)


# Playwright holds the thread's event loop, so it must end before another module's asyncio tests begin.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a link in a new tab. A script error, a broken policy or an outside request fails the test."""
    faults = []
    with ExitStack() as contexts:

        def open_tab(link, place=None, **options):
            page, hub = contexts.enter_context(browser.new_context(**options)).new_page(), link.split("#")[0]
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda request: request.url.startswith(hub) or faults.append(request.url))
            page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
            page.goto(link)
            expect(page.locator("h1")).to_be_visible()
            if place:
                page.goto(f"{hub}#/{place}")
            return page

        yield open_tab
    assert faults == []


@pytest.fixture(params=["desk", "phone"])
def seat(request, visit):
    """Runs a test twice: wide, light and by keyboard alone; then narrow, dark and by touch."""
    return Seat(visit, phone=request.param == "phone")

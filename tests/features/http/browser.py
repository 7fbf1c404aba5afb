"""Headless Chromium, for the tests of the dashboard. `conftest.py` offers the fixtures."""

import pytest

from tests.support.waiting import program

MARKUP = '<img src="x" onerror="document.title=1"><b id="injected">bold</b>'
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    """One for a module and no longer, as Playwright keeps an event loop running that async tests cannot share."""
    from playwright.sync_api import expect, sync_playwright

    path = program("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, api, site):
    """A tab in which no script may raise, break the content policy, or load anything from elsewhere."""
    faults, own = [], (f"{api.url}/", f"blob:{api.url}/")
    with browser.new_context(base_url=api.url) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda line: line.type == "error" and faults.append(line.text))
        tab.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        tab.on("dialog", lambda dialog: dialog.accept())
        yield tab
    assert [each for each in faults if "Failed to load resource" not in str(each)] == []  # a refusal is logged so


def enter(page, site, place="runs"):
    page.goto(site.ask("web.link"))
    page.locator("nav").wait_for()
    page.goto(f"/#/{place}")


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")
    page.locator("nav").wait_for()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def press(within, name):
    button(within, name).click()


def fits(page):
    """Whether the page needs no scrolling sideways."""
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")

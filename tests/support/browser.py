"""Launch the Chromium on PATH with its background network traffic disabled."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from tests.support.servers import UnavailableError

# The headless shell has the same engine but no browser window, which halves the CPU time of a page.
EXECUTABLES = ("chromium-headless-shell", "chromium", "chromium-browser")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Fewer processes, and no optimizing compiler for scripts that run once.
    "--in-process-gpu",
    "--enable-features=NetworkServiceInProcess2",
    "--js-flags=--max-opt=1",
    # Disable the omnibox popup, which starts two renderers per window. This flag replaces Playwright's own, so the
    # second line repeats those of its features that use the network or delay input.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,RenderDocument,"
    "AimEnabled,HttpsUpgrades,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch",
]
DESKTOP = {"viewport": {"width": 1440, "height": 900}}
TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True}


@contextmanager
def launch_chromium():
    if not (path := next(filter(None, map(shutil.which, EXECUTABLES)), None)):
        raise UnavailableError("chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=path, args=FLAGS)) as browser,
    ):
        yield browser


def open_signed_in_page(browser, deployment, role, screen=DESKTOP):
    """Return a page in a new browser context, signed in as `role`."""
    page = browser.new_context(base_url=deployment.url, locale="en-US", timezone_id="UTC", **screen).new_page()
    page.goto("/")
    page.get_by_label("Access token").fill(deployment.tokens.get(role, role))
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Sign out").wait_for()
    return page

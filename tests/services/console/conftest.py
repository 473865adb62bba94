import pytest
from playwright.sync_api import expect

from tests.support.browser import launch_chromium
from tests.support.servers import require_available

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with require_available(launch_chromium()) as instance:
        yield instance


@pytest.fixture(autouse=True)
def _disable_advice_wait(monkeypatch):
    """Disable the wait for pending advice, because no worker runs in this process."""
    monkeypatch.setattr("cholewise_services.console.clinician.WAIT_SECONDS", 0)

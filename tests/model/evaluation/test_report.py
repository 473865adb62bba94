import re

import pytest
from axe_playwright_python.sync_playwright import Axe

from cholewise_model.evaluation.report import render_report
from cholewise_model.evaluation.validation import validate_externally
from cholewise_model.inference.network import load_network
from cholewise_model.tabular.case_table import read_cases
from tests.support.browser import launch_chromium
from tests.support.servers import require_available

CASES = b"""simulated,site,us_murphy,hida,cholecystitis,appendicitis
yes,<i>North</i>,yes,yes,yes,no
yes,<i>North</i>,no,yes,no,no
yes,South,yes,no,yes,no
yes,South,no,no,no,no
"""


def evaluate_table(content):
    network = load_network()
    return validate_externally(network, read_cases(content, network), against=network)


@pytest.fixture(scope="module")
def html():
    return render_report(evaluate_table(CASES))


def test_report_labels_simulation_escapes_text_and_has_no_nan(html):
    assert "<b>Simulated data.</b>" in html
    assert "&lt;i&gt;North" in html
    assert "<i>" not in html
    assert not re.search(r"\b(nan|NaN|None|inf)\b", html)


def test_report_of_real_cases_has_no_simulation_label():
    html = render_report(evaluate_table(b"age\n41\n"))
    assert "simulat" not in html.partition("</style>")[2].lower()


def test_browser_renders_report_under_its_content_security_policy(html, tmp_path):
    (file := tmp_path / "report.html").write_text(html, encoding="utf-8")
    with require_available(launch_chromium()) as browser:
        page, console_messages, requests = browser.new_page(), [], []
        page.on("console", lambda message: console_messages.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        assert (console_messages, requests) == ([], [file.as_uri()])
        assert page.get_by_role("img").count() == 3
        assert page.evaluate("getComputedStyle(document.querySelector('table')).borderCollapse") == "collapse"
        assert page.evaluate(
            "[...document.querySelectorAll('use')].every(use => document.querySelector(use.getAttribute('href')))"
        )
        assert [violation["id"] for violation in Axe().run(page).response["violations"]] == []

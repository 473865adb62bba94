"""Each role's main workflow in a real browser, against a running service."""

from pathlib import Path

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from msgspec import structs
from playwright.sync_api import expect

from cholewise_model.evaluation.field import evaluate_field_test
from cholewise_model.evaluation.field_report import render_field_test
from cholewise_model.evaluation.trial import Link, Selection
from cholewise_services.usecases.access import tokens
from tests.model.evaluation.test_field import generate_records
from tests.support.browser import DESKTOP, TABLET, open_signed_in_page
from tests.support.deployment import Deployment
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient, get_control_id

MARKUP = "<img src=x onerror=alert(1)>"
POSITIVE = f"Gallstones are present {MARKUP}. The gallbladder wall is thickened. Positive sonographic Murphy sign."
RUN_SERIOUS_AXE_RULES = """async () => {
    const isDefault = rule => rule.enabled && !rule.tags.includes("experimental");
    const rules = axe._audit.rules.filter(rule => isDefault(rule) && ["serious", "critical"].includes(rule.impact));
    const runOnly = rules.map(rule => rule.id);
    const options = {runOnly, resultTypes: ["violations"], preload: false, selectors: false};
    return (await axe.run(options)).violations.map(violation => [violation.id, violation.nodes[0].html]);
}"""


@pytest.fixture
def open_console(browser, embedded):
    """Yield a function that opens a signed-in page. A script error or CSP violation fails the test."""
    browser_errors = []

    def sign_in_as(role, screen=DESKTOP):
        page = open_signed_in_page(browser, embedded, role, screen)
        page.on("pageerror", lambda error: browser_errors.append(error.message))
        page.on(
            "console", lambda message: "Content Security Policy" in message.text and browser_errors.append(message.text)
        )
        return page

    yield sign_in_as
    for context in browser.contexts:
        context.close()
    assert browser_errors == []


def admit_patient(embedded, **changes):
    patient = Patient.create(**changes)
    embedded.send(patient.build_registration(), patient.build_temperature(38.6), patient.build_wbc(12.6))
    embedded.wait_until_idle()
    return patient


def list_serious_violations(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    return page.evaluate(RUN_SERIOUS_AXE_RULES)


def assert_usable(page):
    page.wait_for_load_state()
    assert list_serious_violations(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.locator("main img").count() == 0


def select_radio(page, group_name, label):
    group = page.get_by_role("radiogroup", name=group_name, exact=True, include_hidden=True)
    expand_section(group).get_by_label(label, exact=True).check()


def expand_section(locator):
    """Open the collapsed section that contains `locator`, if there is one, and return `locator`."""
    locator.wait_for(state="attached")
    if not locator.is_visible():
        locator.locator("xpath=ancestor::details[1]/summary").click()
    return locator


def click_link(page, link):
    page.get_by_role("link", name=link, exact=True).first.click()


def click_button(page, button):
    """Click `button` once the click guard after a page refresh has expired."""
    page.wait_for_function("() => performance.now() > clickGuardUntil")
    page.get_by_role("button", name=button).click()


def trigger_poll(page):
    """Fire `visibilitychange`, which polls the server immediately."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def list_decisions(embedded, patient):
    entries = embedded.get("auditor", f"/v1/encounters/{embedded.get_encounter_id(patient)}/timeline")["items"]
    details = [entry["detail"] for entry in entries if entry["kind"] == "decision"]
    return [(detail["advised"], detail["choice"], detail["reason"]) for detail in details]


def test_accessibility_check_reports_low_contrast_and_a_missing_label(browser):
    with browser.new_page() as page:
        page.set_content('<html lang="en"><title>Test</title><p style="color: #ccc">Text</p><input>')
        assert [rule for rule, _ in list_serious_violations(page)] == ["color-contrast", "label"]


def test_clinician_enters_findings_accepts_and_overrides_advice(embedded, open_console):
    page = open_console("clinician")
    patient = admit_patient(embedded, name=f"{MARKUP}^ANN")
    row = page.get_by_role("row").filter(has_text=patient.mrn)
    expect(row).to_contain_text("Systemic illness")  # without a reload
    expect(row).to_contain_text(MARKUP)
    assert_usable(page)
    page.wait_for_function("() => performance.now() > clickGuardUntil")
    row.get_by_role("link").click()

    select_radio(page, "Right upper quadrant pain", "Present")
    expand_section(page.get_by_label("Temperature", exact=True)).fill("386")
    click_button(page, "Save findings")
    expect(page.locator("#bedside .problem")).to_contain_text("Temperature cannot be '386'")
    page.get_by_label("Temperature", exact=True).fill("")
    click_button(page, "Save findings")
    step, treatment = page.get_by_role("region", name="Next step"), page.get_by_role("region", name="Treatment")
    expect(step).to_contain_text("whatever the probability")
    click_button(page, "Accept: Ultrasound")
    expect(step).to_contain_text("Accepted: Ultrasound")

    embedded.send(patient.build_ultrasound(POSITIVE))
    trigger_poll(page)
    expect(treatment.locator(".advised")).to_contain_text("Early cholecystectomy")
    expect(page.locator("q").filter(has_text=MARKUP)).to_be_attached()
    treatment.get_by_text("Override").click()
    treatment.get_by_label("Delayed cholecystectomy").check()
    treatment.get_by_label("Reason").select_option(label="Patient's preference")
    treatment.get_by_label("Note").fill(MARKUP)
    assert_usable(page)
    click_button(page, "Record")
    expect(treatment).to_contain_text(f"Patient's preference: {MARKUP}")
    assert page.locator("main img").count() == 0
    assert list_decisions(embedded, patient) == [
        ("ultrasound", "ultrasound", None),
        ("early_cholecystectomy", "delayed_cholecystectomy", MARKUP),
    ]
    page.mouse.wheel(0, 2000)
    page.wait_for_function("() => scrollY > 200")
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport()


def test_update_is_deferred_while_typing_and_preserves_input(embedded, open_console):
    patient, page = admit_patient(embedded), open_console("clinician", TABLET)
    page.get_by_label("MRN or visit number").fill(patient.visit)
    page.keyboard.press("Enter")
    select_radio(page, "Guarding", "Present")
    treatment = page.get_by_role("region", name="Treatment")
    treatment.get_by_text("Override").click()
    treatment.get_by_label("Note").fill("Half a thought")
    embedded.send(patient.build_ultrasound(POSITIVE))
    trigger_poll(page)
    expect(page.get_by_text("This encounter has changed")).to_be_visible()
    expect(treatment.locator(".advised")).to_contain_text("Observe")
    assert_usable(page)

    click_button(page, "Show the update")
    expect(treatment.locator(".advised")).to_contain_text("Early cholecystectomy")
    expect(treatment.get_by_label("Note")).to_have_value("Half a thought")
    expect(page.get_by_role("radiogroup", name="Guarding").get_by_label("Present")).to_be_checked()
    expect(page.get_by_text("Not saved yet")).to_be_visible()

    select_radio(page, "Rigidity", "Present")
    select_radio(page, "Unfit for surgery", "Absent")
    click_button(page, "Save findings")
    expect(page.get_by_text("Peritonitis", exact=True)).to_be_in_viewport()
    expect(treatment.get_by_label("Note")).to_have_value("Half a thought")


def test_report_updates_the_form_while_a_finding_is_unsaved(embedded, open_console):
    patient, page = admit_patient(embedded, name="UNSAVED^ANN"), open_console("clinician")
    page.get_by_label("MRN or visit number").fill("unsaved")
    page.keyboard.press("Enter")
    click_link(page, "UNSAVED, ANN")
    page.go_back()  # a page that needs a resubmission fails here
    click_link(page, "UNSAVED, ANN")
    temperature = expand_section(page.get_by_label("Temperature", exact=True))
    temperature.fill("39")
    embedded.send(patient.build_ultrasound(POSITIVE))
    trigger_poll(page)
    expect(page.locator("#field-us_gallstones input:checked")).to_have_value("present")
    page.keyboard.type(",4")
    select_radio(page, "Stones on ultrasound", "Absent")
    click_button(page, "Save findings")
    expect(page.get_by_text("Bedside entries and corrections (2)")).to_be_visible()
    evidence = embedded.get_recommendation(embedded.get_encounter_id(patient))["evidence"]
    assert (evidence["temperature"]["value"], evidence["us_gallstones"]["value"]) == (39.4, "absent")


def test_two_physicians_work_on_one_encounter_on_postgresql(browser, postgres, tmp_path):
    with Deployment(tmp_path, postgres.create_migrated_database(), model="biliary") as deployment:
        with open_in_process_service(deployment.data_dir, deployment.database_url) as service:
            token = service.call(tokens.create_token, "Dr B", "clinician", 1)
        patient = admit_patient(deployment)
        first, second = (open_signed_in_page(browser, deployment, role, TABLET) for role in ("clinician", token))
        first.route("**/marker", lambda route: route.abort())  # so that this page goes stale
        for page in (first, second):
            page.goto(f"/console/encounters/{deployment.get_encounter_id(patient)}")
        select_radio(first, "Rigidity", "Absent")
        expand_section(first.get_by_label("Temperature", exact=True)).fill("41")
        select_radio(second, "Rigidity", "Present")
        expand_section(second.get_by_label("Temperature", exact=True)).fill("39,2")
        click_button(second, "Save findings")
        expect(second.get_by_role("region", name="Urgency")).to_contain_text("Immediate")

        click_button(first, "Save findings")
        expect(first.locator("#bedside .problem")).to_contain_text("Rigidity is now present (bedside: Dr B)")
        expect(first.get_by_label("Temperature", exact=True)).to_have_value("41")
        expect(first.locator("#field-rigidity")).to_contain_class("changed")
        assert_usable(first)
        select_radio(first, "Rigidity", "Present")
        click_button(first, "Save findings")
        first.get_by_text("Bedside entries and corrections (3)").click()
        entry = first.get_by_role("listitem", name="Temperature 41 °C")
        entry.get_by_text("Correct", exact=True).click()
        entry.get_by_label("Right value").fill("37")
        assert_usable(first)
        click_button(first, "Save the correction")
        expect(entry).to_contain_text("Corrected to 37 °C by test clinician")
        expect(first.get_by_role("region", name="Known so far")).to_contain_text("39.2 °C")

        expect(second.locator("#entries")).to_contain_text("Corrected to 37 °C")
        for page in (first, second):
            page.wait_for_function("() => performance.now() > clickGuardUntil")
            page.locator("#accept-treatment").click()
            expect(page.locator("#accept-treatment")).to_have_count(0)
        expect(second.get_by_role("region", name="Treatment").locator(".done")).to_contain_text(
            ["test clinician", "Dr B"]
        )
        assert len(list_decisions(deployment, patient)) == 2
        for page in (first, second):
            page.context.close()


def test_clinician_uses_what_if_and_lab_test(open_console):
    page = open_console("clinician", TABLET)
    click_link(page, "What-if")
    select_radio(page, "Right upper quadrant pain", "Present")
    expect(page.locator("#gist")).to_contain_text("Ultrasound")
    assert_usable(page)
    page.get_by_label("Age", exact=True).fill("400")
    page.keyboard.press("Tab")
    expect(page.get_by_text("Age cannot be '400'")).to_be_visible()
    expect(page.locator("#answer")).to_be_hidden()  # the advice for the previous input is hidden

    click_link(page, "Lab test")
    click_link(page, "The same woman, after ultrasound")
    page.get_by_label("Chance of acute cholecystitis").fill("70")
    page.get_by_label("HIDA scan").check()
    page.get_by_label("Observe").check()
    assert_usable(page)
    click_button(page, "Commit")
    expect(page.get_by_role("region", name="Comparison")).to_contain_text("70%81%")


def test_page_redirects_to_sign_in_when_session_ends(embedded, open_console):
    page = open_console("clinician")
    page.goto(f"/console/encounters/{embedded.get_encounter_id(admit_patient(embedded))}")
    select_radio(page, "Guarding", "Present")
    page.context.clear_cookies()
    trigger_poll(page)
    expect(page.get_by_label("Access token")).to_be_visible()
    assert_usable(page)
    page.get_by_label("Access token").fill(embedded.tokens["clinician"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Bedside findings")).to_be_visible()


def test_auditor_records_outcome_reviews_overrides_and_verifies_audit_log(embedded, open_console):
    patient, other = admit_patient(embedded, name="AUDITED^ANN"), admit_patient(embedded)
    encounter_id = embedded.get_encounter_id(patient)
    embedded.get_recommendation(encounter_id)
    embedded.post("clinician", f"/v1/encounters/{encounter_id}/decisions", {"treatment": "drainage", "reason": MARKUP})
    page = open_console("auditor")
    row = page.get_by_role("row").filter(has_text=f"MRN {patient.mrn}")

    row.get_by_role("link").click()
    select_radio(page, "Source", "Pathology")
    select_radio(page, "Cholecystitis", "Present")
    assert_usable(page)
    click_button(page, "Record the outcome")
    expect(page.get_by_text("The outcome was recorded")).to_be_visible()

    click_link(page, "Advice and choices")
    click_link(page, "Overrides only")
    expect(row).to_contain_text(MARKUP)
    expect(page.get_by_text(f"MRN {other.mrn}")).to_have_count(0)
    assert_usable(page)
    row.get_by_role("link").click()
    expect(page.get_by_role("region", name="Timeline")).to_contain_text("Cholecystitis present")
    click_link(page, "Its audit trail")
    expect(page.get_by_role("cell", name="decision.recorded")).to_be_visible()
    assert_usable(page)
    click_button(page, "Verify the trail")
    expect(page.get_by_role("heading", level=1)).to_have_text("The trail is whole")

    click_link(page, "Evaluation")
    with page.expect_download() as download:
        click_button(page, "Download")
    exported = Path(download.value.path()).read_text()
    assert "drainage" in exported
    assert "AUDITED" not in exported
    with page.expect_popup(timeout=90_000) as report:
        click_button(page, "Open the report")
    expect(report.value.locator("body")).to_contain_text("adjudicated", ignore_case=True)
    assert report.value.evaluate("document.styleSheets[0].cssRules.length") > 0


def test_analyst_traces_problem_to_message_and_replays_it(embedded, open_console):
    patient = admit_patient(embedded)
    invalid_message = patient.build_wbc("plenty", at="0930")
    embedded.send(invalid_message, patient.build_result(f"ODD1^{MARKUP}^L", 3, at="0940"))
    page = open_console("admin")
    expect(page.get_by_role("region", name="Senders")).to_contain_text("LAB")
    assert_usable(page)
    click_link(page, "Unmapped codes")
    expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
    click_link(page, "Problems")
    assert_usable(page)
    click_link(page, get_control_id(invalid_message))
    expect(page.locator("pre")).to_contain_text("|plenty|")
    click_button(page, "Replay this message")
    expect(page.get_by_text("Messages mapped again: 1.")).to_be_visible()
    click_link(page, "Messages")
    page.get_by_label("Visit number").fill(patient.visit)
    page.keyboard.press("Enter")
    expect(page.get_by_role("row")).to_have_count(6)
    assert_usable(page)


def test_single_report_chart_has_same_width_as_paired_chart(browser):
    paired = list(generate_records(1, size=20))
    undecided = [structs.replace(record, test=Link("served_no_decision")) for record in paired]
    widths = []
    with browser.new_page(**DESKTOP) as page:
        for records, expected_count in ((paired, 1), (undecided, 0)):
            page.set_content(render_field_test(evaluate_field_test(records, Selection())))
            assert page.get_by_role("img", name="Adherence over time").count() == expected_count
            widths.append(page.get_by_role("img", name="What became of").bounding_box()["width"])
    assert widths[1] == pytest.approx(widths[0], abs=1)

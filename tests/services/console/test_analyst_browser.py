"""The analyst's day in a real browser, against a running service."""

from playwright.sync_api import expect

from cholewise_services.hl7.client import MllpClient
from tests.services.console.test_browser import MARKUP, assert_usable, click_button, click_link
from tests.support.browser import TABLET, open_signed_in_page
from tests.support.messages import Patient, get_control_id


def test_analyst_clears_problems_maps_a_code_and_finds_its_message(browser, embedded):
    patient = Patient.create()
    local_result = patient.build_result(f"LK7^{MARKUP}^L", 14, "10*3/uL", at="0940")
    held_result = patient.copy_with(born="19500101").build_temperature(39, order="T")
    embedded.send(patient.build_registration(), patient.build_wbc("plenty"), local_result, held_result)
    with MllpClient("127.0.0.1", embedded.mllp_port) as client:
        assert b"MSA|AR|" in client.send(patient.build_wbc(9).replace(b"ORU^R01", b""))
    embedded.wait_until_idle()
    page = open_signed_in_page(browser, embedded, "admin", TABLET)
    assert_usable(page)

    click_link(page, "Problems")
    expect(page.get_by_role("heading", name="Problems: 3 open")).to_be_visible()
    expect(page.get_by_role("row", name="Rejected")).to_contain_text("Sent from 127.0.0.1")
    expect(page.get_by_role("row", name="Held")).to_contain_text("sent 1950-01-01, registered 1984-06-12")
    page.get_by_role("row", name="Rejected").get_by_text("Dismiss").click()
    assert_usable(page)
    embedded.send(patient.build_temperature(39, order="T", issued="1000"))
    click_button(page, "Reported to the sender")
    expect(page.get_by_role("heading", name="Problems: 1 open")).to_be_visible()

    click_link(page, "Unmapped codes")
    expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
    click_link(page, "Map LK7")
    page.get_by_label("Means").select_option("wbc")
    click_button(page, "Preview")
    expect(page.get_by_role("region", name="Preview")).to_contain_text("wbc 14.0 (final)")
    assert_usable(page)
    click_button(page, "Save LK7 as wbc")
    assert_usable(page)
    page.get_by_label("I understand").check()
    page.get_by_role("button", name="Replay every message").dblclick()
    expect(page.get_by_text("Observations added: 1.")).to_be_visible()

    click_link(page, "Messages")
    page.get_by_label("MRN").fill(patient.mrn)
    page.get_by_label("Code").fill("LK7")
    click_button(page, "Find")
    expect(page.get_by_role("row")).to_have_count(2)
    assert_usable(page)
    click_link(page, get_control_id(local_result))
    expect(page.locator("pre")).to_contain_text("LK7^")
    page.go_back()
    expect(page.get_by_label("MRN")).to_have_value(patient.mrn)
    page.context.close()

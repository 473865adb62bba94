"""An auditor's way from a record number to the visits, their readers and a withdrawn outcome."""

import re

import pytest
from playwright.sync_api import expect

from tests.services.console.test_browser import assert_usable, click_button, click_link, select_radio
from tests.support.browser import TABLET, open_signed_in_page
from tests.support.messages import Patient


@pytest.fixture
def page(browser, embedded):
    page = open_signed_in_page(browser, embedded, "auditor", TABLET)
    yield page
    page.context.close()


def test_retired_mrn_leads_to_every_visit_and_to_a_withdrawal(embedded, page):
    retired, survivor = Patient.create(), Patient.create()
    embedded.send(retired.build_registration(), retired.build_temperature(38.6), retired.build_wbc(12.6))
    embedded.wait_until_idle()
    encounter_id = embedded.get_encounter_id(retired)
    embedded.get_recommendation(encounter_id)
    embedded.post("auditor", f"/v1/encounters/{encounter_id}/outcome", {"source": "pathology", "recurrence": True})
    embedded.send(retired.build_order("79103-8^CT^LN", number="1"), retired.build_discharge())
    embedded.send(
        survivor.build_registration("20260310080000", "COUGH"), survivor.build_identity_change("A40", retired)
    )
    embedded.wait_until_idle()

    page.get_by_role("search").get_by_role("textbox").fill(retired.mrn)
    click_button(page, "Find")
    page.get_by_role("row").filter(has_text=survivor.visit).get_by_role("link").click()
    visits = page.get_by_role("region", name="Visits")
    expect(visits.get_by_role("row")).to_contain_text(["Visit", "Not enrolled", "Enrolled"])
    expect(page.get_by_text(f"merged MRN {retired.mrn}")).to_be_visible()
    expect(page.get_by_role("region", name="Readers")).to_contain_text("advice.served")
    assert_usable(page)

    visits.get_by_role("link", name="Outcome").last.click()
    select_radio(page, "Source", "Review")
    select_radio(page, "Recurrence", "No")
    page.get_by_role("button", name="Record the outcome").dblclick()
    expect(page.get_by_text("does not change recurrence")).to_be_visible()
    entries = page.get_by_role("region", name="Outcome entries").get_by_role("row")
    expect(entries).to_have_count(3)
    entries.last.get_by_text("Withdraw", exact=True).click()
    entries.last.get_by_label("Reason").fill("Wrong patient")
    assert_usable(page)
    click_button(page, "Withdraw this entry")
    expect(entries.last).to_contain_text("Withdrawn")
    expect(page.get_by_text("Source: Review")).to_be_visible()

    click_link(page, "Every visit of this patient")
    visits.get_by_role("link", name="Timeline").last.click()
    expect(page.get_by_role("region", name="Timeline")).to_contain_text(
        re.compile("Withdraws entry .*Wrong patient", re.S)
    )
    assert_usable(page)

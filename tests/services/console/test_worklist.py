"""The triage worklist and the patient search."""

import re
from html import unescape

import pytest

from cholewise_store.search_text import normalize_search_text
from tests.services.console.client import ConsoleClient, extract_text
from tests.services.console.test_pages import enable_silent_mode
from tests.support.messages import Patient, expand_timestamp


def list_mrns(page):
    return re.findall(r"MRN (\w+)</span>", page.text)


def admit_department(service):
    """Admit, in this order, an immediate child, an urgent patient and a routine one. Return their MRNs."""
    mrns = []
    for time, name, born, location, findings in (
        ("0700", "MOSS^CY", "20160101", "ED^3", {"rigidity": "present"}),
        ("0800", "ZANE^BO", "19700102", "EDOBS^1", {"temperature": 39, "wbc": 18, "gallbladder_absent": "present"}),
        ("0900", "ABEL^AL", "19900101", "ED^1", {"temperature": 37}),
    ):
        patient = Patient.create(name=name, born=born)
        service.send(patient.build_adt("A04", "PV2|||^ABD PAIN", sent=time, f3=location, f44=expand_timestamp(time)))
        service.enter_findings(patient, findings)
        mrns.append(patient.mrn)
    service.compute_pending_advice()
    return mrns


def test_worklist_sorts_filters_and_counts(each_service):
    immediate, urgent, routine = admit_department(each_service)
    client = ConsoleClient(each_service, "clinician")
    for query, expected in {
        "": [immediate, urgent, routine],
        "sort=newest": [routine, urgent, immediate],
        "sort=oldest": [immediate, urgent, routine],
        "sort=name": [routine, immediate, urgent],
        "sort=location": [routine, immediate, urgent],
        "urgency=urgent": [urgent],
        "unit=ED": [immediate, routine],
        "unit=ED&urgency=urgent": [],
        "page=99": [immediate, urgent, routine],
    }.items():
        assert list_mrns(client.get(f"/worklist?{query}")) == expected, query
    text = extract_text(client.home)
    assert "All 3 Immediate 1 Urgent 1 Routine 1" in text
    assert "Immediate Peritonitis" in text
    assert "Urgent Systemic illness" in text


def test_deteriorating_patient_moves_to_first_page_and_stays_while_reassessed(service):
    first, *others = [Patient.create() for _ in range(76)]
    service.send(first.build_registration("0700"), *(item.build_registration() for item in others), together=True)
    service.compute_pending_advice()
    client = ConsoleClient(service, "clinician")
    assert first.mrn not in list_mrns(client.home)
    service.enter_findings(first, {"rigidity": "present"})
    service.compute_pending_advice()
    service.send(first.build_wbc(20))
    page = client.get("/worklist")
    assert list_mrns(page)[0] == first.mrn
    assert "Patients 1–50 of 76" in extract_text(page)
    second_page = client.get("/worklist" + unescape(re.search(r'href="([^"]*)">Next page', page.text)[1]))
    assert sorted(list_mrns(page) + list_mrns(second_page)) == sorted(item.mrn for item in (first, *others))


def test_silent_mode_reveals_no_urgency_by_order_filter_or_count(service):
    mrns = admit_department(service)
    enable_silent_mode(service)
    client = ConsoleClient(service, "clinician")
    for query in ("", "sort=urgency", "urgency=immediate"):
        page = client.get(f"/worklist?{query}")
        assert list_mrns(page) == mrns[::-1]
        assert not re.search("immediate|urgent|routine|peritonitis", page.text, re.IGNORECASE)


def test_search_matches_part_of_name_or_number_in_any_case(each_service):
    patient = Patient("AB0077123", "VX-555001", name="O'NÉILL-GROSS^Zoë")
    each_service.send(patient.build_registration(), Patient("X1", "X2").build_registration(complaint="COUGH"))
    client = ConsoleClient(each_service, "clinician")
    for text in ("o'néill", "ONEILL", "gross", "zoe oneil", "Groß, ZOË", "7123", "ab0077123", "vx-555", "555001"):
        assert list_mrns(client.post("/search", number=text)) == [patient.mrn], text
    for text in ("%", "_", "zoe example"):
        assert list_mrns(client.post("/search", number=text)) == [], text
    assert list_mrns(client.post("/search", number="example")) == ["X1"]
    each_service.send(patient.copy_with(name="MARRIED^ZOE").build_adt("A08", sent="0900"))
    assert list_mrns(client.post("/search", number="married")) == [patient.mrn]


def test_search_result_is_a_get_whose_url_is_useless_to_another_session(service):
    service.send(Patient("MRN7701", "VISIT7702", name="UNUSUAL^NAME").build_registration())
    client = ConsoleClient(service, "clinician")
    page = client.post("/search", number="unusual")
    assert page.request.method == "GET"
    assert "unusual" not in str(page.url)
    assert list_mrns(client.http.get(page.url)) == ["MRN7701"]
    assert list_mrns(ConsoleClient(service, "clinician", "a colleague").http.get(page.url)) == []


@pytest.mark.parametrize(("text", "expected"), [("DOE,JANE", "doe jane"), ("ＡＢ１ - 李", "ab1 李"), ("%_", "")])
def test_search_text_is_normalized(text, expected):
    assert normalize_search_text(text) == expected

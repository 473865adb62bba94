import pytest

from cholewise_model.evidence.observations import Diagnosis, Enrollment, Procedure, Result, Visit
from cholewise_services.terminology.mapped_message import Address
from cholewise_services.terminology.site_file import Site
from tests.services.hl7.builders import (
    PID,
    PV1,
    US,
    WBC,
    build_message,
    build_obr,
    build_obx,
    build_segment,
    list_observations,
    map_raw,
    map_values,
)

COUNT = build_obr(), build_obx(WBC, "9", "K/uL")


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ("7", ("GENERAL", "7")),
        ("999^^^SSA^SS~007^^^EAST^MR", ("EAST", "007")),
        ("7^^^&2.999.1&ISO", ("GENERAL", "7")),
        ("8^^^EAST^MR~7^^^gh^MR", ("GENERAL", "7")),
    ],
)
def test_patient_id_is_the_mrn_under_its_canonical_authority(ids, expected):
    [address] = map_raw(
        build_message(patient_segments=[f"PID|||{ids}"]), Site("authorities: {GENERAL: [GH, 2.999.1]}")
    ).addresses
    assert (address.authority, address.mrn) == expected


@pytest.mark.parametrize("pid", ["PID|1", 'PID|||""', f"PID|||{'9' * 201}", f"PID|||{'9' * 9000}", "PID|||1\x002"])
def test_results_under_an_invalid_id_are_not_assigned_to_the_previous_patient(pid):
    mapped = map_raw(build_message(pid, *COUNT))
    assert not mapped.observations
    assert mapped.problems


@pytest.mark.parametrize("name", ["PID", "pid", " PID"])
def test_results_are_assigned_to_the_preceding_pid(name):
    observations = map_raw(
        build_message(*COUNT, f"{name}|2||2", build_obr(), build_obx(WBC, "20", "K/uL"))
    ).observations
    assert [
        (address.mrn, address.visit, observation.findings["wbc"].value) for address, observation in observations
    ] == [("1", "V1", 9), ("2", "", 20)]


@pytest.mark.parametrize(
    ("sent", "observed", "expected"),
    [
        ("202603020900", "202603020800", "2026-03-02T14:00:00.000000Z"),
        ("202603020900+0530", "202603020800", "2026-03-02T02:30:00.000000Z"),
        ("202603020900", "20260302080001.25-0330", "2026-03-02T11:30:01.250000Z"),
        ("202607020900", "2026070208", "2026-07-02T13:00:00.000000Z"),
        ("202603020900", "2026-03-02T08:00:00Z", "2026-03-02T08:00:00.000000Z"),
    ],
)
def test_time_zone_precedence_is_field_then_msh7_then_site_file(sent, observed, expected):
    raw = build_message(build_obr(f7=observed), COUNT[1], sent=sent)
    assert list_observations(raw, Result, Site("time_zone: America/Chicago"))[0].observed_at == expected


@pytest.mark.parametrize(
    ("event", "discharged_at", "cancelled"),
    [("A04", None, False), ("A03", "2026-03-02T09:00:00.000000Z", None), ("A13", "", None), ("A11", None, True)],
)
def test_adt_event_sets_only_its_own_visit_fields(event, discharged_at, cancelled):
    [visit] = list_observations(build_message(kind=f"ADT^{event}"), Visit)
    assert (visit.discharged_at, visit.cancelled) == (discharged_at, cancelled)


@pytest.mark.parametrize(
    ("event", "mrg", "old", "new", "merge"),
    [
        *((event, "2", ("2",), ("1",), True) for event in ("A18", "A34", "A40")),
        ("A47", "2^^^GENERAL^MR", ("2",), ("1",), False),
        ("A41", "||A0", ("1", "", "A0"), ("1", "", "A1"), True),
        ("A49", "1||A0", ("1", "", "A0"), ("1", "", "A1"), False),
        ("A42", "||||V0", ("1", "V0"), ("1", "V1"), True),
        ("A50", "1||||V0", ("1", "V0"), ("1", "V1"), False),
        ("A44", "2||A1", ("2", "", "A1"), ("1", "", "A1"), False),
        ("A45", "2||||V1", ("2", "V1"), ("1", "V1", "A1"), False),
    ],
)
def test_identity_events_renumber_only_their_own_level(event, mrg, old, new, merge):
    mapped = map_raw(
        build_message(kind=f"ADT^{event}", patient_segments=[build_segment("PID", f3="1", f18="A1"), f"MRG|{mrg}", PV1])
    )
    [change] = mapped.identity_changes
    assert (change.old, change.new, change.merge) == (Address("GENERAL", *old), Address("GENERAL", *new), merge)
    assert not mapped.observations


@pytest.mark.parametrize(("event", "mrg"), [("A40", "1"), ("A40", ""), ("A42", "2"), ("A41", "2"), ("A47", "2^^^^SS")])
def test_a_self_merge_or_one_without_its_prior_number_changes_nothing(event, mrg):
    assert not map_raw(build_message(f"MRG|{mrg}", kind=f"ADT^{event}")).identity_changes


@pytest.mark.parametrize(
    ("complaints", "enrolls", "ruq"),
    [
        (
            "ABD PAIN|^Abdominal pain|R10.84^^I10|21522001^^SCT|abd. pain x 2 days|pain, abdominal|r/o appendicitis",
            1,
            0,
        ),
        ("no fever, abd pain|denies chest pain but has belly pain|3 day history of epigastric pain|RLQ pain", 1, 0),
        ("abd pain, denies RUQ pain|N/V/abd pain|abd pain, no fever or vomiting|stomach ache", 1, 0),
        ("Non-specific abdominal pain|no appetite and abd pain|history of abdominal pain|+n/v - abd pain", 1, 0),
        ("non-radiating abdominal pain|NON TRAUMATIC ABD PAIN", 1, 0),
        ("non-abdominal pain|non-acute abdomen", 0, 0),
        ("RUQ PAIN|R10.11^^I10|right upper quadrant abdominal pain|pain in the RUQ|Abdominal pain, RUQ", 1, 1),
        ("denies abdominal pain|chest pain, no abd pain|denies fever, vomiting, abd pain|abdominal pain: denied", 0, 0),
        ("no fever, vomiting or abdominal pain|chest pain|R10.2^Pelvic pain^I10|hx of gallstones|lab pain", 0, 0),
        ("right upper arm pain|chest pain, abdomen soft|back pain, abd non tender|no RUQ pain|+cough -abd pain", 0, 0),
    ],
)
def test_complaint_enrolls_unless_negated(complaints, enrolls, ruq):
    for complaint in complaints.split("|"):
        for raw in (
            build_message(f"PV2|||{complaint}", kind="ADT^A04"),
            build_message(f"DG1|1||{complaint}|||W", kind="ADT^A08"),
            build_message(build_obx("8661-1^Chief complaint^LN", complaint, kind="CWE"), kind="ADT^A04"),
            build_message(build_obr(US, f31=complaint), kind="ORM^O01"),
        ):
            assert len(list_observations(raw, Enrollment)) == enrolls, complaint
            assert (map_values(raw).get("ruq_pain") == "present") == ruq, complaint


def test_site_file_can_enroll_everyone_or_by_local_phrases():
    assert [
        observation.by
        for observation in list_observations(build_message(*COUNT), Enrollment, Site("enrollment: {everyone: yes}"))
    ] == ["site"]
    assert list_observations(
        build_message("PV2|||Bauchweh", kind="ADT^A04"), Enrollment, Site("enrollment: {phrases: [bauchweh]}")
    )


def test_a_final_diagnosis_is_an_outcome_and_never_evidence():
    raw = build_message("DG1|1||K81.0^^I10|||F", "DG1|2||R10.11^^I10|||F", "DG1|3||I10^^I10", kind="ADT^A03")
    [outcome] = list_observations(raw, Diagnosis)
    assert [disease for disease, present in outcome.diseases.items() if present] == ["cholecystitis"]
    assert not map_values(raw)
    assert not list_observations(raw, Enrollment)


def test_unknown_diagnosis_code_excludes_no_disease():
    assert not list_observations(build_message("DG1|1||575.0^^I9|||F", kind="ADT^A03"), Diagnosis)


def test_cholecystectomy_before_admission_maps_to_history_not_a_procedure():
    patient_segments = PID, build_segment("PV1", f19="V1", f44="202603020700")
    past, present = (
        build_message(f"PR1|1||47562^^C4||{day}", kind="ADT^A08", patient_segments=patient_segments)
        for day in ("2019", "20260302")
    )
    assert map_values(past) == {"gallbladder_absent": "present"}
    assert (len(list_observations(past, Procedure)), len(list_observations(present, Procedure))) == (0, 1)


@pytest.mark.parametrize("event", ["A39", "A40", "A46", "A47"])
@pytest.mark.parametrize(
    ("pid", "mrg", "expected_prior"),
    [
        ("PID||E1|1^^^^MR", "MRG||||E2", None),
        ("PID|||1^^^^MR~P1^^^^PI", "MRG|P2^^^^PI", None),
        ("PID|||1", "MRG|P2^^^^PI", None),
        ("PID|||1^^^^MR~P1", "MRG|P2", None),
        ("PID||E1", "MRG|2", None),
        ("PID|||1^^^^MR~P1^^^^PI", "MRG|P2^^^^PI~2^^^^MRN", "2"),
        ("PID|||P1^^^^PI", "MRG|2^^^^MR~P2^^^^PI", "P2"),
        ("PID||E1", "MRG|2|||E2", "E2"),
    ],
)
def test_prior_number_pairs_with_the_same_field_and_type(event, pid, mrg, expected_prior):
    mapped = map_raw(build_message(kind=f"ADT^{event}", patient_segments=[pid, mrg]))
    assert [change.old.mrn for change in mapped.identity_changes] == ([expected_prior] if expected_prior else [])
    assert [problem.code for problem in mapped.problems] == ([] if expected_prior else ["bad_merge"])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        *(({"f7": text}, "") for text in ("19000101", "19100101", "19200101", "18991230", "19111111", "99999999")),
        *(({"f7": text}, "1980") for text in ("19800000", "198000", "19809999", "1980-00-00", "19800000000000")),
        ({"f7": "19800700"}, "1980-07"),
        *(({"f7": text}, "") for text in ("19700101", "19700101000000", "19691231190000")),
        ({"f7": "19700102"}, "1970-01-02"),
        ({"f7": "19230405"}, "1923-04-05"),
        ({"f7": "19750101", "f5": "UNIDENTIFIED^FEMALE"}, ""),
        ({"f7": "19750101", "f5": "DOE^JOHN"}, ""),
        ({"f7": "19800101", "f5": "ZZUNK^FEMALE"}, ""),
        ({"f7": "19800101", "f5": "DOE^MARGARET"}, "1980-01-01"),
        ({"f7": "19750101", "f31": "Y"}, ""),
        ({"f7": "19700505", "f32": "UD"}, ""),
    ],
)
def test_placeholder_birth_date_is_a_problem_and_a_partial_one_keeps_its_precision(fields, expected):
    mapped = map_raw(build_message(kind="ADT^A04", patient_segments=[build_segment("PID", f3="1", **fields), PV1]))
    assert (mapped.addresses[0].birth_date, bool(mapped.problems)) == (expected, not expected)


@pytest.mark.parametrize(
    ("value", "status", "expected"),
    [
        ("F", "F", "female"),
        ("LA3-6^^LN", "F", "female"),
        ("1^Male^L", "F", "male"),
        ("UNK", "F", None),
        ("F", "W", None),
    ],
)
def test_sex_assigned_at_birth_is_a_finding(value, status, expected):
    assert map_values(build_message(build_obx("76689-9^^LN", value, status=status, kind="CWE"))).get("sex") == expected


@pytest.mark.parametrize(
    ("name", "expected"), [("SMITH\\T\\JONES^ANN", "SMITH&JONES, ANN"), ("VAN DAM&VAN&DAM^ANN", "VAN DAM, ANN")]
)
def test_only_an_unescaped_ampersand_ends_the_surname(name, expected):
    mapped = map_raw(build_message(kind="ADT^A04", patient_segments=[build_segment("PID", f3="1", f5=name), PV1]))
    assert mapped.addresses[0].name == expected

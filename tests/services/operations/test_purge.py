import random
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from sqlalchemy import select

from cholewise_model.clock import format_timestamp
from cholewise_services.fieldtest.vocabulary import Outcome
from cholewise_services.operations import purge, retention
from cholewise_services.operations.purge import PurgeCounts, PurgePlan
from cholewise_services.usecases.audit import outcomes
from cholewise_services.usecases.clinical import advice, bedside
from cholewise_services.usecases.feed import replays
from cholewise_services.usecases.feed.status import read_status
from cholewise_store import schema
from cholewise_store.erasure import erase_deleted_rows
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient


class FakeClock:
    def __init__(self):
        self.now = datetime(2026, 3, 3, tzinfo=UTC)

    def __call__(self):
        return format_timestamp(self.now)

    def advance_days(self, days):
        self.now += timedelta(days=days)


@pytest.fixture(autouse=True)
def _disable_pauses(monkeypatch):
    monkeypatch.setattr(purge, "MIN_PAUSE_SECONDS", 0)


@pytest.fixture
def service(tmp_path):
    with open_in_process_service(tmp_path, clock=FakeClock()) as opened_service:
        yield opened_service


@pytest.fixture
def each_service(tmp_path, database_url):
    with open_in_process_service(tmp_path, database_url, clock=FakeClock()) as opened_service:
        yield opened_service


def build_unenrolled_visit(patient):
    return [patient.build_registration(complaint="SPRAINED ANKLE"), patient.build_wbc("7.1")]


def build_appointment(patient):
    """Return a message that identifies `patient` but maps to no observation."""
    return patient.build_message("SIU^S12", sent="0700", sender="SCHEDULING")


def plan_purge_after_one_year(service):
    service.database.clock.advance_days(365)
    return PurgePlan(service.database, 90)


def dump_tables(service):
    with service.database.read() as snapshot:
        return repr([snapshot.execute(select(table)).all() for table in schema.metadata.tables.values()])


def test_purge_deletes_unenrolled_patient_from_every_table_and_retains_others(each_service):
    service, enrolled = each_service, Patient.create()
    purged = Patient("GONE1", "GONEV", name="GONE^PATIENT")
    alias = purged.copy_with(mrn="GONE2", visit="GONEW")
    service.send(
        enrolled.build_registration(),
        enrolled.build_wbc("14.2"),
        build_appointment(enrolled),
        b"MSH|^~\\&|A|B|||||MFN^M02|9|P|2.5",
    )
    service.send(
        *build_unenrolled_visit(purged),
        *build_unenrolled_visit(alias),
        purged.build_identity_change("A40", alias),
        purged.build_wbc("GONE"),
        build_appointment(purged),
    )
    service.send(build_appointment(Patient("GONE3")), Patient("GONE4").build_wbc("5"))
    service.context.intake.reject_frame(b"", "GONE is no header", "test")
    service.enter_findings(purged, {"temperature": 37})
    assert (
        service.call(advice.serve_advice, service.get_encounter_id(purged), "api").recommendation.status
        == "not_enrolled"
    )
    before, plan = service.get_recommendation(enrolled), plan_purge_after_one_year(service)
    assert "GONE" in dump_tables(service)

    assert (
        plan.delete_records("test")
        == plan.purgeable_counts
        == PurgeCounts(patients=4, encounters=2, messages=10, rejections=1)
    )

    assert "GONE" not in dump_tables(service)
    assert service.verify_audit_log().broken is None
    status = read_status(service.database)
    assert status.messages == service.count_rows(schema.messages) == 3
    assert {item.sender: item.messages for item in status.senders if item.messages} == dict.fromkeys(
        ("ADT@GENERAL", "LAB@GENERAL", "SCHEDULING@GENERAL"), 1
    )
    assert msgspec.structs.astuple(service.call(replays.replay_messages))[:3] == (3, 0, 0)
    assert service.get_recommendation(enrolled) == before
    service.send(purged.build_registration())
    assert service.get_evidence(purged) == {}
    assert service.verify_audit_log().broken is None


def test_planning_a_purge_writes_nothing(service):
    service.send(*build_unenrolled_visit(Patient.create()))
    before = dump_tables(service)
    assert plan_purge_after_one_year(service).purgeable_counts.patients == 1
    assert dump_tables(service) == before


def enroll_and_withdraw(service, patient, other):
    for enrolled in (True, False):
        service.call(bedside.set_enrollment, service.get_encounter_id(patient), bedside.EnrollmentChange(enrolled))


def cancel_visit_before_advice(service, patient, other):
    service.send(patient.build_registration(at="0810"), patient.build_adt("A11", sent="0820"))


def enroll_at_another_visit(service, patient, other):
    service.send(patient.copy_with(visit="OTHER").build_registration())


def merge_with_enrolled_patient(service, patient, other):
    service.send(other.build_registration(), other.build_identity_change("A40", patient))


def merge_through_third_patient(service, patient, other):
    third = Patient.create()
    service.send(
        other.build_registration(),
        third.build_identity_change("A40", patient),
        third.build_identity_change("A40", other),
    )


def move_visit(service, patient, other):
    service.send(other.build_registration(), other.copy_with(visit=patient.visit).build_identity_change("A45", patient))


def send_rejected_merge(service, patient, other):
    service.send(other.build_registration(), patient.build_identity_change("A42", other.copy_with(visit="")))


def send_shared_message(service, patient, other):
    service.send(other.build_registration(), patient.build_wbc("6") + build_appointment(other).partition(b"\r")[2])


def record_outcome(service, patient, other):
    outcome = {"diagnoses": {"cholecystitis": "present"}, "source": "pathology"}
    service.call(outcomes.record_outcome, service.get_encounter_id(patient), msgspec.convert(outcome, Outcome))


def report_cholecystectomy(service, patient, other):
    service.send(patient.build_ultrasound("Status post cholecystectomy."))


def send_recent_result(service, patient, other):
    service.database.clock.advance_days(300)
    service.send(patient.build_temperature("37"))
    service.database.clock.advance_days(-300)


def send_recent_appointment(service, patient, other):
    service.database.clock.advance_days(300)
    service.send(build_appointment(patient))
    service.database.clock.advance_days(-300)


@pytest.mark.parametrize(
    "scenario",
    [
        enroll_and_withdraw, cancel_visit_before_advice, enroll_at_another_visit, merge_with_enrolled_patient,
        merge_through_third_patient, move_visit, send_rejected_merge, send_shared_message, record_outcome,
        report_cholecystectomy, send_recent_result, send_recent_appointment,
    ],
)  # fmt: skip
def test_patient_with_a_retention_reason_is_not_purged(service, scenario):
    patient = Patient.create()
    service.send(*build_unenrolled_visit(patient), build_appointment(patient.copy_with(visit="")))
    scenario(service, patient, Patient.create())
    assert plan_purge_after_one_year(service).purgeable_counts == PurgeCounts()


def test_an_outpatient_with_the_complaint_was_never_enrolled(service):
    service.send(Patient.create(patient_class="O").build_registration())
    assert plan_purge_after_one_year(service).purgeable_counts.patients == 1


def test_message_without_patient_id_is_grouped_by_visit_number(service):
    patient = Patient.create()
    service.send(
        patient.build_registration(),
        patient.copy_with(mrn="").build_wbc("9"),
        patient.copy_with(mrn="", visit="UNKNOWN").build_wbc("9"),
    )
    assert plan_purge_after_one_year(service).purgeable_counts == PurgeCounts(messages=1)


def test_unmappable_message_is_retained(service, monkeypatch):
    service.send(build_appointment(Patient.create()))
    monkeypatch.setattr(retention, "map_message", lambda *_: 1 / 0)
    assert plan_purge_after_one_year(service).purgeable_counts == PurgeCounts()


def test_patient_with_activity_after_planning_is_retained(each_service):
    returning, booked, merged, enrolled_manually, purged = patients = [Patient.create() for _ in range(5)]
    each_service.send(*(message for patient in patients for message in build_unenrolled_visit(patient)))
    plan = plan_purge_after_one_year(each_service)
    each_service.send(
        returning.build_temperature("37"),
        build_appointment(booked),
        Patient.create().build_identity_change("A40", merged),
    )
    each_service.call(
        bedside.set_enrollment, each_service.get_encounter_id(enrolled_manually), bedside.EnrollmentChange()
    )
    assert (plan.purgeable_counts.patients, plan.delete_records("test").patients) == (5, 1)
    assert not each_service.list_encounters(purged)
    assert each_service.verify_audit_log().broken is None


def read_database_files(service):
    """Return the bytes of the SQLite files, or those of PostgreSQL's tables and indexes."""
    if file := service.database.file:
        return b"".join(path.read_bytes() for path in file.parent.glob(f"{file.name}*"))
    query = "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class WHERE oid > 16383 AND relfilenode > 0"
    with service.database.read() as snapshot:
        snapshot.connection.exec_driver_sql("CHECKPOINT")
        return b"".join(snapshot.connection.exec_driver_sql(query).scalars())


def test_random_histories_purge_exactly_the_unconnected_patients_from_disk(each_service):
    service, rng = each_service, random.Random(7)
    patients = [Patient(f"MRN{n:04}X", f"VIS{n:04}X", name=f"NAME{n:04}X^PATIENT") for n in range(300)]
    retained, merges = set(rng.sample(patients, 60)), [rng.sample(patients, 2) for _ in range(60)]
    messages = [new.build_identity_change("A40", old) for new, old in merges]
    for patient in patients:
        messages += [patient.build_registration()] if patient in retained else build_unenrolled_visit(patient)
        messages.append(patient.build_ultrasound("Normal liver. " * rng.choice([1, 600])))
    rng.shuffle(messages)
    service.send(*messages, together=True)
    while connected := {item for pair in merges if retained.intersection(pair) for item in pair} - retained:
        retained |= connected

    plan_purge_after_one_year(service).delete_records("test")
    erase_deleted_rows(service.database, compact=False)

    stored = read_database_files(service)
    for patient in patients:
        for text in (patient.mrn, patient.visit, patient.name[:9]):
            assert (text.encode() in stored) == (patient in retained)
    assert service.verify_audit_log().broken is None

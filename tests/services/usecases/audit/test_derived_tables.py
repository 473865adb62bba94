import random

import pytest
from sqlalchemy import delete, insert, select, update

from cholewise_model.errors import CholewiseError
from cholewise_services.auth.roles import Actor
from cholewise_services.operations.backup import create_backup
from cholewise_services.usecases.access import sessions
from cholewise_services.usecases.audit import audit_log, derived_tables, expected_encounters
from cholewise_services.usecases.audit.verification import verify_audit_log
from cholewise_services.usecases.clinical import bedside
from cholewise_services.usecases.feed import replays
from cholewise_store import schema
from cholewise_store.repositories.encounters import list_by_ids
from tests.services.ingest.test_arrival_order import TAG, generate_messages
from tests.support.messages import Patient

table = schema.encounters


def execute(service, statement):
    with service.database.acquire_write_lock() as connection:
        connection.execute(statement)


def set_columns(service, encounter_id, **values):
    execute(service, update(table).where(table.c.id == encounter_id).values(values))


def read_rows(service, source=table):
    with service.database.read() as snapshot:
        return [dict(row) for row in snapshot.execute(select(source).order_by(*source.primary_key)).mappings()]


def admit_patient(service):
    patient = Patient.create()
    service.send(patient.build_registration())
    service.enter_findings(patient, {"ruq_pain": "present"})
    service.compute_pending_advice()
    return patient, service.get_encounter_id(patient)


def assert_rebuild_repairs(service, *encounter_ids):
    assert service.call(derived_tables.rebuild_tables).encounter_ids == sorted(encounter_ids)
    assert service.call(verify_audit_log).broken is None


def test_swapped_patients_are_named_and_rebuilt(each_service, tmp_path):
    service = each_service
    (sick, sick_id), (well, well_id) = admit_patient(service), admit_patient(service)
    set_columns(service, sick_id, mrn=well.mrn, visit=well.visit)
    set_columns(service, well_id, mrn=sick.mrn, visit=sick.visit)
    verdict = service.call(verify_audit_log)
    assert "differs from its sealed records in mrn, visit" in verdict.broken
    assert {(item.encounter_id, item.mrn) for item in verdict.patients} == {(sick_id, sick.mrn), (well_id, well.mrn)}
    assert create_backup(service.context.checkpoints, "test", tmp_path / "copy.db").broken == verdict.broken
    service.send(sick.build_wbc(18))  # filed while the table is wrong
    service.call(derived_tables.rebuild_tables)
    assert service.call(verify_audit_log).broken is None
    assert (service.get_encounter_id(sick), service.get_encounter_id(well)) == (sick_id, well_id)
    assert ("wbc" in service.get_evidence(sick), "wbc" in service.get_evidence(well)) == (True, False)
    events = service.call(audit_log.list_events, limit=500).items
    assert {sick_id, well_id} <= {event.encounter_id for event in events if event.action == "encounter.rebuilt"}
    assert not any(sick.mrn in (event.detail or "") for event in events)


def test_row_replaced_with_another_patients_consistent_row_is_detected(service):
    (_, first_id), _ = admit_patient(service), admit_patient(service)
    other = read_rows(service)[1]
    set_columns(service, first_id, **{name: other[name] for name in ("mrn", "visit", "profile", "search_text")})
    assert service.call(verify_audit_log).broken.startswith(f"encounter {first_id} differs")
    assert_rebuild_repairs(service, first_id)


def test_outdated_advice_marked_as_current_is_detected(service):
    patient, encounter_id = admit_patient(service)
    service.send(patient.build_wbc(18))
    set_columns(service, encounter_id, revision=table.c.advised_revision, pending_since=None)
    assert service.call(verify_audit_log).broken.startswith(f"encounter {encounter_id} differs")
    assert_rebuild_repairs(service, encounter_id)
    assert "wbc" in service.get_evidence(patient)


def test_visit_ended_without_an_expiry_event_is_detected(service):
    _, encounter_id = admit_patient(service)
    set_columns(service, encounter_id, ended_at=table.c.expires_at)
    assert "in ended_at" in service.call(verify_audit_log).broken


def test_inserted_rows_are_detected_and_removed_or_blanked(each_service):
    service = each_service
    patient, encounter_id = admit_patient(service)
    (row,) = read_rows(service)
    execute(service, insert(table).values(row | {"id": 1}))
    execute(service, insert(table).values(row | {"id": 2, "revision": 9, "pending_since": row["created_at"]}))
    service.compute_pending_advice()  # a sealed row now references encounter 2
    assert service.call(verify_audit_log).broken
    assert_rebuild_repairs(service, 1, 2)
    assert service.get_encounter_id(patient) == encounter_id


def test_deleted_row_is_detected_and_restored(service):
    patient, encounter_id = admit_patient(service)
    expected = service.get_recommendation(patient)
    with service.database.read() as snapshot:  # this connection does not enforce foreign keys
        snapshot.connection.exec_driver_sql("PRAGMA query_only=OFF")
        snapshot.execute(delete(table))
    assert f"encounter {encounter_id} is missing" in service.call(verify_audit_log).broken
    assert_rebuild_repairs(service, encounter_id)
    assert service.get_recommendation(patient) == expected


@pytest.mark.parametrize("source", [schema.messages, schema.observations, schema.advice])
def test_altered_sealed_row_names_its_patient_and_prevents_a_rebuild(service, source):
    patient, encounter_id = admit_patient(service)
    execute(service, update(source).values(created_at="2020"))
    verdict = service.call(verify_audit_log)
    assert [(item.encounter_id, item.mrn) for item in verdict.patients] == [(encounter_id, patient.mrn)]
    with pytest.raises(CholewiseError, match="Nothing was rebuilt"):
        service.call(derived_tables.rebuild_tables)


def test_session_that_is_restored_after_its_sign_out_is_detected(service):
    actor = Actor("someone", frozenset(["clinician"]))
    secret = sessions.start_session(service.context, actor, "")
    (row,) = read_rows(service, schema.sessions)
    sessions.sign_out(service.context, actor, secret)
    assert service.call(verify_audit_log).broken is None
    execute(service, insert(schema.sessions).values(row))
    assert "console session" in service.call(verify_audit_log).broken


def send_random_feed(service, rng, round_count):
    """Send shuffled feeds with merges, moves and expiries, interleaved with bedside entries and advice."""
    for number in range(round_count):
        queue = [message.replace(TAG.encode(), f"-{number}".encode()) for message in generate_messages(rng)]
        rng.shuffle(queue)
        while queue:
            size = rng.choice([1, 1, 1, 3])
            service.send(*queue[:size], together=True)
            queue = queue[size:]
            if rng.random() < 0.2 and (ids := [row["id"] for row in read_rows(service)[-3:] if row["active"]]):
                enrollment = bedside.EnrollmentChange(enrolled=rng.random() < 0.7, reason="A reason.")
                service.call(bedside.set_enrollment, rng.choice(ids), enrollment)
            if rng.random() < 0.3:
                service.compute_pending_advice()


@pytest.mark.parametrize("seed", range(3))
def test_any_feed_verifies_and_any_row_is_rebuilt(service, seed, monkeypatch):
    monkeypatch.setattr(expected_encounters, "BATCH_OBSERVATION_COUNT", 40)
    send_random_feed(service, random.Random(seed), 20)
    assert service.call(verify_audit_log).broken is None
    service.call(replays.replay_messages)
    service.compute_pending_advice()
    assert service.call(verify_audit_log).broken is None
    before = [row for row in read_rows(service) if row["active"]]
    execute(service, update(table).values(mrn="X", name="X", profile="X", enrolled=False, merged_into=1))
    assert_rebuild_repairs(service, *(row["id"] for row in read_rows(service)))
    names = "mrn", "visit", "name", "age", "enrolled", "started_at", "advice_id"
    after = service.context.read(list_by_ids, [row["id"] for row in before])
    assert {row.id: [getattr(row, name) for name in names] for row in after} == {
        row["id"]: [row[name] for name in names] for row in before
    }

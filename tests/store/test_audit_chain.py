import base64
import hashlib
import json

import pytest
from sqlalchemy import exc, select, text

from cholewise_services.fieldtest.vocabulary import Outcome
from cholewise_services.usecases.access import tokens
from cholewise_services.usecases.audit import audit_log, outcomes
from cholewise_services.usecases.clinical import choices
from cholewise_store import chain, schema
from cholewise_store.verification import verify_chain
from tests.support.messages import Patient

RECORD_TABLES = [
    "messages",
    "observations",
    "identity_changes",
    "advice",
    "servings",
    "decisions",
    "outcomes",
    "tokens",
]


@pytest.fixture
def populated_service(each_service):
    patient = Patient.create()
    each_service.call(tokens.create_token, "someone", "clinician", 1)
    each_service.send(
        patient.build_registration(),
        patient.build_wbc(12),
        patient.build_identity_change("A40", patient.copy_with(mrn="OLD")),
    )
    each_service.get_recommendation(patient)
    encounter = each_service.get_encounter_id(patient)
    each_service.call(choices.record_decisions, encounter, choices.Choice(test="ct", reason="Why not"))
    each_service.call(outcomes.record_outcome, encounter, Outcome("review", {"gallstones": "present"}))
    return each_service


class RollbackError(Exception):
    pass


def verify_after_tampering(service, *statements, checkpoints=None):
    """Run `statements` with the triggers dropped, roll back, and return the verification error that they caused."""
    results = []

    def apply_tampering(transaction):
        triggers = ["audit_no_update", "audit_no_delete"] if service.database.file else ["audit_append_only ON audit"]
        for statement in (*(f"DROP TRIGGER {trigger}" for trigger in triggers), *statements):
            transaction.execute(text(statement))
        results.append(verify_chain(transaction, checkpoints))
        raise RollbackError

    with pytest.raises(RollbackError):
        service.database.write(apply_tampering)
    return results[0].broken


def get_first_id(service, table):
    with service.database.read() as snapshot:
        return snapshot.execute(text(f"SELECT min(id) FROM {table}")).scalar_one()


def test_verification_identifies_any_altered_column_or_deleted_row(populated_service):
    assert populated_service.verify_audit_log().broken is None
    for name in [*RECORD_TABLES, "configurations", "models", "sites"]:
        row = get_first_id(populated_service, name)
        for column in list(schema.SEALED_TABLES[name].columns)[1:]:
            value = "999999" if column.type.python_type is int else "'x'"
            edit = f'UPDATE {name} SET "{column.name}" = {value} WHERE id = {row}'
            assert verify_after_tampering(populated_service, edit) == f"{name} row {row} was altered", column
        assert (
            verify_after_tampering(populated_service, f"DELETE FROM {name} WHERE id = {row}")
            == f"{name} row {row} is missing"
        )


def test_verification_detects_altered_deleted_and_forged_events(populated_service):
    assert (
        verify_after_tampering(populated_service, "UPDATE audit SET actor = 'x' WHERE id = 5")
        == "audit event 5 was altered"
    )
    assert verify_after_tampering(populated_service, "DELETE FROM audit WHERE id = 5") == "audit event 5 is missing"
    for position in (1, 99999):
        forged = f"INSERT INTO tokens VALUES ({position}, '', 'x', 'admin', 'x', '9999')"
        assert verify_after_tampering(populated_service, forged) == f"tokens row {position} has no audit event"


def test_checkpoint_detects_truncated_or_rewritten_chain(populated_service):
    complete = populated_service.verify_audit_log()
    truncation = f"DELETE FROM audit WHERE id = {complete.events}", f"DELETE FROM outcomes WHERE id = {complete.events}"
    assert verify_after_tampering(populated_service, *truncation) is None
    assert f"event {complete.events} is missing" in verify_after_tampering(
        populated_service, *truncation, checkpoints={complete.events: complete.hash}
    )
    assert "rewritten" in verify_after_tampering(populated_service, checkpoints={3: complete.hash})


def test_triggers_reject_changes_to_audit_log(populated_service):
    dialect_statement = (
        "REPLACE INTO audit SELECT * FROM audit" if populated_service.database.file else "TRUNCATE audit"
    )
    for statement in ("UPDATE audit SET actor = 'x'", "DELETE FROM audit", dialect_statement):
        with (
            pytest.raises(exc.DBAPIError, match="append-only"),
            populated_service.database.acquire_write_lock() as connection,
        ):
            connection.execute(text(statement))
    assert populated_service.verify_audit_log().broken is None


def test_chain_is_reproducible_with_standard_library(populated_service):
    def compute_digest(row):
        dumped = json.dumps(
            row, separators=(",", ":"), ensure_ascii=False, default=lambda b: base64.b64encode(b).decode()
        )
        return hashlib.sha256(dumped.encode()).hexdigest()

    edge_values = ['é"\\/\n\t\x01\x7f\u2028😀', b"\x00\xff", None, -1, 2**53]
    assert chain.hash_row(edge_values) == compute_digest(edge_values)
    with populated_service.database.read() as snapshot:
        previous_hash = "0" * 64
        for *event, stored in snapshot.execute(select(schema.audit).order_by("id")).all():
            assert (previous_hash := compute_digest([previous_hash, *event])) == stored
            if name := event[-2]:
                table = schema.SEALED_TABLES[name]
                assert (
                    compute_digest(list(snapshot.execute(select(table).where(table.c.id == event[0])).one()))
                    == event[-1]
                )


def test_event_search_returns_all_matches_across_partial_pages(populated_service, monkeypatch):
    complete = populated_service.call(audit_log.list_events, action="message.stored").items
    monkeypatch.setattr(audit_log, "MAX_SCANNED_EVENTS", 3)
    pages = [populated_service.call(audit_log.list_events, action="message.stored")]
    while pages[-1].next:
        pages.append(populated_service.call(audit_log.list_events, action="message.stored", cursor=int(pages[-1].next)))
    assert ([event for page in pages for event in page.items], len(complete), len(pages) > 5) == (complete, 3, True)

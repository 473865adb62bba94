"""Alters each column of each table in turn: verification fails, or no advice, access or evaluation changes.

A new table needs a row in `populate_store`. A new column passes if verification covers it, as it does every column of
a sealed table. Otherwise list it in `INERT_COLUMNS`, and the test shows that `observe_behavior` does not depend on it.
"""

import asyncio
import shutil
import sqlite3
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from cholewise_model.clock import format_timestamp
from cholewise_services.auth.jwts import Nonce
from cholewise_services.auth.roles import Actor, UnauthenticatedError
from cholewise_services.checkpoints.storage import CheckpointStore
from cholewise_services.fieldtest.vocabulary import Outcome
from cholewise_services.operations.purge import PurgePlan
from cholewise_services.usecases.access import sessions, tokens
from cholewise_services.usecases.audit import derived_tables, evaluation, outcomes
from cholewise_services.usecases.clinical import advice, choices, labtest
from cholewise_services.usecases.feed import outbound, problem_updates, replays
from cholewise_services.usecases.models import model_versions
from cholewise_store.database import Database
from cholewise_store.schema import SEALED_TABLES, metadata
from tests.services.checkpoints.tampering import verify_with_checkpoints
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient, expand_timestamp

INERT_COLUMNS = {
    "encounters": ["generation", "attempts"],
    "inbox": ["isolated", "attempts"],
    "message_visits": ["message_id", "visit"],
    "message_mrns": ["message_id", "mrn"],
    "problems": [
        *("id", "created_at", "message_id", "code", "text", "resolved_at"),
        *("resolution", "sender", "control_id", "peer", "observation_id"),
    ],
    "outbox_state": ["advice_cursor", "holder", "lease_until"],
    "problem_checks": ["position"],
    "senders": ["sender", "messages", "last_at", "last_epoch", "usual_gap_seconds", "observed_seconds"],
    "unmapped_codes": ["sender", "system", "code", "name", "count", "last_at"],
}
COLUMNS = [(table.name, column.name) for table in metadata.tables.values() for column in table.columns]
SICK, WELL, ALIAS, PURGED = (Patient(f"M{n}", f"V{n}", f"A{n}", name=f"PATIENT^N{n}") for n in range(4))
NEW_RESULT = SICK.build_temperature(39.1, at="1400")
NONCE = Nonce("0" * 64, "2999-01-01T00:00:00.000000Z")


def parse_time(time):
    return datetime.strptime(expand_timestamp(time), "%Y%m%d%H%M%S").replace(tzinfo=UTC)


@contextmanager
def open_store(directory, times):
    """Yield a service whose clock is the last of `times`."""
    with open_in_process_service(directory, clock=lambda: format_timestamp(times[-1])) as service:
        yield service


def populate_store(service, times):
    """Give every table a row, and return the secrets of the tokens and sessions."""
    service.send(SICK.build_registration(), WELL.build_registration(), PURGED.build_registration(complaint="ANKLE"))
    service.send(SICK.build_wbc(18), SICK.build_ultrasound("Gallstones. Thick wall."), ALIAS.build_registration())
    service.send(WELL.build_identity_change("A40", ALIAS), SICK.build_result("X1^Unknown^L", 1, at="0900"))
    service.send(SICK.build_wbc("clotted", at="0700", unit="furlong"))
    for minute in range(10):  # live messages from a sender that is one hour ahead
        times.append(parse_time(f"12{minute:02}"))
        frame = WELL.build_temperature(36.8, at=f"13{minute:02}")
        asyncio.run(service.context.intake.receive_frame(frame, "test"))
    times.append(times[-1] + timedelta(days=2))
    PurgePlan(service.database, 1).delete_records("test")
    service.context.write(outbound.start_outbox)
    service.get_recommendation(SICK)
    outbound.queue_changed_advice(service.context, find_withdrawals=False)
    problem_updates.update_queue(service.context)
    encounter_id = service.get_encounter_id(SICK)
    service.call(choices.record_decisions, encounter_id, choices.Choice(treatment="observe", reason_code="other"))
    service.call(
        outcomes.record_outcome, encounter_id, msgspec.convert({"source": "pathology", "complications": False}, Outcome)
    )
    estimate = labtest.PhysicianEstimate(50, "ultrasound", "observe")
    service.call(labtest.record_estimate, next(iter(labtest.load_vignettes())), estimate)
    service.call(model_versions.set_stage, "haddawy-1994", "implementation", "A note.")
    secrets = [service.call(tokens.create_token, name, "clinician", 1) for name in ("kept", "revoked")]
    service.call(tokens.revoke_tokens, "revoked")
    tokens.consume_nonce(service.context, NONCE)
    actor = Actor("single sign-on", frozenset(["auditor"]))
    secrets += [sessions.sign_in(service.context, secrets[0], ""), sessions.start_session(service.context, actor, "")]
    service.context.intake.has_workers = True  # so that the next message stays in the inbox
    asyncio.run(service.context.intake.receive_frame(SICK.build_wbc(21, at="1100"), "test"))
    service.context.checkpoints.write_checkpoint()
    return secrets


def observe_behavior(service, secrets):
    """Return who is admitted, the advice before and after a new result and a replay, and the evaluation's records."""
    observed = []
    for secret in secrets:
        for authenticate in (tokens.authenticate_token, sessions.authenticate_session):
            with suppress(UnauthenticatedError):
                observed.append((secret, authenticate(service.context, secret)))
    with pytest.raises(UnauthenticatedError):
        tokens.consume_nonce(service.context, NONCE)
    ids = [item.id for patient in (SICK, WELL) for item in service.list_encounters(patient)]
    observed += [service.call(advice.serve_advice, id, "api").recommendation for id in ids]
    service.send(NEW_RESULT)
    service.call(replays.replay_messages)
    observed += [service.get_recommendation(patient) for patient in (SICK, WELL)]
    observed.append(service.call(evaluation.get_evaluation, progress=lambda *_: None))
    observed.append(service.call(evaluation.list_comparisons))
    return msgspec.to_builtins(observed)


def alter_value(value, column):
    if value is None:
        return 1 if column.type.python_type is int else "2020-01-01T00:00:00.000000Z"
    if isinstance(value, int | float):
        return 1 - value if column.type.python_type is bool else value + 100_000
    if isinstance(value, bytes):
        return value + b" "
    return "3" + value[1:] if value.startswith("2") else value[:-1] + "~"


@pytest.fixture(scope="module")
def original_store(tmp_path_factory):
    """The data directory, the clock's times, the secrets, and the behavior without any alteration."""
    directory, times = tmp_path_factory.mktemp("original") / "data", [parse_time("1200")]
    with open_store(directory, times) as service:
        secrets = populate_store(service, times)
        assert verify_with_checkpoints(service.context.checkpoints).broken is None
    with open_store(shutil.copytree(directory, directory.with_name("copy")), times) as service:
        return directory, times, secrets, observe_behavior(service, secrets)


@pytest.mark.parametrize(("table", "name"), COLUMNS)
def test_altered_column_fails_verification_or_has_no_effect(original_store, tmp_path, table, name):
    directory, times, secrets, expected = original_store
    copy = shutil.copytree(directory, tmp_path / "data")
    is_inert = name in INERT_COLUMNS.get(table, ())
    with closing(sqlite3.connect(copy / "cholewise.db", isolation_level=None)) as connection:
        connection.execute("DROP TRIGGER audit_no_update")
        rows = connection.execute(f'SELECT rowid, "{name}" FROM {table} ORDER BY rowid').fetchall()
        assert rows, f"`populate_store` stores no row in {table}"
        for rowid, value in rows if is_inert else rows[:1]:
            altered = alter_value(value, metadata.tables[table].c[name])
            connection.execute(f'UPDATE {table} SET "{name}" = ? WHERE rowid = ?', (altered, rowid))
    if is_inert:
        with open_store(copy, times) as service:
            assert observe_behavior(service, secrets) == expected
        return
    with closing(Database(copy / "cholewise.db")) as database:
        verdict = verify_with_checkpoints(CheckpointStore(database, copy))
    assert verdict.broken, f"Verify {table}.{name}, or list it in INERT_COLUMNS"
    if table not in (*SEALED_TABLES, "audit"):
        with open_store(copy, times) as service:
            service.call(derived_tables.rebuild_tables)
            assert verify_with_checkpoints(service.context.checkpoints).broken is None

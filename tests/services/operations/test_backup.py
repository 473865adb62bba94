import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import inspect, select

from cholewise_model.errors import CholewiseError
from cholewise_services.checkpoints.storage import CheckpointStore
from cholewise_services.cli.bootstrap import open_checkpoints
from cholewise_services.operations.backup import create_backup, restore_backup
from cholewise_services.operations.purge import PurgePlan
from cholewise_services.usecases.access import tokens
from cholewise_services.usecases.audit import audit_log
from cholewise_store import backup, schema
from cholewise_store.database import Database
from cholewise_store.repositories import credentials
from tests.services.checkpoints.tampering import (
    append_events,
    rewrite_audit_log,
    truncate_audit_log,
    verify_with_checkpoints,
)
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient


def populate_database(service):
    patient = Patient.create(name="ÉXAMPLE^TAB\\T\\")
    service.send(
        patient.build_registration(),
        patient.build_wbc("14.2"),
        patient.build_wbc("many", at="0800") + b"NTE|1||\x00\xff\r",
    )
    service.send(patient.build_ultrasound("Gallstones are present."))
    service.compute_pending_advice()
    return patient


def write_backup(service, file):
    return create_backup(CheckpointStore(service.database, service.context.data_dir), "test", file)


@contextmanager
def open_restore_target(data_dir, url=None):
    with open_checkpoints(data_dir, url, allow_empty=True) as checkpoints:
        yield checkpoints


def dump_tables(database):
    with database.read() as snapshot:
        tables = schema.metadata.tables.values()
        return {table.name: snapshot.execute(select(table).order_by(*table.primary_key)).all() for table in tables}


@pytest.mark.parametrize("target_backend", ["sqlite", "postgresql"])
def test_a_restored_backup_verifies_and_serves_the_same_advice(each_service, tmp_path, target_backend, request):
    url = request.getfixturevalue("postgres").create_database() if target_backend == "postgresql" else None
    patient, file = populate_database(each_service), tmp_path / "a backup?#.db"
    advice = each_service.get_recommendation(patient)
    assert write_backup(each_service, file).broken is None
    assert file.stat().st_mode & 0o777 == 0o600
    with open_restore_target(tmp_path / "new", url) as checkpoints:
        restore_backup(checkpoints, "test", file)
        result, restored = verify_with_checkpoints(checkpoints), dump_tables(checkpoints.database)
    assert (result.broken, result.covered) == (None, result.events)
    assert [restored["audit"].pop().action for _ in range(2)] == ["backup.restored", "encounter_ids.skipped"]
    assert restored == dump_tables(each_service.database)
    with open_in_process_service(tmp_path / "new", url) as service:
        assert service.get_recommendation(patient) == advice
        populate_database(service)
        assert service.count_rows(schema.problems) == 2 * len(restored["problems"]) > 0
        assert service.verify_audit_log().broken is None


def test_backup_during_writes_verifies(each_service, tmp_path):
    with ThreadPoolExecutor() as pool:
        future = pool.submit(write_backup, each_service, tmp_path / "backup")
        while not future.done():
            populate_database(each_service)
    assert future.result().broken is None


def test_restore_reports_lost_events_and_later_truncation_is_detected(tmp_path):
    with open_in_process_service(tmp_path) as service:
        write_backup(service, tmp_path / "backup")
        append_events(service.database, 40)
        CheckpointStore(service.database, tmp_path).write_checkpoint()
    (tmp_path / "cholewise.db").unlink()
    with open_restore_target(tmp_path) as checkpoints:
        assert "at least 40 later events" in restore_backup(checkpoints, "test", tmp_path / "backup")
    with open_in_process_service(tmp_path) as service:
        assert "at least 40 later" in service.call(audit_log.list_events, action="backup.restored").items[0].detail
        append_events(service.database, 60)
        result = verify_with_checkpoints(CheckpointStore(service.database, tmp_path))
        assert result.broken is None
        assert "at least 40 later events" in result.notes[-1]
        truncate_audit_log(service.database, 62)
        assert verify_with_checkpoints(CheckpointStore(service.database, tmp_path)).broken


def test_restore_keeps_tokens_revoked_and_never_reuses_encounter_ids(tmp_path):
    with open_in_process_service(tmp_path) as service:
        for name in ("stays", "leaves"):
            service.call(tokens.create_token, name, "clinician", 1)
        write_backup(service, tmp_path / "backup")
        service.call(tokens.revoke_tokens, "leaves")
        append_events(service.database, 20)
        lost_id = service.get_encounter_id(populate_database(service))
        service.context.checkpoints.write_checkpoint()
    (tmp_path / "cholewise.db").unlink()
    with open_restore_target(tmp_path) as checkpoints:
        restore_backup(checkpoints, "test", tmp_path / "backup")
    with open_in_process_service(tmp_path) as service:
        assert service.get_encounter_id(populate_database(service)) > lost_id
        with service.database.read() as snapshot:
            assert {token.name: token.revoked for token in credentials.list_tokens(snapshot)} == {
                "stays": False,
                "leaves": True,
            }
        assert verify_with_checkpoints(service.context.checkpoints).broken is None


@pytest.mark.parametrize(("keep_tokens", "expected_valid"), [(False, set()), (True, {"stays", "late"})])
def test_restore_from_copied_checkpoints_revokes_every_token_by_default(tmp_path, keep_tokens, expected_valid):
    with open_in_process_service(tmp_path / "old") as service:
        for name in ("stays", "early", "late"):
            service.call(tokens.create_token, name, "clinician", 1)
        write_backup(service, tmp_path / "backup")
        service.call(tokens.revoke_tokens, "early")
        service.context.checkpoints.write_checkpoint()
        shutil.copytree(tmp_path / "old", tmp_path / "new", ignore=shutil.ignore_patterns("cholewise.db*"))
        service.call(tokens.revoke_tokens, "late")
    with open_restore_target(tmp_path / "new") as checkpoints:
        note = restore_backup(checkpoints, "test", tmp_path / "backup", keep_tokens=keep_tokens)
        with checkpoints.database.read() as snapshot:
            assert {token.name for token in credentials.list_tokens(snapshot) if not token.revoked} == expected_valid
    assert ("later revocations are unknown here: 2" in note) != keep_tokens


def test_restore_repeats_later_purges_and_retains_a_patient_whom_they_retained(each_service, tmp_path):
    service, returning = each_service, Patient.create()
    purged = [Patient(f"GONE{n}", f"GONEV{n}", name="GONE^PATIENT") for n in range(2)]
    service.send(returning.build_registration(complaint="ANKLE"), purged[0].build_registration(complaint="ANKLE"))
    service.send(purged[0].build_wbc("7.1"))
    service.enter_findings(purged[0], {"temperature": 37})
    write_backup(service, tmp_path / "backup")
    service.send(returning.copy_with(visit="LATER").build_registration())
    for _ in range(2):
        assert PurgePlan(service.database, 0).delete_records("test").patients == 1
        for _ in range(2):
            service.context.checkpoints.write_checkpoint()
        service.send(purged[1].build_wbc("7.1"))
    assert len(list(tmp_path.glob("checkpoints/*.purge"))) == 2
    with open_restore_target(tmp_path, f"sqlite:///{tmp_path}/restored.db") as checkpoints:
        assert "messages purged again: 2" in restore_backup(checkpoints, "test", tmp_path / "backup")
        assert verify_with_checkpoints(checkpoints).broken is None
        assert [row.mrn for row in dump_tables(checkpoints.database)["encounters"]] == [returning.mrn]
    assert b"GONE" not in (tmp_path / "restored.db").read_bytes()

    (tmp_path / "checkpoint.key").unlink()  # a list that no trusted key signed deletes nothing
    with open_restore_target(tmp_path, f"sqlite:///{tmp_path}/untrusted.db") as checkpoints:
        assert re.search(r"by an untrusted key: \d$", restore_backup(checkpoints, "test", tmp_path / "backup"))


def test_restores_without_checkpoints_never_reuse_an_encounter_id(service, tmp_path, database_url):
    write_backup(service, tmp_path / "backup")
    append_events(service.database, 100)
    lost_id = service.get_encounter_id(populate_database(service))
    with open_restore_target(tmp_path / "new", database_url) as checkpoints:
        restore_backup(checkpoints, "test", tmp_path / "backup")
    with open_in_process_service(tmp_path / "new", database_url) as restored:
        first_id, second_id = (restored.get_encounter_id(populate_database(restored)) for _ in range(2))
        assert lost_id + 1_000_000 < first_id < second_id < 2**53
        assert verify_with_checkpoints(restored.context.checkpoints).broken is None


def test_restore_beside_original_leaves_both_verifiable(service, tmp_path):
    write_backup(service, tmp_path / "backup")
    original = CheckpointStore(service.database, tmp_path)
    with open_restore_target(tmp_path, f"sqlite:///{tmp_path}/trial.db") as trial:
        restore_backup(trial, "test", tmp_path / "backup")
        for checkpoints in (original, trial):
            append_events(checkpoints.database, 4)
            checkpoints.write_checkpoint()
        assert (verify_with_checkpoints(original).broken, verify_with_checkpoints(trial).broken) == (None, None)


def test_rewritten_backup_is_restored_only_with_a_recorded_reason(tmp_path):
    with open_in_process_service(tmp_path) as service:
        write_backup(service, tmp_path / "backup")
    (tmp_path / "cholewise.db").unlink()
    with closing(Database(tmp_path / "backup")) as copy:
        rewrite_audit_log(copy)
    with open_restore_target(tmp_path) as checkpoints:
        with pytest.raises(CholewiseError, match="does not verify"):
            restore_backup(checkpoints, "test", tmp_path / "backup")
        assert not checkpoints.database.file.exists()
        restore_backup(checkpoints, "test", tmp_path / "backup", accept="the only copy")
        assert "the only copy" in verify_with_checkpoints(checkpoints).notes[-1]
        with checkpoints.database.acquire_write_lock() as connection, pytest.raises(Exception, match="append-only"):
            connection.exec_driver_sql("DELETE FROM audit")


def test_backup_of_truncated_log_is_written_and_reported_broken(service, tmp_path):
    append_events(service.database, 5)
    CheckpointStore(service.database, tmp_path).write_checkpoint()
    truncate_audit_log(service.database, 4)
    assert "is missing" in write_backup(service, tmp_path / "backup").broken
    assert (tmp_path / "backup").exists()


def test_backup_and_restore_never_overwrite(each_service, tmp_path):
    write_backup(each_service, tmp_path / "backup")
    before = (tmp_path / "backup").read_bytes(), dump_tables(each_service.database)
    with pytest.raises(CholewiseError, match="never overwrites"):
        write_backup(each_service, tmp_path / "backup")
    with pytest.raises(CholewiseError, match="never overwrites"):
        restore_backup(CheckpointStore(each_service.database, tmp_path), "test", tmp_path / "backup")
    assert before == ((tmp_path / "backup").read_bytes(), dump_tables(each_service.database))


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b"PGDMP" + b[5:], lambda b: b[: len(b) // 2]])
def test_damaged_backup_raises_and_leaves_no_files(service, tmp_path, damage):
    file = tmp_path / "backup"
    write_backup(service, file)
    file.write_bytes(damage(file.read_bytes()))
    with open_restore_target(tmp_path / "new") as checkpoints, pytest.raises(CholewiseError, match=str(file)):
        restore_backup(checkpoints, "test", file)
    assert not [path for path in (tmp_path / "new").iterdir() if not path.name.startswith("checkpoint")]


def test_failed_copy_leaves_no_file_or_table(postgres, tmp_path, monkeypatch):
    def copy_rows_then_fail(source, target):
        copy_rows(source, target)
        raise sqlite3.OperationalError("database or disk is full")

    copy_rows, directory = backup.copy_rows, tmp_path / "backups"
    directory.mkdir()
    with open_in_process_service(tmp_path, postgres.create_migrated_database()) as service:
        write_backup(service, directory / "good")
        monkeypatch.setattr(backup, "copy_rows", copy_rows_then_fail)
        with pytest.raises(CholewiseError, match="full"):
            write_backup(service, directory / "bad")
    assert [path.name for path in directory.iterdir()] == ["good"]
    with open_restore_target(tmp_path / "new", postgres.create_database()) as checkpoints:
        with pytest.raises((CholewiseError, sqlite3.Error)):
            restore_backup(checkpoints, "test", directory / "good")
        with checkpoints.database.read() as snapshot:
            assert inspect(snapshot.connection).get_table_names() == []

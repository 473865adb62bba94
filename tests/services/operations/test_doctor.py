import os
import sys
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

import pytest
import trustme
from sqlalchemy import update

from cholewise_services.checkpoints.storage import CheckpointStore
from cholewise_services.cli.bootstrap import open_checkpoints
from cholewise_services.ingest import mapping
from cholewise_services.operations import doctor
from cholewise_services.usecases.access import tokens
from cholewise_store import schema
from tests.services.checkpoints.tampering import append_events, truncate_audit_log
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient
from tests.support.servers import Redis


@pytest.fixture(autouse=True)
def disk_usage_stub(monkeypatch):
    usage = SimpleNamespace(free=2**40)
    monkeypatch.setattr(doctor.shutil, "disk_usage", lambda _: usage)
    return usage


def get_failed_checks(data_directory, url=None, **settings):
    """Return the worst level of each check that is not ok, and assert that each result has a remedy."""
    open_store = partial(open_checkpoints, data_directory, url)
    results = [
        result
        for result in doctor.check_deployment(open_store, doctor.Deployment(data_directory, **settings))
        if result.level != "ok"
    ]
    assert all(result.remedy for result in results)
    return {result.check: result.level for result in sorted(results, key=lambda result: result.level == "failure")}


def test_healthy_deployment_passes_and_is_not_modified(tmp_path):
    with open_in_process_service(tmp_path) as service:
        service.send(Patient.create().build_registration())
        service.compute_pending_advice()
        CheckpointStore(service.database, tmp_path).write_checkpoint()

    def read_files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = read_files()
    assert get_failed_checks(tmp_path) == {}
    assert read_files() == before


def test_each_misconfiguration_is_reported(tmp_path, disk_usage_stub, monkeypatch):
    with open_in_process_service(tmp_path, clock=lambda: "2026-03-03T00:00:00.000000Z") as service:
        CheckpointStore(service.database, tmp_path).write_checkpoint()
        service.send(Patient.create().build_registration())
        service.call(tokens.create_token, "engine", "ehr", 1)
        monkeypatch.setattr(mapping, "map_message", lambda *_, **__: 1 / 0)
        service.send(Patient.create().build_registration())
    (tmp_path / "checkpoint.key").chmod(0o644)
    disk_usage_stub.free = 2**20
    assert get_failed_checks(tmp_path) == {
        **dict.fromkeys(("permissions", "disk", "backlog", "parked"), "failure"),
        **dict.fromkeys(("senders", "tokens", "checkpoints"), "warning"),
    }


def test_tampering_and_parked_encounters_are_failures(each_service, tmp_path):
    each_service.send(Patient.create().build_registration())
    append_events(each_service.database)
    CheckpointStore(each_service.database, tmp_path).write_checkpoint()
    assert not {"triggers", "checkpoints", "parked"} & get_failed_checks(tmp_path, each_service.database_url).keys()
    truncate_audit_log(each_service.database)
    each_service.database.write(
        lambda transaction: transaction.execute(update(schema.encounters).values(parked="test"))
    )
    results = get_failed_checks(tmp_path, each_service.database_url)
    assert results["triggers"] == results["checkpoints"] == results["parked"] == "failure"


def test_synchronous_commit_off_is_a_failure(postgres, tmp_path):
    url = postgres.create_database()
    with open_in_process_service(tmp_path, url) as service, service.database.acquire_write_lock() as connection:
        connection.exec_driver_sql(f"ALTER DATABASE {service.database.url.database} SET synchronous_commit = off")
    assert get_failed_checks(tmp_path, url)["durability"] == "failure"


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 100])
def test_missing_or_invalid_database_is_a_failure_and_is_not_created(tmp_path, content):
    if content is not None:
        (tmp_path / "cholewise.db").write_bytes(content)
    assert get_failed_checks(tmp_path) == {"database": "failure"}
    assert [path.read_bytes() for path in tmp_path.iterdir()] == ([] if content is None else [content])


def test_a_broker_that_is_down_or_has_no_worker_is_a_failure(redis, tmp_path):
    assert get_failed_checks(tmp_path, broker_url=redis.url)["workers"] == "failure"
    with Redis() as stopped_redis:
        pass
    if stopped_redis.source != "given":
        assert get_failed_checks(tmp_path, broker_url=stopped_redis.url)["workers"] == "failure"


@pytest.mark.parametrize(("days", "level"), [(90, None), (10, "warning"), (-1, "failure")])
def test_certificate_warns_thirty_days_before_expiry(tmp_path, days, level):
    issued = trustme.CA().issue_cert("cholewise.example", not_after=datetime.now(UTC) + timedelta(days=days))
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    assert get_failed_checks(tmp_path, certificates=(tmp_path / "server.pem",)).get("certificates") == level


@pytest.mark.skipif(sys.platform != "linux", reason="SQLite's lock holder is read from /proc")
def test_process_that_keeps_the_write_lock_is_named(each_service, tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "MAX_LOCK_SECONDS", 0.01)
    with each_service.database.acquire_write_lock():
        results = doctor.check_deployment(
            partial(open_checkpoints, tmp_path, each_service.database_url), doctor.Deployment(tmp_path)
        )
    (result,) = (result for result in results if result.check == "lock")
    assert (result.level, f"pid {os.getpid()}" in result.text) == ("failure", True)

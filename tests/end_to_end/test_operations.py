"""Shutdown, outages, health checks, file permissions and error redaction."""

import base64
import json
import os
import socket
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest
from kombu.exceptions import OperationalError
from redis import Redis as RedisClient
from sqlalchemy import select

from cholewise_services.hl7.client import MllpClient, MllpError
from cholewise_services.hl7.framing import encode_frame
from cholewise_services.usecases.feed import status
from cholewise_store import schema
from cholewise_workers import celery_app, relay
from cholewise_workers.calculator import create_advice_task
from cholewise_workers.embedded import EmbeddedRunner
from tests.support.deployment import Deployment, is_running, wait_until
from tests.support.messages import Patient, get_control_id
from tests.support.mllp import open_socket, read_replies
from tests.support.relay import create_dispatch_step
from tests.support.servers import Postgres, UnavailableError, allocate_port

MARKER = "ZQXMARK"

STARTUP_LINES = ("Cholewise is ready", "Mode:", "Model:", "Time zone:")  # printed for the operator, not logged


def fail_inserts(file, table, condition="1"):
    """Make inserts into `table` that match `condition` fail, with an error that quotes patient data."""
    with closing(sqlite3.connect(file)) as connection:
        failure = f"SELECT RAISE(ABORT, '{MARKER}')"
        connection.execute(
            f"CREATE TRIGGER fail_{table} BEFORE INSERT ON {table} WHEN {condition} BEGIN {failure}; END"
        )


def test_data_directory_is_accessible_only_to_its_owner(embedded):
    embedded.send(Patient.create().build_registration())
    paths = [embedded.data_dir, *embedded.data_dir.rglob("*")]
    assert {"cholewise.db", "cholewise.db-wal", "cholewise.db-shm"} <= {path.name for path in paths}
    assert [path.name for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


@pytest.mark.parametrize(("used_listener", "free_listener"), [("http", "mllp"), ("mllp", "http")])
def test_serve_reports_port_in_use_without_affecting_running_service(embedded, used_listener, free_listener):
    result = embedded.run("serve", f"--{free_listener}-port", allocate_port())
    port = embedded.settings[f"{used_listener}_port"]
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.endswith(
        f"cannot listen for {used_listener.upper()} on 127.0.0.1:{port}: Address already in use\n"
    )
    embedded.send(Patient.create().build_registration())


def test_exception_is_logged_with_type_and_location_but_without_message(embedded):
    patient = Patient.create(mrn=MARKER, name=MARKER)
    embedded.send(patient.build_registration())
    path = f"/v1/encounters/{embedded.get_encounter_id(patient)}/outcome"
    fail_inserts(embedded.data_dir / "cholewise.db", "outcomes")
    fail_inserts(embedded.data_dir / "cholewise.db", "observations", f"NEW.mrn = '{MARKER}'")
    response = embedded.request("auditor", "POST", path, json={"complications": False, "source": "pathology"})
    embedded.send(patient.build_wbc(12), Patient.create().build_registration())

    assert (response.status_code, MARKER in response.text) == (500, False)
    assert "parked" in [problem["code"] for problem in embedded.get("admin", "/v1/problems")["items"]]
    log = embedded.log.read_text()
    events = [json.loads(line) for line in log.splitlines() if not line.startswith(STARTUP_LINES)]
    traces = {event["event"]: event["trace"] for event in events if "trace" in event}
    for trace in traces["http.failed"], traces["message.parked"]:
        assert (trace[0], any(".py:" in frame for frame in trace)) == ("IntegrityError", True)
    assert MARKER not in log


def test_sigterm_under_load_acknowledges_every_stored_message_and_stops_children(embedded):
    acknowledged = []

    def send_registrations():
        with suppress(MllpError), MllpClient("127.0.0.1", embedded.mllp_port) as client:
            for _ in range(20_000):
                message = Patient.create(authority="SHUTDOWN").build_registration()
                assert b"MSA|AA|" in client.send(message)
                acknowledged.append(get_control_id(message))

    process = embedded.processes["serve"]
    children = psutil.Process(process.pid).children(recursive=True)
    with ThreadPoolExecutor(8) as pool, open_socket(embedded.mllp_port), open_socket(embedded.http_port):
        senders = [pool.submit(send_registrations) for _ in range(8)]
        wait_until(lambda: len(acknowledged) > 300)
        process.terminate()
        assert process.wait(9) == 0  # shorter than the 10 s connection drain timeout
    assert [sender.result() for sender in senders] == [None] * 8
    wait_until(lambda: not any(map(is_running, children)), 10, "its children to end")
    stored = select(schema.messages.c.control_id).where(schema.messages.c.sender.contains("SHUTDOWN"))
    with embedded.open_database() as database, database.read() as snapshot:
        assert sorted(snapshot.execute(stored).scalars()) == sorted(acknowledged)


def test_failing_encounter_is_dead_lettered_without_blocking_others(service, monkeypatch):
    monkeypatch.setitem(relay.RETRY_SECONDS, "advice", 0)
    patients = [Patient.create() for _ in range(3)]
    service.send(*(patient.build_registration() for patient in patients))
    fail_inserts(service.database.file, "advice", f"NEW.encounter_id = {service.get_encounter_id(patients[0])}")
    with closing(EmbeddedRunner(service.database.location, {"advice": create_advice_task}, int)) as runner:
        dispatch_pending = create_dispatch_step(service.database, runner)
        wait_until(lambda: not dispatch_pending())
    assert [service.get_recommendation(patient).status for patient in patients] == ["pending", "ready", "ready"]
    assert service.call(status.get_status).parked == 1


def test_backlog_stays_in_database_and_is_dispatched_oldest_first(service, redis, monkeypatch):
    monkeypatch.setitem(relay.RETRY_SECONDS, "advice", 0)
    with closing(celery_app.Publisher(redis.url)) as publisher, RedisClient.from_url(redis.url) as broker:
        dispatch_pending = create_dispatch_step(service.database, publisher)
        ids = []
        for patient in [Patient.create() for _ in range(20)]:
            service.send(patient.build_registration())
            ids.append(service.get_encounter_id(patient))
            dispatch_pending()
        assert broker.llen(celery_app.QUEUE) == celery_app.MAX_QUEUED_TASKS
        broker.delete(celery_app.QUEUE)
        dispatch_pending()
        tasks = [json.loads(base64.b64decode(json.loads(task)["body"]))[0] for task in broker.rpop(celery_app.QUEUE, 9)]
    (retried, retry), (fresh, _) = tasks
    assert (retried + fresh, retry) == (ids, True)


def test_worker_reconnects_to_redis_at_constant_interval(tmp_path, monkeypatch):
    monkeypatch.setattr("kombu.utils.functional.sleep", lambda seconds: None)
    delays = []
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        app = celery_app.create_worker_app(f"redis://127.0.0.1:{closed.getsockname()[1]}", tmp_path / "unused", {}, int)
        with app.connection_for_read() as connection, pytest.raises(OperationalError):
            connection.ensure_connection(lambda error, delay: delays.append(delay), 20)
    assert delays == [celery_app.RECONNECT_SECONDS] * 20


@pytest.fixture(scope="module")
def dedicated_postgres():
    try:
        with Postgres(local=True, durable=False) as server:
            yield server
    except UnavailableError as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, dedicated_postgres, redis):
    """The one distributed deployment whose processes are new interpreters, as in production."""
    database_url = dedicated_postgres.create_database()
    with Deployment(tmp_path_factory.mktemp("cluster"), database_url, redis.url, fork=False) as deployment:
        yield deployment


def test_database_outage_suppresses_acks_until_recovery(cluster, dedicated_postgres):
    patient = Patient.create()
    message = patient.build_registration()
    dedicated_postgres.stop()
    with open_socket(cluster.mllp_port) as peer:
        peer.sendall(encode_frame(message))
        assert read_replies(peer) == []
    response = cluster.request("ehr", "POST", "/v1/hl7", content=message)
    assert (response.status_code, response.headers["retry-after"], response.json()["status"]) == (503, "5", 503)
    assert [cluster.request(None, "GET", path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    dedicated_postgres.start()
    cluster.send(message)
    assert cluster.get_recommendation(cluster.get_encounter_id(patient))["status"] == "ready"
    assert "cholewise_turned_away_total 2.0" in cluster.request("admin", "GET", "/metrics").text


def test_worker_check_reports_worker_liveness(cluster):
    assert cluster.run("worker", "--check").returncode == 0
    assert cluster.stop("worker") == 0
    result = cluster.run("worker", "--check")
    assert (result.returncode, result.stderr) == (1, "cholewise: No worker on this host answers.\n")

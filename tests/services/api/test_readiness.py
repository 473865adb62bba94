import asyncio
import threading
import time
from types import SimpleNamespace

from fastapi.testclient import TestClient

from cholewise_services.api import operations
from cholewise_services.ingest import backlog
from cholewise_services.server import write_probe
from cholewise_services.server.app import create_app
from cholewise_services.server.metrics import Metrics
from cholewise_services.usecases.feed import status
from cholewise_store.repositories import traffic
from tests.support.deployment import wait_until
from tests.support.messages import Patient


def test_broker_outage_or_late_advice_reports_degraded_but_ready(service, monkeypatch):
    metrics = Metrics(service.database)
    http = TestClient(create_app(service.context, metrics))

    def get_readiness():
        body = http.get("/readyz").raise_for_status().json()
        return body["status"], body["detail"]

    service.send(Patient.create().build_registration())
    assert get_readiness() == ("ok", None)
    monkeypatch.setattr(status, "LATE_SECONDS", -1)
    assert get_readiness() == ("degraded", "Advice is late. Check the workers and the broker.")
    metrics.relay_up = lambda: False
    assert get_readiness() == ("degraded", "Work cannot be handed to the workers. Check the broker.")


def test_stuck_writer_is_not_ready_and_reports_database_down(service, monkeypatch):
    metrics, release = Metrics(service.database), threading.Event()
    http = TestClient(create_app(service.context, metrics))

    def get_health():
        return http.get("/readyz").status_code, metrics.registry.get_sample_value("cholewise_database_up")

    assert get_health() == (200, 1)
    monkeypatch.setattr(write_probe, "PROBE_TIMEOUT_SECONDS", 0.1)
    service.context.writer.submit(lambda _, items: [release.wait(30)], None)
    try:
        assert get_health() == (503, 0)
    finally:
        release.set()
    wait_until(lambda: get_health() == (200, 1))


def test_full_backlog_is_degraded_while_it_drains_and_not_ready_while_it_does_not(service, monkeypatch):
    http, intake = TestClient(create_app(service.context, Metrics(service.database))), service.context.intake
    intake.has_workers = True
    asyncio.run(intake.receive_frame(Patient.create().build_registration(), "test"))
    monkeypatch.setattr(backlog, "MAX_UNFILED_MESSAGES", 1)
    monkeypatch.setattr(operations, "BACKLOG_TIMEOUT_SECONDS", 0.1)
    response = http.get("/readyz")
    assert (response.status_code, "senders get no ACK" in response.text) == (503, True)
    monkeypatch.setattr(operations, "BACKLOG_TIMEOUT_SECONDS", 30)
    filing_clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: intake.filer.file_backlog())
    monkeypatch.setattr(backlog, "time", filing_clock)
    assert [http.get("/readyz").json()["status"] for _ in range(2)] == ["degraded", "ok"]


def test_a_new_message_ends_the_cooldown_after_an_outage_and_a_resend_does_not(service, monkeypatch):
    metrics, message = Metrics(service.database), Patient.create().build_registration()
    http = TestClient(create_app(service.context, metrics))
    monkeypatch.setattr(operations, "OUTAGE_COOLDOWN_SECONDS", 3600)
    for expected_status in (200, 503):
        metrics.record_outage()
        asyncio.run(service.context.intake.receive_frame(message, "test"))
        assert http.get("/readyz").status_code == expected_status


def test_real_senders_keep_their_metrics_among_10_000_junk_senders(service):
    junk = {f"JUNK{number}@X": 2 for number in range(10_000)}
    for counts in ({"SILENT@Z": 1}, {"STEADY@Z": 3}, junk, {"NEW@Z": 1}):
        service.context.write(traffic.increment_message_counts, counts)
    text = Metrics(service.database).render_metrics().decode()
    assert all(f'cholewise_messages_total{{sender="{name}@Z"}}' in text for name in ("SILENT", "STEADY", "NEW"))
    assert text.count("cholewise_messages_total{") <= 3 * status.MAX_SENDERS

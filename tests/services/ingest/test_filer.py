"""Filing behind the ACK: the queue, its limit, crashes, the read barrier and concurrent workers."""

import asyncio
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from cholewise_model.clock import format_timestamp
from cholewise_services.ingest import backlog, mapping, observation_writer
from cholewise_services.ingest.filer import Filer
from cholewise_services.operations.purge import PurgePlan
from cholewise_services.usecases import read_barrier
from cholewise_services.usecases.clinical import advice
from cholewise_services.usecases.feed import problems, replays, status
from cholewise_store import schema
from cholewise_store.database import StoreUnavailableError
from cholewise_store.repositories import encounter_history, inbox
from cholewise_workers import relay
from cholewise_workers.calculator import create_advice_task
from cholewise_workers.embedded import EmbeddedRunner
from cholewise_workers.failover import FailoverDispatcher
from tests.drill.database_state import read_database_state
from tests.support.deployment import wait_until
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient, get_control_id
from tests.support.relay import create_dispatch_step


def send_unfiled(service, *messages):
    """Store and acknowledge `messages` as `serve` does, and return the ids of all unfiled messages."""
    intake = service.context.intake
    intake.has_workers = True
    try:
        for message in messages:
            assert b"MSA|AA|" in asyncio.run(intake.receive_frame(message, "test"))[0]
    finally:
        intake.has_workers = False
    return [row[0] for row in service.context.read(inbox.list_queue, 1000)]


@pytest.fixture
def postgres_service(tmp_path, postgres):
    with open_in_process_service(tmp_path, postgres.create_migrated_database()) as instance:
        yield instance


def test_unfiled_message_is_pending_and_is_filed_once(each_service):
    service, patient = each_service, Patient.create()
    service.send(patient.build_registration(), patient.build_wbc(18, order="A"))
    service.compute_pending_advice()
    encounter_id, retraction = service.get_encounter_id(patient), patient.build_wbc("", order="A", status="W")
    ids = send_unfiled(service, retraction, retraction)
    current = service.call(status.get_status)
    assert (len(ids), current.pending, current.unfiled, current.messages) == (1, 1, 1, 3)
    assert service.call(advice.serve_advice, encounter_id, "api").recommendation == advice.PENDING
    assert service.call(advice.serve_unless_pending, encounter_id, "api") is None
    row_count = service.count_rows(schema.observations)
    service.call(replays.replay_messages)
    for _ in range(2):
        Filer(service.database)(ids)
    assert (service.get_evidence(patient), service.count_rows(schema.observations)) == ({}, row_count + 1)
    assert (service.call(status.get_status).pending, service.verify_audit_log().broken) == (0, None)


def test_http_read_answers_pending_until_earlier_messages_are_filed(api, monkeypatch):
    patient = api.admit_patient()
    path = f"/v1/encounters/{api.service.get_encounter_id(patient)}"
    ids = send_unfiled(api.service, patient.build_wbc(18))
    with monkeypatch.context() as patch:
        patch.setattr(read_barrier, "TIMEOUT_SECONDS", 0.01)
        patch.setattr(read_barrier, "SHORT_TIMEOUT_SECONDS", 0.01)
        assert api.request("GET", f"{path}/recommendation").json()["status"] == "pending"
        for response in (
            api.request("GET", "/v1/encounters"),
            api.request("GET", "/v1/messages", "admin"),
            api.request("POST", f"{path}/observations", json={"findings": {"wbc": 5}}),
        ):
            assert (response.status_code, response.headers["retry-after"]) == (503, "5")
        assert api.request("GET", "/v1/encounters", None).status_code == 401
        assert api.request("GET", "/readyz", None).status_code == 200
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(api.request, "GET", "/v1/messages", "admin", params={"visit": patient.visit})
        Filer(api.service.database)(ids)
        assert waiting.result().json()["items"][0]["observations"]


def test_full_backlog_withholds_the_ack_until_messages_are_filed(service, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_UNFILED_MESSAGES", 3)
    patient = Patient.create()
    ids = send_unfiled(service, *(patient.build_wbc(value) for value in (5, 6, 7)))
    with monkeypatch.context() as patch:
        patch.setattr(backlog, "TIMEOUT_SECONDS", 0.05)
        with pytest.raises(StoreUnavailableError, match="backlog"):
            send_unfiled(service, patient.build_wbc(8))
    assert service.count_rows(schema.messages) == 3
    Filer(service.database)(ids[:1])
    assert len(send_unfiled(service, patient.build_wbc(8))) == 3


def test_late_filing_keeps_the_time_of_receipt_and_survives_a_purge(tmp_path):
    now = [datetime(2026, 3, 2, 9, tzinfo=UTC)]
    with open_in_process_service(tmp_path, clock=lambda: format_timestamp(now[0])) as service:
        patient, unenrolled, received_at = Patient.create(), Patient.create(), format_timestamp(now[0])
        ids = send_unfiled(service, patient.build_registration(), patient.build_wbc(18), unenrolled.build_wbc(7))
        now[0] += timedelta(days=400)
        assert PurgePlan(service.database, 30).delete_records("test").messages == 0
        Filer(service.database)(ids)
        (history,) = service.context.read(encounter_history.list_histories, [service.get_encounter_id(patient)])
        assert {history.created_at, *(stored_at for _, stored_at, _ in history.results)} == {received_at}


def create_crashing_filer(database):
    """Return a filer whose process exits on mapping a message that contains `CRASH`."""
    original = mapping.map_message
    mapping.map_message = lambda message, *arguments, **options: (
        os._exit(1) if b"CRASH" in message.raw else original(message, *arguments, **options)
    )
    return Filer(database)


def test_message_that_kills_its_worker_is_parked_and_others_are_filed(service, monkeypatch):
    monkeypatch.setitem(relay.RETRY_SECONDS, "filing", 0)
    patient, poison = Patient.create(), Patient.create(name="CRASH").build_wbc(9)
    ids = send_unfiled(service, patient.build_registration(), poison, patient.build_wbc(12))
    service.context.write(inbox.add_attempts, ids, 4)  # each crash costs a process start
    factories = {"filing": create_crashing_filer, "advice": create_advice_task}
    with closing(EmbeddedRunner(service.database.location, factories, int)) as runner:
        dispatch_pending = create_dispatch_step(service.database, runner)
        wait_until(lambda: not dispatch_pending())
    items = service.call(problems.list_open_problems).items
    assert [(problem.code, problem.control_id) for problem in items] == [("parked", get_control_id(poison))]
    assert service.get_evidence(patient) == {"wbc": 12}


@pytest.mark.parametrize("error", [ConnectionError, relay.WorkersBusyError, None], ids=["down", "full", "silent"])
def test_messages_are_filed_locally_while_the_workers_do_not_answer(service, monkeypatch, error):
    class Primary:
        def dispatch(self, name, ids, retry):
            if error and name == "filing":
                raise error

    class Standby:
        def dispatch(self, name, ids, retry):
            Filer(service.database)(ids, retry)

    monkeypatch.setitem(relay.RETRY_SECONDS, "filing", 0)
    send_unfiled(service, Patient.create().build_registration())
    dispatch_pending = create_dispatch_step(service.database, FailoverDispatcher(Primary(), Standby))
    for _ in range(2):
        dispatch_pending()
    current = service.call(status.get_status)
    assert (current.unfiled, current.pending) == (0, 1)


def test_two_workers_file_different_patients_at_the_same_time(postgres_service, monkeypatch):
    service, patients = postgres_service, [Patient.create(), Patient.create(), Patient.create()]
    ids = send_unfiled(service, *(patient.build_registration("20260302080000+0000") for patient in patients[:2]))
    original = observation_writer._plan_incremental_update
    all_inside, release = threading.Barrier(3, timeout=10), threading.Event()

    def plan_when_released(group):
        all_inside.wait()
        assert release.wait(10)
        return original(group)

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(observation_writer, "_plan_incremental_update", plan_when_released)
        workers = [pool.submit(Filer(service.database), [message_id]) for message_id in ids]
        all_inside.wait()  # both are inside their transactions, and neither blocks an ACK
        send_unfiled(service, patients[2].build_registration())
        release.set()
        assert [worker.result() for worker in workers] == [None, None]
    assert [len(service.list_encounters(patient)) for patient in patients] == [1, 1, 0]
    assert service.verify_audit_log().broken is None


def test_workers_that_race_on_merges_end_in_the_single_worker_result(postgres_service, tmp_path):
    messages, rng = [], random.Random(1)
    for number in range(8):
        old = Patient.create(mrn=f"00{number + 1}")
        new, other = old.copy_with(mrn=f"N{number}"), Patient.create()
        at = {hour: f"20260302{hour:02}0000+0000" for hour in range(8, 15)}
        group = [
            old.build_registration(at[8]),
            old.build_wbc(10 + number, at=at[9]),
            old.copy_with(mrn=str(number + 1)).build_temperature(38, at=at[10]),
            new.build_identity_change("A40", old, sent=at[11]),
            new.build_temperature(39, at=at[12]),
            old.copy_with(visit="").build_wbc(20 + number, at=at[13]),
            other.build_registration(at[8]),
        ]
        messages += rng.sample(group, len(group))
    ids = send_unfiled(postgres_service, *messages)
    with ThreadPoolExecutor(2) as pool:  # every message is dispatched twice, as after a retry
        tasks = [[ids[index], ids[max(0, index - 1)]] for index in range(len(ids))]
        list(pool.map(lambda task: Filer(postgres_service.database)(task), tasks))
    postgres_service.compute_pending_advice()
    with open_in_process_service(tmp_path / "single") as single:
        single.send(*messages)
        single.compute_pending_advice()
        raced, expected = read_database_state(postgres_service.database), read_database_state(single.database)
        assert (raced.final_advice, raced.wbc_values) == (expected.final_advice, expected.wbc_values)
        assert set(raced.observations) == set(expected.observations)
        assert len(list(filter(None, expected.final_advice.values()))) == 16
    with postgres_service.database.read() as snapshot:
        assert "parked" not in snapshot.execute(select(schema.problems.c.code)).scalars().all()
    assert postgres_service.verify_audit_log().broken is None

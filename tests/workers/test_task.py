import pytest

from cholewise_model.advisor import Advisor
from cholewise_model.inference.network import CHALLENGER_MODEL, PAPER_MODEL, load_network
from cholewise_services.usecases.clinical import advice
from cholewise_services.usecases.feed import problems, replays, status
from cholewise_services.usecases.models import model_versions
from cholewise_store import schema
from cholewise_store.database import StoreUnavailableError
from cholewise_workers import cases, relay, task
from cholewise_workers.calculator import AdviceCalculator
from cholewise_workers.task import run_advice_task
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient
from tests.support.relay import create_dispatch_step


def store_advice(service, results):
    run_advice_task([], False, lambda _: results, service.database)


def get_served_advice(service, patient):
    return service.call(advice.serve_advice, service.get_encounter_id(patient), "api").recommendation


def test_stale_advice_is_not_served_and_does_not_overwrite_newer_advice(each_service):
    service, patient = each_service, Patient.create()
    service.send(patient.build_registration(), patient.build_wbc(18, order="A"))
    stale = service.calculator([service.get_encounter_id(patient)])
    service.send(patient.build_wbc("", order="A", status="W", issued="0930"))
    store_advice(service, stale)
    assert (get_served_advice(service, patient).status, get_served_advice(service, patient).probabilities) == (
        "pending",
        None,
    )
    current = service.calculator([service.get_encounter_id(patient)])
    for results in (current, stale, current):
        store_advice(service, results)
    assert "wbc" not in get_served_advice(service, patient).evidence
    assert service.count_rows(schema.advice) == 2


def test_revision_with_unchanged_inputs_stores_no_advice(service):
    patient = Patient.create()
    service.send(patient.build_registration())
    service.compute_pending_advice()
    service.send(patient.build_adt("A02", sent="0900", f3="WARD"))
    assert (service.get_recommendation(patient).status, service.count_rows(schema.advice)) == ("ready", 1)


def test_unchanged_result_does_not_mark_stale_advice_as_current(service):
    patient = Patient.create()
    service.send(patient.build_registration())
    service.compute_pending_advice()
    service.send(patient.build_wbc(18, order="A"))
    with_wbc = service.calculator([service.get_encounter_id(patient)])
    service.send(patient.build_wbc("", order="A", status="W", issued="0930"))
    unchanged = service.calculator([service.get_encounter_id(patient)])
    store_advice(service, with_wbc)
    store_advice(service, unchanged)
    assert service.get_evidence(patient) == {}


@pytest.mark.parametrize(("cache_size", "long_count"), [(1, 24), (1000, 24), (1000, 1000)])
def test_cached_resolver_matches_uncached_resolver(service, monkeypatch, cache_size, long_count):
    monkeypatch.setattr(cases, "MIN_LONG_OBSERVATIONS", long_count)
    monkeypatch.setattr(cases, "MAX_CACHED_OBSERVATIONS", cache_size)
    service.calculator = AdviceCalculator(service.database)
    patient = Patient.create()
    lab = patient.copy_with(visit="")
    service.send(
        patient.build_registration(),
        *(lab.build_temperature(36 + n / 10, at=f"09{n:02}") for n in range(30)),
    )
    for message in (
        lab.build_wbc(12, at="1500"),
        lab.build_temperature(40, at="1600"),
        patient.build_discharge("1200"),
    ):
        service.compute_pending_advice()
        service.send(message)
        ids = [service.get_encounter_id(patient)]
        assert service.calculator(ids) == AdviceCalculator(service.database)(ids)
    assert service.get_evidence(patient) == {"temperature": 38.9}


def test_silent_mode_requeues_open_encounters_and_withholds_advice(tmp_path, service):
    admitted, discharged = Patient.create(), Patient.create()
    service.send(admitted.build_registration(), discharged.build_registration(), discharged.build_discharge())
    service.compute_pending_advice()
    with open_in_process_service(tmp_path, mode="silent"):
        assert service.call(status.get_status).pending == 1
    assert service.get_recommendation(admitted) == service.get_recommendation(discharged) == advice.SILENT
    assert service.call(advice.assess_what_if, advice.WhatIf({"age": 41})) == advice.SILENT
    assert service.count_rows(schema.advice) == 3


def fail_cases_with_wbc(monkeypatch, model_name):
    original = Advisor.recommend_many

    def recommend_many(advisor, cases):
        is_failing = advisor.network.name == model_name and any("wbc" in case.findings for case in cases)
        return 1 / 0 if is_failing else original(advisor, cases)

    monkeypatch.setattr(Advisor, "recommend_many", recommend_many)


def test_failing_shadow_model_loses_only_the_shadow_advice_of_that_encounter(service, monkeypatch):
    service.call(model_versions.register_model, load_network(CHALLENGER_MODEL))
    service.call(model_versions.set_shadow_model, CHALLENGER_MODEL)
    fail_cases_with_wbc(monkeypatch, CHALLENGER_MODEL)
    failing, other = Patient.create(), Patient.create()
    service.send(failing.build_registration(), failing.build_wbc(13), other.build_registration())
    assert [service.get_recommendation(patient).status for patient in (failing, other)] == ["ready", "ready"]
    assert service.count_rows(schema.advice) == 3


def test_only_failing_encounter_is_dead_lettered_until_replay(service, monkeypatch):
    failing, other = Patient.create(), Patient.create()
    service.send(failing.build_registration(), failing.build_wbc(13), other.build_registration())
    with monkeypatch.context() as patch:
        fail_cases_with_wbc(patch, PAPER_MODEL)
        assert (service.get_recommendation(other).status, service.get_recommendation(failing)) == (
            "ready",
            advice.DEAD_LETTERED,
        )
    assert [item.encounter_id for item in service.call(problems.list_dead_lettered_encounters)] == [
        service.get_encounter_id(failing)
    ]
    service.call(replays.replay_messages)
    assert (service.get_evidence(failing), service.call(problems.list_dead_lettered_encounters)) == (
        {"wbc": 13},
        [],
    )


def test_full_disk_does_not_dead_letter_encounters(service, monkeypatch):
    def raise_unavailable(*_):
        raise StoreUnavailableError

    patient = Patient.create()
    service.send(patient.build_registration())
    with monkeypatch.context() as patch:
        patch.setattr(task, "append_advice", raise_unavailable)
        for _ in range(2 * task.MAX_ATTEMPTS):
            with pytest.raises(StoreUnavailableError):
                run_advice_task([service.get_encounter_id(patient)], True, service.calculator, service.database)
    assert service.get_recommendation(patient).status == "ready"


class FakeWorkers:
    """A dispatcher that drops any batch containing `crash_id`, and every task while `available` is false."""

    def __init__(self, service, crash_id=None):
        self.service, self.crash_id, self.available = service, crash_id, True

    def dispatch(self, name, ids, retry):
        if self.available:
            run_advice_task(ids, retry, self.compute_advice, self.service.database)

    def compute_advice(self, ids):
        results = self.service.calculator(ids)
        return [] if self.crash_id in [result.encounter_id for result in results] else results


@pytest.fixture
def patients(service, monkeypatch):
    monkeypatch.setitem(relay.RETRY_SECONDS, "advice", 0)
    registered = [Patient.create() for _ in range(5)]
    service.send(*(patient.build_registration() for patient in registered))
    return registered


def run_relay(service, workers, count):
    dispatch_pending = create_dispatch_step(service.database, workers)
    return [dispatch_pending() for _ in range(count)]


def test_encounter_that_crashes_worker_is_isolated_and_dead_lettered(service, patients):
    assert run_relay(service, FakeWorkers(service, crash_id=service.get_encounter_id(patients[2])), 10)[-1] == 0
    assert [get_served_advice(service, patient).status for patient in patients] == [
        "ready",
        "ready",
        "pending",
        "ready",
        "ready",
    ]
    assert service.call(status.get_status).parked == 1


def test_worker_outage_keeps_encounters_pending(service, patients):
    workers = FakeWorkers(service)
    workers.available = False
    assert run_relay(service, workers, 20) == [5] * 20
    workers.available = True
    assert run_relay(service, workers, 2) == [5, 0]
    assert {get_served_advice(service, patient).status for patient in patients} == {"ready"}


def test_partial_batch_waits_for_the_task_in_flight_but_a_full_batch_does_not(service, monkeypatch):
    batches = []

    class Recorder:
        def dispatch(self, name, ids, retry):
            batches.append(len(ids))

    monkeypatch.setattr(relay, "BATCH_SIZE", 3)
    monkeypatch.setattr(relay, "LINGER_SECONDS", 3600)
    monkeypatch.setitem(relay.RETRY_SECONDS, "advice", 3600)
    dispatch_pending = create_dispatch_step(service.database, Recorder())
    for _ in range(6):
        service.send(Patient.create().build_registration())
        dispatch_pending()
    assert batches == [1, 3]
    monkeypatch.setattr(relay, "LINGER_SECONDS", 0)
    dispatch_pending()
    assert batches == [1, 3, 2]

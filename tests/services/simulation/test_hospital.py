from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from random import Random

import numpy as np
import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from cholewise_model import catalog
from cholewise_model.clock import format_timestamp
from cholewise_model.errors import CholewiseError
from cholewise_model.evaluation.calibration import compute_calibration
from cholewise_model.evidence.findings import resolve_finding
from cholewise_model.evidence.observations import Diagnosis
from cholewise_model.inference.engine import compile_network
from cholewise_model.inference.network import load_network
from cholewise_services.cli.simulate import app
from cholewise_services.fieldtest.records import read_record_batches, resolve_scope
from cholewise_services.fieldtest.vocabulary import follows_advice
from cholewise_services.hl7.mapping.mapper import map_message
from cholewise_services.hl7.message import parse_message
from cholewise_services.simulation import patients
from cholewise_services.simulation.data import DATA
from cholewise_services.simulation.feed import MessageBuilder
from cholewise_services.simulation.hospital import SimulatedClock, run_simulation
from cholewise_services.simulation.plan import SimulationPlan
from cholewise_services.terminology.site_file import Site
from cholewise_services.usecases.audit import evaluation
from cholewise_services.usecases.clinical import worklist
from cholewise_store import schema
from tests.services.console.client import select_rows
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient

END = datetime(2026, 7, 1, 12, tzinfo=UTC)
NETWORK = load_network("biliary")
ENGINE = compile_network(NETWORK)


@contextmanager
def open_simulated_service(data_directory, plan, database_url=None, model="biliary", **settings):
    clock = SimulatedClock(plan, END)
    with open_in_process_service(data_directory, database_url, clock=clock, model=model, **settings) as service:
        service.counts = run_simulation(service.context, clock, plan)
        yield service


def select_columns(service, *columns):
    with service.database.read() as snapshot:
        return snapshot.execute(select(*columns).order_by(columns[0].table.c.id)).all()


def is_within_interval(estimate, value):
    return estimate.ci[0] < value < estimate.ci[1]


def test_evaluation_recovers_simulated_parameters(tmp_path):
    plan = SimulationPlan(encounters=500, months=4, override_rate=0.3, miscalibration=1.5, missing_outcomes=0.25)
    with open_simulated_service(tmp_path, plan) as service:
        field_test = service.call(evaluation.get_evaluation, progress=lambda *_: None)
        assert service.count_rows(schema.problems) == 0
        decisions = select_rows(service, schema.decisions, "kind", "choice", "advised")
    fit = field_test.diagnoses["cholecystitis"].calibration
    assert is_within_interval(fit.intercept, 1.5)
    assert not is_within_interval(fit.intercept, 0)
    assert is_within_interval(fit.slope, 1)
    for kind in ("test", "treatment"):
        followed = [follows_advice(choice, advised) for name, choice, advised in decisions if name == kind and advised]
        rate = field_test.adherence[kind].decisions.seen.rate
        assert (rate.count, rate.n) == (sum(followed), len(followed))
        assert 1 - rate.estimate.value == pytest.approx(0.3, abs=3 * (0.3 * 0.7 / rate.n) ** 0.5)  # 3 standard errors
        assert not is_within_interval(field_test.adherence[kind].decisions.override_rate, 0.2)
        assert all(field_test.adherence[kind].counts[item] for item in ("served_no_decision", "never_served"))
    assert (field_test.simulated, field_test.flow.enrolled) == (True, 500)
    assert field_test.flow.no_outcome == pytest.approx(125, abs=28)
    assert field_test.flow.timing["prospective"] + field_test.flow.timing["out_of_scope"] == 500
    assert all(field_test.diagnoses[name].auc > 0.85 for name in ("choledocholithiasis", "cholangitis", "pancreatitis"))
    assert field_test.adherence["treatment"].seen.table["ercp"]["ercp"] > 0
    assert is_within_interval(field_test.adherence["mrcp"].decisions.override_rate, 0.3)
    assert len(field_test.drift.periods) >= 4
    within_72_hours, within_30_days = (item.rate.estimate for item in field_test.safety.return_visits.values())
    assert within_72_hours.value == pytest.approx(0.04, abs=0.025)
    assert within_30_days.value == pytest.approx(0.12, abs=0.045)


def test_few_open_encounters_need_immediate_attention(tmp_path):
    with open_simulated_service(tmp_path, SimulationPlan(encounters=1, months=1, still_open=40)) as service:
        counts = service.call(worklist.get_worklist, worklist.WorklistQuery()).page.urgency_counts
    assert 1 <= counts["immediate"] <= 4 < min(counts["urgent"], counts["routine"])


@pytest.mark.parametrize("shift", [-1, 0, 2])
def test_log_odds_shift_equals_calibration_intercept(shift):
    cases = list(islice(patients.sample_true_states(ENGINE, shift, Random(2)), 12_000))
    states = ENGINE.encode({name: case[name] for name in ("age", "guarding", "wbc", "us_murphy")} for case in cases)
    risks = ENGINE.posteriors(states)[:, ENGINE.diseases.index("cholecystitis")]
    assert is_within_interval(
        compute_calibration(risks, np.array([c["cholecystitis"] == "present" for c in cases])).intercept, shift
    )


def map_findings(*messages):
    site = Site("")
    mapped = [map_message(parse_message(raw, site), site, format_timestamp(END)) for raw in messages]
    findings = [getattr(observation, "findings", {}) for message in mapped for _, observation in message.observations]
    return {name: finding.value for group in findings for name, finding in group.items()}


@pytest.mark.parametrize(
    ("model", "unlisted_ranges"), [("biliary", ()), ("haddawy-1994", ()), ("haddawy-1994", ("temperature", "wbc"))]
)
def test_messages_map_back_to_true_states(model, unlisted_ranges, monkeypatch):
    for name in unlisted_ranges:
        monkeypatch.delitem(DATA.ranges, name)
    rng, network, mapped_names = Random(1), load_network(model), set()
    builder = MessageBuilder(END, rng)
    for number, states in enumerate(islice(patients.sample_open_states(compile_network(network), rng), 60)):
        patient = patients.create_patient(number, states, network, END, rng)
        messages = [builder.build_registration(patient), builder.build_vitals(patient)]
        messages += builder.build_unrelated_result(patient), *builder.build_lab_results(patient)
        messages += [builder.build_report(patient, test) for test in catalog.EXAMINATIONS]
        findings = {}
        for message in messages:  # a later study's impression must not hide the ultrasound's
            findings = map_findings(message) | findings
        mapped = {name: resolve_finding(network, name, findings[name]).state for name in findings.keys() & states}
        assert mapped == {name: states[name] for name in mapped}
        mapped_names |= mapped.keys()
    complaint_names = DATA.complaint_phrases if "symptom_hours" in network.nodes else ()
    assert mapped_names >= {*DATA.sentences, *DATA.ranges, *complaint_names} & network.nodes.keys()


def test_discharge_codes_map_back_to_true_diagnoses():
    rng, site = Random(1), Site("")
    for states in islice(patients.sample_true_states(ENGINE, 0, rng), 200):
        patient = patients.create_patient(0, states, NETWORK, END, rng)
        message = parse_message(MessageBuilder(END, rng).build_discharge(patient, coded=True), site)
        observations = [item for _, item in map_message(message, site, format_timestamp(END)).observations]
        (coded,) = (item.diseases for item in observations if isinstance(item, Diagnosis))
        assert coded.items() <= patient.diagnoses.items()  # an unspecific code leaves some diseases unknown
        assert all(coded[name] for name, is_present in patient.diagnoses.items() if is_present)


def test_any_catalog_lab_quantity_is_sent_with_its_code_and_unit():
    rng = Random(1)
    patient = patients.create_patient(0, next(patients.sample_true_states(ENGINE, 0, rng)), NETWORK, END, rng)
    patient.measurements = {"wbc": 12.6, "hcg": 5000}
    assert map_findings(*MessageBuilder(END, rng).build_lab_results(patient)) == {"wbc": 12.6, "pregnant": "present"}


def test_same_seed_gives_identical_records_on_both_databases(tmp_path, postgres):
    contents = []
    for seed, url in ((5, None), (5, postgres.create_migrated_database()), (6, None)):
        with open_simulated_service(
            tmp_path / str(len(contents)), SimulationPlan(encounters=20, months=1, seed=seed), url
        ) as service:
            assert service.verify_audit_log().broken is None
            contents.append(
                select_columns(service, schema.messages.c.raw) + select_columns(service, schema.decisions.c.choice)
            )
    assert contents[0] == contents[1] != contents[2]


def test_records_are_labelled_simulated_and_timestamps_are_ordered(tmp_path):
    with open_simulated_service(tmp_path, SimulationPlan(encounters=30, months=2, still_open=6)) as service:
        c = schema.encounters.c
        rows = select_columns(service, c.authority, c.name, c.enrolled, c.ended_at, c.pending_since)
        assert {(row.authority, "SIMULATED" in row.name.upper()) for row in rows} == {("SIMULATED", True)}
        assert any(not row.enrolled for row in rows)
        assert sum(row.enrolled and not row.ended_at for row in rows) == 6
        assert not any(row.pending_since for row in rows)
        times = [at for (at,) in select_columns(service, schema.audit.c.created_at)]
        assert times == sorted(times)
        assert "2026-05-02" <= times[0] < times[-1] <= format_timestamp(END)


@pytest.mark.parametrize("model", ["biliary", "haddawy-1994"])
def test_silent_mode_serves_no_advice(tmp_path, model):
    with (
        open_simulated_service(
            tmp_path, SimulationPlan(encounters=30, months=1), model=model, mode="silent"
        ) as service,
        service.database.read() as snapshot,
    ):
        statuses = {
            record.treatment.standing
            for batch in read_record_batches(snapshot, resolve_scope(snapshot, evaluation.Selection()))
            for record, _, _ in batch
            if record.advice_id
        }
    assert statuses == {"never_served"}


def test_a_second_simulation_adds_other_patients(tmp_path):
    plan = SimulationPlan(encounters=10, months=1)
    for expected in (10, 20):
        with open_simulated_service(tmp_path, plan) as service:
            assert sum(enrolled for (enrolled,) in select_columns(service, schema.encounters.c.enrolled)) == expected


def test_database_with_real_messages_is_rejected_unchanged(each_service):
    each_service.send(Patient.create().build_registration())
    before, plan = each_service.verify_audit_log(), SimulationPlan(encounters=5)
    with pytest.raises(CholewiseError, match="holds real messages"):
        run_simulation(each_service.context, SimulatedClock(plan), plan)
    assert each_service.verify_audit_log() == before


def test_command_requires_explicit_database_and_leaves_real_one_unchanged(service):
    service.send(Patient.create().build_registration())
    before = service.verify_audit_log()
    for arguments, cause in (([], "new --data-dir"), (["--data-dir", str(service.context.data_dir)], "real messages")):
        result = CliRunner().invoke(app, ["simulate", "--mode", "silent", *arguments], env={"CHOLEWISE_DATA_DIR": None})
        assert cause in str(result.exception)
    assert service.verify_audit_log() == before

import pytest
from typer.testing import CliRunner

from cholewise_services.cli import audit, models  # noqa: F401  # they add their commands
from cholewise_services.cli.root import app
from cholewise_services.fieldtest.vocabulary import Outcome
from cholewise_services.usecases.audit import outcomes
from tests.support.messages import Patient


@pytest.fixture
def run_command(service):
    def invoke_command(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "--data-dir", str(service.context.data_dir)])
        return " ".join((str(result.exception) if result.exit_code else result.output).split())

    return invoke_command


def test_model_commands_shadow_promote_and_roll_back_a_version(service, run_command):
    assert "at the design stage" in run_command("model", "register", "meta-analytic-2024", "--note", "[red]New\x1b[2J")
    assert "--stop" in run_command("model", "shadow")
    assert "meta-analytic-2024:1 is running in shadow" in run_command("model", "shadow", "meta-analytic-2024")
    for report, state in (("Gallstones. Thickened gallbladder wall.", "present"), ("No gallstones.", "absent")):
        patient = Patient.create()
        service.send(patient.build_registration(), patient.build_ultrasound(report))
        service.compute_pending_advice()
        outcome = Outcome("review", {"cholecystitis": state})
        service.call(outcomes.record_outcome, service.get_encounter_id(patient), outcome)
    compared = run_command("model", "compare")
    assert "2 encounters" in compared
    assert "Cholecystitis 1/2" in compared
    assert "Too few events" in compared

    run_command("model", "promote", "meta-analytic-2024:1")
    assert "implementation stage" in run_command("model", "stage", "meta-analytic-2024", "implementation")
    assert "haddawy-1994:1 idle, previous" in run_command("model", "list")
    assert "[red]New [2J" in run_command("model", "list", "--history")
    assert run_command("model", "rollback") == "haddawy-1994:1 is the active model again."


def test_audit_replay_and_readers_report_on_an_encounter(service, run_command):
    patient = Patient.create()
    service.send(patient.build_registration())
    assert run_command("audit", "replay", "--all") == "There is no advice to recompute."
    service.get_recommendation(patient)
    assert "in all 1: 1 identical" in run_command("audit", "replay", "--encounter", service.get_encounter_id(patient))
    assert run_command("audit", "replay") == "Give an advice id, --encounter ID or --all."
    assert "advice.served ×1" in run_command("audit", "readers", "--mrn", patient.mrn)

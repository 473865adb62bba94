"""Test the field test through a running service and the command line."""

import json

import psutil
import pytest
from typer.testing import CliRunner

from cholewise_services.cli import evaluate, outcomes  # noqa: F401  # they add their commands
from cholewise_services.cli.root import app
from tests.services.fieldtest.harness import STONES
from tests.support.deployment import Deployment
from tests.support.messages import Patient


@pytest.fixture
def embedded(tmp_path):
    """A service in a new interpreter, because the test checks which libraries it loads."""
    with Deployment(tmp_path / "service", fork=False) as deployment:
        yield deployment


def test_auditor_imports_outcomes_and_gets_evaluation_report_and_export(embedded, tmp_path):
    positive, negative = Patient.create(), Patient.create()
    for patient, report in ((positive, STONES), (negative, "No gallstones.")):
        embedded.send(patient.build_registration(), patient.build_wbc(14), patient.build_ultrasound(report))
        encounter_id = embedded.get_encounter_id(patient)
        embedded.get_recommendation(encounter_id)
        embedded.post("clinician", f"/v1/encounters/{encounter_id}/decisions", {"treatment": "observe", "reason": "x"})
    table = tmp_path / "outcomes.csv"
    table.write_text(
        f"Visit;MRN;Cholecystitis\n{positive.visit};{positive.mrn};yes\n{negative.visit};{negative.mrn};no\n"
    )

    def run_command(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments), "--data-dir", str(embedded.data_dir)])

    def upload_outcomes(role, **params):
        return embedded.request(role, "POST", "/v1/outcomes", content=table.read_bytes(), params=params)

    assert (upload_outcomes("clinician", source="review").status_code, upload_outcomes("auditor").status_code) == (
        403,
        422,
    )
    assert upload_outcomes("auditor", source="review").json()["recorded"] == 2
    assert "Already recorded: 2." in run_command("outcomes", "import", table, "--source", "review").stdout

    evaluation = embedded.get("auditor", "/v1/evaluation")
    assert {name: evaluation["diagnoses"]["cholecystitis"][name] for name in ("n", "events", "auc")} == {
        "n": 2,
        "events": 1,
        "auc": 1,
    }
    assert evaluation["adherence"]["treatment"]["reasons"] == {"other": 1}
    page = embedded.request("auditor", "GET", "/v1/evaluation/report")
    assert page.headers["content-security-policy"].partition("; frame")[0] in page.text.replace("&#39;", "'")
    assert len(embedded.request("auditor", "GET", "/v1/evaluation/export").text.splitlines()) == 3
    assert embedded.request("auditor", "GET", "/v1/evaluation/export?model=none").status_code == 422
    loaded = " ".join(region.path for region in psutil.Process(embedded.processes["serve"].pid).memory_maps())
    assert not any(f"/{library}/" in loaded for library in ("scipy", "pandas", "matplotlib"))

    result = run_command("evaluate", "--json", "--export", tmp_path / "cases.csv")
    assert json.loads(result.stdout) == evaluation
    assert len((tmp_path / "cases.csv").read_text().splitlines()) == 3
    assert "--folds needs --cases" in run_command("evaluate", "--folds", "5").exception.args[0]

"""Tests the maintenance commands, alert rules and operations manual against a running service."""

import json
import re
import shutil
import subprocess

import pytest
import typer
import yaml
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from cholewise_model.errors import CholewiseError
from cholewise_services.cli import operations, serve, verify  # noqa: F401  (importing adds the commands)
from cholewise_services.cli.root import app
from tests.services.checkpoints.tampering import truncate_audit_log
from tests.support.deployment import ROOT, Deployment
from tests.support.messages import Patient

ALERTS = ROOT / "examples/alerts.yml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


def run_command(*arguments, **environment):
    return CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)


def test_purge_backup_doctor_verify_and_restore_on_a_running_service(tmp_path):
    patient, unenrolled = Patient.create(), Patient.create()
    with Deployment(tmp_path, checkpoint_dir=tmp_path / "elsewhere", checkpoint_key=tmp_path / "key") as deployment:
        settings = deployment.environment
        deployment.send(
            patient.build_registration(),
            patient.build_wbc("14.2"),
            unenrolled.build_registration(complaint="SPRAINED ANKLE"),
        )
        deployment.get_recommendation(deployment.get_encounter_id(patient))
        verification = deployment.post("auditor", "/v1/audit/verification", None)
        assert verification["broken"] is None
        assert verification["covered"] > 0

        page = deployment.request("admin", "GET", "/metrics").text
        served = {sample.name for family in text_string_to_metric_families(page) for sample in family.samples}
        assert set(re.findall(r"cholewise_\w+", ALERTS.read_text())) <= served
        manual = (ROOT / "docs/operations.md").read_text()
        assert all(name in manual for name in re.findall(r"# TYPE (cholewise_\w+)(?<!_created) ", page))

        assert "patients: 1, encounters: 1, messages: 1" in run_command("purge", "--older-than", 0, **settings).stdout
        assert deployment.get_encounter_id(unenrolled)
        assert "Purged patients: 1" in run_command("purge", "--older-than", 0, "--yes", **settings).stdout
        assert deployment.get("clinician", "/v1/encounters", mrn=unenrolled.mrn)["items"] == []
        assert run_command("backup", tmp_path / "backup", **settings).exit_code == 0
        results = json.loads(run_command("doctor", "--json", **settings).stdout)
        assert {item["level"] for item in results if item["check"] in ("triggers", "checkpoints", "backlog")} == {"ok"}
        assert run_command("doctor", "--strict", **settings).exit_code == 1  # the tests' tokens last a day
        deployment.get_encounter_id(patient)
        assert deployment.stop() == 0

        assert "covers all of it" in run_command("audit", "verify", **settings).stdout
        with deployment.open_database() as database:
            truncate_audit_log(database)
        result = run_command("audit", "verify", **settings)
        assert (result.exit_code, "is missing" in result.stdout) == (1, True)
        with pytest.raises(CholewiseError, match="Nothing was signed"):
            run_command("audit", "checkpoint", **settings)
        shutil.rmtree(deployment.data_dir)
        assert "later events are not in it" in run_command("restore", tmp_path / "backup", **settings).stdout
        assert run_command("audit", "verify", **settings).exit_code == 0


def test_verify_rejects_missing_or_unmigrated_database(tmp_path, database_url):
    settings = {"CHOLEWISE_DATA_DIR": str(tmp_path), "CHOLEWISE_DATABASE_URL": database_url}
    with pytest.raises(CholewiseError, match=r"no database|never been migrated"):
        run_command("audit", "verify", **settings)
    assert not list(tmp_path.iterdir())


def test_the_manual_has_every_setting_and_the_runbook_every_alert():
    commands = typer.main.get_command(app).commands
    manual, runbook = ((ROOT / f"docs/{name}.md").read_text() for name in ("operations", "runbook"))
    variables = {item.envvar for name in ("serve", "worker") for item in commands[name].params if item.envvar}
    assert [name for name in variables if f"`{name}`" not in manual] == []
    assert set(re.findall(r"CHOLEWISE_\w+", (ROOT / "docker-compose.yml").read_text())) <= variables
    assert [rule["alert"] for rule in RULES if rule["alert"] not in runbook] == []


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_prometheus_accepts_the_alert_rules():
    result = subprocess.run(["promtool", "check", "rules", ALERTS], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

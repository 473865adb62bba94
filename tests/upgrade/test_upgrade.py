"""Stores and backups written by a release open with the current code. `write_fixture.py` writes the fixtures.

These tests use only the CLI and the HTTP API. Never regenerate a released version's fixtures with later code.
"""

import io
import json
import os
import sqlite3
import tarfile
from contextlib import chdir, closing, contextmanager, redirect_stdout
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import patch

import httpx
import psycopg
import pytest
import yaml

from tests.support.deployment import wait_until
from tests.support.servers import allocate_port

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
PROSE_KEYS = {"statements", "method"}  # a release may reword these


def assert_contains(actual, expected, path="$"):
    """Assert that `actual` equals `expected`, apart from added keys, reworded prose and floating-point rounding."""
    if isinstance(expected, dict):
        for key in expected.keys() - PROSE_KEYS:
            assert key in actual, f"{path}.{key} is missing"
            assert_contains(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, expected_item in enumerate(expected):
            assert_contains(actual[index], expected_item, f"{path}[{index}]")
    else:
        assert actual == (pytest.approx(expected, rel=1e-6) if isinstance(expected, float) else expected), path


class Installation:
    """An extracted fixture, and the current CLI configured to use it."""

    def __init__(self, directory, engine, database_url, variant="0.1.0"):
        with tarfile.open(FIXTURE_DIRECTORY / f"{variant}-{engine}.tar.xz") as archive:
            archive.extractall(directory)
        self.directory = directory
        self.expected = json.loads((directory / "expected.json").read_bytes())
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("CHOLEWISE_")}
        self.environment |= {"CHOLEWISE_DATA_DIR": "data", "CHOLEWISE_DATABASE_URL": database_url or ""}

    def run_command(self, command):
        """Return the output of `cholewise COMMAND`. It runs in this process, which saves the import time."""
        with (
            chdir(self.directory),
            patch.dict(os.environ, self.environment, clear=True),
            patch("sys.argv", ["cholewise", *command.split()]),
            redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as output,
            pytest.raises(SystemExit) as system_exit,
        ):
            entry_points(group="console_scripts")["cholewise"].load()()
        assert not system_exit.value.code, output.buffer.getvalue()
        return output.buffer.getvalue()

    @contextmanager
    def run_server(self, fork_client, port):
        command = ["serve", f"--http-port={port}", "--mllp-port=0", "--site=site.yaml", "--policy=policy.yaml"]
        with chdir(self.directory), (log := self.directory / "log").open("wb") as output:
            server = fork_client.spawn_command(command, self.environment, output, output)
        try:
            wait_until(lambda: "Cholewise is ready" in log.read_text() or server.poll() is not None, 60)
            assert server.poll() is None, log.read_text()
            yield
        finally:
            server.terminate()
            server.wait(30)

    def assert_audit_log_verifies(self):
        result = json.loads(self.run_command("audit verify --json"))
        assert result["broken"] is None
        assert result["covered"] >= self.expected["audit verify"]["covered"] > 0

    def get_model_uses(self):
        return {item["name"]: item["use"] for item in json.loads(self.run_command("model list --json"))["items"]}

    def count_audit_events(self):
        return json.loads(self.run_command("audit verify --json"))["events"]

    def query_sqlite(self, sql):
        with closing(sqlite3.connect(self.directory / "data/cholewise.db")) as connection:
            return connection.execute(sql).fetchall()

    def read_policy(self):
        return yaml.safe_load(self.query_sqlite("SELECT policy FROM configurations ORDER BY id")[-1][0])

    def assert_same_evaluation(self):
        """Adherence now counts later overrides too. The fixtures have none, so its figures must not change either."""
        assert_contains(json.loads(self.run_command("evaluate --json")), self.expected["evaluate"])


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def upgraded_installation(request, tmp_path_factory):
    """A store that 0.1.0 wrote, after `cholewise migrate`."""
    engine = request.param
    database_url = request.getfixturevalue("postgres").create_database() if engine == "postgresql" else None
    installation = Installation(tmp_path_factory.mktemp(engine), engine, database_url)
    if database_url:
        with psycopg.connect(database_url.replace("+psycopg", "")) as connection:
            connection.execute((installation.directory / "dump.sql").read_bytes())
    installation.run_command("migrate")
    return installation


def test_audit_log_verifies_against_the_old_checkpoints(upgraded_installation):
    upgraded_installation.assert_audit_log_verifies()


def test_evaluation_gives_the_same_metrics(upgraded_installation):
    upgraded_installation.assert_same_evaluation()


def test_stored_advice_recomputes(upgraded_installation):
    result = json.loads(upgraded_installation.run_command("audit replay --all --json"))
    assert result["checked"] >= upgraded_installation.expected["audit replay --all"]["checked"] > 0
    assert result["different"] == 0


def test_upgrade_keeps_the_active_and_shadow_models_and_happens_once(upgraded_installation):
    assert upgraded_installation.get_model_uses() == {
        "haddawy-1994": "active",
        "meta-analytic-2024": "shadow",
        "biliary": "idle",
    }
    event_count = upgraded_installation.count_audit_events()
    upgraded_installation.run_command("migrate")
    upgraded_installation.run_command("migrate --model=haddawy-1994")
    assert upgraded_installation.count_audit_events() == event_count


def test_store_without_a_shadow_gets_biliary_in_shadow_and_keeps_its_policy_figures(tmp_path):
    installation = Installation(tmp_path, "sqlite", None, "0.1.0-default")
    old_policy = installation.read_policy()
    assert b"biliary:1 is the shadow model" in installation.run_command("migrate")
    assert installation.get_model_uses() == {"haddawy-1994": "active", "biliary": "shadow"}
    new_policy = installation.read_policy()
    assert_contains(new_policy, old_policy)
    assert (new_policy["examinations"]["ct"]["fee_dollars"]["value"], "ercp" in new_policy["treatments"]) == (450, True)
    assert installation.query_sqlite("SELECT count(*) FROM encounters WHERE pending_since IS NOT NULL") == [(1,)]

    installation.run_command("model shadow --stop")
    installation.run_command("migrate")
    assert installation.get_model_uses() == {"haddawy-1994": "active", "biliary": "idle"}
    assert installation.query_sqlite("SELECT count(*) FROM audit WHERE action = 'rules.changed'") == [(1,)]
    installation.run_command("model promote biliary")
    assert installation.get_model_uses() == {"haddawy-1994": "idle", "biliary": "active"}
    assert json.loads(installation.run_command("audit verify --json"))["broken"] is None


def test_priors_that_biliary_cannot_take_leave_it_idle_with_an_audited_reason(tmp_path):
    installation = Installation(tmp_path, "sqlite", None, "0.1.0-priors")
    installation.run_command("migrate")
    assert installation.get_model_uses() == {"haddawy-1994": "active", "biliary": "idle"}
    ((reason,),) = installation.query_sqlite("SELECT detail FROM audit WHERE action = 'model.shadow_skipped'")
    assert "cannot hold together" in reason


def assert_old_records_read(client, expected, headers):
    for path, timeline in expected["responses"]["auditor"].items():
        items = client.get(path, headers=headers["auditor"]).raise_for_status().json()["items"]
        assert_contains(items[: len(timeline["items"])], timeline["items"], path)
    for path, advice in expected["responses"]["clinician"].items():
        assert_contains(client.get(path, headers=headers["clinician"]).raise_for_status().json(), advice, path)
    comparison = client.get("models/meta-analytic-2024/comparison", headers=headers["auditor"]).raise_for_status()
    assert_contains(comparison.json(), expected["model compare"])


def assert_open_encounter_gets_new_advice(client, expected, headers):
    path = f"encounters/{expected['open_encounter_id']}"
    entry = {"findings": {"rigidity": "absent"}}
    client.post(f"{path}/observations", json=entry, headers=headers["clinician"]).raise_for_status()
    advice = client.get(f"{path}/recommendation?wait=60", headers=headers["clinician"]).json()
    assert (advice["status"], advice["model"]["name"]) == ("ready", "haddawy-1994")
    assert {"rigidity", "us_gallstones"} <= advice["evidence"].keys()


def assert_open_encounter_has_urgency_and_scores(client, expected, headers):
    path = f"encounters/{expected['open_encounter_id']}/recommendation?wait=60"
    advice = client.get(path, headers=headers["clinician"]).json()
    assert (advice["model"]["name"], advice["urgency"]) == ("haddawy-1994", "urgent")
    assert "tokyo_cholecystitis" in advice["scores"]


def test_server_accepts_the_old_tokens_site_file_and_policy_and_serves_the_old_records(
    upgraded_installation, fork_client
):
    port, expected = allocate_port(), upgraded_installation.expected
    headers = {name: {"Authorization": f"Bearer {token}"} for name, token in expected["tokens"].items()}
    with (
        upgraded_installation.run_server(fork_client, port),
        httpx.Client(base_url=f"http://127.0.0.1:{port}/v1/", timeout=70) as client,
    ):
        assert client.get("status", headers=headers["admin"]).status_code == 200
        assert client.get("encounters", headers=headers["revoked"]).status_code == 401
        assert_old_records_read(client, expected, headers)
        assert_open_encounter_has_urgency_and_scores(client, expected, headers)
        assert_open_encounter_gets_new_advice(client, expected, headers)
        assert client.post("audit/verification", headers=headers["auditor"]).json()["broken"] is None


def test_backup_of_the_other_engine_restores_with_the_same_results(tmp_path, database_url):
    installation = Installation(tmp_path, "sqlite" if database_url else "postgresql", database_url)
    (tmp_path / "data/cholewise.db").unlink(missing_ok=True)
    installation.run_command("restore backup.db")
    installation.run_command("migrate")
    installation.assert_audit_log_verifies()
    installation.assert_same_evaluation()
    assert json.loads(installation.run_command("audit replay --all --json"))["different"] == 0

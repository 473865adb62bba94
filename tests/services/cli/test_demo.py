"""Runs the demo as a subprocess, with `CHOLEWISE_*` variables that it must ignore."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from urllib.parse import unquote, urlparse

import httpx
import psutil

from cholewise_services.cli.walkthrough.patient import CHOLANGITIS_PATIENT, PAPER_PATIENT
from cholewise_services.cli.walkthrough.processes import TemporaryService
from tests.support.deployment import CHOLEWISE, ROOT, wait_until


@contextmanager
def start_demo(directory, *arguments):
    (directory / "tmp").mkdir()
    settings = {"DATA_DIR": directory / "real", "DATABASE_URL": f"sqlite:///{directory}/real.db", "MODE": "silent"}
    settings["MODEL"] = "meta-analytic-2024"
    environment = os.environ | {f"CHOLEWISE_{name}": str(value) for name, value in settings.items()}
    environment |= {"TMPDIR": str(directory / "tmp")}
    options = {"env": environment, "cwd": directory, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([CHOLEWISE, "demo", *arguments], stderr=subprocess.STDOUT, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_until(process, expected_text):
    output = ""
    while expected_text not in output:
        line = process.stdout.readline()
        assert line, output
        output += line
    return output


def stop_demo(process, send_signal):
    """Call `send_signal`, wait until all child processes have exited, and return the remaining output."""
    children = psutil.Process(process.pid).children(recursive=True)
    assert children
    send_signal()
    remaining_output = process.communicate(timeout=30)[0]
    wait_until(lambda: not any(item.is_running() and item.status() != psutil.STATUS_ZOMBIE for item in children), 10)
    return remaining_output


def test_demo_prints_steps_serves_worklist_and_leaves_only_the_report(tmp_path):
    with start_demo(tmp_path, "--serve") as process:
        output = read_until(process, "Ctrl-C")
        for expected_text in ("accepted (AA)", "Cholecystitis: 4% → 8% → 81%", "The trail is whole", "Simulated data"):
            assert expected_text in output
        first_act, second_act = (" ".join(text.split()) for text in output.split("He arrives"))
        assert "unknown cause" not in first_act
        for expected_text in ("IMMEDIATE", "Start antibiotics", "Treatment ERCP", "Cholangitis (Tokyo 2018): Definite"):
            assert expected_text in second_act
        assert "HTTP POST" not in second_act
        url = re.search(r"(http://127\.0\.0\.1:\d+)/console/sign-in", output)[1]
        tokens = dict(re.findall(r"^(\w+): .*\n  (cw_\S+)$", output, re.MULTILINE))
        assert set(tokens) == {"clinician", "auditor", "admin", "ehr"}
        with httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {tokens['clinician']}"}, trust_env=False
        ) as api:
            assert api.get("/console/sign-in").status_code == 200
            encounters = api.get("/v1/encounters", params={"open": True}).json()["items"]
            advice = [api.get(f"/v1/encounters/{item['id']}/recommendation").json() for item in encounters]
        assert {item["authority"] for item in encounters} == {"SIMULATED"}
        assert [item["age"] for item in encounters[:2]] == [74, 41]
        assert [item["differential"][0]["cause"] for item in advice[:2]] == ["cholangitis", "cholecystitis"]
        assert {item["urgency"] for item in advice[2:]} == {"routine", "urgent", "immediate"}
        assert (
            len({(item["next_step"]["action"], item["treatment"]["action"]) for item in advice if "next_step" in item})
            > 3
        )
        assert stop_demo(process, lambda: os.killpg(process.pid, signal.SIGINT)) == ""
    assert process.returncode == 0
    report = Path(unquote(urlparse(re.search(r"file://\S+", output)[0]).path))
    assert "<svg" in report.read_text()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "tmp", report]


def test_terminated_demo_leaves_no_files(tmp_path):
    with start_demo(tmp_path) as process:
        read_until(process, "temporary service is up")
        assert "Traceback" not in stop_demo(process, process.terminate)
    assert list(tmp_path.rglob("*")) == [tmp_path / "tmp"]


def test_demo_messages_equal_the_examples():
    names = [name for case in (PAPER_PATIENT, CHOLANGITIS_PATIENT) for step in case.steps for name in step.messages]
    shipped = files("cholewise_services.cli.walkthrough").joinpath("messages")
    assert all(shipped.joinpath(name).read_bytes() == (ROOT / "examples" / name).read_bytes() for name in names)


def test_request_is_retried_while_filing_is_pending(monkeypatch):
    responses = iter([(503, b"pending"), (200, b'{"items": []}')])
    monkeypatch.setattr(TemporaryService, "_send_once", lambda *_: next(responses))
    assert TemporaryService(None, 0, 0, {}).send_request("/v1/encounters") == {"items": []}

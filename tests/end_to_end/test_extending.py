"""Follow docs/extending.md on a copy of the model package, and run the unchanged service on it in a subprocess."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import textwrap
from pathlib import Path

import msgspec
import pytest

import cholewise_model
from cholewise_model import load_network, parse_network
from cholewise_services.usecases.models import model_versions
from cholewise_store import schema
from cholewise_store.compressed_values import decompress_text
from tests.services.console.client import ConsoleClient, admit_patient, extract_text, select_rows
from tests.support.inprocess import open_in_process_service

ROOT = Path(__file__).parents[2]
NEW_TREATMENT = """\
  dissolution:
    available: true
    with_cholecystitis: &no_loss
      qalys_lost: {value: 0, source: test}
      complications: {value: 0, source: test}
      recurrence: {value: 0, source: test}
    without_cholecystitis: *no_loss
"""


def read_documented_example(language):
    (block,) = re.findall(rf"```{language}\n(.*?) *```", (ROOT / "docs/extending.md").read_text("utf-8"), re.DOTALL)
    return textwrap.dedent(block)


def substitute_in_file(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text("utf-8"), count=1)
    assert count == 1
    path.write_text(text, "utf-8")


@pytest.fixture
def package_copy(tmp_path):
    """A copy of `cholewise_model` whose catalog has the documented finding."""
    package = Path(shutil.copytree(Path(cholewise_model.__file__).parent, tmp_path / "source/cholewise_model"))
    with (package / "catalog/findings.toml").open("a", encoding="utf-8") as file:
        file.write("\n" + read_documented_example("toml"))
    return package


def run_with_package(package, *arguments):
    """Run Python with `arguments`, importing `package` instead of the installed one, and return its JSON output."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CHOLEWISE_")}
    environment["PYTHONPATH"] = os.pathsep.join([str(package.parent), str(ROOT)])
    process = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stdout + process.stderr
    return json.loads(process.stdout)


def run_new_finding_scenario(directory):
    """Send the finding as HL7 with the extended network in shadow, then promote it. Runs in the subprocess."""
    node = textwrap.indent(read_documented_example("yaml"), "  ")
    network = parse_network(load_network().text.replace('version: "1"', 'version: "2"') + node)
    with open_in_process_service(directory) as service:
        model = service.call(model_versions.register_model, network)
        service.call(model_versions.set_shadow_model, model.id)
        patient, encounter_path = admit_patient(service)
        before = service.get_recommendation(patient)
        service.send(patient.build_result("2571-8^Triglyceride^LN", "2.0", "mmol/L", at="0930"))
        active = service.get_recommendation(patient)
        shadow = [
            decompress_text(body)
            for is_shadow, body in select_rows(service, schema.advice, "shadow", "body")
            if is_shadow
        ][-1]
        service.call(model_versions.promote_model, model.id)
        promoted = service.get_recommendation(patient)
        page = ConsoleClient(service, "clinician").get(encounter_path)
    advice = {"before": before, "active": active, "shadow": json.loads(shadow), "promoted": promoted}
    return advice | {"html": page.text, "text": extract_text(page)}


def test_one_catalog_entry_and_one_node_add_a_laboratory_finding(package_copy, tmp_path):
    output = run_with_package(package_copy, __file__, str(tmp_path / "data"))
    before, active, shadow, promoted = (output[name] for name in ("before", "active", "shadow", "promoted"))

    assert active["evidence"]["triglycerides"]["value"] == pytest.approx(177.14)
    assert active["probabilities"] == before["probabilities"]
    prior = before["probabilities"]["gallstones"]
    expected = prior * 0.4 / (prior * 0.4 + (1 - prior) * 0.25)
    for advice in (shadow, promoted):
        assert advice["evidence"]["triglycerides"]["state"] == "raised"
        assert advice["probabilities"]["gallstones"] == pytest.approx(expected)
    assert re.search(r'<input[^>]* name="finding.triglycerides"', output["html"])
    assert "Triglycerides Now 177.14 mg/dL" in output["text"]


def test_old_advice_replays_under_earlier_rules_after_an_action_is_added(package_copy, tmp_path):
    substitute_in_file(package_copy / "catalog/actions.toml", r"\[treatments\]\n", r'\g<0>dissolution.label = "Test"\n')
    substitute_in_file(package_copy / "data/policy.yaml", r"\ntreatments:\n", r"\g<0>" + NEW_TREATMENT)
    substitute_in_file(package_copy / "guidelines/version.py", r"RULES_VERSION = \d+", r"\g<0> + 1")
    with tarfile.open(ROOT / "tests/upgrade/fixtures/0.1.0-sqlite.tar.xz") as archive:
        archive.extractall(tmp_path)
    with open_in_process_service(tmp_path / "data") as service:  # migrates it
        stored_count = service.count_rows(schema.advice)

    command = [str(Path(sys.executable).with_name("cholewise")), "audit", "replay", "--all", "--json"]
    report = run_with_package(package_copy, *command, f"--data-dir={tmp_path / 'data'}")
    assert report["checked"] == report["earlier_rules"] == stored_count > 0


if __name__ == "__main__":
    output_stream, sys.stdout = sys.stdout, sys.stderr  # keeps log lines out of the JSON
    output_stream.buffer.write(msgspec.json.encode(run_new_finding_scenario(Path(sys.argv[1]))))

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from rich.console import Console
from typer.testing import CliRunner

import cholewise_services.cli.assess  # noqa: F401 (adds the command)
from cholewise_model import Advisor, Case, Finding, InvalidFindingError, assess, load_network
from cholewise_model.evidence.case import Conflict
from cholewise_services.cli.advice_view import print_advice
from cholewise_services.cli.root import app

PATIENT = ("age=41", "sex=female", "temperature=38.6", "wbc=12.6", "guarding=present")


CHOLANGITIS = ("age=74", "sex=male", "ruq_pain=present", "temperature=39.3", "systolic_bp=78", "bilirubin=7.8")


def run_assess(*arguments, model="haddawy-1994"):
    environment = {"COLUMNS": "100", "CHOLEWISE_MODEL": model}
    result = CliRunner().invoke(app, ["assess", *map(str, arguments)], catch_exceptions=False, env=environment)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("spelling", ["probable", "present:0.7", '{"present": 0.7}', "absent:0.3,present:0.7"])
def test_json_output_equals_library_recommendation(spelling):
    actual = json.loads(run_assess("Age=41", "wbc=12.6", f"us-thick-wall={spelling}", "--json", model=None))
    expected = json.loads(msgspec.json.encode(assess({"age": 41, "wbc": 12.6, "us_thick_wall": "probable"})))
    assert actual["probabilities"] == pytest.approx(expected["probabilities"])
    assert (actual["treatment"], actual.keys()) == (expected["treatment"], expected.keys())


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_entry_point_reads_the_model_from_the_environment(options):
    code = "from cholewise_services.cli.main import main; main()"
    environment = os.environ | {"COLUMNS": "100", "CHOLEWISE_MODEL": "haddawy-1994"}
    output = subprocess.check_output([sys.executable, "-c", code, "assess", *PATIENT, *options], env=environment)
    assert output.decode() == run_assess(*PATIENT, *options)


def test_urgency_comes_first_and_probabilities_are_whole_percents():
    lines = [" ".join(line.split()) for line in run_assess(*PATIENT).splitlines()]
    assert lines[0].startswith("Urgency URGENT")
    assert any(line.startswith("Warning Systemic illness.") for line in lines)
    assert "Next step Ultrasound by expected utility" in lines
    probability = json.loads(run_assess(*PATIENT, "--json"))["probabilities"]["cholecystitis"]
    assert any(f"Cholecystitis {probability:.0%} " in line for line in lines)
    assert lines[-1].endswith("Not clinically validated.")


def test_default_model_leads_with_urgency_and_care_then_the_differential_and_scores():
    page = " ".join(run_assess(*CHOLANGITIS, "us_cbd_dilated=present", model=None).split())
    parts = ("Urgency IMMEDIATE", "Do now Resuscitate", "Treatment ERCP", "Differential Cholangitis", "Scores")
    parts += ("Cholangitis (Tokyo 2018): Definite", "Model biliary")
    assert sorted(parts, key=page.index) == list(parts)
    assert "dilated bile duct" in page.partition("(Tokyo 2018): Definite")[2].partition("Unknown")[0]


def test_model_option_outranks_the_environment():
    assert json.loads(run_assess("--model", "biliary", "--json"))["model"]["name"] == "biliary"


def test_tree_option_prints_decision_tree():
    assert "Decision tree" in run_assess(*PATIENT, "--tree")
    assert json.loads(run_assess(*PATIENT, "--tree", "--json"))["tree"]["branches"][0]["label"] == "Ultrasound"


def test_withheld_advice_shows_no_number_and_no_tree():
    page = " ".join(run_assess("age=12", "rigidity=present", "--tree").split())
    assert page.startswith("Urgency IMMEDIATE")
    assert "Warning Peritonitis." in page
    assert page.endswith("Withheld The patient is under 18, and the model describes adults.")


def test_model_and_policy_options_load_files(tmp_path):
    (tmp_path / "model.yaml").write_text(load_network().changed(version="7").text, encoding="utf-8")
    (tmp_path / "policy.yaml").write_text("priors: {gallstones: 0.4}")
    advice = json.loads(run_assess("--model", tmp_path / "model.yaml", "--policy", tmp_path / "policy.yaml", "--json"))
    assert (advice["model"]["version"], advice["probabilities"]["gallstones"]) == ("7", pytest.approx(0.4))


def test_list_option_prints_findings():
    assert "a number in °C" in run_assess("--list")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["vomiting"], "as NAME=VALUE"), (["wbc=5", "wbc=6"], "twice"), (["hida=present:most"], "STATE:PROBABILITY")],
)
def test_malformed_argument_is_rejected(arguments, message):
    with pytest.raises(InvalidFindingError, match=message):
        run_assess(*arguments)


def test_invalid_value_exits_with_message_and_no_traceback():
    process = subprocess.run(
        [Path(sys.executable).parent / "cholewise", "assess", "temperature=101"], capture_output=True, text=True
    )
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr == "cholewise: temperature cannot be 101.0: give it in °C, from 20 to 46.\n"


def test_markup_and_escape_sequences_in_findings_are_not_interpreted():
    used = Finding("present", source="[bold]ward\x1b[2J")
    case = Case({"vomiting": used}, conflicts=(Conflict("vomiting", used, Finding("absent")),), unread=("[/red]",))
    print_advice(Console(file=(output := io.StringIO()), width=100), Advisor().recommend(case))
    assert "[bold]ward" in output.getvalue()
    assert "[/red]" in output.getvalue()
    assert "\x1b" not in output.getvalue()


def test_sensitivity_option_prints_ranges_and_parameters():
    assert "sensitivity" not in json.loads(run_assess(*PATIENT, "--json"))
    analysis = json.loads(run_assess(*PATIENT, "--sensitivity", "--json"))
    interval, first = analysis["sensitivity"]["ranges"]["cholecystitis"], analysis["sensitivity"]["parameters"][0]
    page = " ".join(run_assess(*PATIENT, "--sensitivity").split())
    assert f"{interval['low']:.0%} to {interval['high']:.0%}" in page
    assert first["label"] in page
    assert first["origin"] in page
    assert run_assess("age=12", "--sensitivity") == run_assess("age=12")


def test_done_and_ordered_options_change_next_step():
    assert (
        json.loads(run_assess(*PATIENT, "--ordered", "Ultrasound", "--json"))["next_step"]["action"] == "await_result"
    )
    assert json.loads(run_assess(*PATIENT, "--done", "ultrasound", "--json"))["next_step"]["action"] == "ct"
    with pytest.raises(InvalidFindingError, match="one of ultrasound"):
        run_assess("--done", "xray")

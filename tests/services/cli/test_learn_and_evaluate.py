import json
import sys
from pathlib import Path

import pytest

from cholewise_services.cli.main import main

CASES = Path(__file__).parents[3] / "examples/cases/simulated.csv"


@pytest.fixture
def run_cholewise(monkeypatch, capsys):
    monkeypatch.setenv("CHOLEWISE_MODEL", "haddawy-1994")  # the example table was sampled from it

    def run_command(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["cholewise", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert bool(exit_info.value.code) == bool(code), exit_info.value.code
        return exit_info.value.code if code else capsys.readouterr().out

    return run_command


def test_evaluate_json_has_documented_fields(run_cholewise):
    printed = json.loads(run_cholewise("evaluate", "--cases", CASES, "--json", "--against", "meta-analytic-2024"))
    result = printed["diagnoses"]["cholecystitis"]
    assert result["n"] > result["events"] > 0
    assert result["auc_ci"][0] < result["auc"] < result["auc_ci"][1]
    assert 0 < result["brier"] < 0.25
    assert (printed["model"]["name"], printed["against"]["name"]) == ("haddawy-1994", "meta-analytic-2024")


def test_evaluate_escapes_column_names_and_writes_html_report(run_cholewise, tmp_path):
    (cases := tmp_path / "cases.csv").write_text("age,[/bold]\x1b[2J,gallstones\n41,x,no\n")
    output = run_cholewise("evaluate", "--cases", cases, "--html", tmp_path / "report.html")
    assert "Columns not used: [/bold] [2J" in output
    assert "no events" in output
    assert "no events" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_export_and_import_preserve_learned_model_advice(run_cholewise, tmp_path):
    learned, exported, imported = (tmp_path / name for name in ("learned.yaml", "model.xdsl", "imported.yaml"))
    assert "600 simulated cases" in run_cholewise("model", "learn", "--cases", CASES, "--out", learned).replace(
        "\n", ""
    )
    run_cholewise("model", "export", "--model", learned, "--out", exported)
    run_cholewise("model", "import", exported, "--out", imported)
    first, second = (
        json.loads(run_cholewise("assess", "age=41", "wbc=12.6", "us_murphy=present", "--json", "--model", file))
        for file in (learned, imported)
    )
    assert second["probabilities"] == pytest.approx(first["probabilities"])
    assert second["next_step"]["action"] == first["next_step"]["action"]


def test_suggest_names_an_arc_that_the_model_lacks(run_cholewise, tmp_path):
    (cases := tmp_path / "cases.csv").write_text("sex,appendicitis\n" + "m,yes\nm,no\nf,no\nf,no\n" * 40)
    suggestions = json.loads(run_cholewise("model", "suggest", "--cases", cases, "--json"))["suggestions"]
    assert [(suggestion["change"], suggestion["parent"], suggestion["child"]) for suggestion in suggestions] == [
        ("add", "sex", "appendicitis")
    ]


def test_command_never_overwrites_its_input(run_cholewise, tmp_path):
    (cases := tmp_path / "cases.csv").write_text("age\n41\n")
    assert "also an input" in run_cholewise("model", "learn", "--cases", cases, "--out", cases, code=1)
    assert "also an input" in run_cholewise("evaluate", "--cases", cases, "--html", cases, code=1)
    assert cases.read_text() == "age\n41\n"

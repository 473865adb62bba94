import json

from matplotlib.image import imread
from typer.testing import CliRunner

import cholewise_services.cli.paper  # noqa: F401 (adds the commands)
from cholewise_services.cli.root import app


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_paper_writes_the_plots_and_marks_fitted_values(tmp_path):
    lines = [
        " ".join(line.split()) for line in run_command("paper", "--out", tmp_path / "new", "--dpi", 50).splitlines()
    ]
    assert "Fig. 4 Ultrasound: cholecystitis .81 .811 fitted" in lines
    plots = sorted((tmp_path / "new").iterdir())
    assert [path.stem for path in plots] == ["figure-2", "figure-3", "figure-4", "network-biliary", "network"]
    assert all(imread(path).std() > 0.05 for path in plots)


def test_cohort_output_is_labelled_simulated():
    assert run_command("cohort", "--patients", 30).startswith("Simulated cohort: 30 patients, seed 0.")
    cohort = json.loads(run_command("cohort", "--patients", 30, "--json"))
    assert cohort["notice"].startswith("Simulated")
    assert [strategy["examinations"] for strategy in cohort["strategies"]][-1] == 0

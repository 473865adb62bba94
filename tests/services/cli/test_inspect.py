import json

import pytest
from typer.testing import CliRunner

import cholewise_services.cli.inspect  # noqa: F401
from cholewise_services.cli.root import app
from tests.services.hl7.builders import EXAMPLES, ROOT, US, build_message, build_obr, build_obx, build_text_obx


def run_inspect(*arguments, **options):
    result = CliRunner().invoke(app, ["inspect", *map(str, arguments)], **options)
    assert result.exit_code == 0, result.output
    return result.output


def test_json_has_one_object_per_message_including_unparsable_ones(tmp_path):
    (tmp_path / "junk").write_text("junk")
    *_, count, scan, junk = map(json.loads, run_inspect("--json", *EXAMPLES[:4], tmp_path / "junk").splitlines())
    assert (count["control_id"], count["problems"]) == ("EX0003", [])
    values = {name: (finding["value"], finding.get("state")) for name, finding in count["findings"].items()}
    assert values == {"wbc": (12.6, "11_15"), "platelets": (268, None)}
    readings = {name: finding["reading"] for name, finding in scan["findings"].items()}
    gallbladder = {"us_gallstones": "present", "us_thick_wall": "probable", "us_murphy": "present"}
    assert readings == gallbladder | {"us_cbd_dilated": "absent"}
    assert "MSH" in junk["problems"][0]["text"]


def test_order_is_formatted_as_text():
    assert "numbers placer P5002 / filler R9001 / RIS@GENERAL|R9001, study ultrasound" in run_inspect(EXAMPLES[3])


def test_the_examples_map_cleanly_and_conform():
    for inspection in map(json.loads, run_inspect("--json", "--validate", *EXAMPLES).splitlines()):
        assert (inspection["problems"], inspection["unmapped"]) == ([], [])
        assert [departure for departure in inspection["departures"] if not departure.startswith("Warning")] == []


def test_each_obx_is_explained_by_its_field_names_under_the_site_file(tmp_path):
    (tmp_path / "m").write_bytes(build_message(build_obr(), build_obx("FLO-6^\x1b[2J", "38.6", "Cel")))
    output = run_inspect(
        tmp_path / "m", "--validate", env={"CHOLEWISE_SITE": str(ROOT / "examples" / "site.yaml")}, color=True
    )
    assert "temperature = 38.6 (final)" in output
    assert "OBX-5 observation value" in output
    assert "\x1b[2J" not in output


@pytest.mark.parametrize("names", [("first", "second"), ("second", "first")])
def test_fragments_are_joined_in_either_order(tmp_path, names):
    (tmp_path / "first").write_bytes(build_message(build_obr(US), build_text_obx("Gallstones."), "DSC|P1|F"))
    rest = build_message(build_text_obx("Dilated common duct."), patient_segments=(), header_suffix="P|2.5.1||P1")
    (tmp_path / "second").write_bytes(rest)
    whole, fragment = map(json.loads, run_inspect("--json", *(tmp_path / name for name in names)).splitlines())
    assert set(whole["findings"]) == {"us_gallstones", "us_cbd_dilated"}
    assert whole["problems"] == fragment["problems"] == []
    assert json.loads(run_inspect("--json", tmp_path / "first"))["problems"][0]["code"] == "missing_fragment"

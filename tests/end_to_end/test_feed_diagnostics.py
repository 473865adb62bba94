"""The interface analyst's tools, on the command line and the API."""

import json

from tests.support.deployment import ROOT
from tests.support.messages import Patient, get_control_id


def test_processing_result_is_found_by_control_id_and_by_visit(deployment):
    patient = Patient.create()
    unnumbered, unusable = patient.copy_with(visit="").build_wbc(12), patient.build_wbc(9, unit="furlongs")
    irrelevant = patient.build_result("2345-7^Glucose^LN", 99, "mg/dL", at="0900")
    deployment.send(patient.build_registration(), unnumbered, unusable, irrelevant)
    encounter_id = deployment.get_encounter_id(patient)

    (result,) = deployment.get("admin", "/v1/messages", control_id=get_control_id(unnumbered))["items"]
    assert [(item["encounter_id"], item["held"]) for item in result["observations"]] == [(encounter_id, None)]
    assert deployment.request("admin", "GET", f"/v1/messages/{result['id']}/raw").content == unnumbered
    first = deployment.get("admin", "/v1/messages", visit=patient.visit, limit=3)
    rest = deployment.get("admin", "/v1/messages", visit=patient.visit, cursor=first["next"])
    assert (len(first["items"]), len(rest["items"]), rest["next"]) == (3, 1, None)

    since = result["received_at"]
    assert len(deployment.get("admin", "/v1/messages", mrn=patient.mrn, sender="lab", since=since)["items"]) == 3
    output = deployment.run("fate", "--mrn", patient.mrn, "--visit", patient.visit, "--since", since).stdout
    assert all(text in output for text in (f"wbc 12.0 (final): encounter {encounter_id}", "furlongs", "nothing in it"))


def test_problems_and_quarantined_results_are_listed_with_escaped_text(deployment):
    unregistered = Patient.create(visit="")
    deployment.send(unregistered.build_wbc(12), Patient.create().build_wbc("[red]\x1b[2Jlots"))
    assert unregistered.mrn in [item["mrn"] for item in deployment.get("admin", "/v1/held")["items"]]
    output = deployment.run("problems").stdout
    assert ("[red]" in output, "\x1b" in output, f"MRN {unregistered.mrn}" in output) == (True, False, True)


def test_replay_applies_new_site_file_without_restart(deployment, tmp_path):
    patient = Patient.create()
    deployment.send(patient.build_registration(), patient.build_result("LK7^Leukos^L", 14, "10*3/uL", at="0900"))
    encounter_id = deployment.get_encounter_id(patient)
    listed = json.loads(deployment.run("unmapped", "--json").stdout)["items"]
    assert [(item["code"], item["count"]) for item in listed] == [("LK7", 1)]

    (site := tmp_path / "site.yaml").write_text("codes:\n  - {code: LK7, means: wbc}\n")
    assert "1 observations added, 0 withdrawn" in deployment.run("replay", "--site", site).stdout
    assert deployment.get_recommendation(encounter_id)["evidence"]["wbc"]["value"] == 14
    later = patient.build_result("LK7^Leukos^L", 6, "10*3/uL", at="1000")
    deployment.send(later)
    assert deployment.get_recommendation(encounter_id)["evidence"]["wbc"]["value"] == 6
    assert deployment.post("admin", "/v1/replay", None)["added"] == 0
    assert deployment.get("admin", "/v1/unmapped")["items"] == []
    (inspected,) = deployment.request("admin", "POST", "/v1/inspect", content=later).json()["items"]
    assert inspected["findings"] == {"wbc": {"value": 6, "state": "6_10", "unit": "×10³/µL"}}


def test_import_reads_directories_reports_rejections_and_is_idempotent(deployment, tmp_path):
    (tmp_path / "day 1").mkdir()
    content = b"".join(file.read_bytes() for file in sorted((ROOT / "examples").glob("0*.hl7")))
    (tmp_path / "day 1" / "feed.txt").write_bytes(
        b"\xef\xbb\xbf" + content.replace(b"\r\n", b"\r").replace(b"\r", b"\r\n")
    )
    (tmp_path / ".DS_Store").write_bytes(b"\x00")
    assert deployment.run("import", tmp_path).stdout == "4 stored, 0 already there, 0 rejected.\n"
    encounter_id = deployment.get_encounter_id(Patient("100041", "V100041"))
    assert deployment.get_recommendation(encounter_id)["evidence"]["us_murphy"]["state"] == "present"

    (tmp_path / "notes.txt").write_text("Remember the milk")
    second_run = deployment.run("import", tmp_path)
    assert (second_run.returncode, second_run.stdout) == (1, "0 stored, 4 already there, 1 rejected.\n")
    assert "notes.txt, message 1" in second_run.stderr


def test_command_fails_when_data_directory_has_no_database(embedded, tmp_path):
    result = embedded.run("problems", "--data-dir", tmp_path)
    assert (result.returncode, "no database" in result.stderr, list(tmp_path.iterdir())) == (1, True, [])

"""The model life cycle in a running deployment, through the CLI and the API."""

import json

import pytest

from cholewise_model import assess
from cholewise_model.inference.network import CHALLENGER_MODEL, load_network
from tests.support.messages import Patient

CHALLENGER = load_network(CHALLENGER_MODEL)


def test_celery_workers_apply_shadow_promotion_and_rollback(distributed):
    def run_command(*arguments):
        result = distributed.run(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    patient = Patient.create()
    distributed.send(
        patient.build_registration(), patient.build_ultrasound("Gallstones. The gallbladder wall is thickened.")
    )
    encounter = distributed.get_encounter_id(patient)
    first = distributed.get_recommendation(encounter)
    findings = {name: item["value"] for name, item in first["evidence"].items()}

    distributed.post("admin", "/v1/models", {"shipped": CHALLENGER.name})
    assert distributed.post("admin", f"/v1/models/{CHALLENGER.name}/shadow", {})["use"] == "shadow"
    assert distributed.get_recommendation(encounter)["probabilities"] == first["probabilities"]
    assert distributed.get("auditor", f"/v1/models/{CHALLENGER.name}/comparison")["encounters"] == 1

    assert "now the active model" in run_command("model", "promote", CHALLENGER.name, "--note", "Agreed")
    promoted = distributed.get_recommendation(encounter)
    assert promoted["model"]["sha256"] == CHALLENGER.sha256
    assert promoted["probabilities"] == pytest.approx(assess(findings, CHALLENGER).probabilities)
    assert distributed.post("clinician", "/v1/assess", {"findings": findings})["model"] == promoted["model"]

    assert distributed.post("admin", "/v1/models/rollback", {})["name"] == "haddawy-1994"
    assert distributed.get_recommendation(encounter)["probabilities"] == first["probabilities"]

    replayed = json.loads(run_command("audit", "replay", "--all", "--json"))
    assert replayed["identical"] == replayed["checked"] >= 5
    assert distributed.get("auditor", "/v1/audit/replay", encounter=encounter) == replayed
    readers = distributed.get("auditor", "/v1/audit/readers", mrn=patient.mrn)["items"]
    assert {item["actor"] for item in readers} == {"test clinician", "test auditor"}


@pytest.mark.parametrize(
    ("role", "method", "path", "body", "status"),
    [
        ("auditor", "GET", "/v1/models", None, 200),
        ("clinician", "GET", "/v1/models", None, 403),
        ("auditor", "POST", "/v1/models/rollback", {}, 403),
        ("admin", "POST", "/v1/models", {}, 422),
        ("admin", "POST", "/v1/models", {"text": "nodes: ["}, 422),
        ("admin", "POST", "/v1/models", {"shipped": "model.yaml"}, 422),
        ("admin", "POST", "/v1/models", {"text": CHALLENGER.changed(version="uploaded").text}, 201),
        ("admin", "POST", "/v1/models/nothing/promotion", {}, 404),
        ("admin", "POST", "/v1/models/haddawy-1994/stage", {"stage": "retired"}, 409),
        ("admin", "DELETE", "/v1/models/shadow", None, 200),
        ("admin", "GET", "/v1/audit/replay", None, 403),
    ],
    ids=lambda value: str(value)[:40],
)
def test_model_routes_return_expected_status_for_role_and_input(distributed, role, method, path, body, status):
    assert distributed.request(role, method, path, json=body).status_code == status

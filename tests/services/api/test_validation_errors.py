import pytest
from fastapi.testclient import TestClient

from cholewise_services.cli.bootstrap import get_cli_actor
from cholewise_services.server.app import create_app
from cholewise_services.server.metrics import Metrics
from cholewise_services.usecases.access import tokens
from tests.services.console.client import admit_patient


@pytest.fixture
def client(service):
    token = tokens.create_token(service.context, get_cli_actor(), "Dr A", "clinician", 1)
    app = create_app(service.context, Metrics(service.database))
    return TestClient(app, "http://127.0.0.1/v1", headers={"authorization": f"Bearer {token}"})


def test_errors_name_json_types_and_finding_labels(service, client):
    _, path = admit_patient(service)
    findings = {"findings": {"wbc": 9}}
    cases = [
        ("observations", [], "The body must be an object, not an array."),
        ("observations", {}, "The body lacks the required field `findings`."),
        ("observations", findings | {"at": 1}, "The body has the unknown field `at`."),
        ("observations", findings | {"overrule": "yes"}, "`overrule` must be true or false, not a string."),
        ("observations", {"findings": {}}, "`findings` must be an object of length >= 1."),
        ("decisions", {"treatment": "leeches"}, "`treatment` cannot be 'leeches'."),
        (
            "observations",
            {"findings": {"wbc": 12600}},
            "White count (`wbc`) cannot be 12600: give it in ×10³/µL, from 0 to 1000.",
        ),
    ]
    responses = [client.post(f"{path}/{route}", json=body) for route, body, _ in cases]
    assert [(item.status_code, item.json()["detail"]) for item in responses] == [(422, text) for *_, text in cases]

"""Repeated and stale requests on the model pages, and the wording of form errors."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cholewise_model.inference.network import load_network, parse_network
from cholewise_services.usecases.models import model_versions
from cholewise_store import schema
from tests.services.console.client import ConsoleClient, extract_text, get_hidden_field, select_rows


def register_copies(service, count):
    text = load_network("haddawy-1994").text
    networks = [parse_network(text.replace("name: haddawy-1994", f"name: copy-{index}")) for index in range(count)]
    return [service.call(model_versions.register_model, network) for network in networks]


def get_uses(service):
    return [version.use for version in service.call(model_versions.list_versions)]


def test_double_click_promotes_and_rolls_back_once_and_a_stale_form_changes_nothing(service):
    first, second = register_copies(service, 2)
    admin = ConsoleClient(service, "admin")
    initial_id = get_hidden_field(admin.get("/models"), "active")

    def click_twice(path, **fields):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(lambda _: admin.post(path, note="why", **fields).status_code, range(2)))

    assert click_twice(f"/models/{first.id}/promotion", active=initial_id) == [200, 200]
    assert admin.post(f"/models/{second.id}/promotion", note="old tab", active=initial_id).status_code == 409
    admin.post(f"/models/{second.id}/promotion", note="why", active=first.id)
    assert click_twice(f"/models/{first.id}/roll-back") == [200, 200]
    assert get_uses(service) == ["idle", "active", "idle"]
    actions = [action for (action,) in select_rows(service, schema.audit, "action")]
    assert (actions.count("model.promoted"), actions.count("model.rolled_back")) == (2, 1)


def test_stale_stop_leaves_another_shadow_running(service):
    first, second = register_copies(service, 2)
    admin = ConsoleClient(service, "admin")
    admin.post("/models/shadow", model=second.id)
    assert admin.post("/models/shadow", model=first.id, stop="true").status_code == 409
    assert get_uses(service) == ["active", "idle", "shadow"]
    assert [admin.post("/models/shadow", model=second.id, stop="true").status_code for _ in range(2)] == [200, 200]
    assert get_uses(service) == ["active", "idle", "idle"]


def test_invalid_fields_are_described_without_type_names(service):
    client = ConsoleClient(service, "clinician")
    valid = {"percent": "50", "test": "ct", "treatment": "observe"}
    for change, expected in [
        ({"percent": "half"}, "Percent must be a whole number from 1 to 99."),
        ({"percent": "100"}, "Percent must be a whole number from 1 to 99."),
        ({"test": "x"}, "Test must be one of the choices on the form."),
        ({"treatment": ""}, "Treatment is required."),
    ]:
        assert expected in extract_text(client.post("/lab-test/frail", valid | change))


@pytest.mark.parametrize("query", ["/v1/status?verbose=1", "/v1/messages?patient=1", "/v1/messages?visit=1&visit=2"])
def test_api_refuses_unknown_and_repeated_query_parameters(api, query):
    response = api.request("GET", query, "admin")
    assert (response.status_code, "query parameter" in response.json()["detail"]) == (422, True)
    assert api.request("GET", query, None).status_code == 401
    assert api.request("GET", "/v1/messages?visit=1&limit=2", "admin").status_code == 200
    assert api.request("GET", "/v1/evaluation/export?simulated=true", "auditor").status_code == 200

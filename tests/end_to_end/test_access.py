"""Role checks on every route, token revocation, and generated input."""

import os
import re
from contextlib import suppress
from unittest import SkipTest

import httpx
import pytest
import requests
import schemathesis
from fastapi.routing import iter_route_contexts
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

from cholewise_services.auth.roles import ROLES
from cholewise_services.cli.bootstrap import get_cli_actor, open_service
from cholewise_services.server.app import create_app
from cholewise_services.server.metrics import Metrics
from cholewise_services.usecases.access import tokens
from tests.support.deployment import list_access_denials
from tests.support.messages import Patient

ANYONE = "anyone"
ROUTES_BY_ROLES = {
    ANYONE: """
        GET /healthz                GET /readyz                 GET /openapi.json           GET /fhir/metadata
        GET /                       GET /console/sign-in        POST /console/sign-in       GET /console/static/{name}
    """,
    "ehr": "POST /v1/hl7",
    # Without a trust file these admit nobody; test_single_sign_on.py tests them with one.
    "": "GET /console/sign-in/{name}    GET /console/launch    GET /console/callback",
    "clinician": """
        GET /v1/encounters/{id}/recommendation          POST /v1/encounters/{id}/observations
        GET /v1/encounters/{id}/risk-assessment         POST /v1/encounters/{id}/enrollment
        GET /v1/encounters/{id}/analysis                POST /v1/encounters/{id}/decisions
        GET /v1/encounters/{id}/observations            POST /v1/encounters/{id}/corrections
        POST /console/encounters/{id}/corrections
        POST /v1/assess                                 POST /v1/assess/analysis
        GET /cds-services                               POST /cds-services/{service_id}/feedback
        POST /cds-services/cholewise-patient-view       POST /cds-services/cholewise-order-select
        POST /cds-services/cholewise-order-sign         GET /fhir/RiskAssessment/{id}
        GET /fhir/RiskAssessment                        POST /fhir/RiskAssessment/_search
        GET /console/worklist                           GET /console/worklist/marker
        GET /console/encounters/{id}                    GET /console/encounters/{id}/marker
        POST /console/encounters/{id}/findings          POST /console/encounters/{id}/decisions
        POST /console/encounters/{id}/enrollment        GET /console/lab-test
        GET /console/what-if                            POST /console/what-if
        GET /console/encounters/{id}/what-if            POST /console/encounters/{id}/what-if
        GET /console/lab-test/{key}                     POST /console/lab-test/{key}
    """,
    "clinician auditor": "GET /v1/encounters    GET /v1/encounters/{id}    GET /console/search    POST /console/search",
    "auditor": """
        GET /v1/encounters/{id}/timeline                POST /v1/encounters/{id}/outcome
        GET /v1/audit                                   POST /v1/audit/verification
        GET /v1/audit/replay                            GET /v1/audit/readers
        GET /v1/evaluation                              GET /v1/evaluation/report
        GET /v1/evaluation/export                       POST /v1/outcomes
        GET /fhir/AuditEvent    GET /fhir/AuditEvent/{id}    POST /fhir/AuditEvent/_search
        GET /console/choices                            GET /console/choices/{id}
        GET /console/outcomes                           POST /console/outcomes
        GET /console/outcomes/{id}                      POST /console/outcomes/{id}
        GET /console/evaluation                         GET /console/lab-results
        POST /console/evaluation/report                 POST /console/evaluation/export
        GET /console/trail                              POST /console/trail
        GET /console/choices/{id}/readers               GET /console/patients/{id}
        GET /v1/encounters/{id}/outcomes                POST /v1/encounters/{id}/outcomes/{entry}/withdrawal
        POST /console/outcomes/{id}/{entry}/withdrawal
    """,
    "auditor admin": """
        GET /v1/models                                  GET /v1/models/{model}/comparison
        GET /console/models                             POST /console/models/{id}/comparison
    """,
    "metrics admin": "GET /metrics",
    "admin": """
        GET /v1/status
        GET /v1/messages                                GET /v1/messages/{id}/raw
        GET /v1/problems                                GET /v1/held
        GET /v1/unmapped                                GET /v1/parked
        POST /v1/replay                                 POST /v1/inspect
        POST /v1/models                                 POST /v1/models/{model}/stage
        POST /v1/models/{model}/shadow                  DELETE /v1/models/shadow
        POST /v1/models/{model}/promotion               POST /v1/models/rollback
        GET /console/feed                               GET /console/problems
        GET /console/unmapped                           POST /console/replay
        GET /console/messages                           POST /console/messages
        GET /console/messages/{id}                      POST /console/messages/{id}
        POST /console/models/shadow                     POST /console/models/{id}/promotion
        POST /console/models/{id}/roll-back             GET /console/replay/{id}
        GET /v1/problems/groups                         POST /v1/problems/{id}/dismissal
        GET /console/problems/{id}                      POST /console/problems/{id}
        GET /v1/site                                    GET /console/site
        GET /console/site/entry                         POST /console/site/entry
        GET /console/site/site.yaml                     POST /console/site/versions/{id}
    """,
    "clinician auditor admin": """
        GET /console                GET /console/               GET /console/session
        GET /console/{rest:path}    POST /console/{rest:path}   POST /console/sign-out
    """,
}
ROUTES = {
    route: roles.split() for roles, text in ROUTES_BY_ROLES.items() for route in re.findall(r"(\S+) (/\S*)", text)
}
FORM = {  # enough fields for every page to reach its role check
    "number": "1",
    "finding.guarding": "present",
    "test": "ultrasound",
    "enrolled": "true",
    "sure": "on",
    "source": "pathology",
    "complications": "false",
    "note": "Why",
    "percent": "50",
    "treatment": "observe",
}
SLOW_PATH_PREFIX = "/v1/evaluation"
EXAMPLE_COUNT = int(os.environ.get("CHOLEWISE_TEST_EXAMPLES", "6"))  # for each operation, role and mode


@pytest.fixture(scope="module")
def encounter_id(embedded):
    patient = Patient.create()
    embedded.send(patient.build_registration(), patient.build_wbc(14))
    embedded.wait_until_idle()
    return embedded.get_encounter_id(patient)


def fill_path_parameters(path, encounter_id):
    values = {"id": encounter_id, "service_id": "cholewise-patient-view", "model": "1", "entry": "1"}
    return re.sub(r"\{(\w+)[^}]*\}", lambda name: str(values.get(name[1], "unknown")), path)


def test_role_table_lists_every_application_route(service):
    routes = iter_route_contexts(create_app(service.context, Metrics(service.database)).routes)
    assert {(method, route.path) for route in routes for method in route.methods} == ROUTES.keys()


@pytest.mark.parametrize("role", [*ROLES, None, "cw_forged"])
def test_api_routes_enforce_roles_and_audit_denials(embedded, encounter_id, role):
    denial_count, expected_denials, failures = len(list_access_denials(embedded)), [], {}
    for (method, path), roles in ROUTES.items():
        if path.startswith("/console") and roles != [ANYONE]:
            continue
        if path.startswith(SLOW_PATH_PREFIX) and role in roles:  # Schemathesis makes these calls
            continue
        status = embedded.request(role, method, fill_path_parameters(path, encounter_id)).status_code
        if path == "/console/sign-in" and method == "POST":  # open to all, but this is not its form
            roles, actor, expected_status = [], "anonymous", 403
        else:
            actor, expected_status = (f"test {role}", 403) if role in ROLES else ("anonymous", 401)
        if {role, ANYONE} & {*roles}:
            failures |= {(method, path): status} if status in (401, 403) or status >= 500 else {}
        else:
            failures |= {(method, path): status} if status != expected_status else {}
            expected_denials.append((actor, f"{expected_status} {method} {path} from 127.0.0.1"))
    assert failures == {}
    assert list_access_denials(embedded)[denial_count:] == expected_denials


def sign_in(browser, token, status=303):
    """Sign in with `token` and return the session's CSRF token."""

    def fetch_csrf_token():
        return re.search(r'name="csrf" value="(\w+)"', browser.get("/console", follow_redirects=True).text)[1]

    assert browser.post("/console/sign-in", data={"csrf": fetch_csrf_token(), "token": token}).status_code == status
    return fetch_csrf_token()


def test_console_rejects_ehr_token(embedded):
    with httpx.Client(base_url=embedded.url, trust_env=False) as browser:
        sign_in(browser, embedded.tokens["ehr"], 403)
        assert browser.get("/console/session").status_code == 303
    assert list_access_denials(embedded)[-1] == ("test ehr", "403 POST /console/sign-in from 127.0.0.1")


@pytest.mark.parametrize("role", ["clinician", "auditor", "admin", None])
def test_console_routes_enforce_roles_and_audit_denials(embedded, encounter_id, role):
    denial_count, expected_denials, failures = len(list_access_denials(embedded)), [], {}
    with httpx.Client(base_url=embedded.url, trust_env=False, timeout=60) as browser:
        form = FORM | {"csrf": sign_in(browser, embedded.tokens[role]) if role else ""}
        for (method, path), roles in ROUTES.items():
            if not path.startswith("/console") or roles in ([], [ANYONE]):
                continue
            response = browser.request(
                method, fill_path_parameters(path, encounter_id), data=form if method == "POST" else None
            )
            redirected = response.headers.get("location", "").startswith("/console/sign-in")
            if role in roles:
                is_correct = response.status_code not in (401, 403, 500) and redirected == path.endswith("sign-out")
            else:
                is_correct = response.status_code == 403 if role else redirected
                expected_denials += [(f"test {role}", f"403 {method} {path} from 127.0.0.1")] if role else []
            failures |= {} if is_correct else {(method, path): response.status_code}
    assert failures == {}
    assert list_access_denials(embedded)[denial_count:] == expected_denials


def test_revoked_and_expired_tokens_are_rejected_and_secrets_are_not_stored(embedded):
    with open_service(embedded.data_dir, None) as service:
        revoked_user, current_user = (
            tokens.create_token(service, get_cli_actor(), name, "admin", 1) for name in ("revoked_user", "current_user")
        )
        expired = tokens.create_token(service, get_cli_actor(), "temporary", "admin", 0)

    def get_error_details():
        return [
            embedded.request(token, "GET", "/v1/status").json().get("detail")
            for token in (revoked_user, current_user, expired)
        ]

    assert get_error_details() == [None, None, "The token is expired."]
    with httpx.Client(base_url=embedded.url, trust_env=False) as browser:
        sign_in(browser, revoked_user)
        assert browser.get("/console/session").status_code == 204
        assert embedded.run("token", "revoke", "revoked_user").returncode == 0
        assert browser.get("/console/session").status_code == 303
    assert get_error_details() == ["The token is revoked.", None, "The token is expired."]
    listing = embedded.run("token", "list").stdout
    states = re.findall(r"(revoked_user|current_user|temporary) .*(valid|revoked|expired)", listing)
    assert states == [("revoked_user", "revoked"), ("current_user", "valid"), ("temporary", "expired")]
    stored = b"".join(file.read_bytes() for file in embedded.data_dir.glob("cholewise.db*"))
    assert (current_user in listing, current_user.encode() in stored) == (False, False)


@pytest.mark.parametrize("role", ROLES)
def test_schemathesis_finds_no_server_error(embedded, encounter_id, role):
    """Send valid and invalid input to every operation that `role` may call."""
    schema = schemathesis.openapi.from_dict(embedded.get(role, "/openapi.json"))
    schema.config.generation.update(with_security_parameters=False)  # otherwise most invalid input just omits the token
    operations = [result.ok() for result in schema.get_all_operations()]
    headers, called, errors = {"Authorization": f"Bearer {embedded.tokens[role]}"}, set(), []
    base_settings = settings(
        database=None, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    with requests.Session() as session:
        session.trust_env = False
        for operation in (
            permitted := [
                candidate for candidate in operations if role in ROUTES[candidate.method.upper(), candidate.path]
            ]
        ):
            examples = EXAMPLE_COUNT // 6 + 1 if operation.path.startswith(SLOW_PATH_PREFIX) else EXAMPLE_COUNT
            for mode in schemathesis.GenerationMode:

                @seed(1)
                @settings(base_settings, max_examples=examples)
                @given(operation.as_strategy(generation_mode=mode), st.integers(0, 3))
                def send_case(case, id_choice):
                    if "id" in (case.path_parameters or {}) and id_choice < 3:  # a drawn id would only find a 404
                        case.path_parameters["id"] = encounter_id
                    response = case.call(base_url=embedded.url, session=session, headers=headers, timeout=90)
                    if response.status_code not in (401, 403):
                        called.add(case.operation.label)
                    if response.status_code >= 500:
                        errors.append(case.as_curl_command())

                with suppress(Unsatisfiable, SkipTest):  # there is no invalid input to a route that takes none
                    send_case()
    assert errors == []
    assert called == {operation.label for operation in permitted}

"""Authentication at the API with OIDC tokens and EHR JWTs."""

import time

import jwt
import pytest
from sqlalchemy import select

from cholewise_services.auth.jwts import Nonce
from cholewise_services.usecases.access import tokens
from cholewise_store.schema import audit, decisions, servings, used_jwts
from tests.support.deployment import Deployment
from tests.support.ehr import (
    EHR,
    PUBLIC_URL,
    STAFF,
    VIEW,
    Signer,
    build_override,
    build_patient_view,
    sign_staff_token,
    write_trust_file,
)
from tests.support.messages import Patient

DISCOVERY = f"{PUBLIC_URL}/cds-services"


def get_discovery_status(api, token, **headers):
    return api.request("GET", "/cds-services", token, headers).status_code


@pytest.mark.parametrize(("token", "status"), [(None, 401), ("cw_x", 401), ("ehr", 403), ("auditor", 403)])
def test_every_hook_route_requires_clinician_role(api, token, status):
    responses = api.call_hook(build_patient_view(Patient.create()), token), api.send_feedback(token=token)
    assert [get_discovery_status(api, token), *(item.status_code for item in responses)] == [status] * 3


def test_ehr_user_is_recorded_for_card_and_feedback(api):
    patient = api.admit_patient()
    card = api.get_card(
        build_patient_view(patient), EHR.sign_token([PUBLIC_URL + VIEW, "other"]), headers={"Host": "other.example"}
    )
    assert card["links"][0]["url"].startswith(f"{PUBLIC_URL}/console/")
    assert (
        api.send_feedback(build_override(card), token=EHR.sign_token(f"{PUBLIC_URL}{VIEW}/feedback")).status_code == 200
    )
    actors = [row.actor for table in (servings, decisions) for row in api.select_rows(table, patient)]
    assert actors == ["EHR: Practitioner/example"] * 2


def test_ehr_jwt_is_single_use(each_api):
    token = EHR.sign_token(DISCOVERY, jti="once")
    assert [get_discovery_status(each_api, item) for item in (token, token, EHR.sign_token(DISCOVERY, jti="once"))] == [
        200,
        401,
        401,
    ]


def test_consumed_nonces_are_deleted_after_expiry(each_service):
    tokens.consume_nonce(each_service.context, Nonce("old", "2001-01-01T00:00:00.000000Z"))
    tokens.consume_nonce(each_service.context, Nonce("new", "2999-01-01T00:00:00.000000Z"))
    with each_service.database.read() as snapshot:
        assert snapshot.execute(select(used_jwts.c.sha256)).scalars().all() == ["new"]


@pytest.mark.parametrize(
    "claims",
    [
        *({name: None} for name in ("iss", "aud", "exp", "iat", "jti")),
        *(
            {name: invalid_value}
            for name in ("iss", "aud", "exp", "iat", "jti")
            for invalid_value in ([], {"a": 1}, "", float("inf"))
        ),
        {"iss": "https://other.example"},
        {"iss": STAFF.issuer},
        {"aud": PUBLIC_URL + VIEW},
        {"exp": 1},
        {"exp": 10**30},
        {"nbf": 10**10},
        {"jti": "\ud800"},
    ],
    ids=ascii,
)
def test_jwt_with_missing_or_invalid_claim_is_rejected(api, claims):
    assert get_discovery_status(api, EHR.sign_token(DISCOVERY, **claims)) == 401


def test_audience_uses_public_url_not_host_header(api):
    headers = {"Host": "other.example", "X-Forwarded-Host": "other.example"}
    assert get_discovery_status(api, EHR.sign_token("http://other.example/cds-services"), **headers) == 401
    assert get_discovery_status(api, EHR.sign_token(DISCOVERY), **headers) == 200


def test_jwt_requires_signature_of_issuer_key(api):
    claims = {"iss": EHR.issuer, "aud": DISCOVERY, "iat": 1, "exp": time.time() + 60, "jti": "j"}
    untrusted_signer = Signer(EHR.issuer)
    invalid_tokens = [
        jwt.encode(claims, None, "none", {"kid": "one"}),
        jwt.encode(claims, jwt.Key.load(EHR.jwk["x"], "HS256"), headers={"kid": "one"}),
        untrusted_signer.sign_token(DISCOVERY, {"jwk": untrusted_signer.jwk}),
        EHR.sign_token(DISCOVERY, {"kid": "two"}),
        *("a.b.c", "..", "e30.e30.", "W10.W10.", "." * 40_000),
    ]
    assert {get_discovery_status(api, token) for token in invalid_tokens} == {401}
    # The rejected tokens did not consume the jti.
    assert get_discovery_status(api, EHR.sign_token(DISCOVERY, **claims)) == 200


def test_ehr_jwt_is_rejected_outside_hook_routes(api):
    assert api.request("GET", "/v1/encounters", EHR.sign_token(f"{PUBLIC_URL}/v1/encounters")).status_code == 401


@pytest.mark.parametrize(
    ("groups", "statuses"),
    [(["ED physicians"], [200, 403, 403]), (["quality", "canteen"], [403, 200, 200]), (["clinician"], [403] * 3)],
)
def test_oidc_groups_map_to_roles(api, groups, statuses):
    token = sign_staff_token(*groups)
    assert [
        api.request("GET", path, token).status_code for path in ("/cds-services", "/v1/audit", "/v1/status")
    ] == statuses


def test_oidc_user_is_recorded_in_audit_log(api):
    patient = api.admit_patient()
    api.request("GET", f"/v1/encounters/{api.service.get_encounter_id(patient)}", sign_staff_token("ED physicians"))
    assert [row.actor for row in api.select_rows(audit, patient) if row.action == "encounter.read"] == [
        "staff: example"
    ]


@pytest.mark.parametrize(
    "claims",
    [{"aud": "other"}, {"exp": 1}, {"exp": None}, *({"preferred_username": name} for name in (None, 7, "a\x00"))],
    ids=ascii,
)
def test_oidc_token_requires_audience_expiry_and_name(api, claims):
    assert get_discovery_status(api, sign_staff_token("ED physicians", **claims)) == 401


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ({"nonce": "n"}, 401),
        ({"at_hash": "h"}, 401),
        ({"typ": "ID"}, 401),
        ({"token_use": "id"}, 401),
        ({"typ": "Bearer", "nonce": "n"}, 200),
    ],
)
def test_id_token_does_not_pass_as_access_token(api, claims, status):
    assert get_discovery_status(api, sign_staff_token("ED physicians", **claims)) == status


def test_consumed_jwt_is_rejected_after_restart(tmp_path):
    patient, token = Patient.create(), EHR.sign_token(PUBLIC_URL + VIEW)
    with Deployment(tmp_path, trust=write_trust_file(tmp_path)) as service:
        service.send(patient.build_registration(), patient.build_wbc(12.6))
        service.wait_until_idle()
        assert len(service.post(token, VIEW, build_patient_view(patient))["cards"]) == 1
        service.stop()
        service.start()
        assert "used before" in service.request(token, "POST", VIEW, json=build_patient_view(patient)).json()["detail"]
        assert patient.mrn not in service.log.read_text()


def test_invalid_trust_file_prevents_startup(tmp_path):
    result = Deployment(tmp_path, trust=write_trust_file(tmp_path, public_url="")).run("serve")
    assert result.returncode == 1
    assert "needs `public_url`" in " ".join(result.stderr.split())
    assert "Traceback" not in result.stderr

"""The trust file and its key sources."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from cholewise_model.errors import InvalidFileError
from cholewise_services.auth import signing_keys
from cholewise_services.auth.jwts import verify_jwt
from cholewise_services.auth.roles import UnauthenticatedError
from cholewise_services.auth.trust_file import load_trust
from tests.support.deployment import ROOT
from tests.support.ehr import CLIENT, EHR, PROVIDER, PUBLIC_URL, STAFF, Signer, sign_staff_token, write_trust_file

KEYLESS = {name: value for name, value in PROVIDER.items() if name != "jwks"}
WEAK = jwt.algorithms.RSAAlgorithm.to_jwk(rsa.generate_private_key(65537, 1024).public_key(), as_dict=True)


@pytest.fixture
def issuer():
    """Serve `issuer.jwks` on loopback and record the requested paths."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requested_paths.append(self.path)
            self.send_response(200 if server.jwks else 500)
            self.end_headers()
            self.wfile.write(json.dumps(server.jwks).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.jwks, server.requested_paths, server.url = STAFF.jwks, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_example_trust_file_loads():
    trust = load_trust(ROOT / "examples/trust.yaml")
    provider, _ = trust.issuers["https://login.hospital.example/realms/staff"]
    assert provider.map_roles("interface-team") == {"admin", "ehr"}


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"odic": [PROVIDER]}, "unknown field `odic`"),
        ({"public_url": "http://cds.hospital.example"}, "must be an https://"),
        ({"public_url": "https://cds.hospital.example?a=1"}, "no query"),
        ({"cds_origins": ["*"]}, "must be an https://"),
        ({"oidc": [PROVIDER | {"issuer": EHR.issuer}]}, "same `issuer`"),
        ({"oidc": [PROVIDER | {"roles": {"a": "surgeon"}}]}, "`surgeon` is not one of the roles"),
        ({"oidc": [PROVIDER | {"audience": ""}]}, r"oidc\[0\].audience"),
        ({"oidc": [PROVIDER | {"name": "EHR: a"}]}, "no colon"),
        ({"oidc": [KEYLESS]}, "exactly one of"),
        ({"oidc": [KEYLESS | {"jwks_file": "absent.json"}]}, "Cannot read"),
        ({"oidc": [KEYLESS | {"jwks_url": "http://login.hospital.example/keys"}]}, "must be an https://"),
        ({"oidc": [KEYLESS | {"jwks": STAFF.jwk}]}, "not a JWK Set"),
        ({"oidc": [KEYLESS | {"jwks": {"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}}]}, "public keys only"),
        ({"oidc": [KEYLESS | {"jwks": {"keys": [STAFF.jwk | {"d": "AA"}]}}]}, "public keys only"),
        *(
            ({"oidc": [KEYLESS | {"jwks": {"keys": [jwk]}}]}, "no usable signing key")
            for jwk in (
                WEAK,
                {},
                *(STAFF.jwk | overrides for overrides in ({"x": "AA"}, {"use": "enc"}, {"alg": "HS256"})),
            )
        ),
    ],
)
def test_invalid_trust_file_error_names_cause(tmp_path, sections, message):
    with pytest.raises(InvalidFileError, match=message):
        load_trust(write_trust_file(tmp_path, **sections))


@pytest.mark.parametrize("algorithm", ["RS256", "RS384", "PS256", "EdDSA"])
def test_each_key_type_loads_from_relative_jwks_file(tmp_path, algorithm):
    key = ed25519.Ed25519PrivateKey.generate() if algorithm == "EdDSA" else rsa.generate_private_key(65537, 2048)
    signer = Signer(STAFF.issuer, key, algorithm, "two")
    (tmp_path / "keys.json").write_text(json.dumps({"keys": [STAFF.jwk, signer.jwk]}), "utf-8-sig")
    trust = load_trust(write_trust_file(tmp_path, oidc=[KEYLESS | {"jwks_file": "keys.json"}]))
    assert verify_jwt(trust, sign_staff_token("ED physicians", signer=signer)).actor.roles == {"clinician"}


@pytest.mark.parametrize(
    ("path", "claims", "roles"),
    [
        ("https://hospital.example/roles", {"https://hospital.example/roles": "ED physicians"}, {"clinician"}),
        ("access.my.app.roles", {"access": {"my.app": {"roles": [7, ["x"], "ED physicians"]}}}, {"clinician"}),
        ("scope", {"scope": "openid quality"}, {"auditor", "admin"}),
        ("groups", {"groups": "not quality"}, set()),
        ("a.b", {"a": "quality"}, set()),
    ],
)
def test_roles_claim_accepts_nested_dotted_or_single_value(tmp_path, path, claims, roles):
    trust = load_trust(write_trust_file(tmp_path, oidc=[PROVIDER | {"roles_claim": path}]))
    assert verify_jwt(trust, sign_staff_token(**claims)).actor.roles == roles


def test_jwt_must_match_configured_tenant(tmp_path):
    trust = load_trust(write_trust_file(tmp_path, cds_clients=[CLIENT | {"tenant": "ours"}]))
    assert verify_jwt(trust, EHR.sign_token(f"{PUBLIC_URL}/cds-services", tenant="ours"), "/cds-services").nonce
    with pytest.raises(UnauthenticatedError, match="another tenant"):
        verify_jwt(trust, EHR.sign_token(f"{PUBLIC_URL}/cds-services"), "/cds-services")


def test_only_configured_jwks_url_is_fetched_with_rate_limit(tmp_path, issuer):
    trust = load_trust(write_trust_file(tmp_path, oidc=[KEYLESS | {"jwks_url": f"{issuer.url}/configured"}]))
    assert issuer.requested_paths == []
    assert verify_jwt(trust, sign_staff_token()).actor.name == "staff: example"
    for kid in "abc":
        with pytest.raises(UnauthenticatedError):
            verify_jwt(
                trust,
                sign_staff_token(headers={"kid": kid, "jku": f"{issuer.url}/named", "x5u": f"{issuer.url}/named"}),
            )
    assert issuer.requested_paths == ["/configured"]


def test_unavailable_jwks_url_returns_503(api, tmp_path, issuer, monkeypatch):
    issuer.jwks = None
    trust = load_trust(write_trust_file(tmp_path, oidc=[KEYLESS | {"jwks_url": issuer.url}]))
    monkeypatch.setattr(api.client.app.state, "trust", trust)
    response = api.request("GET", "/v1/status", sign_staff_token("quality"))
    assert (response.status_code, response.headers["retry-after"]) == (503, "30")


def test_remote_keys_follow_rotation_and_expire_during_outage(issuer):
    now = 0
    key_source = signing_keys.RemoteKeySource(issuer.url, lambda: now)
    assert [key.id for key in key_source("one")] == ["one"]
    now, issuer.jwks = now + signing_keys.RETRY_SECONDS, Signer(STAFF.issuer, kid="two").jwks
    assert [key.id for key in key_source("two")] == ["two"]
    now, issuer.jwks = now + signing_keys.REFRESH_SECONDS + 1, Signer(STAFF.issuer, kid="three").jwks
    assert [key.id for key in key_source("two")] == ["three"]
    now, issuer.jwks = now + signing_keys.REFRESH_SECONDS + 1, None
    assert [key.id for key in key_source("three")] == ["three"]
    now += signing_keys.MAX_KEY_AGE_SECONDS
    with pytest.raises(signing_keys.KeysUnavailableError):
        key_source("three")

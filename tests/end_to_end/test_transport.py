"""TLS, mutual TLS, the allow-list and trusted proxies, through `cholewise serve`."""

import asyncio
import socket
from ipaddress import ip_network

import httpx
import pytest
from starlette.responses import PlainTextResponse
from typer.testing import CliRunner

from cholewise_model.errors import CholewiseError
from cholewise_services.cli import bootstrap, serve  # noqa: F401 (registers the command)
from cholewise_services.cli.root import app as cli_app
from cholewise_services.hl7.client import MllpClient, MllpError
from cholewise_services.hl7.framing import encode_frame
from cholewise_services.hl7.tls import create_client_context as client_tls_context
from cholewise_services.server import lifecycle
from cholewise_services.server.middleware import TrustedProxyMiddleware
from cholewise_services.usecases.audit import audit_log
from tests.support.deployment import Deployment, list_access_denials, wait_until
from tests.support.messages import Patient, get_control_id
from tests.support.mllp import read_replies, write_certificates

SECOND_LOOPBACK_ADDRESS = "127.0.0.2"  # another sender, without leaving the machine


@pytest.fixture(scope="module")
def certificate_dir(tmp_path_factory):
    return write_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def mutual_tls_deployment(tmp_path_factory, certificate_dir):
    """Serve MLLP over mutual TLS, and HTTPS."""
    cert, key = certificate_dir / "server.pem", certificate_dir / "server.key"
    settings = {"mllp_cert": cert, "mllp_key": key, "mllp_client_ca": certificate_dir / "ca.pem", "http_cert": cert}
    with Deployment(tmp_path_factory.mktemp("mutual"), http_key=key, **settings) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def allow_list_deployment(tmp_path_factory, certificate_dir):
    """Serve MLLP over TLS to one allowed address, and HTTP behind a proxy."""
    with socket.socket() as probe:
        try:
            probe.bind((SECOND_LOOPBACK_ADDRESS, 0))
        except OSError:
            pytest.skip("this system has one loopback address")
    settings = {
        "mllp_cert": certificate_dir / "server.pem",
        "mllp_key": certificate_dir / "server.key",
        "mllp_allow": "127.0.0.1",
    }
    with Deployment(
        tmp_path_factory.mktemp("listed"), trusted_proxies=SECOND_LOOPBACK_ADDRESS, **settings
    ) as deployment:
        yield deployment


def create_client_context(certificate_dir, client_name=None):
    return client_tls_context(
        certificate_dir / "ca.pem",
        *([certificate_dir / f"{client_name}.pem", certificate_dir / f"{client_name}.key"] if client_name else []),
    )


def send_registration(deployment, context):
    with MllpClient("127.0.0.1", deployment.mllp_port, context) as client:
        return client.send(Patient.create().build_registration())


def test_mutual_tls_accepts_certificate_signed_by_ca(mutual_tls_deployment, certificate_dir):
    assert b"MSA|AA|" in send_registration(mutual_tls_deployment, create_client_context(certificate_dir, "client"))


@pytest.mark.parametrize("client_name", ["stranger", "no certificate", "no TLS"])
def test_mutual_tls_rejects_and_audits_untrusted_clients(mutual_tls_deployment, certificate_dir, client_name):
    context = {
        "stranger": create_client_context(certificate_dir, "stranger"),
        "no certificate": create_client_context(certificate_dir),
        "no TLS": None,
    }[client_name]
    denial_count = len(list_access_denials(mutual_tls_deployment))
    with pytest.raises(MllpError):
        send_registration(mutual_tls_deployment, context)
    ((actor, detail),) = wait_until(
        lambda: list_access_denials(mutual_tls_deployment)[denial_count:], what="the refusal to be audited"
    )
    assert (actor, detail.startswith("MLLP from 127.0.0.1: TLS failed")) == ("anonymous", True)


def test_https_sets_hsts_and_rejects_plain_http(mutual_tls_deployment, certificate_dir):
    with httpx.Client(verify=create_client_context(certificate_dir), trust_env=False) as client:
        response = client.get(f"https://127.0.0.1:{mutual_tls_deployment.http_port}/readyz")
        assert (response.status_code, "max-age" in response.headers["strict-transport-security"]) == (200, True)
        with pytest.raises(httpx.TransportError):
            client.get(f"{mutual_tls_deployment.url}/readyz")


def test_https_transfers_large_request_and_response_bodies(mutual_tls_deployment, certificate_dir):
    message = Patient.create().build_adt("A08", "ZZZ|" + "x" * 3_000_000, sent="0900")
    ehr, admin = ({"Authorization": f"Bearer {mutual_tls_deployment.tokens[role]}"} for role in ("ehr", "admin"))
    with httpx.Client(
        base_url=f"https://127.0.0.1:{mutual_tls_deployment.http_port}",
        verify=create_client_context(certificate_dir),
        trust_env=False,
    ) as client:
        assert b"MSA|AA|" in client.post("/v1/hl7", content=message, headers=ehr).content
        (stored,) = client.get("/v1/messages", params={"control_id": get_control_id(message)}, headers=admin).json()[
            "items"
        ]
        assert client.get(f"/v1/messages/{stored['id']}/raw", headers=admin).content == message


def test_server_only_tls_needs_no_client_certificate_and_enforces_allow_list(allow_list_deployment, certificate_dir):
    assert b"MSA|AA|" in send_registration(allow_list_deployment, create_client_context(certificate_dir))
    with socket.create_connection(
        ("127.0.0.1", allow_list_deployment.mllp_port), 10, (SECOND_LOOPBACK_ADDRESS, 0)
    ) as unlisted:
        unlisted.sendall(encode_frame(Patient.create().build_registration()))
        assert read_replies(unlisted) == []
    wait_until(
        lambda: (
            ("anonymous", f"MLLP from {SECOND_LOOPBACK_ADDRESS}: the sender is not on the allow-list")
            in list_access_denials(allow_list_deployment)
        )
    )
    assert allow_list_deployment.get("admin", "/v1/status")["messages"] == 1


@pytest.mark.parametrize(("peer", "is_trusted"), [(SECOND_LOOPBACK_ADDRESS, True), ("127.0.0.1", False)])
def test_forwarded_headers_are_used_only_from_trusted_proxy(allow_list_deployment, peer, is_trusted):
    with httpx.Client(transport=httpx.HTTPTransport(local_address=peer), trust_env=False) as client:
        headers = {"X-Forwarded-For": "198.51.100.7", "X-Forwarded-Proto": "https"}
        response = client.get(f"{allow_list_deployment.url}/v1/status", headers=headers)
    assert ("strict-transport-security" in response.headers) == is_trusted
    assert list_access_denials(allow_list_deployment)[-1] == (
        "anonymous",
        f"401 GET /v1/status from {'198.51.100.7' if is_trusted else peer}",
    )


def test_request_bypassing_proxy_is_rejected_and_audited(service):
    app = TrustedProxyMiddleware(
        PlainTextResponse("served"), [ip_network("192.0.2.0/24")], service.context.access_denials
    )

    async def get_status(peer, path):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(peer, 1))) as client:
            return (await client.get(f"http://cholewise{path}")).status_code

    requests = [("192.0.2.9", "/v1/status"), ("198.51.100.7", "/v1/status"), ("198.51.100.7", "/readyz")]
    assert [asyncio.run(get_status(*request)) for request in requests] == [200, 403, 200]
    (event,) = wait_until(lambda: service.call(audit_log.list_events, action="access.refused").items)
    assert "198.51.100.7" in event.detail


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "cholewise.example"])
@pytest.mark.parametrize("listener", ["mllp", "http"])
def test_non_loopback_listener_requires_tls_or_allow_list(monkeypatch, tmp_path, certificate_dir, host, listener):
    class GuardPassedError(Exception):
        pass

    def stop_before_binding(*_, **__):
        raise GuardPassedError

    def invoke_serve(*options):
        arguments = ["serve", f"--data-dir={tmp_path}", f"--{listener}-host={host}", *options]
        CliRunner().invoke(cli_app, arguments, catch_exceptions=False)

    monkeypatch.setattr(bootstrap, "open_service", stop_before_binding)
    monkeypatch.setattr(lifecycle, "run_server", stop_before_binding)
    with pytest.raises(CholewiseError, match=f"open to the network in the clear. Set --{listener}-cert"):
        invoke_serve()
    network_option = {"mllp": "--mllp-allow", "http": "--trusted-proxies"}[listener]
    for option in (f"--{listener}-cert={certificate_dir / 'server.pem'}", f"{network_option}=192.0.2.0/24"):
        with pytest.raises(GuardPassedError):
            invoke_serve(option)

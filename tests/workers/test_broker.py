"""TLS verification and timeouts of the broker's clients, against a real Redis."""

import pytest
import trustme
from kombu.exceptions import OperationalError
from redis import RedisError

from cholewise_workers import celery_app
from tests.support.proxy import Proxy
from tests.support.servers import Redis, allocate_port, require_available


class TlsRedis(Redis):
    """Also listens on `tls_port`, with a certificate for 127.0.0.1 only."""

    def _prepare(self):
        self.tls_port, authority = allocate_port(), trustme.CA()
        authority.cert_pem.write_to_path(self.directory / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.directory / "server.pem")

    def _build_arguments(self):
        tls = f"--tls-port {self.tls_port} --tls-cert-file server.pem --tls-key-file server.pem --tls-auth-clients no"
        return [*super()._build_arguments(), *tls.split()]


@pytest.fixture(scope="module")
def tls_redis():
    with require_available(TlsRedis(local=True)) as server:
        yield server


def list_connection_errors(url):
    """Return the error text, or None, from the connection of a worker and from both connections of a publisher."""
    publisher, worker = celery_app.Publisher(url), celery_app.create_worker_app(url, "", {}, lambda: None)

    def connect_with_celery(app):
        with app.connection_for_read() as connection:
            connection.ensure_connection(max_retries=0)

    def get_error(connect):
        try:
            connect()
        except (OperationalError, RedisError) as error:
            return str(error)
        return None

    connectors = (lambda: connect_with_celery(worker), lambda: connect_with_celery(publisher._app), publisher.ping)
    errors = list(map(get_error, connectors))
    publisher.close()
    return errors


@pytest.mark.parametrize(
    ("host", "query", "expected_error"),
    [
        ("127.0.0.1", "", "certificate verify failed"),
        ("127.0.0.1", "?ssl_cert_reqs=yes", "certificate verify failed"),
        ("localhost", "?ssl_ca_certs={ca}", "Hostname mismatch"),
        ("127.0.0.1", "?ssl_ca_certs={ca}", None),
        ("localhost", "?ssl_cert_reqs=none", None),
    ],
)
def test_rediss_verifies_certificate_and_host_name(tls_redis, host, query, expected_error):
    url = tls_redis.url.replace("redis:", "rediss:").replace(
        f"127.0.0.1:{tls_redis.port}", f"{host}:{tls_redis.tls_port}"
    )
    for error in list_connection_errors(url + query.format(ca=tls_redis.directory / "ca.pem")):
        assert expected_error in error if expected_error else error is None


def test_calls_to_silent_broker_time_out(tls_redis, monkeypatch):
    monkeypatch.setattr(celery_app, "BROKER_TIMEOUT_SECONDS", 0.2)
    with Proxy(tls_redis.url) as proxy, proxy.partition_network():
        assert all("Timeout" in error for error in list_connection_errors(proxy.url))
        assert not celery_app.ping_local_worker(celery_app.create_worker_app(proxy.url, "", {}, lambda: None))

"""The processes under test: one embedded service, or two services and two workers on PostgreSQL and Redis."""

from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import httpx
import psutil
import redis

from tests.drill.traffic import MARKER
from tests.support.deployment import Deployment, is_running, wait_until
from tests.support.proxy import Proxy
from tests.support.servers import Postgres, Redis, allocate_port


class Service(NamedTuple):
    name: str
    http_port: int
    mllp_port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.http_port}"


class Cluster:
    def __init__(self, deployment, disk, http, timeout_seconds, postgres=None, broker=None, proxies=(None, None)):
        self.deployment, self.disk, self.postgres, self.redis = deployment, disk, postgres, broker
        self.timeout_seconds = timeout_seconds  # of the database
        self.database_proxy, self.broker_proxy = proxies
        self.isolated_names = set()  # of the processes that a fault has frozen or partitioned
        self.services = [Service("serve", deployment.http_port, deployment.mllp_port)]
        self.workers = []
        self.scrapes = []
        self.server_errors = 0
        self._http = http
        if broker:
            self.services.append(Service("serve 2", allocate_port(), allocate_port()))
            self.workers = ["worker", "worker 2"]
            self.start_process("serve 2")
            self.start_process("worker 2")

    def list_reachable_services(self):
        return [service for service in self.services if service.name not in self.isolated_names]

    def start_process(self, name):
        for service in self.services:
            if service.name == name:
                ports = f"--http-port={service.http_port}", f"--mllp-port={service.mllp_port}"
                return self.deployment.spawn("serve", *ports, name=name)
        return self.deployment.spawn("worker", name=name)

    def get_process(self, name):
        return psutil.Process(self.deployment.processes[name].pid)

    def kill_process(self, name):
        """Kill only the process `name`, and wait for its children to exit by themselves."""
        children = self.get_process(name).children(recursive=True)
        process = self.deployment.processes.pop(name)
        process.kill()
        process.wait()
        try:
            wait_until(lambda: not any(map(is_running, children)), 20, f"the children of the killed {name} to end")
        finally:
            for child in filter(is_running, children):
                child.kill()

    def list_worker_children(self, name):
        def list_children():
            return [
                child for child in self.get_process(name).children() if is_running(child) and not _is_tracker(child)
            ]

        return wait_until(list_children, 30, f"{name} to have a child")

    def send_get(self, service, path, role=None, timeout=10, **params):
        """Return the response to a GET of `path`, or None if the connection fails."""
        headers = {"Authorization": f"Bearer {self.deployment.tokens[role]}"} if role else {}
        with suppress(httpx.TransportError):
            response = self._http.get(service.url + path, headers=headers, params=params, timeout=timeout)
            self.server_errors += response.status_code >= 500 and response.status_code != 503
            return response
        return None

    def get_readiness(self, service):
        response = self.send_get(service, "/readyz")
        return "silent" if response is None else response.json()["status"] if response.is_success else "not ready"

    def send_read_requests(self, timeout=0.3):
        """Search encounters and scrape the metrics, so that read paths are exercised during faults."""
        for service in self.list_reachable_services():
            self.send_get(service, "/v1/encounters", "clinician", timeout, mrn=f"M{MARKER}0X0000000")
            if (scrape := self.send_get(service, "/metrics", "admin", timeout)) is not None:
                self.scrapes.append(scrape.content)

    def connect_to_broker(self):
        return redis.Redis.from_url(self.redis.url, socket_timeout=5)

    def are_workers_listening(self):
        """Return whether every worker is blocked on the queue.

        One that stopped consuming would otherwise go unnoticed.
        """
        if not self.workers:
            return True
        with self.connect_to_broker() as broker:
            return sum(client["cmd"] == "brpop" for client in broker.client_list()) >= len(self.workers)


def _is_tracker(process):
    return "resource_tracker" in " ".join(process.cmdline())


@contextmanager
def open_cluster(directory, disk, *, distributed, timeout_seconds):
    """Yield a running cluster with its data on `disk` and its logs in `directory`, which is never filled."""
    with ExitStack() as stack:
        data_dir, servers = disk.path / "data", ()
        database_url, broker_url = f"sqlite:///{data_dir}/cholewise.db", None
        if distributed:
            postgres = stack.enter_context(Postgres(local=True, within=disk.path))
            broker = stack.enter_context(Redis(local=True))
            proxies = [stack.enter_context(Proxy(url)) for url in (postgres.create_database(), broker.url)]
            servers, (database_url, broker_url) = (postgres, broker, proxies), (proxy.url for proxy in proxies)
        database_url += f"?timeout={timeout_seconds}"
        deployment = stack.enter_context(Deployment(directory, database_url, broker_url, data_dir))
        http = stack.enter_context(httpx.Client(trust_env=False))
        yield Cluster(deployment, disk, http, timeout_seconds, *servers)

"""Run Cholewise as operating-system processes, reached over sockets."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import psutil
from sqlalchemy import select

from cholewise_model.inference.network import PAPER_MODEL
from cholewise_services.auth.roles import ROLES
from cholewise_services.cli.bootstrap import get_cli_actor, open_service
from cholewise_services.hl7.client import MllpClient
from cholewise_services.usecases.access import tokens
from cholewise_store.database import Database
from cholewise_store.schema import audit
from tests.support.servers import allocate_port

CHOLEWISE = str(Path(sys.executable).with_name("cholewise"))
ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def wait_until(condition, timeout_seconds=30, what="the condition"):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_seconds} s for {what}")
        time.sleep(0.02)
    return result


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def list_access_denials(deployment):
    """Return the actor and detail of each access denial in the audit log, oldest first."""
    query = select(audit.c.actor, audit.c.detail).where(audit.c.action == "access.refused").order_by(audit.c.id)
    with deployment.open_database() as database, database.read() as snapshot:
        return [tuple(row) for row in snapshot.execute(query)]


class Deployment:
    """One service and, with a broker, one worker. `settings` are CHOLEWISE_* variables, without the prefix.

    With `fork=False` the service and the worker are always new interpreters.
    """

    fork_client = None  # set under pytest; without it each process is a new interpreter

    def __init__(
        self, directory, database_url=None, broker_url=None, data_dir=None, model=PAPER_MODEL, fork=True, **settings
    ):
        self._should_fork = fork
        self.initial_model = model  # of a new database
        self.directory, self.database_url, self.broker_url = Path(directory), database_url, broker_url
        self.data_dir, self.log = data_dir or self.directory / "data", self.directory / "log"
        self.http_port, self.mllp_port = allocate_port(), allocate_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.settings = {
            "data_dir": self.data_dir,
            "database_url": database_url,
            "broker_url": broker_url,
            "http_port": self.http_port,
            "mllp_port": self.mllp_port,
            **settings,
        }
        self.processes, self.tokens = {}, {}
        self._http = httpx.Client(base_url=self.url, timeout=70, trust_env=False, verify=False)  # no TLS

    def __enter__(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        with open_service(self.data_dir, self.database_url, create=True, initial_model=self.initial_model) as service:
            self.tokens = {
                role: tokens.create_token(service, get_cli_actor(), f"test {role}", role, 1) for role in ROLES
            }
        try:
            if self.broker_url:
                self.spawn("worker")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._http.close()
        with ExitStack() as cleanup:  # a hung process must not leave the others running
            for name in self.processes:
                cleanup.callback(self.stop, name)

    @property
    def environment(self):
        settings = {f"CHOLEWISE_{name.upper()}": str(value) for name, value in self.settings.items() if value}
        return {name: value for name, value in os.environ.items() if not name.startswith("CHOLEWISE_")} | settings

    def spawn(self, command, *arguments, name=None):
        with self.log.open("ab") as log:
            if self.fork_client and self._should_fork:
                process = self.fork_client.spawn_command([command, *arguments], self.environment, log, log)
            else:
                process = subprocess.Popen(
                    [CHOLEWISE, command, *arguments], env=self.environment, stdout=log, stderr=log
                )
        self.processes[name or command] = process
        return process

    def start(self):
        log_offset = self.log.stat().st_size if self.log.exists() else 0
        process = self.spawn("serve")

        def is_ready():
            assert process.poll() is None, self.log.read_text()
            return b"Cholewise is ready" in self.log.read_bytes()[log_offset:]

        wait_until(is_ready, 60, "the service to start")

    def stop(self, name="serve", *, kill=False):
        """Stop the process `name` and its children, and return its exit code."""
        process = self.processes.pop(name)
        children = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        process.kill() if kill else process.terminate()
        try:
            return process.wait(30)
        finally:
            process.kill()
            process.wait()
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()

    def run(self, *arguments):
        """Run a `cholewise` command with this deployment's settings."""
        command = [CHOLEWISE, *map(str, arguments)]
        if self.fork_client:
            return self.fork_client.run_command(command[1:], self.environment, timeout=120)
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=120)

    def open_database(self):
        return closing(Database(self.database_url or self.data_dir / "cholewise.db"))

    def request(self, role, method, path, headers=None, **options):
        authorization = {"Authorization": f"Bearer {self.tokens.get(role, role)}"} if role else {}
        return self._http.request(method, path, headers=authorization | (headers or {}), **options)

    def get(self, role, path, **params):
        response = self.request(role, "GET", path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, role, path, body):
        response = self.request(role, "POST", path, json=body)
        assert response.is_success, response.text
        return response.json()

    def send(self, *messages):
        """Send `messages` over MLLP and assert that each is accepted."""
        with MllpClient("127.0.0.1", self.mllp_port) as client:
            for message in messages:
                ack = client.send(message)
                assert b"MSA|AA|" in ack or b"MSA|CA|" in ack, ack

    def get_encounter_id(self, patient):
        (encounter,) = self.get("clinician", "/v1/encounters", visit=patient.visit, mrn=patient.mrn)["items"]
        return encounter["id"]

    def get_recommendation(self, encounter_id):
        return self.get("clinician", f"/v1/encounters/{encounter_id}/recommendation", wait=30)

    def wait_until_idle(self, timeout_seconds=60):
        wait_until(lambda: self.get("admin", "/v1/status")["pending"] == 0, timeout_seconds, "the advice to catch up")

"""Real PostgreSQL, PgBouncer and Redis servers for tests, benchmarks and the fault drill.

    with Postgres() as postgres, Redis() as redis:
        run(postgres.new_database(), redis.url)

Each is the first of: the URL in CHOLEWISE_TEST_DATABASE_URL or CHOLEWISE_TEST_BROKER_URL, a container, a process
started from local binaries. `local=True` insists on the last, the only kind that can be stopped, killed and restarted.
"""

import gc
import hashlib
import hmac
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import warnings
from base64 import b64encode
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import psycopg
import pytest
import redis
from sqlalchemy import make_url

from cholewise_migrations import upgrade_schema
from cholewise_store.database import Database

# Reads process ids until the owner's exit closes the pipe, then kills the last one and deletes the directory.
_CLEANUP_SCRIPT = """
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then kill -s "$2" "$pid"; kill -s CONT "$pid"; sleep 1; kill -s KILL "$pid"; fi
rm -rf "$1"
"""
# Autovacuum would start a process every minute for each database that an earlier test has left.
_FAST_POSTGRES_SETTINGS = ("fsync=off", "full_page_writes=off", "autovacuum=off")
_allocated_ports = set()


class UnavailableError(Exception):
    """No server is available. The message lists the sources that were tried."""


@contextmanager
def require_available(server):
    """Enter the context manager `server`. If it is unavailable, skip the test, or fail it in CI."""
    with ExitStack() as stack:
        try:
            instance = stack.enter_context(server)
        except UnavailableError as reason:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))
        yield instance


def allocate_port():
    """Return an unused loopback port that this process has not allocated before."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _allocated_ports:
            _allocated_ports.add(port)
            return port


def _is_docker_running():
    from docker.errors import DockerException
    from testcontainers.core.docker_client import DockerClient

    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        with suppress(DockerException):
            DockerClient().client.close()
            return True
        gc.collect()  # the client leaks the socket it failed on, and the warning would fail some later test
    return False


def _hash_password(password):
    """Return a SCRAM secret (RFC 5803) of one iteration. PostgreSQL's default of 4,096 takes 15 ms per connection."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    client_key, server_key = (hmac.digest(salted, name, "sha256") for name in (b"Client Key", b"Server Key"))
    fields = salt, hashlib.sha256(client_key).digest(), server_key
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(b64encode(field).decode() for field in fields))


class _Server:
    def __init__(self, *, local=False, durable=True, within=None):
        """A local server stores its files in a new subdirectory of `within`."""
        self.local, self.durable, self._parent_directory = local, durable, within
        self.url = self.source = self.directory = self._process = None
        self._password = secrets.token_hex(12)
        self._user = {}

    def __enter__(self):
        with ExitStack() as cleanup:
            self._cleanup = cleanup
            self._acquire_server()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def pid(self):
        """The local server's process id; None while it is stopped, or if it is not local."""
        return self._process.pid if self._process and self._process.poll() is None else None

    def start(self):
        """Start on the same port and data, unless running, and wait until it answers."""
        self._require_local()
        deadline, launches = time.monotonic() + 60, 0
        while time.monotonic() < deadline:
            if self.pid is None:
                # A killed PostgreSQL cannot start again until its orphaned children have noticed and gone.
                if launches == 15:
                    break
                time.sleep(0.1 * launches)
                self._start_process()
                launches += 1
            with suppress(psycopg.OperationalError, redis.RedisError):
                self._ping()
                return
            time.sleep(0.02)
        raise RuntimeError(f"{self.program} did not start:\n{(self.directory / 'log').read_text()[-2000:]}")

    def stop(self, *, crash=False):
        """Shut down cleanly or, with `crash`, abruptly. Works on a frozen server too."""
        self._require_local()
        if self._process:
            self._process.send_signal(self.crash_signal if crash else signal.SIGINT)
            self._process.send_signal(signal.SIGCONT)
            try:
                self._process.wait(20)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
            self._process = None
            self._cleanup_process.stdin.write(b"\n")

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def _require_local(self):
        if self.source != "local":
            raise UnavailableError(f"only a local {self.program} can be stopped and started: pass local=True")

    def _acquire_server(self):
        failures = []
        if not self.local:
            if configured_url := os.environ.get(self.variable):
                self.source, self.url = "given", configured_url
                return
            if _is_docker_running():
                self._start_container()
                return
            failures += [f"{self.variable} is not set", "no Docker engine answers"]
        if not (binary := self._find_binary()):
            raise UnavailableError("; ".join([*failures, f"{self.program} is not installed"]))
        self._start_local(Path(binary))

    def _start_container(self):
        container = self._create_container()
        self.port = allocate_port()
        container.ports = {container.port: ("127.0.0.1", self.port)}  # the default is every interface
        self._cleanup.enter_context(container)
        self.source, self.url = "container", self._build_url()

    def _start_local(self, binary):
        self._binary, self.port, self.source = binary, allocate_port(), "local"
        self.url = self._build_url()
        self.directory = Path(tempfile.mkdtemp(prefix=f"cholewise-{self.program}-", dir=self._parent_directory))
        self._cleanup_process = self._cleanup.enter_context(
            subprocess.Popen(
                [
                    "/bin/sh",
                    "-c",
                    _CLEANUP_SCRIPT,
                    "janitor",
                    self.directory,
                    self.crash_signal.name.removeprefix("SIG"),
                ],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        )
        # Kill it explicitly, because a forked child of the owner may still hold the pipe open.
        self._cleanup.callback(self._cleanup_process.kill)
        self._cleanup.callback(shutil.rmtree, self.directory, ignore_errors=True)
        self._cleanup.callback(self.stop, crash=True)
        self._prepare()
        self.start()

    def _start_process(self):
        with (self.directory / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._binary, *self._build_arguments()],
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._user,
            )
        self._cleanup_process.stdin.write(b"%d\n" % self._process.pid)

    def _prepare(self):
        pass

    def _drop_privileges(self):
        """Run as an unprivileged user that owns the directory, since PostgreSQL and PgBouncer refuse to run as root."""
        if os.geteuid() == 0:
            accounts = {entry.pw_name: entry for entry in pwd.getpwall()}
            account = accounts.get("postgres") or accounts["nobody"]
            self._user = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            for path in (self.directory, *self.directory.iterdir()):
                os.chown(path, account.pw_uid, account.pw_gid)


class Postgres(_Server):
    """`durable=False` applies `_FAST_POSTGRES_SETTINGS`, for tests that neither crash the machine nor measure speed."""

    program, variable, crash_signal = "postgres", "CHOLEWISE_TEST_DATABASE_URL", signal.SIGQUIT

    def create_migrated_database(self):
        """Like `create_database`, but copy a migrated template, which is quicker than migrating."""
        return self.create_database(self._migrated_template)

    @cached_property
    def _migrated_template(self):
        with closing(Database(url := self.create_database())) as database:
            upgrade_schema(database)
        return make_url(url).database

    def create_database(self, template="template0"):
        """Create a copy of `template`, which is dropped with this server, and return its URL."""
        name = f"cholewise_test_{secrets.token_hex(6)}"
        strategy = "" if self.durable or self.source == "given" else "STRATEGY FILE_COPY"  # quicker without fsync
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template} ENCODING 'UTF8' {strategy}")
        if self.source == "given":
            self._cleanup.callback(self._execute, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        return make_url(self.url).set(drivername="postgresql+psycopg", database=name).render_as_string(False)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {make_url(url).database} WITH (FORCE)")

    def _execute(self, statement):
        url = make_url(self.url).set(drivername="postgresql").render_as_string(False)
        with psycopg.connect(url, autocommit=True, connect_timeout=10) as connection:
            connection.execute(statement)

    def _ping(self):
        self._execute("SELECT 1")

    def _build_url(self):
        return f"postgresql+psycopg://postgres:{self._password}@127.0.0.1:{self.port}/postgres"

    def _build_settings(self):
        return [
            f"--{setting}" for setting in ("max_connections=200", *(() if self.durable else _FAST_POSTGRES_SETTINGS))
        ]

    def _create_container(self):
        from testcontainers.community.postgres import PostgresContainer

        container = PostgresContainer("postgres:17", username="postgres", password=self._password, dbname="postgres")
        return container.with_command(["postgres", *self._build_settings()])

    def _find_binary(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"), key=lambda path: float(path.parts[-3]))
        return shutil.which("postgres") or (debian[-1] if debian else None)

    def _prepare(self):
        (self.directory / "password").write_text(self._password if self.durable else _hash_password(self._password))
        self._drop_privileges()
        options = "-D data -U postgres -E UTF8 --no-locale --no-sync -A password --pwfile password"
        command = [self._binary.resolve().with_name("initdb"), *options.split()]
        result = subprocess.run(command, cwd=self.directory, capture_output=True, text=True, **self._user)
        if result.returncode:
            raise UnavailableError(f"initdb failed: {result.stderr.strip()}")

    def _build_arguments(self):
        return ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", *self._build_settings()]


class PgBouncer(_Server):
    """A local pooler in `pool_mode` for every database of `postgres`."""

    program, crash_signal = "pgbouncer", signal.SIGKILL

    def __init__(self, postgres, pool_mode):
        super().__init__(local=True)
        self._postgres, self._pool_mode = postgres, pool_mode

    def create_database(self):
        return self._route_url(self._postgres.create_database())

    def create_migrated_database(self):
        return self._route_url(self._postgres.create_migrated_database())

    def _route_url(self, url):
        return make_url(url).set(host="127.0.0.1", port=self.port).render_as_string(False)

    def _ping(self):
        psycopg.connect(self.url, connect_timeout=10).close()

    def _build_url(self):
        url = make_url(self._postgres.url)
        return url.set(drivername="postgresql", host="127.0.0.1", port=self.port).render_as_string(False)

    def _find_binary(self):
        return shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")

    def _prepare(self):
        url = make_url(self._postgres.url)
        (self.directory / "users").write_text(f'"{url.username}" "{url.password}"\n')
        (self.directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={url.host} port={url.port or 5432}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = users\npool_mode = {self._pool_mode}\n"
            "server_round_robin = 1\n"  # consecutive transactions get different backends
        )
        self._drop_privileges()

    def _build_arguments(self):
        return ["pgbouncer.ini"]


class Redis(_Server):
    """Keeps an append-only file across restarts; with `durable=False` a restart empties it."""

    program, variable, crash_signal = "redis-server", "CHOLEWISE_TEST_BROKER_URL", signal.SIGKILL

    def _ping(self):
        with redis.Redis.from_url(self.url, socket_timeout=2, retry=None) as client:
            client.ping()

    def _build_url(self):
        return f"redis://:{self._password}@127.0.0.1:{self.port}/0"

    def _build_settings(self):
        return ["--requirepass", self._password, "--save", "", "--appendonly", "yes" if self.durable else "no"]

    def _create_container(self):
        from testcontainers.community.redis import RedisContainer

        return RedisContainer("redis:7", password=self._password).with_command(
            ["redis-server", *self._build_settings()]
        )

    def _find_binary(self):
        return shutil.which("redis-server")

    def _build_arguments(self):
        disable_rewrite = ["--auto-aof-rewrite-percentage", "0"]
        return ["--bind", "127.0.0.1", "--port", str(self.port), *disable_rewrite, *self._build_settings()]

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from tests.support.mllp import wait_until
from tests.support.servers import Postgres, Redis, UnavailableError


def start_local_server(kind):
    with ExitStack() as stack:
        try:
            server = stack.enter_context(kind(local=True))
        except UnavailableError as reason:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(reason))
        yield server
    assert not server.directory.exists()


@pytest.fixture(scope="module")
def local_postgres():
    yield from start_local_server(Postgres)


@pytest.fixture(scope="module")
def local_redis():
    yield from start_local_server(Redis)


def run_query(url, statement):
    with psycopg.connect(url.replace("+psycopg", "")) as connection:
        return connection.execute(statement).fetchone()[0]


def test_postgres_keeps_its_data_through_a_restart_a_crash_and_a_kill(local_postgres):
    url = local_postgres.create_database()
    with psycopg.connect(url.replace("+psycopg", "")) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7")
    local_postgres.restart()
    local_postgres.restart(crash=True)
    os.kill(local_postgres.pid, signal.SIGKILL)
    local_postgres.restart()
    assert (run_query(url, "TABLE kept"), run_query(url, "SHOW fsync")) == (7, "on")


def test_databases_on_a_configured_server_are_dropped_on_exit(local_postgres, monkeypatch):
    monkeypatch.setenv("CHOLEWISE_TEST_DATABASE_URL", local_postgres.url)
    count = "SELECT count(*) FROM pg_database"
    before = run_query(local_postgres.url, count)
    with Postgres() as given:
        assert run_query(given.create_database(), count) == before + 1
        with pytest.raises(UnavailableError, match="local=True"):
            given.stop()
    assert run_query(local_postgres.url, count) == before


def test_redis_data_persists_across_a_restart_of_a_suspended_process(local_redis):
    with redis.Redis.from_url(local_redis.url) as client:
        client.set("kept", 7)
    os.kill(local_redis.pid, signal.SIGSTOP)
    local_redis.restart()
    with redis.Redis.from_url(local_redis.url) as client:
        assert client.get("kept") == b"7"


def test_unavailable_error_lists_the_sources_tried(monkeypatch, tmp_path):
    monkeypatch.delenv("CHOLEWISE_TEST_BROKER_URL", raising=False)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UnavailableError, match=r"is not set; no Docker engine answers; redis-server is not installed"):
        Redis().__enter__()


OWNER = """
import sys
from tests.support.servers import Postgres, Redis
with Postgres(local=True) as postgres, Redis(local=True) as redis:
    print(postgres.directory, redis.directory, sep="\\n", flush=True)
    sys.stdin.read()
"""


@pytest.mark.usefixtures("local_postgres", "local_redis")
def test_servers_do_not_outlive_an_owner_that_is_killed():
    root, pipe = Path(__file__).parents[2], subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", OWNER], cwd=root, stdin=pipe, stdout=pipe, text=True) as owner:
        directories = [Path(owner.stdout.readline().strip()) for _ in range(2)]
        descendants = psutil.Process(owner.pid).children(recursive=True)
        owner.kill()

    def list_live_processes():
        running = {
            process for process in psutil.process_iter(["status"]) if process.info["status"] != psutil.STATUS_ZOMBIE
        }
        return running.intersection(descendants)

    assert len(descendants) >= 4
    wait_until(lambda: not list_live_processes())
    assert not any(directory.exists() for directory in directories)

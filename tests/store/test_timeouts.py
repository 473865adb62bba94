"""Stalled connections, frozen lock holders and connection poolers, against real servers."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import text

from cholewise_migrations import upgrade_schema
from cholewise_model.errors import CholewiseError
from cholewise_store.database import Database, StoreUnavailableError
from cholewise_store.locks import LockScope
from cholewise_store.repositories.checkpoints import map_event_hashes
from cholewise_store.timeouts import Timeouts
from cholewise_store.transaction import MIN_COPY_ROWS
from cholewise_store.verification import verify_chain
from tests.support.frozen_writer import freeze_writer
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient
from tests.support.proxy import Proxy
from tests.support.servers import PgBouncer, require_available


def open_database(url):
    database = Database(f"{url}?timeout=0.5")
    upgrade_schema(database)
    return closing(database)


def append_event(transaction):
    return transaction.append_audit_event("test", "test.event")


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres.create_migrated_database()) as instance:
        yield instance


@pytest.fixture(scope="module", params=["session", "transaction"])
def pgbouncer(request, postgres):
    with require_available(PgBouncer(postgres, request.param)) as server:
        yield server


@pytest.mark.parametrize("request_bytes", [b"BEGIN", b"PGCOPY", b"COMMIT"])
def test_postgresql_write_on_stalled_connection_times_out_and_releases_lock(proxy, request_bytes):
    def stall_link(link, data):
        link.is_stalled |= request_bytes in data

    with open_database(proxy.url) as database:
        proxy.on_request = stall_link
        with pytest.raises(StoreUnavailableError, match="did not answer"):
            database.write(lambda transaction: [append_event(transaction) for _ in range(MIN_COPY_ROWS)])
        proxy.on_request = None
        assert database.write(append_event) == 1


def test_postgresql_stalled_idle_connections_are_replaced(proxy):
    with open_database(proxy.url) as database:
        database.find_lock_holder()
        with proxy.stall_connections():
            database.write(append_event)
            with database.read() as snapshot:
                assert verify_chain(snapshot).events == 1


def test_postgresql_read_times_out_in_partition(proxy):
    with (
        open_database(proxy.url) as database,
        pytest.raises(StoreUnavailableError, match="did not answer"),
        database.read() as snapshot,
        proxy.partition_network(),
    ):
        snapshot.get_chain_head()


def test_postgresql_slow_statement_runs_until_statement_timeout(postgres, monkeypatch):
    with open_database(postgres.create_migrated_database()) as database:
        with database.read() as snapshot:
            assert snapshot.execute(text("SELECT 7 FROM pg_sleep(1.3)")).scalar() == 7
        monkeypatch.setattr(Timeouts, "statement_seconds", 0.5)
        with pytest.raises(StoreUnavailableError, match="did not answer"), database.read() as snapshot:
            snapshot.execute(text("SELECT pg_sleep(60)"))


@pytest.mark.skipif(sys.platform != "linux", reason="SQLite's lock holder is read from /proc")
def test_frozen_lock_holder_is_named_and_loses_lock(migrated_database_url, tmp_path):
    url = migrated_database_url or f"sqlite:///{tmp_path}/cholewise.db"
    with open_database(url) as database, freeze_writer(url) as process:
        assert f"pid {process.pid}" in database.find_lock_holder()
        assert database.write(append_event) == 1
        assert database.find_lock_holder() is None
        assert migrated_database_url or process.wait(10) == -signal.SIGKILL


@pytest.mark.parametrize("event_count", [1, MIN_COPY_ROWS])
def test_postgresql_scoped_write_revokes_frozen_holders_lock(postgres, event_count):
    def append_events(transaction):
        transaction.expect_events(event_count)
        return [append_event(transaction) for _ in range(event_count)]

    url = postgres.create_migrated_database()
    with open_database(url) as database, freeze_writer(url):
        assert database.write(append_events, LockScope(senders=["LAB"]))[-1] == event_count


def test_postgresql_frozen_holder_of_any_awaited_lock_is_disconnected(postgres):
    url = postgres.create_migrated_database()
    with open_database(url) as database, freeze_writer(url), database.read() as snapshot:
        snapshot.execute(text("LOCK TABLE senders"))
        assert database.find_lock_holder() is None


@pytest.mark.parametrize("scope", [None, LockScope(senders=["LAB"])], ids=["unscoped", "scoped"])
def test_working_lock_holder_keeps_lock_and_is_named_in_error(database_url, tmp_path, scope):
    url = database_url or f"sqlite:///{tmp_path}/cholewise.db"
    with open_database(url) as database, ThreadPoolExecutor() as pool, database.acquire_write_lock() as connection:
        waiter = pool.submit(database.write, append_event, scope)
        while not waiter.done():
            connection.execute(text("SELECT pg_sleep(0.1)" if database_url else "SELECT 1"))
        with pytest.raises(StoreUnavailableError, match=f"locked by .*pid {os.getpid()}"):
            waiter.result()


def test_postgresql_url_options_are_kept(postgres):
    query = "?options=-c%20work_mem%3D7MB%20-c%20jit%3Don%20--lock-timeout%3D3s&application_name=mine"
    names = ("work_mem", "jit", "lock_timeout", "application_name", "enable_seqscan")
    with closing(Database(postgres.create_database() + query)) as database, database.acquire_write_lock() as connection:
        assert [connection.scalar(text(f"SHOW {name}")) for name in names] == ["7MB", "on", "3s", "mine", "off"]


@pytest.mark.parametrize("value", ["0", "soon", "nan", "1&timeout=2"])
def test_invalid_timeout_is_rejected(value):
    with pytest.raises(CholewiseError, match="timeout must be"):
        Database(f"postgresql://host/name?timeout={value}")


def test_event_hashes_accept_more_positions_than_parameter_limit(each_service):
    with each_service.database.read() as snapshot:
        assert len(map_event_hashes(snapshot, list(range(300_000)))) == snapshot.get_chain_head()[0]


def test_postgresql_through_pgbouncer_stores_and_advises(pgbouncer, tmp_path):
    url, patients = pgbouncer.create_database(), [Patient.create() for _ in range(16)]
    with open_in_process_service(tmp_path, url) as first, open_in_process_service(tmp_path, url) as second:

        def send_registrations(service, batch):
            service.send(*(patient.build_registration() for patient in batch))

        def list_statuses(service, batch):
            return [service.get_recommendation(patient).status for patient in batch]

        with ThreadPoolExecutor() as pool:
            arguments = (first, second), (patients[:8], patients[8:])
            list(pool.map(send_registrations, *arguments))  # an unfiled message of either makes all advice pending
            statuses = list(pool.map(list_statuses, *arguments))
        assert (statuses, first.verify_audit_log().broken) == ([["ready"] * 8] * 2, None)
        with first.database.read() as snapshot:
            assert snapshot.execute(text("SHOW plan_cache_mode")).scalar() == "auto"  # a writer's setting did not leak


def test_postgresql_through_pgbouncer_revokes_frozen_holders_lock(pgbouncer):
    url = pgbouncer.create_migrated_database()
    with open_database(url) as database, freeze_writer(url) as process:
        assert f"pid {process.pid} " in database.find_lock_holder()
        assert database.write(append_event) == 1

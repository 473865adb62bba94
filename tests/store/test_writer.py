import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import select, text

from cholewise_model.errors import CholewiseError
from cholewise_store import schema
from cholewise_store.database import Database, StoreUnavailableError
from cholewise_store.errors import StoreError, translate_errors
from cholewise_store.repositories import encounters
from cholewise_store.writer import Writer
from tests.support.servers import allocate_port


def test_failing_request_does_not_fail_rest_of_group(each_service):
    def append_events(transaction, names):
        positions = [transaction.append_audit_event(name, "test") for name in names]
        if "bad" in names:
            raise KeyError
        return positions

    first, bad, last = each_service.context.writer.submit_all(append_events, ["first", "bad", "last"])
    assert isinstance(bad.exception(), KeyError)
    assert last.result() == first.result() + 1
    with each_service.database.read() as snapshot:
        actors = snapshot.execute(select(schema.audit.c.actor).where(schema.audit.c.action == "test")).scalars()
        assert sorted(actors) == ["first", "last"]


def test_requests_during_commit_share_next_transaction(service):
    writer, started, release = service.context.writer, threading.Event(), threading.Event()
    blocking = writer.submit(lambda _, items: [started.set() or release.wait()], None)
    started.wait()

    def get_group_size(_, items):
        return [len(items)] * len(items)

    futures = [writer.submit(get_group_size, n) for n in range(10)]
    release.set()
    assert (blocking.result(), {future.result() for future in futures}) == (True, {10})


def test_concurrent_writers_produce_one_valid_chain(each_service):
    def write_events(_):
        with closing(Database(each_service.database.location)) as database:
            return [
                database.write(lambda transaction: transaction.append_audit_event("test", "test")) for _ in range(25)
            ]

    with ThreadPoolExecutor(4) as pool:
        positions = [position for batch in pool.map(write_events, range(4)) for position in batch]
    result = each_service.verify_audit_log()
    assert (len(set(positions)), result.broken, result.events) == (100, None, max(positions))


def test_commits_are_durable_on_sqlite(service):
    with service.database.acquire_write_lock() as connection:
        settings = [connection.execute(text(f"PRAGMA {name}")).scalar() for name in ("journal_mode", "synchronous")]
    assert settings == ["wal", 2]


def test_unavailable_database_error_omits_password():
    with closing(Writer(Database(f"postgresql://user:hunter2@127.0.0.1:{allocate_port()}/none"))) as writer:
        with pytest.raises(StoreUnavailableError) as raised:
            writer.write(lambda transaction: None)
        assert (writer.failing, "hunter2" in str(raised.value)) == (True, False)


@pytest.mark.parametrize("url", ["nonsense", "mysql://host/name", "sqlite://"])
def test_unsupported_url_is_rejected(url):
    with pytest.raises(CholewiseError, match="database"):
        Database(url)


def test_encounter_fields_match_table_columns_in_order():
    assert encounters.Encounter.__struct_fields__ == tuple(schema.encounters.columns.keys())


@pytest.mark.parametrize("url", ["postgres://user:secret@DB.example/app", "postgresql://app@/?host=db.example"])
def test_server_url_is_normalized_and_omits_credentials(url):
    assert Database(url).server_url == "postgresql://db.example:5432/app"


def test_translated_driver_error_omits_row_values(each_service):
    def insert_duplicate(transaction):
        for _ in range(2):
            transaction.insert(schema.used_jwts, ("private-value", "2030"))

    with pytest.raises(StoreError, match=r"^Cannot write: (UNIQUE|Unique)") as raised, translate_errors("Cannot write"):
        each_service.database.write(insert_duplicate)
    assert "private-value" not in str(raised.value)

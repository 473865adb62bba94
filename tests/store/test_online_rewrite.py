import random
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import exc, make_url

from cholewise_migrations import upgrade_schema
from cholewise_model.errors import CholewiseError
from cholewise_store import erasure, online_rewrite, schema
from cholewise_store.database import Database
from cholewise_store.erasure import erase_deleted_rows
from cholewise_store.locks import LockScope
from cholewise_store.repositories.messages import find_stored_fingerprints
from tests.support.deployment import wait_until
from tests.support.servers import PgBouncer, require_available

ROW_COUNT = 4500  # three batches
CATALOG_QUERY = """
    SELECT (relname, relowner, relacl, reloptions, obj_description(oid, 'pg_class'), pg_get_indexdef(oid))::text
    FROM pg_class WHERE relnamespace = 'public'::regnamespace
    UNION ALL SELECT (conrelid::regclass, conname, pg_get_constraintdef(oid))::text FROM pg_constraint
    UNION ALL SELECT (tgrelid::regclass, tgfoid::regproc, tgtype, tgenabled)::text FROM pg_trigger
    UNION ALL SELECT (attrelid::regclass, attname, attacl)::text FROM pg_attribute WHERE attacl IS NOT NULL
    UNION ALL SELECT (adrelid::regclass, adnum, pg_get_expr(adbin, adrelid))::text FROM pg_attrdef
    UNION ALL SELECT proname::text FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    UNION ALL SELECT pg_get_serial_sequence('problems', 'id')
    ORDER BY 1
"""


def run_sql(database, sql):
    with database.acquire_write_lock("SELECT") as connection:
        result = connection.exec_driver_sql(sql)
        return result.scalars().all() if result.returns_rows else None


def count_in_files(superuser, marker):
    run_sql(superuser, "CHECKPOINT")
    query = "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class WHERE oid > 16383 AND relfilenode > 0"
    return sum(content.count(marker) for content in run_sql(superuser, query))


def advance_rewrite(database, old_oid, step_count):
    return [run_sql(database, f"SELECT advance_rewrite('problems', {old_oid})")[0] for _ in range(step_count)]


@pytest.fixture
def superuser(postgres):
    url = postgres.create_database()
    with closing(Database(url)) as database:
        yield database
    postgres.drop_database(url)


def connect_as_new_role(superuser):
    role = f"role_{secrets.token_hex(6)}"
    run_sql(superuser, f"CREATE ROLE {role} LOGIN PASSWORD 'secret'")
    return closing(Database(make_url(superuser.location).set(username=role, password="secret").render_as_string(False)))


@pytest.fixture
def owner(superuser):
    with connect_as_new_role(superuser) as database:
        run_sql(superuser, f"GRANT CREATE ON SCHEMA public TO {database.url.username}")
        yield database


@pytest.fixture
def database(superuser, owner, monkeypatch):
    """Yield a role like the example's, which owns nothing. Every table is over the size limit of a compaction."""
    monkeypatch.setattr(erasure, "MAX_AUTO_COMPACT_BYTES", 0)
    with connect_as_new_role(superuser) as opened:
        grant = "ALTER DEFAULT PRIVILEGES GRANT {} TO " + opened.url.username
        run_sql(owner, grant.format("SELECT, INSERT, UPDATE, DELETE ON TABLES"))
        run_sql(owner, grant.format("USAGE ON SEQUENCES"))
        upgrade_schema(owner)
        run_sql(
            opened,
            f"""
            INSERT INTO messages SELECT n, '', '', '', marker, '', NULL, marker || n, '', CAST(
                (SELECT string_agg(marker || md5(CAST(n * i AS text)), '') FROM generate_series(1, 300) i) AS bytea
            ) FROM unnest(ARRAY['KEPT', 'GONE', 'KEPT']) WITH ORDINALITY AS markers (marker, n);
            INSERT INTO problems (created_at, message_id, code, text)
            SELECT '', 1, '', n FROM generate_series(1, {ROW_COUNT}) n;
            DELETE FROM messages WHERE id = 2
            """,
        )
        yield opened


@pytest.mark.parametrize("compact", [None, True])
def test_interrupted_rewrite_is_repeated_and_the_catalog_is_unchanged(superuser, owner, database, compact):
    run_sql(
        owner,
        "GRANT SELECT (kind) ON messages TO PUBLIC; COMMENT ON TABLE messages IS 'Raw';"
        f"REVOKE UPDATE ON messages FROM {database.url.username}; ALTER TABLE encounters SET (fillfactor = 80);"
        "CREATE INDEX duplicate ON messages (control_id); ALTER TABLE problems ADD CHECK (id > 0)",
    )
    expected_catalog = run_sql(database, CATALOG_QUERY)
    assert advance_rewrite(database, run_sql(database, "SELECT start_rewrite('problems')")[0], 5)[-1] == "done"
    run_sql(database, "SELECT advance_rewrite('messages', start_rewrite('messages'))")
    run_sql(database, "DELETE FROM messages WHERE id = 3")  # also a dead row of the copy
    kept_count = count_in_files(superuser, b"KEPT")
    assert count_in_files(superuser, b"GONE") > 250

    erase_deleted_rows(database, compact=compact)

    assert count_in_files(superuser, b"GONE") == 0
    assert 250 < count_in_files(superuser, b"KEPT") < kept_count / 3
    assert run_sql(database, CATALOG_QUERY) == expected_catalog
    assert run_sql(database, "SELECT count(*) FROM problems") == [ROW_COUNT]


def test_concurrent_writes_survive_two_rewrites_through_a_pooler_and_readers_see_every_row(postgres, database):
    def write_until_stopped():
        rng = random.Random(1)
        while not stop.wait(0.001):
            updated_id, deleted_id = rng.sample(list(expected_rows), 2)
            with database.acquire_write_lock() as connection:
                execute, text = connection.exec_driver_sql, str(rng.random())
                execute("UPDATE problems SET text = %s WHERE id = %s", (text, updated_id))
                execute("DELETE FROM problems WHERE id = %s", (deleted_id,))
                new_id = execute("INSERT INTO problems (created_at, code, text) VALUES ('', '', '') RETURNING id")
                expected_rows.update({updated_id: text, new_id.scalar(): ""})
                del expected_rows[deleted_id]

    def read_until_stopped():
        row_counts = set()
        while not stop.is_set():
            with database.read() as snapshot:
                stop.wait(0.02)  # with a snapshot, but no lock on the table
                row_counts.add(snapshot.connection.exec_driver_sql("SELECT count(*) FROM problems").scalar())
        return row_counts

    expected_rows, stop = {key: str(key) for key in range(1, ROW_COUNT + 1)}, threading.Event()
    with require_available(PgBouncer(postgres, "transaction")) as pooler, ThreadPoolExecutor(4) as pool:
        url = make_url(pooler.url).set(database=database.url.database)
        writer, reader = pool.submit(write_until_stopped), pool.submit(read_until_stopped)
        try:
            with closing(Database(url.render_as_string(False))) as pooled:
                list(pool.map(online_rewrite.rewrite_table, [pooled, database], [schema.problems] * 2))
        finally:
            stop.set()
    assert (writer.result(), reader.result()) == (None, {ROW_COUNT})
    assert max(expected_rows) > ROW_COUNT
    with database.read() as snapshot:
        assert dict(snapshot.connection.exec_driver_sql("SELECT id, text FROM problems").all()) == expected_rows


def test_batch_waits_for_an_open_delete_and_swap_waits_for_an_older_snapshot(database):
    (old_oid,) = run_sql(database, "SELECT start_rewrite('problems')")
    with database.read() as older:
        with database.acquire_write_lock() as connection:
            connection.exec_driver_sql("DELETE FROM problems WHERE id = 7")
            assert advance_rewrite(database, old_oid, 1) == ["blocked"]
        assert advance_rewrite(database, old_oid, 5) == [*["running"] * 4, "blocked"]
        assert older.connection.exec_driver_sql("SELECT count(*) FROM problems").scalar() == ROW_COUNT
    run_sql(database, "DELETE FROM problems WHERE id = 8")
    with database.read() as later:
        run_sql(database, "DELETE FROM problems WHERE id = 9")
        assert advance_rewrite(database, old_oid, 1) == ["done"]
        assert later.connection.exec_driver_sql("SELECT count(*) FROM problems").scalar() == ROW_COUNT - 2


def test_operators_objects_are_named_and_kept_and_compact_erases_their_tables(superuser, owner, database):
    run_sql(
        superuser,
        "CREATE VIEW message_kinds AS SELECT kind FROM messages; CREATE PUBLICATION feed FOR TABLE observations;"
        "ALTER TABLE message_mrns ENABLE ROW LEVEL SECURITY; CREATE TABLE notes (id bigint REFERENCES encounters);"
        "CREATE TRIGGER custom BEFORE TRUNCATE ON problems EXECUTE FUNCTION refuse_change()",
    )
    expected_catalog = run_sql(database, CATALOG_QUERY)
    causes = "view public.message_kinds.*publication feed.*public.notes.*trigger custom.*row security.*--compact"
    with pytest.raises(CholewiseError, match=causes):
        erase_deleted_rows(database)
    assert run_sql(database, CATALOG_QUERY) == expected_catalog
    erase_deleted_rows(database, compact=True)
    assert count_in_files(superuser, b"GONE") == 0


def test_failed_copy_is_dropped(owner, database, monkeypatch):
    def call_and_add_constraint(database, call):
        result = call_function(database, call)
        if call.name == "start_rewrite":
            run_sql(owner, "ALTER TABLE cholewise_copy_of_problems ADD CHECK (id < 3000)")
        return result

    expected_catalog, call_function = run_sql(database, CATALOG_QUERY), online_rewrite._call_function
    monkeypatch.setattr(online_rewrite, "_call_function", call_and_add_constraint)
    with pytest.raises(exc.IntegrityError):
        online_rewrite.rewrite_table(database, schema.problems)
    assert run_sql(database, CATALOG_QUERY) == expected_catalog
    assert run_sql(database, "SELECT count(*) FROM problems") == [ROW_COUNT]


def test_role_stores_with_reserved_positions_while_a_rewrite_waits_without_a_deadlock(superuser, database):
    def append_when_rewrite_waits(transaction):
        find_stored_fingerprints(transaction, [""])  # locks the table, as storing does before it appends
        rewrites.append(pool.submit(run_sql, database, "SELECT start_rewrite('messages')"))
        wait_until(lambda: run_sql(superuser, waiting_sql) != [] or rewrites[0].done(), 10, "the rewrite to wait")
        assert run_sql(superuser, waiting_sql) in (["advisory"], [])  # not for the table, with the write lock held
        transaction.expect_events(5)
        return [transaction.append_audit_event("test", "test.event") for _ in range(5)]

    rewrites, waiting_sql = [], "SELECT locktype FROM pg_locks WHERE NOT granted AND mode LIKE '%%ExclusiveLock'"
    with ThreadPoolExecutor(1) as pool:
        assert database.write(append_when_rewrite_waits, LockScope(senders=["LAB"])) == [1, 2, 3, 4, 5]
    assert [rewrite.exception() for rewrite in rewrites] == [None]


def test_role_cannot_write_the_copy_or_rewrite_the_audit_log_and_a_migration_drops_the_copy(owner, database):
    run_sql(database, "SELECT start_rewrite('problems')")
    for sql, cause in {
        "SELECT start_rewrite('audit')": "trigger audit_append_only",
        "DELETE FROM cholewise_copy_of_problems": "permission denied",
        "COMMENT ON TRIGGER cholewise_copy ON problems IS '{}'": "must be owner",
        "SELECT rewrite_swap_tables('problems', 'cholewise_copy_of_problems')": "must be owner",
    }.items():
        with pytest.raises(exc.DBAPIError, match=cause):
            run_sql(database, sql)
    with owner.acquire_write_lock() as connection:
        online_rewrite.drop_all_copies(connection)
    assert run_sql(database, "SELECT count(*) FROM pg_trigger WHERE tgname = 'cholewise_copy'") == [0]


def test_rewrite_that_waits_for_another_one_sees_the_replaced_table(postgres):
    url, waiting_sql = postgres.create_database(), "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with closing(Database(url)) as first, closing(Database(url)) as second, ThreadPoolExecutor(1) as pool:
        upgrade_schema(first)
        (old_oid,) = run_sql(second, "SELECT start_rewrite('problems')")  # which also fills its catalog cache
        waiting = None
        while not waiting:
            with first.acquire_write_lock("SELECT") as connection:
                if connection.exec_driver_sql(f"SELECT advance_rewrite('problems', {old_oid})").scalar() == "done":
                    waiting = pool.submit(advance_rewrite, second, old_oid, 1)
                    wait_until(lambda connection=connection: connection.exec_driver_sql(waiting_sql).scalar())
        assert waiting.result() == ["done"]

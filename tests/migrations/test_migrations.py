from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect, text

import cholewise_migrations
from cholewise_model.errors import CholewiseError
from cholewise_store.database import Database
from cholewise_store.repositories.derived_rows import has_event
from cholewise_store.schema import metadata


@pytest.fixture
def database(tmp_path, database_url):
    with closing(Database(database_url or tmp_path / "test.db")) as opened:
        yield opened


def test_revisions_listed_from_file_names_are_those_of_alembic():
    scripts = ScriptDirectory.from_config(cholewise_migrations.build_config(None))
    assert cholewise_migrations.list_revisions() == [script.revision for script in scripts.walk_revisions()][::-1]


def test_migrations_equal_the_schema(database):
    cholewise_migrations.upgrade_schema(database)
    with database.acquire_write_lock() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        for table in metadata.tables.values():  # digests depend on the order, which Alembic does not compare
            assert [column["name"] for column in inspect(connection).get_columns(table.name)] == table.columns.keys()


def test_query_for_a_marker_event_uses_its_index(tmp_path):
    with closing(Database(tmp_path / "test.db")) as database:
        cholewise_migrations.upgrade_schema(database)
        with database.read() as snapshot:
            driver, statements = snapshot.connection.connection.driver_connection, []
            driver.set_trace_callback(statements.append)
            assert not has_event(snapshot, "checkpoints.started")
            assert "INDEX audit_markers" in driver.execute(f"EXPLAIN QUERY PLAN {statements[-1]}").fetchone()[-1]


def test_concurrent_upgrades_are_serialized(database):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(cholewise_migrations.upgrade_schema, [database] * 3))
    with database.acquire_write_lock() as connection:
        assert cholewise_migrations.is_schema_current(connection)


def test_postgresql_role_that_cannot_migrate_is_told_to_run_migrate(postgres):
    with closing(Database(postgres.create_database())) as database, database.acquire_write_lock() as connection:
        connection.execute(text("SET LOCAL ROLE pg_read_all_data"))
        with pytest.raises(CholewiseError, match="Run `cholewise migrate` as its owner"):
            cholewise_migrations.apply_revisions(connection)
        connection.rollback()


def test_database_from_later_release_is_rejected(database):
    cholewise_migrations.upgrade_schema(database)
    with database.acquire_write_lock() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(CholewiseError, match="later release"):
        cholewise_migrations.upgrade_schema(database)

from contextlib import closing

from alembic import command
from sqlalchemy import inspect, text

import cholewise_migrations
from cholewise_store.database import Database
from cholewise_store.schema import metadata


def test_upgrade_from_0001_drops_only_kept_records(tmp_path, database_url):
    with closing(Database(database_url or tmp_path / "test.db")) as database:
        with database.acquire_write_lock() as connection:
            command.upgrade(cholewise_migrations.build_config(connection), "0001")
            connection.execute(text("INSERT INTO kept_records VALUES (1, 1, 1, 1, '{}')"))
            connection.execute(text("INSERT INTO used_jwts VALUES ('digest', '2030')"))
        cholewise_migrations.upgrade_schema(database)
        with database.acquire_write_lock() as connection:
            assert set(inspect(connection).get_table_names()) == {*metadata.tables, "alembic_version"}
            assert connection.execute(text("SELECT sha256 FROM used_jwts")).scalar_one() == "digest"

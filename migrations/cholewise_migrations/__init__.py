"""Alembic revisions and the functions that apply them. Alembic is imported only if there is a revision to apply."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, exc, inspect, text

from cholewise_model.errors import CholewiseError
from cholewise_store.database import Database
from cholewise_store.locks import LOCK_SCHEMA_SQL

if TYPE_CHECKING:
    from alembic.config import Config

_DIRECTORY = Path(__file__).parent
_INSUFFICIENT_PRIVILEGE = "42501"  # PostgreSQL's SQLSTATE


def build_config(connection: Connection | None) -> Config:
    from alembic.config import Config

    settings = Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_DIRECTORY).replace("%", "%%"))
    return settings


def list_revisions() -> list[str]:
    """Return the revision ids, oldest first, from the file names `versions/r<id>_<topic>.py`."""
    return sorted(file.name[1:].partition("_")[0] for file in _DIRECTORY.glob("versions/r*.py"))


def is_schema_current(connection: Connection) -> bool:
    if not inspect(connection).has_table("alembic_version"):
        return False
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    revisions = list_revisions()
    if revision and revision not in revisions:
        raise CholewiseError(f"The database is at revision {revision}, from a later release. Upgrade Cholewise.")
    return revision == revisions[-1]


def require_current_schema(database: Database) -> None:
    """Raise unless `database` is at the latest revision, without modifying it."""
    with database.read() as snapshot:
        if is_schema_current(snapshot.connection):
            return
        if "alembic_version" in snapshot.list_table_names():
            raise CholewiseError("The database is from an earlier release. Run `cholewise migrate`.")
    raise CholewiseError(
        "The database has never been migrated, so it holds no trail. "
        "Check --data-dir and --database-url, or run `cholewise migrate`."
    )


def apply_revisions(connection: Connection) -> None:
    if not is_schema_current(connection):
        from alembic import command

        from cholewise_store.online_rewrite import drop_all_copies

        try:
            if connection.dialect.name == "postgresql":
                drop_all_copies(connection)
            command.upgrade(build_config(connection), "head")
        except exc.ProgrammingError as error:
            if getattr(error.orig, "sqlstate", None) != _INSUFFICIENT_PRIVILEGE:
                raise
            raise CholewiseError(
                "The database needs a migration, which this role may not apply. Run `cholewise migrate` as its owner."
            ) from None


def upgrade_schema(database: Database) -> None:
    """Upgrade to the latest revision in one transaction. The write lock serializes concurrent processes."""
    with database.acquire_write_lock() as connection:
        if is_schema_current(connection):  # so that a start-up does not wait for the other locks
            return
    with database.acquire_write_lock(LOCK_SCHEMA_SQL) as connection:
        apply_revisions(connection)

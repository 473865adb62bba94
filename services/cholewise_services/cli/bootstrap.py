"""Builds the database and the service from settings. Commands import this module when they run."""

import getpass
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import cholewise_migrations
from cholewise_model.clock import Clock, get_current_timestamp
from cholewise_model.decision.policy import load_policy
from cholewise_model.errors import CholewiseError
from cholewise_model.inference.network import load_network
from cholewise_services.auth.roles import ROLES, Actor
from cholewise_services.checkpoints.storage import CheckpointStore
from cholewise_services.cli.environment import configure_process, resolve_data_directory, resolve_database_location
from cholewise_services.ingest.intake import Intake
from cholewise_services.terminology.site_file import Site, load_site
from cholewise_services.usecases.access_denials import AccessDenialLog
from cholewise_services.usecases.feed import site_versions
from cholewise_services.usecases.models.startup import Settings, apply_settings
from cholewise_services.usecases.service import Service, SiteSource
from cholewise_store.database import Database
from cholewise_store.errors import translate_errors
from cholewise_store.repositories import configuration
from cholewise_store.repositories.configuration import Mode
from cholewise_store.transaction import Transaction
from cholewise_store.writer import Writer


def get_cli_actor() -> Actor:
    """Return the operating system user as an actor with every role, since that user has full database access."""
    try:
        name = getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        name = f"uid {os.getuid()}"
    return Actor(f"cli: {name}", frozenset(ROLES))


def open_database(
    data_dir: Path | None, database_url: str | None, *, create: bool = False, clock: Clock = get_current_timestamp
) -> Database:
    """Return the database without migrating it. Raise if its SQLite file is missing, unless `create`."""
    configure_process()
    database = Database(resolve_database_location(data_dir, database_url), clock)
    if database.file and not database.file.exists():
        if not create:
            raise CholewiseError(
                f"There is no database at {database.file}. Check --data-dir, or run `cholewise serve`."
            )
        database.file.parent.mkdir(parents=True, exist_ok=True)
    return database


@contextmanager
def open_service(
    data_dir: Path | None,
    database_url: str | None,
    *,
    create: bool = False,
    site_file: Path | None = None,
    policy_file: Path | None = None,
    mode: Mode | None = None,
    model: str | None = None,
    initial_model: str | None = None,
    initial_mode: Mode | None = None,
    clock: Clock = get_current_timestamp,
) -> Iterator[Service]:
    """Migrate the database, activate the given settings and yield the service. Omitted settings stay as stored.

    `model` and `initial_model` are packaged names or files. `initial_model` applies only to a new database, and
    `initial_mode` only to one that has no recorded mode.
    """
    site = load_site(site_file) if site_file else None
    policy = load_policy(policy_file) if policy_file else None
    settings = Settings(load_network(model) if model else None, policy, mode, initial_model, initial_mode)
    with ExitStack() as stack:
        database = stack.enter_context(closing(open_database(data_dir, database_url, create=create, clock=clock)))
        cholewise_migrations.upgrade_schema(database)
        source = SiteSource(site_file, site.sha256) if site_file and site else None
        site = database.write(lambda transaction: _apply_settings(transaction, site_file, site, settings))
        writer = stack.enter_context(closing(Writer(database)))
        intake, directory = Intake(database, writer, site), resolve_data_directory(data_dir)
        checkpoints = CheckpointStore(database, directory)
        yield Service(database, writer, intake, AccessDenialLog(writer), directory, checkpoints, source)


@contextmanager
def open_checkpoints(
    data_dir: Path | None,
    database_url: str | None,
    *paths: Path | None,
    allow_empty: bool = False,
    check_schema: bool = True,
) -> Iterator[CheckpointStore]:
    """Yield a `CheckpointStore` on `paths`. Its database is not migrated, and must be current unless `allow_empty`."""
    database = open_database(data_dir, database_url, create=allow_empty)
    with closing(database), translate_errors("The database failed"):
        if check_schema and not allow_empty:
            cholewise_migrations.require_current_schema(database)
        yield CheckpointStore(database, resolve_data_directory(data_dir), *paths)


def _apply_settings(transaction: Transaction, site_file: Path | None, site: Site | None, settings: Settings) -> Site:
    actor = get_cli_actor()
    apply_settings(transaction, actor, settings)
    if site_file and site:
        site_versions.apply_file(transaction, actor.name, site_file, site)
    site = Site(configuration.get_site_text(transaction))
    configuration.activate_site(transaction, actor.name, site.sha256, site.text)
    return site

"""The active model, policy, trial mode and site file, stored in the database so that all processes agree."""

from typing import Literal

from msgspec import Struct, structs
from sqlalchemy import bindparam, func, literal_column, select

from cholewise_model.errors import CholewiseError
from cholewise_model.guidelines.version import RULES_VERSION
from cholewise_model.inference.network import Network
from cholewise_store.repositories import encounters
from cholewise_store.schema import audit, configurations, models, sites
from cholewise_store.statements import PreparedStatement
from cholewise_store.transaction import Snapshot, Transaction

Mode = Literal["live", "silent"]
_RULES_PREFIX = "rules version "


class Configuration(Struct, frozen=True):
    id: int
    model_id: int
    shadow_model_id: int | None
    mode: Mode


class SiteVersion(Struct, frozen=True):
    id: int
    sha256: str
    at: str
    actor: str
    origin: str  # empty if it was not recorded


c = configurations.c
_COLUMNS = select(c.id, c.model_id, c.shadow_model_id, c.mode)
_LATEST = PreparedStatement(_COLUMNS.order_by(c.id.desc()).limit(literal_column("1")))
_BY_ID = PreparedStatement(_COLUMNS.where(c.id == bindparam("key")))
_SITE = PreparedStatement(select(sites.c.id, sites.c.sha256).order_by(sites.c.id.desc()).limit(literal_column("1")))


def find_active_configuration(snapshot: Snapshot) -> Configuration | None:
    return next((Configuration(*row) for row in snapshot.fetch(_LATEST)), None)


def get_active_configuration(snapshot: Snapshot) -> Configuration:
    if configuration := find_active_configuration(snapshot):
        return configuration
    raise CholewiseError("The database is not set up yet. Run `cholewise migrate` or `cholewise serve`.")


def get_configuration(snapshot: Snapshot, configuration_id: int) -> Configuration:
    return Configuration(*snapshot.fetch(_BY_ID, key=configuration_id)[0])


def get_policy_text(snapshot: Snapshot, configuration_id: int) -> str:
    return str(snapshot.execute(select(c.policy).where(c.id == configuration_id)).scalar_one())


def get_rules_version(snapshot: Snapshot, configuration_id: int) -> int:
    """Return the version of the guideline rules that the configuration's audit event names. Version 1 named none."""
    detail = snapshot.execute(select(audit.c.detail).where(audit.c.id == configuration_id)).scalar()
    return int(detail.removeprefix(_RULES_PREFIX)) if detail else 1


def find_upgrade_position(snapshot: Snapshot) -> int | None:
    """Return the id of the first configuration that a release after 0.1.0 wrote, or None if there is none."""
    query = select(c.id).where(audit.c.id == c.id, audit.c.detail.is_not(None)).order_by(c.id).limit(1)
    return snapshot.execute(query).scalar()


def is_from_first_release(snapshot: Snapshot) -> bool:
    """Return whether release 0.1.0 created the store."""
    first_id = snapshot.execute(select(c.id).order_by(c.id).limit(1)).scalar()
    return first_id != find_upgrade_position(snapshot)


def get_model_text(snapshot: Snapshot, model_id: int) -> str:
    return str(snapshot.execute(select(models.c.text).where(models.c.id == model_id)).scalar_one())


def register_model(transaction: Transaction, actor: str, network: Network) -> int:
    """Store `network` if it is new and return its id. Raise if its name and version have other parameters."""
    query = select(models.c.id, models.c.sha256).filter_by(name=network.name, version=network.version)
    for model_id, sha256 in transaction.execute(query).all():
        if sha256 != network.sha256:
            raise CholewiseError(f"Another {network.name} version {network.version} is registered. Raise the version.")
        return int(model_id)
    columns = {"name": network.name, "version": network.version, "sha256": network.sha256, "text": network.text}
    model_id = transaction.append(models, actor, "model.registered", **columns)
    transaction.flush()
    return model_id


def activate_configuration(transaction: Transaction, actor: str, requested: Configuration, policy: str) -> None:
    """Activate `requested` (its id is ignored) and start queueing open encounters, unless it is active already."""
    active = find_active_configuration(transaction)
    is_unchanged = active and active == structs.replace(requested, id=active.id)
    is_current = active and is_unchanged and get_rules_version(transaction, active.id) >= RULES_VERSION
    if active and is_current and policy == get_policy_text(transaction, active.id):
        return
    values = requested.model_id, requested.shadow_model_id, requested.mode, policy, actor
    transaction.append_values(configurations, actor, "configuration.changed", values, f"{_RULES_PREFIX}{RULES_VERSION}")
    transaction.flush_all()  # `get_rules_version` reads the audit event
    encounters.requeue_open(transaction)


def get_site_sha256(snapshot: Snapshot) -> str | None:
    return next((sha256 for _, sha256 in snapshot.fetch(_SITE)), None)


def get_site_text(snapshot: Snapshot, version_id: int | None = None) -> str:
    """Return the text of version `version_id` of the site file, by default the active one."""
    query = select(sites.c.text).where(sites.c.id == version_id) if version_id else select(sites.c.text)
    return snapshot.execute(query.order_by(sites.c.id.desc()).limit(1)).scalar() or ""


def list_site_versions(snapshot: Snapshot) -> list[SiteVersion]:
    """Return every activation of a site file, newest first."""
    query = select(sites.c.id, sites.c.sha256, sites.c.created_at, audit.c.actor, func.coalesce(audit.c.detail, ""))
    query = query.join_from(sites, audit, audit.c.id == sites.c.id).order_by(sites.c.id.desc())
    return [SiteVersion(*row) for row in snapshot.execute(query)]


def activate_site(transaction: Transaction, actor: str, sha256: str, text: str, origin: str | None = None) -> None:
    if get_site_sha256(transaction) != sha256:
        transaction.append_values(sites, actor, "site.changed", (sha256, text), origin)
        transaction.flush()

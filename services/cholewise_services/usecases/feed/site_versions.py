"""Which site file is active. The store decides: a file on disk replaces it only when that is evidently meant."""

from pathlib import Path

import structlog

from cholewise_services.terminology.site_edits import list_entry_keys
from cholewise_services.terminology.site_file import Site
from cholewise_store.repositories import configuration
from cholewise_store.transaction import Snapshot, Transaction

log = structlog.get_logger()
CONSOLE_ORIGIN = "console"


def find_obstacle(snapshot: Snapshot, site: Site, *, was_edited: bool) -> str:
    """Return why the file `site` must not replace the active one, or an empty string.

    An earlier version is acceptable only if the file `was_edited` back to it while this process ran.
    """
    versions = configuration.list_site_versions(snapshot)
    if not versions or versions[0].sha256 == site.sha256:
        return ""
    if not was_edited and any(version.sha256 == site.sha256 for version in versions):
        return "it is an earlier version"
    if versions[0].origin == CONSOLE_ORIGIN:
        base = next((version for version in versions if version.origin != CONSOLE_ORIGIN), versions[-1])
        active_keys, base_keys = (
            list_entry_keys(configuration.get_site_text(snapshot, version.id)) for version in (versions[0], base)
        )
        if missing_count := len(active_keys - base_keys - list_entry_keys(site.text)):
            return f"it lacks {missing_count} of the entries that were added in the console"
    return ""


def apply_file(transaction: Transaction, actor: str, path: Path, site: Site, *, was_edited: bool = False) -> str:
    """Activate `site`, read from `path`, unless `find_obstacle` objects. Return a sentence that says what happened."""
    if configuration.get_site_sha256(transaction) == site.sha256:
        return f"{path} was read and has not changed."
    if obstacle := find_obstacle(transaction, site, was_edited=was_edited):
        log.warning("site.not_activated", file=str(path), why=obstacle)
        return f"{path} was not activated, because {obstacle}."
    activate_file(transaction, actor, path, site)
    return f"{path} had changed and was activated."


def activate_file(transaction: Transaction, actor: str, path: Path, site: Site) -> None:
    configuration.activate_site(transaction, actor, site.sha256, site.text, f"file {path.absolute()}")

"""Show the active site file, and add a code, unit or authority to it after a preview."""

from functools import partial
from pathlib import Path

from msgspec import Struct

from cholewise_model.errors import InvalidFileError
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import ConflictError, NotFoundError
from cholewise_services.hl7.message import parse_message
from cholewise_services.ingest.mapping import map_parsed_message
from cholewise_services.terminology.site_edits import SiteEntry, add_entry
from cholewise_services.terminology.site_file import Site, load_site
from cholewise_services.usecases.clinical.encounters import audit_reads
from cholewise_services.usecases.feed import message_search, site_versions
from cholewise_services.usecases.service import Service, run_in_transaction
from cholewise_store.repositories import configuration, feed_diagnostics, messages, observations
from cholewise_store.repositories.configuration import SiteVersion
from cholewise_store.repositories.message_search import Criteria
from cholewise_store.transaction import Snapshot, Transaction

MAX_PREVIEWED, MAX_CANDIDATES, MAX_SCANNED = 5, 25, 5000  # messages


class ActiveSite(Struct, frozen=True):
    text: str
    versions: list[SiteVersion]  # newest first, so the first is active
    file: str | None  # the one that this process was started with
    warning: str  # how that file differs from the active version, if it does


class PreviewedMessage(Struct, frozen=True):
    id: int
    control_id: str
    before: list[str]  # the lines that the entry removes
    after: list[str]  # the lines that it adds


@require_roles("admin")
def get_active_site(service: Service, actor: Actor) -> ActiveSite:
    path = service.site_source.path if service.site_source else None
    with service.database.read() as snapshot:
        text, versions = configuration.get_site_text(snapshot), configuration.list_site_versions(snapshot)
        return ActiveSite(text, versions, str(path) if path else None, _compare_file(service, snapshot))


def _compare_file(service: Service, snapshot: Snapshot) -> str:
    if not (source := service.site_source):
        return ""
    try:
        site = load_site(source.path)
    except InvalidFileError as error:
        return f"A replay would fail. {error}"
    if site.sha256 == configuration.get_site_sha256(snapshot):
        return ""
    if obstacle := site_versions.find_obstacle(snapshot, site, was_edited=site.sha256 != source.sha256):
        return f"{source.path} is not in use, because {obstacle}."
    return f"{source.path} has changed. The next replay activates it."


@require_roles("admin")
def preview_entry(
    service: Service, actor: Actor, entry: SiteEntry, message_id: int | None = None
) -> list[PreviewedMessage]:
    """Return how `entry` would change the mapping of `message_id` and of recent messages. Nothing is stored."""
    with service.database.read() as snapshot:
        old = service.intake.get_active_site(snapshot)
        new, previews = add_entry(old, entry), []
        if entry.kind == "code":
            is_candidate = partial(message_search.contains_code, code=entry.sent, site=old)
            criteria = Criteria(until=feed_diagnostics.find_last_seen(snapshot, entry.sent))
        else:
            is_candidate, criteria = partial(message_search.may_contain_text, text=entry.sent), Criteria()
        headers = message_search.find_messages(snapshot, criteria, is_candidate, None, MAX_CANDIDATES, MAX_SCANNED)
        rows = messages.list_by_ids(snapshot, [message_id or 0, *(header.id for header in headers.items)])
        for row_id, received_at, raw in sorted(rows, key=lambda row: (row[0] != message_id, -row[0])):
            before, after = (_describe_mapping(raw, site, received_at) for site in (old, new))
            if before != after:
                removed, added = [line for line in before if line not in after], [s for s in after if s not in before]
                previews.append(PreviewedMessage(row_id, parse_message(raw, old).control_id, removed, added))
            if len(previews) == MAX_PREVIEWED:
                break
        encounter_ids = [row[2] for row in observations.list_by_message_ids(snapshot, [item.id for item in previews])]
    audit_reads(service, actor, "messages.read", encounter_ids)
    return previews


def _describe_mapping(raw: bytes, site: Site, received_at: str) -> list[str]:
    mapped = map_parsed_message(parse_message(raw, site), site, received_at, "").mapped
    return [
        *(f"patient {address.mrn} of {address.authority}" for address in mapped.addresses),
        *(message_search.describe_observation(observation) for _, observation in mapped.observations),
        *(f"problem: {problem.text}" for problem in mapped.problems),
        *(f"unmapped: {item.code}" for item in mapped.unmapped),
    ]


@require_roles("admin")
@run_in_transaction
def save_entry(transaction: Transaction, actor: Actor, entry: SiteEntry) -> None:
    """Activate a version of the site file that has `entry`. Saving it again changes nothing."""
    site = add_entry(Site(configuration.get_site_text(transaction)), entry)
    configuration.activate_site(transaction, actor.name, site.sha256, site.text, site_versions.CONSOLE_ORIGIN)


@require_roles("admin")
@run_in_transaction
def restore_version(transaction: Transaction, actor: Actor, version_id: int, replaced_id: int) -> None:
    """Activate version `version_id` again. Raise if `replaced_id` is no longer the active version."""
    versions = configuration.list_site_versions(transaction)
    if not (version := next((item for item in versions if item.id == version_id), None)):
        raise NotFoundError("There is no such version of the site file.")
    if versions[0].id != replaced_id and versions[0].sha256 != version.sha256:
        raise ConflictError("The site file has changed since this page was loaded. Look at it again.")
    text = configuration.get_site_text(transaction, version.id)
    configuration.activate_site(transaction, actor.name, version.sha256, text, f"restored version {version.id}")


@require_roles("admin")
def activate_file(service: Service, actor: Actor, path: Path) -> None:
    """Activate the file at `path`, even if it is an earlier version or lacks entries from the console."""
    service.write(site_versions.activate_file, actor.name, path, load_site(path))

"""Encounter lookup and search."""

from collections.abc import Iterable

from msgspec import Struct, convert

from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import ConflictError, NotFoundError
from cholewise_services.ingest import mrn_groups
from cholewise_services.usecases.service import Service, run_in_transaction
from cholewise_services.values import DEFAULT_PAGE_SIZE, Page, build_page, compute_fingerprint
from cholewise_store.repositories import encounter_search, encounters
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.search_text import normalize_search_text
from cholewise_store.transaction import Snapshot, Transaction

MAX_SEARCH_WORDS = 6


class EncounterSummary(Struct, frozen=True):
    id: int
    authority: str
    mrn: str
    visit: str | None
    account: str | None
    name: str
    sex: str | None
    birth_date: str | None
    age: int | None
    location: str | None
    started_at: str
    ended_at: str | None
    enrolled: bool


class SearchResult(Struct, frozen=True):
    encounters: list[EncounterSummary]
    has_exact_match: bool = False
    is_truncated: bool = False


def summarize_encounter(encounter: Encounter) -> EncounterSummary:
    return convert(encounter, EncounterSummary, from_attributes=True, strict=False)  # SQLite gives 1 for true


def hash_patient_id(encounter: Encounter | EncounterSummary) -> str:
    return compute_fingerprint((encounter.authority, encounter.mrn))


def require_encounter(snapshot: Snapshot, encounter_id: int, expected_patient_hash: str | None = None) -> Encounter:
    """Return the encounter or its merge survivor. Raise if its patient no longer matches `expected_patient_hash`.

    An encounter keeps its id when the feed moves it to another patient, so forms send the hash.
    """
    encounter = encounters.resolve_encounter(snapshot, encounter_id)
    if encounter is None:
        raise NotFoundError(f"There is no encounter {encounter_id}.")
    if expected_patient_hash and not (encounter.active and hash_patient_id(encounter) == expected_patient_hash):
        raise ConflictError("This visit has been filed under another record number. Reload, and check the patient.")
    return encounter


@require_roles("clinician", "auditor")
def search_encounters(
    service: Service,
    actor: Actor,
    *,
    visit: str | None = None,
    mrn: str | None = None,
    authority: str | None = None,
    open_only: bool = False,
    cursor: int | None = None,
    limit: int = DEFAULT_PAGE_SIZE,
) -> Page[EncounterSummary]:
    """Return matching encounters, newest first. Without `visit` or `mrn`, return only enrolled ones."""
    authority = service.intake.site.resolve_authority(authority) if authority else None
    with service.database.read() as snapshot:
        survivors = mrn_groups.list_survivors(snapshot, mrn, authority) if mrn else []
        filters = open_only, visit, mrn, authority, survivors
        matches = encounter_search.list_encounters(snapshot, cursor, limit + 1, *filters)
    page = build_page([summarize_encounter(encounter) for encounter in matches], limit)
    audit_reads(service, actor, "encounter.listed", [item.id for item in page.items])
    return page


@require_roles("clinician", "auditor")
def search_by_text(service: Service, actor: Actor, text: str) -> SearchResult:
    """Return the encounters with the number `text`, then the latest whose name or numbers contain its words."""
    words = normalize_search_text(text).split()[:MAX_SEARCH_WORDS]
    limit = DEFAULT_PAGE_SIZE + 1
    with service.database.read() as snapshot:
        survivors = mrn_groups.list_survivors(snapshot, text, None)
        exact = encounter_search.list_encounters(snapshot, None, limit, False, visit=text)
        exact += encounter_search.list_encounters(snapshot, None, limit, False, mrn=text, survivors=survivors)
        partial = encounter_search.list_containing(snapshot, words, limit) if words else []
    partial.sort(key=lambda encounter: (not encounter.ended_at, encounter.started_at, encounter.id), reverse=True)
    matches = list({encounter.id: encounter for encounter in exact + partial}.values())
    listed = [summarize_encounter(encounter) for encounter in matches[:DEFAULT_PAGE_SIZE]]
    audit_reads(service, actor, "encounter.listed", [encounter.id for encounter in listed])
    return SearchResult(listed, has_exact_match=bool(exact), is_truncated=len(matches) > len(listed))


@require_roles("clinician", "auditor")
def get_encounter(service: Service, actor: Actor, encounter_id: int) -> EncounterSummary:
    encounter = service.read(require_encounter, encounter_id)
    service.record_audit_event(actor.name, "encounter.read", encounter.id)
    return summarize_encounter(encounter)


@run_in_transaction
def audit_reads(
    transaction: Transaction, actor: Actor, action: str, encounter_ids: Iterable[int | None], detail: str | None = None
) -> None:
    """Append one audit event per encounter, so that each patient's log lists every reader."""
    for encounter_id in dict.fromkeys(filter(None, encounter_ids)) or (None,):
        transaction.append_audit_event(actor.name, action, encounter_id, detail)

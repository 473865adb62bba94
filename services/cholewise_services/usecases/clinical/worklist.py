"""The open, enrolled encounters with their advice, and ETags that let a page poll for changes."""

from operator import attrgetter
from typing import Annotated

from msgspec import Meta, Struct, structs

from cholewise_model.clock import add_duration
from cholewise_model.recommendation import Recommendation, Urgency
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.usecases.access import sessions
from cholewise_services.usecases.clinical import advice, choices
from cholewise_services.usecases.clinical.advice import ServedAdvice
from cholewise_services.usecases.clinical.encounters import require_encounter
from cholewise_services.usecases.service import Service
from cholewise_services.values import DEFAULT_PAGE_SIZE, compute_fingerprint
from cholewise_store.repositories import advice_records, configuration, decisions, deliveries, encounters, worklist
from cholewise_store.repositories.encounters import PRIORITIES, Encounter
from cholewise_store.transaction import Snapshot, Transaction


class WorklistQuery(Struct, frozen=True):
    sort: worklist.SortOrder = "urgency"
    urgency: Urgency | None = None
    unit: Annotated[str, Meta(max_length=200, pattern=r"^[^\x00]*$")] | None = None
    page: Annotated[int, Meta(ge=1)] = 1


class WorklistPage(Struct, frozen=True):
    query: WorklistQuery  # as applied, which may differ from the request
    encounters: list[Encounter]
    offset: int
    match_count: int
    total_count: int  # in the unit, of any urgency
    urgency_counts: dict[str, int]  # in the unit; empty in silent mode
    etag: str


class WorklistRow(Struct, frozen=True):
    served: ServedAdvice
    decisions: list[choices.RecordedDecision]  # each clinician's latest of each kind


class Worklist(Struct, frozen=True):
    page: WorklistPage
    rows: list[WorklistRow]
    units: list[str]


@require_roles("clinician")
def get_worklist(service: Service, actor: Actor, query: WorklistQuery) -> Worklist:
    """Return a page of the worklist. Record each advice as delivered once per session lifetime."""
    since = add_duration(service.database.clock(), -sessions.MAX_LIFETIME)
    with service.database.read() as snapshot:
        page, units = _load_page(snapshot, query), worklist.list_units(snapshot)
        advice_by_id = _map_current_advice(snapshot, page.encounters)
        delivered = deliveries.list_keys(snapshot, list(advice_by_id), actor.name, since)
        decisions_by_id = choices.map_current_decisions(snapshot, list(advice_by_id))
    undelivered_ids = [key for key, served in advice_by_id.items() if served.delivery_key not in delivered]

    def record_deliveries(transaction: Transaction) -> dict[int, ServedAdvice]:
        transaction.append_audit_event(actor.name, "worklist.read")
        current = _map_current_advice(transaction, encounters.list_by_ids(transaction, undelivered_ids))
        for served in current.values():
            deliveries.append_delivery(transaction, actor.name, served.delivery_key, "worklist")
        return current

    advice_by_id |= service.write(record_deliveries)
    return Worklist(page, [WorklistRow(served, decisions_by_id[key]) for key, served in advice_by_id.items()], units)


@require_roles("clinician")
def get_worklist_etag(service: Service, actor: Actor, query: WorklistQuery) -> str:
    """Return the worklist's ETag. It contains no patient data, so the call is not audited."""
    return service.read(_load_page, query).etag


@require_roles("clinician")
def get_encounter_etag(service: Service, actor: Actor, encounter_id: int) -> str:
    with service.database.read() as snapshot:
        return compute_etag(snapshot, [require_encounter(snapshot, encounter_id)])


def compute_etag(snapshot: Snapshot, displayed: list[Encounter], *other_content: object) -> str:
    """Return a hash that changes whenever a page about the `displayed` encounters would change."""
    decision_id = decisions.get_latest_id(snapshot, [encounter.id for encounter in displayed])
    states = [*map(attrgetter("id", "revision", "advised_revision", "parked", "name", "location"), displayed)]
    return compute_fingerprint(
        [configuration.get_active_configuration(snapshot).id, decision_id, states, other_content]
    )


def _map_current_advice(snapshot: Snapshot, listed: list[Encounter]) -> dict[int, ServedAdvice]:
    """Return what `get_current_advice` gives for each of `listed`, without `changes`, in a fixed number of queries."""
    placeholders = advice.list_placeholders(snapshot, listed)
    advice_ids = [encounter.advice_id for encounter in listed if encounter.advice_id]
    rows = {row.id: row for row in advice_records.list_bodies(snapshot, advice_ids)}

    def build_served_advice(encounter: Encounter, placeholder: Recommendation | None) -> ServedAdvice:
        if placeholder:
            return ServedAdvice(encounter, placeholder)
        row = rows[encounter.advice_id or 0]
        return ServedAdvice(encounter, advice.decode_recommendation(row.body), row.id, row.created_at)

    return {served.encounter.id: served for served in map(build_served_advice, listed, placeholders, strict=True)}


def _load_page(snapshot: Snapshot, query: WorklistQuery) -> WorklistPage:
    """Return the requested page, or the last one. In silent mode no order, filter or count depends on urgency."""
    counts = worklist.count_by_priority(snapshot, query.unit)
    total_count = sum(counts.values())
    urgency_counts = {urgency: counts.get(priority, 0) for urgency, priority in PRIORITIES.items() if urgency}
    if configuration.get_active_configuration(snapshot).mode == "silent":
        query = structs.replace(query, sort="newest" if query.sort == "urgency" else query.sort, urgency=None)
        urgency_counts = {}
    match_count = urgency_counts[query.urgency] if query.urgency else total_count
    page_index = min(query.page - 1, max(match_count - 1, 0) // DEFAULT_PAGE_SIZE)
    offset, priority = page_index * DEFAULT_PAGE_SIZE, PRIORITIES[query.urgency] if query.urgency else None
    listed = worklist.list_page(snapshot, query.sort, priority, query.unit, offset, DEFAULT_PAGE_SIZE)
    etag = compute_etag(snapshot, listed, total_count, urgency_counts)
    applied = structs.replace(query, page=page_index + 1)
    return WorklistPage(applied, listed, offset, match_count, total_count, urgency_counts, etag)

"""Auditor use cases: evaluate, export and list the stored field test."""

from collections.abc import Iterator
from itertools import batched

import msgspec
from msgspec import Struct

from cholewise_model.evaluation.trial import FieldTest, Link, Outcomes
from cholewise_model.evaluation.trial import Selection as Selection
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.fieldtest import jobs, records
from cholewise_services.fieldtest.linking import LinkedEncounter, link_encounter
from cholewise_services.fieldtest.outcomes import find_unblinded_ids
from cholewise_services.fieldtest.records import SIMULATED_AUTHORITY, ProgressCallback
from cholewise_services.usecases.clinical.encounters import EncounterSummary, audit_reads, summarize_encounter
from cholewise_services.usecases.service import Service
from cholewise_services.values import DEFAULT_PAGE_SIZE, Page, build_page
from cholewise_store.repositories import encounter_history, encounters, outcomes
from cholewise_store.transaction import Snapshot

DEFAULT_SELECTION = Selection()
SEARCH_BATCH_SIZE, MAX_SEARCHED_ENCOUNTERS = 30, 120  # served encounters per query and per page of overrides


class Comparison(Struct, frozen=True):
    encounter: EncounterSummary
    simulated: bool
    test: Link
    treatment: Link
    outcomes: Outcomes
    test_choices: list[Link]
    treatment_choices: list[Link]
    is_unblinded: bool  # the author of an outcome had read the advice


@require_roles("auditor")
def get_evaluation(
    service: Service,
    actor: Actor,
    selection: Selection = DEFAULT_SELECTION,
    *,
    progress: ProgressCallback | None = None,
) -> FieldTest:
    """Evaluate `selection` in a subprocess, or in this process if `progress` is given."""
    selection = _prepare_selection(service, actor, "evaluation.read", selection)
    if progress:
        return jobs.evaluate_store(service.database, selection, progress)
    return msgspec.json.decode(b"".join(jobs.run_in_subprocess(service.database, "json", selection)), type=FieldTest)


@require_roles("auditor")
def get_report(service: Service, actor: Actor, selection: Selection = DEFAULT_SELECTION) -> str:
    """Return the HTML report. Serve it with `cholewise_model.evaluation.style.CONTENT_SECURITY_POLICY`."""
    selection = _prepare_selection(service, actor, "evaluation.read", selection)
    return b"".join(jobs.run_in_subprocess(service.database, "html", selection)).decode()


@require_roles("auditor")
def export_records(
    service: Service,
    actor: Actor,
    selection: Selection = DEFAULT_SELECTION,
    *,
    progress: ProgressCallback | None = None,
) -> Iterator[bytes]:
    """Audit the request, then return the pseudonymized CSV in UTF-8 chunks."""
    selection = _prepare_selection(service, actor, "evaluation.exported", selection)
    if progress:
        return jobs.run_in_process(service.database, "csv", selection, progress)
    return jobs.run_in_subprocess(service.database, "csv", selection)


def _prepare_selection(service: Service, actor: Actor, action: str, selection: Selection) -> Selection:
    """Validate and audit `selection`, and return it with the site file's time zone as the default."""
    selection = msgspec.structs.replace(
        selection, time_zone=selection.time_zone or service.intake.site.time_zone or None
    )
    with service.database.read() as snapshot:
        records.validate_selection(snapshot, selection)
    service.record_audit_event(actor.name, action, detail=msgspec.json.encode(selection).decode())
    return selection


@require_roles("auditor")
def list_comparisons(
    service: Service,
    actor: Actor,
    *,
    overrides_only: bool = False,
    cursor: int | None = None,
    limit: int = DEFAULT_PAGE_SIZE,
) -> Page[Comparison]:
    """Return a page, newest first. With `overrides_only`, a page may be short or empty and still have a `next`."""
    with service.database.read() as snapshot:
        if overrides_only:
            page = _list_overrides(snapshot, cursor, limit)
        else:
            ids = encounter_history.list_enrolled_ids(snapshot, cursor, limit + 1)
            page = build_page(list(_link_encounters(snapshot, ids)), limit, lambda linked: linked.history.id)
        ids = [linked.history.id for linked in page.items]
        summaries = {row.id: summarize_encounter(row) for row in encounters.list_by_ids(snapshot, ids)}
        unblinded_ids = find_unblinded_ids(snapshot, [row for linked in page.items for row in linked.history.outcomes])
    audit_reads(service, actor, "comparison.listed", ids)
    items = []
    for linked in page.items:
        summary, simulated = summaries[linked.history.id], linked.history.authority == SIMULATED_AUTHORITY
        is_unblinded = any(row.id in unblinded_ids for row in linked.history.outcomes)
        links = linked.test, linked.treatment, linked.outcomes, linked.test_choices, linked.treatment_choices
        items.append(Comparison(summary, simulated, *links, is_unblinded))
    return Page(items, page.next)


def _link_encounters(snapshot: Snapshot, encounter_ids: list[int]) -> Iterator[LinkedEncounter]:
    for ids in batched(encounter_ids, SEARCH_BATCH_SIZE, strict=False):
        yield from map(link_encounter, encounter_history.list_histories(snapshot, ids))


def _list_overrides(snapshot: Snapshot, cursor: int | None, limit: int) -> Page[LinkedEncounter]:
    search_limit = max(MAX_SEARCHED_ENCOUNTERS, limit + 1)
    candidate_ids, overrides = encounter_history.list_served_ids(snapshot, cursor, search_limit), []
    for linked in _link_encounters(snapshot, candidate_ids):
        if "overridden" in (linked.test.standing, linked.treatment.standing):
            overrides.append(linked)
        if len(overrides) > limit:
            return build_page(overrides, limit, lambda override: override.history.id)
    return Page(overrides, str(candidate_ids[-1]) if len(candidate_ids) == search_limit else None)


@require_roles("auditor")
def list_awaiting_outcome(
    service: Service, actor: Actor, cursor: int | None = None, limit: int = DEFAULT_PAGE_SIZE
) -> Page[EncounterSummary]:
    """Return enrolled encounters without an outcome, newest first. They contain no advice, to blind the adjudicator."""
    with service.database.read() as snapshot:
        rows = outcomes.list_awaiting_outcome(snapshot, cursor, limit + 1)
    page = build_page([summarize_encounter(row) for row in rows], limit)
    audit_reads(service, actor, "encounter.listed", [item.id for item in page.items])
    return page

"""Routes for encounters, advice, findings and decisions."""

import asyncio
import time
from typing import Annotated

from fastapi import Query
from fastapi.concurrency import run_in_threadpool
from msgspec import Struct

from cholewise_model.recommendation import Recommendation
from cholewise_services.api.routing import JsonRouter
from cholewise_services.api.security import Authenticated, Caller
from cholewise_services.api.serialization import Cursor, Id, Limit, Text
from cholewise_services.usecases.clinical import advice, bedside, choices, encounters
from cholewise_services.usecases.clinical.advice import ServedAdvice
from cholewise_services.usecases.clinical.bedside_history import BedsideEntry
from cholewise_services.usecases.clinical.encounters import EncounterSummary
from cholewise_services.values import DEFAULT_PAGE_SIZE, Page

router = JsonRouter(prefix="/v1", tags=["clinician"])
MAX_WAIT_SECONDS = 60
Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for advice that is pending.")]
PENDING_EXAMPLE = {"status": "pending", "reason": advice.PENDING.reason}
WHAT_IF_EXAMPLE = {"findings": {"age": 41, "sex": "female", "wbc": 12.6}}
_FINDINGS_EXAMPLE = {"findings": {"guarding": "present", "temperature": 38.6, "vomiting": {"present": 0.2}}}
_CORRECTION_EXAMPLE = {"entry": "temperature-57", "value": 37.0}
_ENROLLMENT_EXAMPLE = {"enrolled": True, "reason": "Epigastric pain"}
_CHOICE_EXAMPLE = {"test": "ct", "reason_code": "other_diagnosis", "reason": "Right lower quadrant pain"}


class BedsideEntries(Struct):
    items: list[BedsideEntry]


class Decisions(Struct):
    items: list[choices.Decision]


@router.define_route("GET /encounters", encounters.search_encounters)
def find_encounters(
    caller: Authenticated,
    visit: Text = None,
    mrn: Text = None,
    authority: Text = None,
    open: bool = False,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
) -> Page[EncounterSummary]:
    """Search all encounters by `visit` (or account) number or `mrn`. With neither, list the enrolled ones."""
    search = encounters.search_encounters
    return caller.run_use_case(
        search, visit=visit, mrn=mrn, authority=authority, open_only=open, cursor=cursor, limit=limit
    )


@router.define_route("GET /encounters/{id}", encounters.get_encounter)
def read_encounter(caller: Authenticated, id: Id) -> EncounterSummary:
    """Return an encounter. After a merge, the retired `id` resolves to the surviving encounter."""
    return caller.run_use_case(encounters.get_encounter, id)


@router.define_route("GET /encounters/{id}/recommendation", advice.serve_advice, response_example=PENDING_EXAMPLE)
async def read_recommendation(caller: Authenticated, id: Id, wait: Wait = 0) -> Recommendation:
    """Return the current advice and record it as served. Only `ready` advice has probabilities and actions."""
    return (await wait_for_advice(caller, id, "api", wait)).recommendation


async def wait_for_advice(caller: Caller, encounter_id: int, channel: advice.Channel, wait: float) -> ServedAdvice:
    """Serve the advice, polling up to `wait` seconds while it is pending, without holding a thread or connection."""
    service, actor, deadline, poll_seconds = caller.service, caller.actor, time.monotonic() + wait, 0.004
    while time.monotonic() < deadline and not service.stopping.is_set():
        if served := await run_in_threadpool(advice.serve_unless_pending, service, actor, encounter_id, channel):
            return served
        await asyncio.sleep(poll_seconds)
        poll_seconds = min(poll_seconds * 1.25, 0.25)
    return await run_in_threadpool(advice.serve_advice, service, actor, encounter_id, channel)


@router.define_route("POST /encounters/{id}/observations", bedside.record_findings, example=_FINDINGS_EXAMPLE)
def record_findings(caller: Authenticated, id: Id, body: bedside.BedsideFindings) -> EncounterSummary:
    """Record bedside findings: a state, a number in the model's unit, `unsure`, or probabilities of states."""
    return caller.run_use_case(bedside.record_findings, id, body)


@router.define_route("GET /encounters/{id}/observations", bedside.list_entries)
def list_bedside_entries(caller: Authenticated, id: Id) -> BedsideEntries:
    """List the bedside entries, oldest first, each with its versions and their authors."""
    return BedsideEntries(caller.run_use_case(bedside.list_entries, id))


@router.define_route("POST /encounters/{id}/corrections", bedside.correct_entry, example=_CORRECTION_EXAMPLE)
def correct_bedside_entry(caller: Authenticated, id: Id, body: bedside.EntryCorrection) -> EncounterSummary:
    """Correct or remove one bedside entry, and leave the finding's other entries as they are."""
    return caller.run_use_case(bedside.correct_entry, id, body)


@router.define_route("POST /encounters/{id}/enrollment", bedside.set_enrollment, example=_ENROLLMENT_EXAMPLE)
def set_enrollment(caller: Authenticated, id: Id, body: bedside.EnrollmentChange) -> EncounterSummary:
    """Enroll or withdraw the encounter manually. The feed cannot undo either."""
    return caller.run_use_case(bedside.set_enrollment, id, body)


@router.define_route("POST /encounters/{id}/decisions", choices.record_decisions, status=201, example=_CHOICE_EXAMPLE)
def record_decision(caller: Authenticated, id: Id, body: choices.Choice) -> Decisions:
    """Record the chosen test or treatment, linked to the advice that was last served. A retry is stored once."""
    return Decisions(caller.run_use_case(choices.record_decisions, id, body))


@router.define_route("POST /assess", advice.assess_what_if, example=WHAT_IF_EXAMPLE, operation_id="assess")
def assess_what_if(caller: Authenticated, body: advice.WhatIf) -> Recommendation:
    """Return advice for hypothetical findings. No record is changed."""
    return caller.run_use_case(advice.assess_what_if, body)

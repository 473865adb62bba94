"""Routes for the sensitivity analysis and decision tree, which are computed on request."""

from typing import Annotated

from fastapi import Query
from fastapi.concurrency import run_in_threadpool

from cholewise_model.analysis.sensitivity import Analysis
from cholewise_services.api.clinical import PENDING_EXAMPLE, WHAT_IF_EXAMPLE, Wait, wait_for_advice
from cholewise_services.api.routing import JsonRouter
from cholewise_services.api.security import Authenticated
from cholewise_services.api.serialization import MAX_ID, Id
from cholewise_services.usecases.clinical import advice, analysis

router = JsonRouter(prefix="/v1", tags=["clinician"])
Seed = Annotated[int, Query(ge=0, le=MAX_ID, description="The same seed gives the same ranges.")]


@router.define_route("GET /encounters/{id}/analysis", analysis.analyze_served_advice, response_example=PENDING_EXAMPLE)
async def analyze_encounter(caller: Authenticated, id: Id, wait: Wait = 0, seed: Seed = 0) -> Analysis:
    """Return the current advice and, if `ready`, its sensitivity and decision tree. It is recorded as served."""
    served = await wait_for_advice(caller, id, "api", wait)
    return await run_in_threadpool(analysis.analyze_served_advice, caller.service, caller.actor, served, seed)


@router.define_route("POST /assess/analysis", analysis.analyze_what_if, example=WHAT_IF_EXAMPLE)
def analyze_what_if(caller: Authenticated, body: advice.WhatIf, seed: Seed = 0) -> Analysis:
    """Return a what-if assessment with its sensitivity and decision tree. No record is changed."""
    return caller.run_use_case(analysis.analyze_what_if, body, seed)

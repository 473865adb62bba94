"""CDS Hooks 2.0: discovery, three services, and feedback."""

import asyncio
import time
from collections.abc import Sequence
from typing import Annotated, Literal

import structlog
from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from msgspec import Struct
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from cholewise_services.api.routing import JsonRouter
from cholewise_services.api.security import authenticate_hook_caller
from cholewise_services.api.urls import get_public_url
from cholewise_services.auth.jwts import Bearer
from cholewise_services.cds_hooks.cards import ConsoleUrls
from cholewise_services.cds_hooks.requests import (
    HookCall,
    HookFeedback,
    MissingPrefetchError,
    OrderSelect,
    OrderSign,
    PatientView,
)
from cholewise_services.cds_hooks.responses import Card
from cholewise_services.usecases import read_barrier
from cholewise_services.usecases.clinical import hooks
from cholewise_services.usecases.service import Service

log = structlog.get_logger()
router = JsonRouter(prefix="/cds-services", tags=["CDS Hooks"])
HookCaller = Annotated[Bearer, Depends(authenticate_hook_caller)]
ServiceId = Literal["cholewise-patient-view", "cholewise-order-select", "cholewise-order-sign"]
MAX_CALL_BYTES = 2 * 1024 * 1024  # a Patient may carry a photograph
WAIT_SECONDS = 0.4  # for pending advice; the specification expects a response in about 500 ms
POLL_SECONDS = 0.02


class HookService(Struct, frozen=True, rename="camel"):
    hook: str
    id: str
    title: str
    description: str
    prefetch: dict[str, str]
    usage_requirements: str


class HookServices(Struct, frozen=True):
    services: tuple[HookService, ...]


class Cards(Struct, frozen=True):
    cards: list[Card]


class FeedbackReceipt(Struct, frozen=True):
    received: int


def _describe_service(hook: str, title: str, description: str) -> HookService:
    prefetch = {"patient": "Patient/{{context.patientId}}", "encounter": "Encounter/{{context.encounterId}}"}
    requirements = "Needs the hospital's HL7 v2 feed, and the patient and encounter prefetched with their numbers."
    description += " Not clinically validated."
    return HookService(hook, f"cholewise-{hook}", title, description, prefetch, requirements)


DISCOVERY = HookServices(
    (
        _describe_service(
            "patient-view",
            "Cholewise biliary advice",
            "Urgency, warnings, the differential and the next step for a patient with acute abdominal pain.",
        ),
        _describe_service(
            "order-select",
            "Cholewise imaging check",
            "Returns a card when a selected abdominal study departs from the advice, or a warning applies to it.",
        ),
        _describe_service(
            "order-sign",
            "Cholewise imaging check at signing",
            "Returns a card for each unsigned abdominal study that departs from the advice, or has a warning.",
        ),
    )
)
_EXAMPLE_CALL = {
    "hook": "patient-view",
    "hookInstance": "7c9e6679-7425-40de-944b-e07fc1f90ae7",
    "context": {"userId": "Practitioner/example", "patientId": "example"},
    "prefetch": {
        "patient": {
            "resourceType": "Patient",
            "id": "example",
            "identifier": [{"value": "100041", "assigner": {"display": "GENERAL"}}],
        }
    },
}


@router.define_route("GET")
async def discover_hooks(caller: HookCaller) -> HookServices:
    return DISCOVERY


@router.define_route(
    "POST /cholewise-patient-view", example=_EXAMPLE_CALL, max_body_bytes=MAX_CALL_BYTES, operation_id="patient_view"
)
async def handle_patient_view(caller: HookCaller, request: Request, body: PatientView) -> Cards:
    """Return at most one card with the current advice, or 412 if the patient was not prefetched."""
    return await _respond_to_hook(caller, request, body)


@router.define_route("POST /cholewise-order-select", max_body_bytes=MAX_CALL_BYTES, operation_id="order_select")
async def handle_order_select(caller: HookCaller, request: Request, body: OrderSelect) -> Cards:
    """Return a card if a selected order needs one, or 412 if the patient was not prefetched."""
    return await _respond_to_hook(caller, request, body)


@router.define_route("POST /cholewise-order-sign", max_body_bytes=MAX_CALL_BYTES, operation_id="order_sign")
async def handle_order_sign(caller: HookCaller, request: Request, body: OrderSign) -> Cards:
    """Return a card for each unsigned order that needs one, or 412 if the patient was not prefetched."""
    return await _respond_to_hook(caller, request, body)


@router.define_route("POST /{service_id}/feedback")
def record_feedback(caller: HookCaller, request: Request, service_id: ServiceId, body: HookFeedback) -> FeedbackReceipt:
    """Record each outcome as a decision. Repeated feedback is ignored."""
    hooks.record_feedback(request.app.state.service, caller.actor, body.feedback)
    return FeedbackReceipt(len(body.feedback))


async def _respond_to_hook(caller: Bearer, request: Request, call: HookCall) -> Cards:
    service: Service = request.app.state.service
    # Only an EHR's JWT may act for `context.userId`. Any other token identifies its own holder.
    actor = hooks.make_delegated_actor(caller.actor, call.context.user_id) if caller.nonce else caller.actor
    urls = ConsoleUrls(get_public_url(request), request.app.state.trust.launch_url)
    async with read_barrier.begin_request(service, lambda _: call.list_patient_numbers(), has_pending_answer=True):
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            can_wait = time.monotonic() < deadline and not service.stopping.is_set()
            try:
                result = await run_in_threadpool(hooks.handle_hook_call, service, actor, call, urls, can_wait=can_wait)
            except MissingPrefetchError as error:
                raise HTTPException(412, str(error)) from None
            if result != "pending" or not can_wait:
                break
            await asyncio.sleep(POLL_SECONDS)
    log.info("hook.answered", outcome="card" if isinstance(result, list) else result)
    return Cards(result if isinstance(result, list) else [])


class HookCorsMiddleware:
    """Applies CORS, for `origins`, to the hook routes only."""

    def __init__(self, app: ASGIApp, origins: Sequence[str]) -> None:
        self._app = app
        self._hooks = CORSMiddleware(app, origins, ("GET", "POST"), ("Authorization",)) if origins else app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._hooks if scope.get("path", "").startswith(router.prefix) else self._app)(scope, receive, send)

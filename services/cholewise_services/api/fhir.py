"""The FHIR R4 endpoint, and the route under /v1 that returns one encounter's RiskAssessment."""

import re
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from cholewise_model.errors import CholewiseError
from cholewise_services.api.clinical import Wait, wait_for_advice
from cholewise_services.api.routing import JsonRouter
from cholewise_services.api.security import Authenticated
from cholewise_services.api.serialization import Id, read_body
from cholewise_services.api.urls import get_public_url
from cholewise_services.errors import NotFoundError
from cholewise_services.fhir.audit_event import ACTION_SYSTEM, build_audit_event
from cholewise_services.fhir.capabilities import build_capability_statement
from cholewise_services.fhir.elements import BASE_PATH, MEDIA_TYPE, Json, build_search_bundle
from cholewise_services.fhir.risk_assessment import build_risk_assessment, format_resource_id
from cholewise_services.fhir.search import PATIENT, SearchQuery
from cholewise_services.terminology.site_file import Site
from cholewise_services.usecases.audit import audit_log
from cholewise_services.usecases.clinical import advice, patient_advice
from cholewise_services.usecases.service import Service

MAX_FORM_BYTES = 16 * 1024
_FORM_TYPE = "application/x-www-form-urlencoded"
_EXAMPLE = {"resourceType": "RiskAssessment", "status": "registered"}
_RESOURCE_ID = re.compile(r"(encounter|advice)-([1-9][0-9]{0,14})")
_AUDIT_PARAMETERS = (PATIENT, "entity", "agent-name", "subtype", "date")


async def _require_json_format(request: Request) -> None:
    formats = request.query_params.get("_format") or request.headers.get("accept") or "json"
    if "json" not in formats.lower() and "*" not in formats:
        raise HTTPException(406, f"Only {MEDIA_TYPE} is supported.")


async def _read_parameters(request: Request) -> list[tuple[str, str]]:
    """Return the parameters in the URL and, for `POST _search`, those in the body."""
    body = await read_body(request, MAX_FORM_BYTES) if request.method == "POST" else b""
    if body and not request.headers.get("content-type", "").lower().startswith(_FORM_TYPE):
        raise HTTPException(415, f"Send the search parameters as {_FORM_TYPE}.")
    return request.query_params.multi_items() + parse_qsl(body.decode(errors="replace"), keep_blank_values=True)


Parameters = Annotated[list[tuple[str, str]], Depends(_read_parameters)]
_encounter_router = JsonRouter(prefix="/v1", tags=["clinician"])
# The CapabilityStatement describes these routes, so OpenAPI does not.
_endpoint = JsonRouter(prefix=BASE_PATH, dependencies=[Depends(_require_json_format)], include_in_schema=False)


@_encounter_router.define_route(
    "GET /encounters/{id}/risk-assessment", advice.serve_advice, media_type=MEDIA_TYPE, response_example=_EXAMPLE
)
async def read_risk_assessment(caller: Authenticated, id: Id, wait: Wait = 0) -> dict[str, Any]:
    """Return the current advice as a RiskAssessment. Only a `final` one has predictions, as percentages."""
    site = await run_in_threadpool(_load_site, caller.service)
    served = await wait_for_advice(caller, id, "fhir", wait)
    return _build_resource(served, site, f"advice-{served.advice_id}" if served.advice_id else None)


@_endpoint.define_route("GET /metadata", media_type=MEDIA_TYPE)
async def read_capabilities(request: Request) -> Json:
    return build_capability_statement(_get_base_url(request))


@_endpoint.define_route("GET /RiskAssessment", patient_advice.serve_patient_advice, media_type=MEDIA_TYPE)
@_endpoint.define_route("POST /RiskAssessment/_search", patient_advice.serve_patient_advice, media_type=MEDIA_TYPE)
def search_risk_assessments(caller: Authenticated, parameters: Parameters) -> Json:
    query, site = SearchQuery(parameters, (PATIENT,)), _load_site(caller.service)
    if not (patient := query.get_patient(site)):
        raise CholewiseError(f"Give `{PATIENT}=system|value`, with the patient's medical record number.")
    page, total = caller.run_use_case(patient_advice.serve_patient_advice, *patient, query.cursor, query.page_size)
    resources, base_url = [_build_resource(served, site) for served in page.items], _get_base_url(caller.request)
    return build_search_bundle(base_url, resources, query.build_links(f"{base_url}/RiskAssessment", page.next), total)


@_endpoint.define_route("GET /RiskAssessment/{id}", advice.serve_advice, media_type=MEDIA_TYPE)
def read_risk_assessment_by_id(caller: Authenticated, id: str) -> Json:
    if not (match := _RESOURCE_ID.fullmatch(id)):
        raise NotFoundError("There is no RiskAssessment with that id.")
    site = _load_site(caller.service)
    if match[1] == "encounter":
        return _build_resource(caller.run_use_case(advice.serve_advice, int(match[2]), "fhir"), site, id)
    if served := caller.run_use_case(patient_advice.serve_if_current, int(match[2])):
        return _build_resource(served, site, id)
    raise HTTPException(410, "That advice is not current. Search by the patient's identifier.")


@_endpoint.define_route("GET /AuditEvent", audit_log.list_events, media_type=MEDIA_TYPE)
@_endpoint.define_route("POST /AuditEvent/_search", audit_log.list_events, media_type=MEDIA_TYPE)
def search_audit_events(caller: Authenticated, parameters: Parameters) -> Json:
    query = SearchQuery(parameters, _AUDIT_PARAMETERS)
    subtype, entity = query.get_token("subtype"), query.get_text("entity")
    entity_match = _RESOURCE_ID.fullmatch((entity or "").rpartition("/")[2])
    if entity and not (entity_match and entity_match[1] == "encounter"):
        raise CholewiseError("`entity` must be a reference such as RiskAssessment/encounter-7.")
    if subtype and subtype.system not in (None, ACTION_SYSTEM):
        raise CholewiseError(f"The system of `subtype` must be {ACTION_SYSTEM}.")
    if not query.page_size:
        raise CholewiseError("`_count` must be at least 1, because audit events are not counted.")
    page = caller.run_use_case(
        audit_log.list_events,
        encounter_id=int(entity_match[2]) if entity_match else None,
        patient=query.get_patient(_load_site(caller.service)),
        by=query.get_text("agent-name"),
        action=subtype.value if subtype else None,
        period=query.get_period("date"),
        cursor=query.cursor,
        limit=query.page_size,
    )
    resources, base_url = [build_audit_event(event) for event in page.items], _get_base_url(caller.request)
    return build_search_bundle(base_url, resources, query.build_links(f"{base_url}/AuditEvent", page.next), None)


@_endpoint.define_route("GET /AuditEvent/{id}", audit_log.list_events, media_type=MEDIA_TYPE)
def read_audit_event(caller: Authenticated, id: Id) -> Json:
    events = caller.run_use_case(audit_log.list_events, cursor=id + 1, limit=1).items
    if not events or events[0].id != id:
        raise NotFoundError(f"There is no AuditEvent {id}.")
    return build_audit_event(events[0])


def _build_resource(served: advice.ServedAdvice, site: Site, resource_id: str | None = None) -> Json:
    resource_id = resource_id or format_resource_id(served.encounter.id)
    return build_risk_assessment(resource_id, served.encounter, served.recommendation, served.computed_at, site)


def _get_base_url(request: Request) -> str:
    return get_public_url(request) + BASE_PATH


def _load_site(service: Service) -> Site:
    with service.database.read() as snapshot:
        return service.intake.get_active_site(snapshot)


router = APIRouter()
router.include_router(_encounter_router)
router.include_router(_endpoint)

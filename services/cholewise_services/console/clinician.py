"""The worklist and the encounter page."""

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from msgspec import Struct, structs

from cholewise_model.errors import CholewiseError
from cholewise_services.api.clinical import wait_for_advice
from cholewise_services.api.serialization import Id
from cholewise_services.console import finding_fields
from cholewise_services.console.context import RowId, SignedIn, create_router, parse_fields, redirect_to
from cholewise_services.console.saved_searches import load_search, redirect_to_search
from cholewise_services.usecases.clinical import bedside, choices, encounter_detail, encounters, worklist

router = create_router()
MAX_SEARCH_LENGTH = 200
WAIT_SECONDS = 1.5  # so that the page after a save usually shows the updated advice


class _DisplayedAdvice(Struct, frozen=True):
    advice: RowId | None = None


class _CorrectionForm(Struct, frozen=True):
    entry: str
    version_count: int
    finding: str
    value: str = ""
    remove: bool = False


@router.get("/worklist")
def read_worklist(context: SignedIn) -> Response:
    query = parse_fields(context.request.query_params, worklist.WorklistQuery)
    listing = context.run_use_case(worklist.get_worklist, query)
    parameters = {name: value for name, value in structs.asdict(listing.page.query).items() if value}
    return context.render_page("worklist", worklist=listing, parameters=parameters)


@router.get("/worklist/marker")
def read_worklist_etag(context: SignedIn) -> Response:
    query = parse_fields(context.request.query_params, worklist.WorklistQuery)
    return PlainTextResponse(context.run_use_case(worklist.get_worklist_etag, query))


@router.post("/search")
def start_search(context: SignedIn) -> Response:
    encounters.search_by_text.check_roles(context.actor)
    if not 0 < len(text := context.form.get("number", "")) <= MAX_SEARCH_LENGTH:
        raise CholewiseError(f"Give a name or a number, of at most {MAX_SEARCH_LENGTH} characters.")
    return redirect_to_search(context, "/search", {"text": text})


@router.get("/search")
def read_search_results(context: SignedIn) -> Response:
    """List the matches, for clinicians and auditors. A clinician goes straight to the only match for a whole number."""
    encounters.search_by_text.check_roles(context.actor)
    text = load_search(context).get("text", "")
    result = context.run_use_case(encounters.search_by_text, text) if text else encounters.SearchResult([])
    if result.has_exact_match and len(result.encounters) == 1 and "clinician" in context.actor.roles:
        return redirect_to(f"/encounters/{result.encounters[0].id}")
    return context.render_page("search", result=result, text=text)


@router.get("/encounters/{id}")
async def read_encounter(context: SignedIn, id: Id) -> Response:
    served = await wait_for_advice(context, id, "console", WAIT_SECONDS)

    def render_encounter() -> Response:
        detail = context.run_use_case(encounter_detail.get_encounter_detail, served)
        return context.render_page("encounter", detail=detail, fields=finding_fields.format_fields(detail.case))

    return await run_in_threadpool(render_encounter)


@router.get("/encounters/{id}/marker")
def read_encounter_etag(context: SignedIn, id: Id) -> Response:
    return PlainTextResponse(context.run_use_case(worklist.get_encounter_etag, id))


@router.post("/encounters/{id}/findings")
def record_findings(context: SignedIn, id: Id) -> Response:
    if not (entries := finding_fields.build_entries(context.form)):
        raise CholewiseError("No finding was changed, so there is nothing to save.")
    fingerprints = finding_fields.select_fields(context.form, "seen.")
    context.run_use_case(encounter_detail.submit_findings, id, entries, fingerprints, context.expected_patient_hash)
    return redirect_to(f"/encounters/{id}")


@router.post("/encounters/{id}/corrections")
def correct_entry(context: SignedIn, id: Id) -> Response:
    bedside.correct_entry.check_roles(context.actor)
    form = parse_fields(context.form, _CorrectionForm)
    if not (form.remove or form.value):
        raise CholewiseError("Enter the right value, or choose Remove.")
    value = None if form.remove else finding_fields.parse_field(form.finding, form.value)
    correction = bedside.EntryCorrection(form.entry, value, form.version_count)
    context.run_use_case(bedside.correct_entry, id, correction, context.expected_patient_hash)
    return redirect_to(f"/encounters/{id}")


@router.post("/encounters/{id}/decisions")
def record_decision(context: SignedIn, id: Id) -> Response:
    advice_id, choice = parse_fields(context.form, _DisplayedAdvice).advice, parse_fields(context.form, choices.Choice)
    context.run_use_case(
        encounter_detail.record_decision_on_advice, id, advice_id, choice, context.expected_patient_hash
    )
    return redirect_to(f"/encounters/{id}")


@router.post("/encounters/{id}/enrollment")
def set_enrollment(context: SignedIn, id: Id) -> Response:
    change = parse_fields(context.form, bedside.EnrollmentChange)
    context.run_use_case(bedside.set_enrollment, id, change, context.expected_patient_hash)
    return redirect_to(f"/encounters/{id}")

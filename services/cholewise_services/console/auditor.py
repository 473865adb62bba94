"""Console pages for auditors."""

from typing import Annotated

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Meta, Struct

from cholewise_model.tabular.tables import format_row_numbers
from cholewise_services.api import evaluation as api
from cholewise_services.api.serialization import Cursor, Id
from cholewise_services.console.context import (
    TALL_ROW_COUNT,
    RowId,
    SignedIn,
    authenticate_session,
    create_router,
    parse_fields,
    redirect_to,
)
from cholewise_services.console.finding_fields import select_fields
from cholewise_services.fieldtest.outcomes import get_stated_items
from cholewise_services.fieldtest.vocabulary import Outcome, OutcomeSource
from cholewise_services.usecases.audit import audit_log, evaluation, outcome_import, outcomes, readers, verification
from cholewise_services.usecases.clinical import encounter_detail, encounters, labtest
from cholewise_services.values import MAX_PAGE_SIZE

router = create_router()
MAX_SCANNED_EVENTS = 50_000  # for one page of a search by user or action
_Name = Annotated[str, Meta(max_length=200, pattern=r"^[^\x00]*$")]


class _UploadForm(Struct, frozen=True):
    source: OutcomeSource | None = None


class _AuditFilter(Struct, frozen=True):
    encounter: RowId | None = None
    by: _Name | None = None
    action: _Name | None = None


@router.get("/choices")
def list_choices(context: SignedIn, overrides: bool = False, cursor: Cursor = None) -> Response:
    comparisons = context.run_use_case(
        evaluation.list_comparisons, overrides_only=overrides, cursor=cursor, limit=TALL_ROW_COUNT
    )
    return context.render_page("choices", comparisons=comparisons, overrides=overrides)


@router.get("/choices/{id}")
def read_timeline(context: SignedIn, id: Id, cursor: Cursor = None) -> Response:
    entries = context.run_use_case(audit_log.get_timeline, id, cursor, MAX_PAGE_SIZE)
    return context.render_page("timeline", entries=entries, patient=context.run_use_case(encounters.get_encounter, id))


@router.get("/choices/{id}/readers")
def list_readers(context: SignedIn, id: Id) -> Response:
    access_report = context.run_use_case(readers.list_readers, encounter_id=id)
    patient = context.run_use_case(encounters.get_encounter, id)
    return context.render_page("readers", readers=access_report, patient=patient)


@router.get("/patients/{id}")
def read_patient(context: SignedIn, id: Id) -> Response:
    """List the visits and readers of the patient of encounter `id`. An MRN in the URL would reach access logs."""
    return context.render_page("patient", record=context.run_use_case(readers.get_patient_record, id))


@router.get("/outcomes")
def list_awaiting_outcome(context: SignedIn, cursor: Cursor = None, saved: bool = False) -> Response:
    awaiting = context.run_use_case(evaluation.list_awaiting_outcome, cursor)
    return context.render_page("outcomes", awaiting=awaiting, saved=saved)


@router.post("/outcomes")
async def import_outcomes(request: Request) -> Response:
    context = await authenticate_session(request)
    outcome_import.import_outcomes.check_roles(context.actor)  # before a large body is read
    content = await context.read_upload(outcome_import.MAX_BYTES)
    source = parse_fields(context.form, _UploadForm).source
    imported = await run_in_threadpool(outcome_import.import_outcomes, context.service, context.actor, content, source)
    return context.render_page("imported", imported=imported, format_rows=format_row_numbers)


@router.get("/outcomes/{id}")
def render_outcome_form(context: SignedIn, id: Id, saved: Cursor = None) -> Response:
    """Render the outcome form. It shows no advice, so that the adjudicator stays blinded."""
    history = context.run_use_case(outcomes.get_outcome_history, id)
    return context.render_page("outcome", history=history, saved=saved, get_stated_items=get_stated_items)


@router.post("/outcomes/{id}")
def record_outcome(context: SignedIn, id: Id) -> Response:
    diagnoses = {name: state for name, state in select_fields(context.form, "diagnosis.").items() if state}
    outcome = parse_fields({**context.form, "diagnoses": diagnoses}, Outcome)
    recorded = context.run_use_case(outcomes.record_outcome, id, outcome, context.expected_patient_hash)
    if recorded.outranked:
        return redirect_to(f"/outcomes/{id}", saved=recorded.id)
    return redirect_to("/outcomes", saved=1)


@router.post("/outcomes/{id}/{entry}/withdrawal")
def withdraw_outcome(context: SignedIn, id: Id, entry: Id) -> Response:
    request = parse_fields(context.form, outcomes.WithdrawalRequest)
    context.run_use_case(outcomes.withdraw_outcome, id, entry, request)
    return redirect_to(f"/outcomes/{id}")


@router.get("/evaluation")
def render_evaluation_form(context: SignedIn) -> Response:
    evaluation.get_report.check_roles(context.actor)
    return context.render_page(
        "evaluation", defaults=evaluation.Selection(time_zone=context.service.intake.site.time_zone or "UTC")
    )


@router.post("/evaluation/report")
def read_report(context: SignedIn) -> Response:
    """Render the report. It uses POST, as does the export, so that a cross-site link cannot trigger it."""
    return api.read_report(context, parse_fields(context.form, evaluation.Selection))


@router.post("/evaluation/export")
def export_cases(context: SignedIn) -> Response:
    return api.export_cases(context, parse_fields(context.form, evaluation.Selection))


@router.get("/lab-results")
def read_lab_results(context: SignedIn) -> Response:
    results = context.run_use_case(labtest.list_results)
    return context.render_page("lab_results", results=results, vignettes=labtest.load_vignettes())


@router.get("/trail")
def list_audit_events(context: SignedIn, cursor: Cursor = None) -> Response:
    filters = parse_fields(context.request.query_params, _AuditFilter)
    events = context.run_use_case(
        audit_log.list_events,
        encounter_id=filters.encounter,
        by=filters.by,
        action=filters.action,
        cursor=cursor,
        max_scanned=MAX_SCANNED_EVENTS,
    )
    simulated_ids = encounter_detail.filter_simulated_ids(
        context.service, [event.encounter_id for event in events.items]
    )
    return context.render_page("audit_log", events=events, filters=filters, simulated_ids=simulated_ids)


@router.post("/trail")
def verify_audit_log(context: SignedIn) -> Response:
    return context.render_page("verification", result=context.run_use_case(verification.verify_audit_log))

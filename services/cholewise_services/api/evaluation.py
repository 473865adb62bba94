"""Routes for field test evaluation and outcome import."""

from datetime import date
from typing import Annotated, Literal

from fastapi import Depends, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, StreamingResponse

from cholewise_model.evaluation.style import CONTENT_SECURITY_POLICY
from cholewise_model.evaluation.trial import FieldTest, IndexRule, Selection
from cholewise_services.api.routing import JsonRouter
from cholewise_services.api.security import Authenticated
from cholewise_services.api.serialization import Text, read_body
from cholewise_services.fieldtest.vocabulary import OutcomeSource
from cholewise_services.usecases.audit import evaluation, outcome_import

router = JsonRouter(prefix="/v1", tags=["auditor"])
_TABLE_MEDIA_TYPES = ("text/csv", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet")
_TABLE_CONTENT = {name: {"schema": {"type": "string", "format": "binary"}} for name in _TABLE_MEDIA_TYPES}
DefaultSource = Annotated[OutcomeSource | None, Query(description="The default for rows with no source.")]


async def _parse_selection(
    index: Annotated[IndexRule, Query(description="Score the last advice before this.")] = "decision",
    since: date | None = None,
    until: date | None = None,
    site: Text = None,
    mode: Literal["live", "silent"] | None = None,
    model: Text = None,
    simulated: Annotated[bool | None, Query(description="By default, the real encounters if there are any.")] = None,
    adjudicated_only: bool = False,
    threshold: Annotated[float, Query(gt=0, lt=1)] = 0.5,
    time_zone: Text = None,
) -> Selection:
    return Selection(**locals())


SelectionQuery = Annotated[Selection, Depends(_parse_selection)]


@router.define_route("GET /evaluation", evaluation.get_evaluation)
def read_evaluation(caller: Authenticated, selection: SelectionQuery) -> FieldTest:
    """Return patient flow, adherence, accuracy and drift. `site` is an authority; `model` is NAME[:VERSION]."""
    return caller.run_use_case(evaluation.get_evaluation, selection)


@router.define_route("GET /evaluation/report", evaluation.get_report, media_type="text/html")
def read_report(caller: Authenticated, selection: SelectionQuery) -> Response:
    """Return the evaluation as one HTML page with plots."""
    headers = {"Content-Security-Policy": f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'"}
    return HTMLResponse(caller.run_use_case(evaluation.get_report, selection), headers=headers)


@router.define_route("GET /evaluation/export", evaluation.export_records, media_type="text/csv")
def export_cases(caller: Authenticated, selection: SelectionQuery) -> Response:
    """Return CSV with one pseudonymized row for each encounter."""
    headers = {"Content-Disposition": 'attachment; filename="field-test.csv"'}
    return StreamingResponse(caller.run_use_case(evaluation.export_records, selection), 200, headers, "text/csv")


@router.define_route("POST /outcomes", outcome_import.import_outcomes, request_content=_TABLE_CONTENT)
async def import_outcomes(caller: Authenticated, source: DefaultSource = None) -> outcome_import.Imported:
    """Import a CSV or xlsx table of outcomes, matched by visit and MRN. Every row is recorded, or none."""
    content = await read_body(caller.request, outcome_import.MAX_BYTES)
    return await run_in_threadpool(outcome_import.import_outcomes, caller.service, caller.actor, content, source)

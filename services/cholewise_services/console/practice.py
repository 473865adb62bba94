"""The what-if and lab test pages, which change no patient record."""

from fastapi import Response

from cholewise_model.inference.network import Network
from cholewise_services.api.serialization import Id
from cholewise_services.console.context import PageContext, SignedIn, create_router, parse_fields, redirect_to
from cholewise_services.console.finding_fields import format_fields, parse_findings, select_fields
from cholewise_services.usecases.clinical import advice, encounter_detail, encounters, labtest

router = create_router()


def _load_network(context: PageContext) -> Network:
    with context.service.database.read() as snapshot:
        return context.service.get_advisor(snapshot).network


@router.api_route("/what-if", methods=["GET", "POST"])
def assess_what_if(context: SignedIn) -> Response:
    return _render_what_if(context, context.form, None)


@router.get("/encounters/{id}/what-if")
def prefill_what_if(context: SignedIn, id: Id) -> Response:
    """Render a what-if prefilled from encounter `id`. It equals the patient's advice, so it is recorded as served."""
    served = context.run_use_case(advice.serve_advice, id, "console")
    detail = context.run_use_case(encounter_detail.get_encounter_detail, served)
    return _render_what_if(context, format_fields(detail.case, "finding."), detail.served.encounter)


@router.post("/encounters/{id}/what-if")
def assess_encounter_what_if(context: SignedIn, id: Id) -> Response:
    advice.assess_what_if.check_roles(context.actor)  # first, so that a denied auditor is not logged as a reader
    return _render_what_if(context, context.form, context.run_use_case(encounters.get_encounter, id))


def _render_what_if(context: PageContext, form: dict[str, str], patient: object) -> Response:
    policy = {
        f"aversions.{name}": text.replace(",", ".") for name, text in select_fields(form, "aversions.").items() if text
    }
    result = context.run_use_case(advice.assess_what_if, advice.WhatIf(parse_findings(form), policy))
    fields, network = select_fields(form), _load_network(context)
    return context.render_page("what_if", advice=result, network=network, fields=fields, form=form, patient=patient)


@router.get("/lab-test")
def list_vignettes(context: SignedIn) -> Response:
    answered = context.run_use_case(labtest.get_own_answers)
    return context.render_page("lab_test", vignettes=labtest.load_vignettes(), answered=answered)


@router.get("/lab-test/{key}")
def read_vignette(context: SignedIn, key: str) -> Response:
    answered = context.run_use_case(labtest.get_own_answers)
    return context.render_page(
        "vignette",
        vignette=labtest.get_vignette(key),
        comparison=answered.get(key),
        network=_load_network(context),
        next_key=next((other for other in labtest.load_vignettes() if other not in answered), None),
    )


@router.post("/lab-test/{key}")
def answer_vignette(context: SignedIn, key: str) -> Response:
    context.run_use_case(labtest.record_estimate, key, parse_fields(context.form, labtest.PhysicianEstimate))
    return redirect_to(f"/lab-test/{key}")

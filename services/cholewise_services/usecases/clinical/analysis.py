"""Sensitivity analysis and the decision tree, available only where the advice itself may be shown."""

import msgspec
from msgspec import structs

from cholewise_model.analysis.sensitivity import Analysis, analyze
from cholewise_model.evidence.case import Case
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.usecases.clinical import advice
from cholewise_services.usecases.service import Service
from cholewise_store.repositories import advice_records
from cholewise_store.repositories.configuration import get_configuration


@require_roles("clinician")
def analyze_served_advice(service: Service, actor: Actor, served: advice.ServedAdvice, seed: int = 0) -> Analysis:
    """Analyze advice returned by `serve_advice`, with its stored inputs, model and policy, outside the write lock."""
    fields = structs.asdict(served.recommendation)
    if served.recommendation.status != "ready":
        return Analysis(**fields)
    with service.database.read() as snapshot:
        record = advice_records.get_advice(snapshot, served.advice_id or 0)
        advisor = service.advisors.get_advisor(snapshot, get_configuration(snapshot, record.configuration_id))
    analysis = analyze(advisor, msgspec.json.decode(record.inputs, type=Case), seed)
    return Analysis(**fields, sensitivity=analysis.sensitivity, tree=analysis.tree)


@require_roles("clinician")
def analyze_what_if(service: Service, actor: Actor, what_if: advice.WhatIf, seed: int = 0) -> Analysis:
    recommendation = advice.assess_what_if(service, actor, what_if)
    if recommendation.status != "ready":
        return Analysis(**structs.asdict(recommendation))
    advisor = advice.build_what_if_advisor(service, what_if)
    return analyze(advisor, advisor.case(what_if.findings), seed)

"""Advice as a FHIR R4 RiskAssessment. It uses no extension, so a receiver needs no profile to read it."""

from html import escape

from cholewise_model.formatting import BACKGROUND_CAUSE, format_percent, omit_background_cause
from cholewise_model.recommendation import Recommendation, Status
from cholewise_services.fhir import advice_text, terms
from cholewise_services.fhir.elements import Json, drop_empty_values
from cholewise_services.fhir.terms import collapse_whitespace, escape_markdown
from cholewise_services.terminology.site_file import Site
from cholewise_store.repositories.encounters import Encounter

URGENCY_SYSTEM = "urn:cholewise:urgency"
_STATUS: dict[Status, str] = {
    "ready": "final",
    "pending": "registered",  # no result yet
    "withheld": "cancelled",  # no result will follow
    "not_enrolled": "cancelled",
}


def format_resource_id(encounter_id: int) -> str:
    """Return the id under which an encounter's current advice can always be read."""
    return f"encounter-{encounter_id}"


def build_risk_assessment(
    resource_id: str, encounter: Encounter, advice: Recommendation, computed_at: str | None, site: Site
) -> Json:
    is_ready = advice.status == "ready"
    # Clients hide a `cancelled` resource, which would hide a child's warnings.
    has_alerts_only = not is_ready and advice_text.needs_attention(advice)
    alerts, plan, grounds = (
        [paragraph.format_text() for paragraph in describe(advice)]
        for describe in (advice_text.describe_alerts, advice_text.describe_plan, advice_text.describe_grounds)
    )
    if is_ready or has_alerts_only:
        grounds.append(advice_text.format_disclaimer(advice))
    else:
        alerts, plan, grounds = [], [], grounds[-1:]
    probabilities, model = advice.probabilities or {}, advice.model
    probability_text = ", ".join(
        f"{terms.get_label(name)} {format_percent(probability)}"
        for name, probability in omit_background_cause(probabilities).items()
    )
    narrative = [*alerts, *plan, *([f"{probability_text}."] if probabilities else []), *grounds]
    paragraphs = "".join(f"<p>{escape(collapse_whitespace(line))}</p>" for line in narrative)
    method = model and f"Bayesian network {model.name}, version {model.version} ({model.sha256})"
    resource = {
        "resourceType": "RiskAssessment",
        "id": resource_id,
        "meta": {"tag": [{"system": URGENCY_SYSTEM, "code": advice.urgency}]} if advice.urgency else None,
        "text": {"status": "generated", "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{paragraphs}</div>'},
        "status": "preliminary" if has_alerts_only else _STATUS[advice.status],
        "method": {"text": collapse_whitespace(method)} if method else None,
        "code": {"text": "Diagnostic probabilities for suspected gallbladder disease"},
        "subject": _build_subject_reference(encounter, site),
        "encounter": _build_encounter_reference(encounter),
        "occurrenceDateTime": computed_at,
        "performer": {"type": "Device", "display": "Cholewise"},
        "basis": [{"display": terms.format_finding(*item)} for item in (advice.evidence or {}).items()],
        "prediction": [_build_prediction(*item) for item in probabilities.items()],
        "mitigation": " ".join(plan),
        "note": [{"text": escape_markdown(note)} for note in (*alerts, *grounds)],
    }
    return drop_empty_values(resource)


def _build_prediction(disease: str, probability: float) -> Json:
    """Return a prediction. R4 defines `probabilityDecimal` as a percentage (invariant ras-2: at most 100)."""
    coding = [{"system": terms.SNOMED, "code": terms.DISEASE_CODES[disease]}] if disease in terms.DISEASE_CODES else []
    background_note = " It is the model's background cause, nearly always present, and no rival to a named disease."
    return {
        "outcome": drop_empty_values({"coding": coding, "text": collapse_whitespace(terms.get_label(disease))}),
        "probabilityDecimal": min(probability * 100, 100.0),
        "rationale": f"The probability that it is present now is {format_percent(probability)}."
        + background_note * (disease == BACKGROUND_CAUSE),
    }


def _build_subject_reference(encounter: Encounter, site: Site) -> Json:
    """Reference the patient by identifier, under the site file's first system for the authority."""
    system = next((system for system, name in site.fhir_systems.items() if name == encounter.authority), None)
    identifier = _build_identifier("MR", encounter.mrn, encounter.authority) | {"system": system}
    return {"type": "Patient", "identifier": drop_empty_values(identifier)}


def _build_encounter_reference(encounter: Encounter) -> Json:
    type_code, number = ("VN", encounter.visit) if encounter.visit else ("AN", encounter.account or "")
    identifier = _build_identifier(type_code, number, encounter.authority)
    return {"type": "Encounter", "identifier": drop_empty_values(identifier)}


def _build_identifier(type_code: str, value: str, authority: str) -> Json:
    return {
        "type": {"coding": [{"system": terms.IDENTIFIER_TYPES, "code": type_code}]},
        # a normalized value could identify another patient
        "value": value if value == collapse_whitespace(value) else None,
        "assigner": drop_empty_values({"display": collapse_whitespace(authority)}),
    }

"""An audit event as a FHIR R4 AuditEvent. Like the event, it holds ids and digests but no patient data."""

from cholewise_services.fhir.elements import Json, drop_empty_values
from cholewise_services.fhir.risk_assessment import format_resource_id
from cholewise_services.fhir.terms import collapse_whitespace
from cholewise_store.repositories.audit_events import Event

ACTION_SYSTEM = "urn:cholewise:audit-action"
_DICOM = "http://dicom.nema.org/resources/ontology/DCM"
_PATIENT_RECORD = {"system": _DICOM, "code": "110110", "display": "Patient Record"}
_APPLICATION_ACTIVITY = {"system": _DICOM, "code": "110100", "display": "Application Activity"}
_AUDIT_LOG_USED = {"system": _DICOM, "code": "110101", "display": "Audit Log Used"}
_SECURITY_ALERT = {"system": _DICOM, "code": "110113", "display": "Security Alert"}
_USER_AUTHENTICATION = {"system": _DICOM, "code": "110114", "display": "User Authentication"}
# By the noun and the verb of an action such as `advice.served`.
_TYPES = {"access": _SECURITY_ALERT, "audit": _AUDIT_LOG_USED, "session": _USER_AUTHENTICATION}
_ACTION_CODES = {
    **dict.fromkeys(("read", "listed", "served", "exported"), "R"),
    **dict.fromkeys(("recorded", "stored", "computed", "created", "opened", "registered", "imported"), "C"),
    **dict.fromkeys(("changed", "merged", "refiled", "renumbered", "reopened", "revoked"), "U"),
    "purged": "D",
}


def build_audit_event(event: Event) -> Json:
    noun, _, verb = event.action.partition(".")
    details = {"hash": event.hash, "record_table": event.record_table, "record_digest": event.record_digest}
    entity: Json = {
        "description": collapse_whitespace(event.detail or ""),
        "detail": [{"type": name, "valueString": value} for name, value in details.items() if value],
    }
    if event.encounter_id:
        entity["what"] = {"reference": f"RiskAssessment/{format_resource_id(event.encounter_id)}"}
    name = collapse_whitespace(event.actor)
    return {
        "resourceType": "AuditEvent",
        "id": str(event.id),
        "type": _TYPES.get(noun, _PATIENT_RECORD if event.encounter_id else _APPLICATION_ACTIVITY),
        "subtype": [{"system": ACTION_SYSTEM, "code": event.action}],
        "action": _ACTION_CODES.get(verb, "E"),
        "recorded": event.at,
        "outcome": "4" if verb in ("refused", "rejected", "parked") else "0",  # a minor failure, or success
        "agent": [{"requestor": True} | ({"who": {"display": name}, "name": name} if name else {})],
        "source": {"observer": {"display": "Cholewise"}},
        "entity": [drop_empty_values(entity)],
    }

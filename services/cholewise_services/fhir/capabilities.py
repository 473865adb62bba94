"""The CapabilityStatement of the FHIR endpoint."""

from importlib.metadata import version

from cholewise_services.fhir.elements import MEDIA_TYPE, Json

_REVISED_ON = "2027-01-09"
_SOFTWARE = {"name": "Cholewise", "version": version("cholewise")}
_PATIENT = ("patient", "reference", "Only by record number: `patient.identifier=system|value`, or `:identifier`.")
_SEARCH_PARAMETERS = {
    "RiskAssessment": (_PATIENT, ("subject", "reference", "The same as `patient`. One of the two is required.")),
    "AuditEvent": (
        _PATIENT,
        ("entity", "reference", "The id of a RiskAssessment, for the events of its encounter."),
        ("agent-name", "string", "The actor's whole name."),
        ("subtype", "token", "An audit action, such as `advice.served`."),
        ("date", "date", "A date or time, with the prefix eq, ge, gt, le or lt."),
    ),
}
_DOCUMENTATION = {
    "RiskAssessment": "The current advice for each enrolled encounter. Needs the clinician role.",
    "AuditEvent": "The audit trail, newest first. Needs the auditor role.",
}


def build_capability_statement(base_url: str) -> Json:
    resources = [
        {
            "type": resource_type,
            "documentation": _DOCUMENTATION[resource_type],
            "interaction": [{"code": "read"}, {"code": "search-type"}],
            "searchParam": [{"name": name, "type": kind, "documentation": text} for name, kind, text in parameters],
        }
        for resource_type, parameters in _SEARCH_PARAMETERS.items()
    ]
    security = {"description": "Send `Authorization: Bearer` with a Cholewise token or a trusted issuer's JWT."}
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": _REVISED_ON,
        "kind": "instance",
        "software": _SOFTWARE,
        "implementation": {"description": "Biliary decision support. Not clinically validated.", "url": base_url},
        "fhirVersion": "4.0.1",
        "format": ["json", MEDIA_TYPE],
        "rest": [{"mode": "server", "security": security, "resource": resources}],
    }

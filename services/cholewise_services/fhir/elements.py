"""The FHIR R4 structures that carry other resources and errors."""

from collections.abc import Sequence
from typing import Any

from cholewise_services.fhir.terms import collapse_whitespace

Json = dict[str, Any]
MEDIA_TYPE = "application/fhir+json"
BASE_PATH = "/fhir"
_ISSUE_TYPES = {
    400: "invalid",
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    406: "not-supported",
    410: "deleted",
    413: "too-long",
    415: "not-supported",
    503: "transient",
}


def drop_empty_values(element: Json) -> Json:
    """Return `element` without null or empty values, which FHIR forbids."""
    return {name: value for name, value in element.items() if value or value == 0}


def build_operation_outcome(status: int, detail: str) -> Json:
    issue_type = _ISSUE_TYPES.get(status, "exception" if status >= 500 else "processing")
    issue = {"severity": "error", "code": issue_type, "diagnostics": collapse_whitespace(detail)}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


def build_search_bundle(base_url: str, resources: Sequence[Json], links: dict[str, str], total: int | None) -> Json:
    """Return one page of a search. `links` has a URL by relation, and `total` is None if it is not counted."""
    entries = [
        {"fullUrl": f"{base_url}/{item['resourceType']}/{item['id']}", "resource": item, "search": {"mode": "match"}}
        for item in resources
    ]
    link = [{"relation": relation, "url": url} for relation, url in links.items()]
    bundle = {"resourceType": "Bundle", "type": "searchset", "total": total, "link": link, "entry": entries}
    return drop_empty_values(bundle)

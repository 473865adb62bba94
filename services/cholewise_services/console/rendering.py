"""The Jinja environment, with its filters, globals, menu and static assets."""

import threading
from hashlib import sha256
from importlib.resources import files
from typing import get_args

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from cholewise_model import catalog, formatting
from cholewise_model.evidence.findings import get_display_definition
from cholewise_model.evidence.values import parse_bounds
from cholewise_model.guidelines import labels
from cholewise_services import values
from cholewise_services.console.diagnoses import covers_bile_duct, list_diagnoses
from cholewise_services.console.finding_fields import format_field, group_findings, parse_present_probability
from cholewise_services.fhir import terms
from cholewise_services.fieldtest.records import SIMULATED_AUTHORITY
from cholewise_services.fieldtest.vocabulary import OutcomeSource
from cholewise_services.usecases.clinical import bedside_history, choices, encounters

_COMPILE_PAUSE_SECONDS = 0.1  # leaves most of the GIL to ACKs, since senders flush their queues after a restart
_MEDIA_TYPES = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
ASSETS = {name: (files(__package__).joinpath("static", name).read_bytes(), kind) for name, kind in _MEDIA_TYPES.items()}
_ASSET_VERSION = sha256(b"".join(content for content, _ in ASSETS.values())).hexdigest()[:10]

MENU = {
    "clinician": {"worklist": "Worklist", "what-if": "What-if", "lab-test": "Lab test"},
    "auditor": {
        "outcomes": "Outcomes",  # an adjudicator must not start on a page that shows advice
        "choices": "Advice and choices",
        "evaluation": "Evaluation",
        "lab-results": "Lab test",
        "trail": "Audit trail",
        "models": "Models",
    },
    "admin": {
        "feed": "Feed",
        "problems": "Problems",
        "unmapped": "Unmapped codes",
        "messages": "Messages",
        "site": "Site file",
        "models": "Models",
    },
}
"""The pages of each role. The first is the role's home page."""


def _format_time(timestamp: str | None) -> Markup:
    """Return `timestamp` as a `<time>` element in UTC, which the script converts to the browser's time zone."""
    if not timestamp:
        return Markup()
    text = str(escape(timestamp))  # `Markup.format` is several times slower
    return Markup(f'<time datetime="{text[:19]}Z">{text[:10]} {text[11:16]} UTC</time>')


templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    percent=formatting.format_percent, words=formatting.format_code, time=_format_time, thousands="{:,}".format
)
templates.filters.update(cause=formatting.format_cause, label=terms.get_label)
templates.globals.update(
    get_asset_url=lambda name: f"/console/static/{name}?v={_ASSET_VERSION}",
    get_node=get_display_definition,
    FINDINGS=catalog.FINDINGS,
    parse_present_probability=parse_present_probability,
    group_findings=group_findings,
    parse_bounds=parse_bounds,
    format_field=format_field,
    format_value=formatting.format_value,
    format_finding=formatting.format_finding,
    list_diagnoses=list_diagnoses,
    covers_bile_duct=covers_bile_duct,
    labels=labels,
    BEDSIDE_SOURCE=bedside_history.SOURCE_PREFIX,
    omit_background_cause=formatting.omit_background_cause,
    get_label=terms.get_label,
    hash_patient_id=encounters.hash_patient_id,
    compute_fingerprint=values.compute_fingerprint,
    UNMODELED_DISEASES=formatting.UNMODELED_DISEASES,
    ALWAYS_UNMODELED_DISEASES=formatting.ALWAYS_UNMODELED_DISEASES,
    MENU=MENU,
    EMPTY_SHA256=sha256().hexdigest(),
    SIMULATED_AUTHORITY=SIMULATED_AUTHORITY,
    OPTIONS={"test": get_args(choices.Test), "treatment": catalog.TREATMENTS},
    DISEASES=catalog.DISEASES,
    SOURCES=get_args(OutcomeSource),
    REASONS=terms.OVERRIDE_REASONS,
)


def compile_templates(stop: threading.Event) -> None:
    """Compile every template, so that no page's first request does. Pause before each, and end if `stop` is set."""
    for name in templates.list_templates():
        if stop.wait(_COMPILE_PAUSE_SECONDS):
            return
        templates.get_template(name)

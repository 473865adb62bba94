"""Imaging that new signs have outdated. Times come from the findings, never from the clock."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from cholewise_model.catalog import FINDINGS
from cholewise_model.catalog.roles import get_finding_role
from cholewise_model.evidence.values import Evidence
from cholewise_model.guidelines.assessment import Assessment

MIN_INTERVAL = timedelta(hours=24)  # assumed: a sign recorded this long after a study counts as new
_SIGNS = ("murphy_sign", "ruq_pain", "jaundice")
_MIN_VALUES = {"temperature": 38, "bilirubin": 2}  # Tokyo 2018
_CONCLUSIVE_ROLES = ("gallbladder_diagnosis", "duct_stone", "inflamed_pancreas", "other_disease")
_IMAGING = {name: get_finding_role(name) for name, entry in FINDINGS.items() if entry.kind == "imaging"}


def find_outdated_imaging(evidence: Mapping[str, Evidence], assessment: Assessment) -> list[str]:
    """Return the imaging findings that precede a new sign by MIN_INTERVAL, unless imaging has given a diagnosis."""
    times = {name: item.observed_at for name, item in evidence.items() if item.observed_at and name in _IMAGING}
    readings, imaging = assessment.readings, assessment.imaging
    if not times or imaging.cholecystitis or imaging.duct_dilated:
        return []
    if any(_IMAGING[name] in _CONCLUSIVE_ROLES and readings.is_present(name) for name in times):
        return []
    signs = [name for name in _SIGNS if readings.is_present(name)]
    signs += [name for name, limit in _MIN_VALUES.items() if readings.is_at_least(name, limit)]
    newest_sign = max(filter(None, (_parse_time(evidence[name].observed_at) for name in signs)), default=None)
    if newest_sign is None:
        return []
    return [name for name, text in times.items() if (time := _parse_time(text)) and newest_sign - time >= MIN_INTERVAL]


def _parse_time(text: str) -> datetime | None:
    """Return the ISO 8601 time `text`, in UTC if it has no offset, or None if a library caller gave other text."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)

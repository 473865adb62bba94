"""An encounter's bedside entries, each with its author and versions."""

from collections import defaultdict
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from cholewise_model.evidence.case import Value
from cholewise_model.evidence.observations import Overruled, Result
from cholewise_model.evidence.resolver import EvidenceResolver
from cholewise_model.evidence.result_versions import get_issue_sort_key
from cholewise_services.values import RETRY_WINDOW
from cholewise_store.repositories import observations
from cholewise_store.transaction import Snapshot

SOURCE_PREFIX = "bedside: "  # precedes the author in a finding's source


class EntryVersion(Struct, frozen=True):
    value: Annotated[Value | None, Meta(description="Null if this version removed the entry.")]
    author: str
    entered_at: str


class BedsideEntry(Struct, frozen=True):
    id: str
    finding: str
    observed_at: str
    overrules: Overruled | None
    versions: Annotated[list[EntryVersion], Meta(description="Oldest first. The last is current.")]


def get_entry_id(result: Result) -> str:
    return "-".join(result.key.split()[1:])


def list_results(snapshot: Snapshot, encounter_id: int) -> list[Result]:
    """Return every stored version of the encounter's bedside entries, oldest first."""
    entered = observations.list_entered(snapshot, encounter_id)
    return sorted((item for item in entered if isinstance(item, Result)), key=get_issue_sort_key)


def build_entries(results: list[Result]) -> list[BedsideEntry]:
    """Group the versions in `results` into entries, oldest first."""
    entries: dict[str, BedsideEntry] = {}
    uncancelled: defaultdict[str, list[BedsideEntry]] = defaultdict(list)  # by `order`, which names the finding
    for result in results:
        value = next((finding.value for finding in result.findings.values()), None)
        version = EntryVersion(value, result.source.removeprefix(SOURCE_PREFIX), get_issue_sort_key(result)[0])
        if result.status == "cancelled":
            for entry in uncancelled.pop(result.order, []):
                if entry.versions[-1].value is not None:
                    entry.versions.append(version)
        elif result.key in entries:
            entries[result.key].versions.append(version)
        else:
            entry = BedsideEntry(
                get_entry_id(result), result.key.split()[1], result.observed_at, result.overrules, [version]
            )
            entries[result.key] = entry
            uncancelled[result.order].append(entry)
    return list(entries.values())


def find_current_version(results: list[Result], entry_id: str) -> Result | None:
    """Return the current version of the entry with `entry_id`, or None if it is removed or does not exist."""
    key = next((result.key for result in results if get_entry_id(result) == entry_id), "")
    return EvidenceResolver(results).get_current_version(key)


def find_recent_duplicate(
    entries: list[BedsideEntry], name: str, value: Value, author: str, now: str
) -> BedsideEntry | None:
    """Return the latest entry for the finding `name`, if `author` gave it `value` within `RETRY_WINDOW` of `now`."""
    entry = next((entry for entry in reversed(entries) if entry.finding == name), None)
    if not entry or (entry.versions[-1].value, entry.versions[-1].author) != (value, author):
        return None
    age = datetime.fromisoformat(now) - datetime.fromisoformat(entry.versions[-1].entered_at)
    return entry if age <= RETRY_WINDOW else None

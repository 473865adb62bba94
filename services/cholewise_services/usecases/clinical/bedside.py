"""Findings and enrollment changes entered by a clinician."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from cholewise_model.catalog import DISEASES, FINDINGS
from cholewise_model.clock import add_duration, format_timestamp
from cholewise_model.errors import InvalidFindingError
from cholewise_model.evidence.aggregation import has_stated_time, is_test_result, uses_latest_result
from cholewise_model.evidence.case import Finding
from cholewise_model.evidence.findings import get_definition
from cholewise_model.evidence.observations import Enrollment, Result
from cholewise_model.evidence.resolver import EvidenceResolver
from cholewise_model.evidence.values import resolve_value
from cholewise_model.formatting import format_value
from cholewise_model.inference.network import Network
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import ConflictError, NotFoundError
from cholewise_services.ingest.observation_writer import ObservationWriter
from cholewise_services.usecases.clinical import bedside_history
from cholewise_services.usecases.clinical.bedside_history import SOURCE_PREFIX, BedsideEntry
from cholewise_services.usecases.clinical.encounters import EncounterSummary, require_encounter, summarize_encounter
from cholewise_services.usecases.service import Service, run_in_transaction
from cholewise_services.values import Note, Timestamp, validate_timestamp
from cholewise_store.repositories import observations
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.transaction import Transaction
from cholewise_workers.cases import CaseLoader


class BedsideFindings(Struct, frozen=True, forbid_unknown_fields=True):
    findings: Annotated[
        dict[str, Any], Meta(min_length=1, description="Null retracts the bedside entries of a finding.")
    ]
    observed_at: Timestamp | None = None
    overrule: Annotated[bool, Meta(description="The feed's result is wrong, rather than older.")] = False


class EntryCorrection(Struct, frozen=True, forbid_unknown_fields=True):
    entry: Annotated[str, Meta(description="The `id` of a bedside entry.")]
    value: Annotated[Any, Meta(description="Null removes the entry.")]
    version_count: Annotated[int | None, Meta(description="If given, a later version makes the request fail.")] = None


class EnrollmentChange(Struct, frozen=True, forbid_unknown_fields=True):
    enrolled: bool = True
    reason: Note = ""


@require_roles("clinician")
def record_findings(service: Service, actor: Actor, encounter_id: int, entry: BedsideFindings) -> EncounterSummary:
    """Store all findings in `entry`, or raise and store none if any is invalid."""
    network = service.read(service.get_advisor).network
    findings = {name: validate_finding(network, name, value) for name, value in entry.findings.items()}

    def store_once(transaction: Transaction) -> EncounterSummary:
        encounter = _require_active_encounter(transaction, encounter_id)
        retried = set(_iter_retried_overrules(transaction, actor, encounter, entry, findings))
        remaining = {name: value for name, value in entry.findings.items() if name not in retried}
        write = prepare_findings_write(network, actor, encounter_id, structs.replace(entry, findings=remaining))
        return write(transaction)

    return service.write(store_once)


def _iter_retried_overrules(
    transaction: Transaction,
    actor: Actor,
    encounter: Encounter,
    entry: BedsideFindings,
    findings: dict[str, Finding | None],
) -> Iterator[str]:
    """Yield the `findings` with which `actor` has just overruled the feed, and would now overrule another result."""
    values = {name: finding.value for name, finding in findings.items() if finding and _overrules_feed(name, entry)}
    entries = bedside_history.build_entries(bedside_history.list_results(transaction, encounter.id)) if values else []
    for name, value in values.items():
        earlier = bedside_history.find_recent_duplicate(entries, name, value, actor.name, transaction.now)
        if earlier and earlier.overrules:
            stated_at = entry.observed_at and format_timestamp(entry.observed_at)
            if earlier.observed_at == (stated_at or earlier.versions[0].entered_at):
                yield name


def prepare_findings_write(
    network: Network, actor: Actor, encounter_id: int, entry: BedsideFindings
) -> Callable[[Transaction], EncounterSummary]:
    """Validate `entry` and return a function that stores it in a transaction."""
    findings = {name: validate_finding(network, name, value) for name, value in entry.findings.items()}
    overruling = {name for name, finding in findings.items() if finding and _overrules_feed(name, entry)}
    source = SOURCE_PREFIX + actor.name

    def store_findings(transaction: Transaction) -> EncounterSummary:
        encounter = _require_active_encounter(transaction, encounter_id)
        now = _get_entry_time(transaction, encounter)
        observed_at = validate_timestamp(entry.observed_at, now, "observed_at")
        entries = bedside_history.build_entries(bedside_history.list_results(transaction, encounter.id))
        resolver = (
            CaseLoader().load_resolvers(transaction, [encounter])[0] if overruling or entries else EvidenceResolver()
        )
        position = str(transaction.position)  # orders the entries of one transaction
        results = [
            Result(
                observed_at=observed_at,
                source=source,
                sent_at=now,
                control_id=position,
                key=f"bedside {name} {position}",
                order=f"bedside {name}",
                status="final" if finding else "cancelled",
                findings={name: finding} if finding else {},
                bedside=True,
                overrules=resolver.find_result_to_overrule(name) if name in overruling else None,
            )
            for name, finding in findings.items()
        ]
        if new_results := [result for result in results if not _is_retry(result, actor, entries, resolver)]:
            ObservationWriter(transaction).store_bedside_entries(encounter, new_results, actor.name)
        return summarize_encounter(encounter)

    return store_findings


def _is_retry(result: Result, actor: Actor, entries: list[BedsideEntry], resolver: EvidenceResolver) -> bool:
    """Return whether `actor` has just stored `result`, so that storing it again would change nothing."""
    name = result.order.removeprefix("bedside ")
    if not (finding := result.findings.get(name)):
        return all(entry.versions[-1].value is None for entry in entries if entry.finding == name)
    earlier = bedside_history.find_recent_duplicate(entries, name, finding.value, actor.name, result.sent_at)
    if not earlier or earlier.overrules != result.overrules:
        return False
    if has_stated_time(result) or earlier.observed_at != earlier.versions[0].entered_at:
        return result.observed_at == earlier.observed_at
    used = resolver.build_case({}).findings.get(name)
    return not uses_latest_result(name) or bool(used and used.source == result.source)


@require_roles("clinician")
def list_entries(service: Service, actor: Actor, encounter_id: int) -> list[BedsideEntry]:
    with service.database.read() as snapshot:
        encounter = require_encounter(snapshot, encounter_id)
        results = bedside_history.list_results(snapshot, encounter.id)
    service.record_audit_event(actor.name, "encounter.read", encounter.id)
    return bedside_history.build_entries(results)


@require_roles("clinician")
@run_in_transaction
def correct_entry(
    transaction: Transaction,
    actor: Actor,
    encounter_id: int,
    correction: EntryCorrection,
    expected_patient_hash: str | None = None,
) -> EncounterSummary:
    """Append a version to one bedside entry. It keeps the entry's time, so it cannot outrank a later entry."""
    encounter = _require_active_encounter(transaction, encounter_id, expected_patient_hash)
    results = bedside_history.list_results(transaction, encounter.id)
    entry = next((entry for entry in bedside_history.build_entries(results) if entry.id == correction.entry), None)
    if not entry:
        raise NotFoundError("This encounter has no such bedside entry.")
    definition, latest = FINDINGS[entry.finding], entry.versions[-1]
    value = None if correction.value is None else resolve_value(definition, entry.finding, correction.value)[1]
    if value == latest.value:
        return summarize_encounter(encounter)
    current = bedside_history.find_current_version(results, entry.id)
    if not current or correction.version_count not in (None, len(entry.versions)):
        change = (
            "removed this entry"
            if latest.value is None
            else f"changed this entry to {format_value(definition, latest.value)}"
        )
        raise ConflictError(f"{definition.label}: {latest.author} has {change}.")
    version = structs.replace(
        current,
        source=SOURCE_PREFIX + actor.name,
        issued_at=_get_entry_time(transaction, encounter),
        control_id=str(transaction.position),
        status="retracted" if value is None else "corrected",
        findings={} if value is None else {entry.finding: Finding(value)},
    )
    ObservationWriter(transaction).store_bedside_entries(encounter, [version], actor.name)
    return summarize_encounter(encounter)


@require_roles("clinician")
@run_in_transaction
def set_enrollment(
    transaction: Transaction,
    actor: Actor,
    encounter_id: int,
    change: EnrollmentChange,
    expected_patient_hash: str | None = None,
) -> EncounterSummary:
    encounter = _require_active_encounter(transaction, encounter_id, expected_patient_hash)
    entered = observations.list_entered(transaction, encounter.id)
    earlier = [(item.source, item.enrolled, item.reason) for item in entered if isinstance(item, Enrollment)]
    if earlier[-1:] == [(actor.name, change.enrolled, change.reason)] and encounter.enrolled == change.enrolled:
        return summarize_encounter(encounter)
    now = _get_entry_time(transaction, encounter)
    enrollment = Enrollment(
        observed_at=now,
        source=actor.name,
        sent_at=now,
        control_id=str(transaction.position),
        by="clinician",
        enrolled=change.enrolled,
        reason=change.reason,
    )
    ObservationWriter(transaction).store_bedside_entries(encounter, [enrollment], actor.name)
    return summarize_encounter(encounter)


def _get_entry_time(transaction: Transaction, encounter: Encounter) -> str:
    """Return the current time, or one after the last stored observation if the host's clock has stepped back."""
    if (stored_at := observations.get_latest_storage_time(transaction, encounter.id)) <= transaction.now:
        return transaction.now
    return add_duration(stored_at, timedelta(microseconds=1))


def validate_finding(network: Network, name: str, value: object) -> Finding | None:
    if name in DISEASES or get_definition(network, name).kind == "disease":
        raise InvalidFindingError(f"{name} is a diagnosis, not a finding. An auditor records it as an outcome.")
    if name not in FINDINGS:
        raise InvalidFindingError(f"{name} is inferred by the model, so it cannot be entered as a finding.")
    # Validate against the catalog, not the network, so that every model version can read the stored value.
    return None if value is None else Finding(resolve_value(FINDINGS[name], name, value)[1])


def _overrules_feed(name: str, entry: BedsideFindings) -> bool:
    """Return whether `entry` overrules the feed: explicitly, or as a test result without `observed_at`."""
    return entry.overrule or (is_test_result(name) and entry.observed_at is None)


def _require_active_encounter(
    transaction: Transaction, encounter_id: int, expected_patient_hash: str | None = None
) -> Encounter:
    encounter = require_encounter(transaction, encounter_id, expected_patient_hash)
    if not encounter.active:
        raise ConflictError("Everything in this encounter has been filed elsewhere. Search for the visit again.")
    return encounter

"""The encounter page: findings, advice, probability trend and decisions, and the writes that its forms make."""

from collections.abc import Mapping

from msgspec import Struct, structs

from cholewise_model.catalog import FINDINGS
from cholewise_model.errors import CholewiseError
from cholewise_model.evidence.aggregation import uses_latest_result
from cholewise_model.evidence.case import Case, Finding
from cholewise_model.evidence.findings import get_display_definition
from cholewise_model.evidence.values import Evidence
from cholewise_model.formatting import format_finding, format_value
from cholewise_model.inference.network import Network
from cholewise_model.recommendation import Recommendation
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import ConflictError
from cholewise_services.fieldtest.records import SIMULATED_AUTHORITY
from cholewise_services.fieldtest.vocabulary import DecisionKind
from cholewise_services.usecases.clinical import advice, bedside, bedside_history, choices
from cholewise_services.usecases.clinical.bedside_history import BedsideEntry
from cholewise_services.usecases.clinical.encounters import require_encounter
from cholewise_services.usecases.clinical.worklist import compute_etag
from cholewise_services.usecases.service import Service, run_in_transaction
from cholewise_services.values import compute_fingerprint
from cholewise_store.repositories import advice_records, deliveries, encounters
from cholewise_store.transaction import Snapshot, Transaction
from cholewise_workers.cases import CaseLoader

MAX_TREND_POINTS, MAX_ADVICE_ROWS, MAX_SERIES_LENGTH = 8, 60, 4


class TrendPoint(Struct, frozen=True):
    at: str
    cholecystitis: float
    after: list[str]  # findings added or changed since the previous point


class EncounterDetail(Struct, frozen=True):
    served: advice.ServedAdvice
    case: Case  # findings are not advice, so silent mode does not hide them
    network: Network
    trend: list[TrendPoint]  # oldest first; empty unless the advice is ready
    result_series: dict[str, list[Finding]]  # the latest results of each finding with a trend, oldest first
    entries: list[BedsideEntry]  # oldest first
    decisions: list[choices.RecordedDecision]  # each clinician's latest of each kind, newest first
    etag: str


@require_roles("clinician")
def get_encounter_detail(service: Service, actor: Actor, served: advice.ServedAdvice) -> EncounterDetail:
    """Return the page data for `served`. The trend excludes advice computed after it."""
    encounter, loader = served.encounter, CaseLoader()
    with service.database.read() as snapshot:
        network = service.get_advisor(snapshot).network
        (case,), (resolver,) = loader.load_cases(snapshot, [encounter]), loader.load_resolvers(snapshot, [encounter])
        trend_names = [name for name, entry in FINDINGS.items() if entry.trend and name in case.findings]
        return EncounterDetail(
            served,
            case,
            network,
            trend=_build_trend(snapshot, served, network) if served.recommendation.status == "ready" else [],
            result_series={name: resolver.list_history(name)[-MAX_SERIES_LENGTH:] for name in trend_names},
            entries=bedside_history.build_entries(bedside_history.list_results(snapshot, encounter.id)),
            decisions=choices.map_current_decisions(snapshot, [encounter.id])[encounter.id],
            etag=compute_etag(snapshot, [encounter]),
        )


def _build_trend(snapshot: Snapshot, served: advice.ServedAdvice, network: Network) -> list[TrendPoint]:
    rows = advice_records.list_ready(snapshot, served.encounter.id, served.advice_id or 0, MAX_ADVICE_ROWS)
    history = [(row.created_at, advice.decode_recommendation(row.body)) for row in rows]
    points: list[TrendPoint] = []
    previous: dict[str, Evidence] = {}
    for at, recommendation in _drop_retracted_advice(history):
        evidence, probability = recommendation.evidence or {}, (recommendation.probabilities or {})["cholecystitis"]
        after = [
            format_finding(get_display_definition(network, name), item.value)
            for name, item in evidence.items()
            if name not in previous or previous[name].value != item.value
        ]
        if after or not points or probability != points[-1].cholecystitis:
            points.append(TrendPoint(at, probability, after or ["a change of model or policy"]))
        previous = evidence
    return points[-MAX_TREND_POINTS:]


def _drop_retracted_advice(newest_first: list[tuple[str, Recommendation]]) -> list[tuple[str, Recommendation]]:
    """Return the advice oldest first, omitting any based on retracted evidence, which may be another patient's."""
    retained = newest_first[:1]
    for at, recommendation in newest_first[1:]:
        later = retained[-1][1].evidence or {}
        earlier = recommendation.evidence or {}
        if all(name in later and _is_still_valid(item, later[name]) for name, item in earlier.items()):
            retained.append((at, recommendation))
    return retained[::-1]


def _is_still_valid(earlier: Evidence, later: Evidence) -> bool:
    """Return False if `later` corrects `earlier`: it has a different value and is not a newer observation."""
    return later.value == earlier.value or later.observed_at > earlier.observed_at


@require_roles("clinician")
def submit_findings(
    service: Service,
    actor: Actor,
    encounter_id: int,
    entries: list[bedside.BedsideFindings],
    displayed_fingerprints: Mapping[str, str],
    expected_patient_hash: str | None = None,
) -> None:
    """Store all `entries` or none. Raise if one would replace a value that is not in `displayed_fingerprints`."""
    network = service.read(service.get_advisor).network

    def store_entries(transaction: Transaction) -> None:
        encounter = require_encounter(transaction, encounter_id, expected_patient_hash)
        current = CaseLoader().load_cases(transaction, [encounter])[0].findings
        history = bedside_history.build_entries(bedside_history.list_results(transaction, encounter.id))

        def must_store(name: str, value: object, overrule: bool) -> bool:
            entered, used = bedside.validate_finding(network, name, value), current.get(name)
            if not (entered and used) or displayed_fingerprints.get(name) in (None, compute_fingerprint(used)):
                return True
            if bedside_history.find_recent_duplicate(history, name, entered.value, actor.name, transaction.now):
                return False  # this form was saved before, so a second overruling would hit another result
            if (overrule or uses_latest_result(name)) and used.value != entered.value:
                raise ConflictError(
                    f"{FINDINGS[name].label} is now {format_value(FINDINGS[name], used.value)} ({used.source}), "
                    "which you had not seen. Nothing was saved. Check your entry against it, then save again."
                )
            return True

        checked = [
            structs.replace(
                entry,
                findings={
                    name: value for name, value in entry.findings.items() if must_store(name, value, entry.overrule)
                },
            )
            for entry in entries
        ]
        for entry in checked:
            bedside.prepare_findings_write(network, actor, encounter_id, entry)(transaction)
            transaction.flush()

    service.write(store_entries)


@require_roles("clinician")
@run_in_transaction
def record_decision_on_advice(
    transaction: Transaction,
    actor: Actor,
    encounter_id: int,
    advice_id: int | None,
    choice: choices.Choice,
    expected_patient_hash: str | None = None,
) -> choices.Decision:
    """Record one choice against `advice_id`, the advice on the clinician's screen, even if newer advice exists."""
    if bool(choice.test) == bool(choice.treatment):
        raise CholewiseError("Pick the test or the treatment that was chosen.")
    encounter = require_encounter(transaction, encounter_id, expected_patient_hash)
    delivery = _require_delivery(transaction, actor, encounter.id, advice_id) if advice_id else None
    kind: DecisionKind = "test" if choice.test else "treatment"
    decision = choices.append_decision(transaction, actor, encounter.id, kind, choice, delivery)
    if decision.followed is False and not (choice.reason_code or choice.reason.strip()):
        raise CholewiseError("Give a reason for departing from the advice.")
    return decision


def _require_delivery(snapshot: Snapshot, actor: Actor, encounter_id: int, advice_id: int) -> deliveries.Delivery:
    encounter_ids = encounters.list_merged_ids(snapshot, encounter_id)
    if delivery := deliveries.find_by_advice(snapshot, encounter_ids, advice_id, actor.name):
        return delivery
    raise ConflictError("That advice was not shown to you for this encounter. Reload the page.")


def filter_simulated_ids(service: Service, encounter_ids: list[int | None]) -> set[int]:
    """Return those of `encounter_ids` that are simulated."""
    matches = service.read(encounters.list_by_ids, [encounter_id for encounter_id in encounter_ids if encounter_id])
    return {encounter.id for encounter in matches if encounter.authority == SIMULATED_AUTHORITY}

"""Recompute stored advice from its inputs, model and policy, and classify any difference."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from cholewise_model.advisor import Advisor
from cholewise_model.errors import CholewiseError
from cholewise_model.evidence.case import Case
from cholewise_model.guidelines.version import RULES_VERSION
from cholewise_model.recommendation import Recommendation, round_metric
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import NotFoundError
from cholewise_services.usecases.clinical.encounters import audit_reads, require_encounter
from cholewise_services.usecases.service import Service
from cholewise_store.repositories import advice_records, configuration, encounters
from cholewise_store.repositories.advice_records import AdviceFilter, AdviceRecord
from cholewise_store.transaction import Snapshot
from cholewise_workers.advisors import AdvisorCache

BATCH_SIZE = 500
MAX_LISTED_DIFFERENCES = 100
RELATIVE_TOLERANCE = 1e-9  # processors and libraries sum in different orders
ROUNDING_STEP = 1e-4  # `round_metric` can turn such a difference into one unit in the last place
MatchCategory = Literal["identical", "within_rounding", "reworded", "earlier_rules", "different"]
_PROSE_PATHS = re.compile(
    r"(next_step\.|treatment\.)?reason|explanation\.summary|warnings\[\d+\]\.text|next_step\..*\.result"
)
_decode_case = msgspec.json.Decoder(Case).decode


class Difference(Struct, frozen=True):
    advice_id: int
    encounter_id: int
    where: str  # the first part that differs, such as `probabilities.cholecystitis`
    stored: Any
    recomputed: Any


class Recomputation(Struct):
    checked: int = 0
    identical: int = 0
    within_rounding: int = 0
    reworded: int = 0  # only the explanatory text differs
    earlier_rules: int = 0  # the same probabilities; earlier guideline rules chose the actions
    different: int = 0
    differences: list[Difference] = []  # the first hundred
    next: str | None = None  # pass it as `cursor` to continue


@require_roles("auditor")
def recompute_advice(
    service: Service,
    actor: Actor,
    *,
    advice_id: int | None = None,
    encounter_id: int | None = None,
    cursor: int | None = None,
    limit: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Recomputation:
    """Recompute `advice_id`, the advice of `encounter_id`, or all advice, including shadow advice."""
    with service.database.read() as snapshot:
        advice_filter, requested_ids = _build_filter(snapshot, advice_id, encounter_id)
        total = advice_records.count_advice(snapshot, advice_filter) if progress else 0
    result, after_id = Recomputation(), cursor or 0
    advisors = AdvisorCache()  # separate from the service's, so that no advisor in use is evicted
    while not result.next:
        batch_size = min(BATCH_SIZE, limit - result.checked) if limit else BATCH_SIZE
        # Use one snapshot per batch: a long-lived one would block SQLite's WAL checkpoint.
        with service.database.read() as snapshot:
            rows = advice_records.list_advice(snapshot, advice_filter, after_id, batch_size + 1)
            _check_batch(snapshot, advisors, rows[:batch_size], result)
        if progress:
            progress(result.checked, total)
        if len(rows) <= batch_size:
            break
        after_id = rows[batch_size - 1].id
        result.next = str(after_id) if result.checked == limit else None
    audited_ids = [*requested_ids, *(difference.encounter_id for difference in result.differences)]
    audit_reads(
        service, actor, "advice.recomputed", audited_ids, f"{result.checked} checked, {result.different} different"
    )
    return result


def _build_filter(
    snapshot: Snapshot, advice_id: int | None, encounter_id: int | None
) -> tuple[AdviceFilter, list[int]]:
    """Return a filter that excludes advice stored after this call, and the requested encounter's id if any."""
    requested_ids = [require_encounter(snapshot, encounter_id).id] if encounter_id else []
    merged_ids = encounters.list_merged_ids(snapshot, requested_ids[0]) if requested_ids else None
    advice_filter = AdviceFilter(snapshot.get_chain_head()[0], merged_ids, advice_id)
    if advice_id:
        requested_ids = [row.encounter_id for row in advice_records.list_advice(snapshot, advice_filter, 0, 1)]
        if not requested_ids:
            raise NotFoundError(f"There is no advice {advice_id}{' in that encounter' if encounter_id else ''}.")
    return advice_filter, requested_ids


def _check_batch(snapshot: Snapshot, advisors: AdvisorCache, rows: list[AdviceRecord], result: Recomputation) -> None:
    configurations = {
        key: configuration.get_configuration(snapshot, key) for key in {row.configuration_id for row in rows}
    }
    for row in rows:
        advisor = advisors.get_advisor(snapshot, configurations[row.configuration_id], shadow=bool(row.shadow))
        category, difference = _check_advice(advisor, row)
        result.checked += 1
        setattr(result, category, getattr(result, category) + 1)
        if difference and len(result.differences) < MAX_LISTED_DIFFERENCES:
            result.differences.append(Difference(row.id, row.encounter_id, *difference))


def _check_advice(advisor: Advisor, row: AdviceRecord) -> tuple[MatchCategory, tuple[str, Any, Any] | None]:
    try:
        case, stored = _decode_case(row.inputs), msgspec.json.decode(row.body, type=dict)
        advice = msgspec.convert(stored, Recommendation)
        version = advice.rules_version
        if earlier_rules := (version or 1) < RULES_VERSION:
            inference = _recompute_inference(advisor, case) if advice.status == "ready" else {}
            body = msgspec.json.encode(stored | inference)
        else:
            advice = advisor.recommend(case)
            body = msgspec.json.encode(advice if version else msgspec.structs.replace(advice, rules_version=None))
    except msgspec.DecodeError, CholewiseError:
        return "different", ("the stored record", "unreadable", None)
    identical = body.decode() == row.body
    differences = [] if identical else list(iter_differences(stored, msgspec.json.decode(body)))
    # Evaluations read these columns rather than the body.
    actions = [advice.status, *(part.action if part else None for part in (advice.next_step, advice.treatment))]
    if (columns := [row.status, row.next_step, row.treatment]) != actions:
        differences.append(("the recorded actions", columns, actions))
    if material := next((difference for difference in differences if not _PROSE_PATHS.fullmatch(difference[0])), None):
        return "different", material
    if earlier_rules:
        return "earlier_rules", None
    return "reworded" if differences else "identical" if identical else "within_rounding", None


def _recompute_inference(advisor: Advisor, case: Case) -> dict[str, object]:
    """Return the fields of the advice for `case` that do not depend on the guideline rules."""
    probabilities = advisor.compute_probabilities(case)
    return {"model": advisor.model_id, "policy_sha256": advisor.policy.sha256, "probabilities": probabilities}


def iter_differences(stored: Any, recomputed: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield the path and both values of each difference between two JSON values."""
    if isinstance(stored, dict) and isinstance(recomputed, dict):
        for key in stored | recomputed:
            yield from iter_differences(stored.get(key), recomputed.get(key), f"{path}.{key}".lstrip("."))
    elif isinstance(stored, list) and isinstance(recomputed, list) and len(stored) == len(recomputed):
        for index, pair in enumerate(zip(stored, recomputed, strict=True)):
            yield from iter_differences(*pair, f"{path}[{index}]")
    elif stored != recomputed and not (
        isinstance(stored, float) and isinstance(recomputed, float) and _is_close(stored, recomputed)
    ):
        yield path, stored, recomputed


def _is_close(stored: float, recomputed: float) -> bool:
    rounded = round_metric(stored) == stored and round_metric(recomputed) == recomputed
    return math.isclose(
        stored, recomputed, rel_tol=RELATIVE_TOLERANCE, abs_tol=ROUNDING_STEP * 1.001 if rounded else 1e-15
    )

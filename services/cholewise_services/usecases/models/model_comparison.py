"""Compare two models on each encounter's index advice and the shadow advice for the same inputs."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import msgspec
from msgspec import Struct

from cholewise_model.evaluation.results import Comparison, Estimate
from cholewise_model.evaluation.trial import Selection
from cholewise_model.recommendation import ModelId
from cholewise_services.fieldtest.records import Scope, read_record_batches, resolve_scope
from cholewise_store.repositories import advice_records, model_registry
from cholewise_store.transaction import Snapshot

SHIFT_THRESHOLD = 0.05  # a shift in a probability that a clinician would notice


class ActionChange(Struct, frozen=True):
    against: str  # what the other model advised
    model: str
    encounters: int


class ActionAgreement(Struct, frozen=True):
    same: int
    share: Estimate | None
    changes: list[ActionChange]  # most frequent first


class ProbabilityShift(Struct, frozen=True):
    """The probability under `model` minus the probability under `against`."""

    mean: float
    mean_absolute: float
    largest: float
    moved: int  # encounters in which it is more than five points either way


class PairedAccuracy(Struct, frozen=True):
    events: int
    auc: float | None
    brier: float | None
    paired: Comparison  # `model` minus `against`
    statements: list[str]


class ModelComparison(Struct, frozen=True):
    model: ModelId
    against: ModelId
    simulated: bool
    encounters: int
    statements: list[str]
    next_step: ActionAgreement
    treatment: ActionAgreement
    shifts: dict[str, ProbabilityShift]
    accuracy: dict[str, PairedAccuracy]  # only the diagnoses for which some outcome is known


class _AdviceBody(Struct, frozen=True, gc=False):
    probabilities: dict[str, float] = {}


class _ModelOutput(NamedTuple):
    next_step: str
    treatment: str
    probabilities: dict[str, float]


class _PairedOutputs(NamedTuple):
    model: _ModelOutput
    against: _ModelOutput
    outcomes: dict[str, bool]


_decode_body = msgspec.json.Decoder(_AdviceBody).decode


def compare_models(snapshot: Snapshot, model_id: int, against_id: int) -> ModelComparison:
    scope = resolve_scope(snapshot, Selection())
    pairs, simulated = list(_iter_pairs(snapshot, scope, model_id, against_id)), bool(scope.selection.simulated)
    statements = ["Simulated data: these figures say nothing about real patients."] if simulated else []
    if scope.simulated_left_out:
        statements.append(f"Simulated encounters are left out ({scope.simulated_left_out:,}), as there are real ones.")
    if not pairs:
        statements.append("The two models have not advised side by side. Run one in shadow while the other is active.")
    diseases = [name for pair in pairs[:1] for name in pair.model.probabilities if name in pair.against.probabilities]
    accuracy = {name: result for name in diseases if (result := _compute_accuracy(pairs, name))}
    if pairs and not accuracy:
        statements.append("No outcome is known, so this shows where the models differ and not which is right.")
    return ModelComparison(
        model_registry.get_identity(snapshot, model_id),
        model_registry.get_identity(snapshot, against_id),
        simulated,
        len(pairs),
        statements,
        _compute_agreement(Counter((pair.against.next_step, pair.model.next_step) for pair in pairs)),
        _compute_agreement(Counter((pair.against.treatment, pair.model.treatment) for pair in pairs)),
        {name: _compute_shift(pairs, name) for name in diseases},
        accuracy,
    )


def _iter_pairs(snapshot: Snapshot, scope: Scope, model_id: int, against_id: int) -> Iterator[_PairedOutputs]:
    """Yield both models' outputs for each index advice on which either one shadowed the other."""
    active_model_ids = {
        configuration.id: configuration.model_id
        for configuration in model_registry.list_configurations(snapshot)
        if {configuration.model_id, configuration.shadow_model_id} == {model_id, against_id}
    }
    for batch in read_record_batches(snapshot, scope) if active_model_ids else ():
        records = {record.advice_id: record for record, _, _ in batch if record.advice_id}
        for advice in advice_records.list_shadowed(snapshot, list(records)):
            if active_id := active_model_ids.get(advice.configuration_id):
                record, shadow_body = records[advice.id], _decode_body(advice.shadow_body)
                active = _ModelOutput(advice.next_step, advice.treatment, record.probabilities)
                shadow = _ModelOutput(advice.shadow_next_step, advice.shadow_treatment, shadow_body.probabilities)
                model, against = (active, shadow) if active_id == model_id else (shadow, active)
                yield _PairedOutputs(model, against, record.outcomes.diagnoses)


def _compute_agreement(counts: Counter[tuple[str, str]]) -> ActionAgreement:
    from cholewise_model.evaluation.intervals import estimate_proportion

    changes = [ActionChange(*actions, count) for actions, count in counts.most_common() if actions[0] != actions[1]]
    same = counts.total() - sum(change.encounters for change in changes)
    return ActionAgreement(same, estimate_proportion(same, counts.total()), changes)


def _compute_shift(pairs: list[_PairedOutputs], disease: str) -> ProbabilityShift:
    shifts = [pair.model.probabilities[disease] - pair.against.probabilities[disease] for pair in pairs]
    moved_count = sum(abs(shift) > SHIFT_THRESHOLD for shift in shifts)
    return ProbabilityShift(fmean(shifts), fmean(map(abs, shifts)), max(shifts, key=abs), moved_count)


def _compute_accuracy(pairs: list[_PairedOutputs], disease: str) -> PairedAccuracy | None:
    import numpy as np

    from cholewise_model.evaluation.performance import compare_models as compare
    from cholewise_model.evaluation.performance import compute_performance

    model_probabilities = np.array([pair.model.probabilities[disease] for pair in pairs])
    against_probabilities = np.array([pair.against.probabilities[disease] for pair in pairs])
    outcomes = np.array([pair.outcomes.get(disease) for pair in pairs], dtype=float)
    if (paired := compare(model_probabilities, against_probabilities, outcomes)) is None:
        return None
    performance = compute_performance(model_probabilities, outcomes)
    return PairedAccuracy(performance.events, performance.auc, performance.brier, paired, performance.statements)

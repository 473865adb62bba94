"""Evidence weights, and the summary of the leading diagnosis."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from cholewise_model.catalog.roles import TARGET_DISEASE
from cholewise_model.differential import Differential
from cholewise_model.evidence.case import Conflict
from cholewise_model.evidence.findings import get_display_definition, list_findings
from cholewise_model.evidence.values import Evidence, parse_bounds
from cholewise_model.formatting import (
    ALWAYS_UNMODELED_DISEASES,
    UNMODELED_DISEASES,
    format_cause,
    format_finding,
    format_list,
    format_percent,
    lowercase_label,
)
from cholewise_model.guidelines.estimates import Estimates
from cholewise_model.inference.engine import Engine, Floats, ObservedStates
from cholewise_model.inference.merged_states import MergedPosterior, MergedStates
from cholewise_model.inference.prediction import compute_without_each
from cholewise_model.recommendation import CauseProbability, Explanation

_MIN_REPORTED_RATIO = 1.2  # a likelihood ratio nearer to 1 is left out of the sentences
_MIN_MARGINAL_RATIO = 1.5
_MIN_REPORTED_PROBABILITY = 0.05
_MAX_LISTED = 3
_NEVER_UNKNOWN = ("gallbladder_absent", "lowest_temperature")  # assumed absent, and derived
_UNNAMED_CAUSES = ("nonspecific", "other")
_NO_DISCHARGE = " A low figure does not make discharge safe: the model cannot see {}."


class LikelihoodRatios(Struct, frozen=True, gc=False):
    """The ratios of the observed findings, strongest first."""

    target: dict[str, float]  # for the target disease, given the other findings
    leader: dict[str, float]  # for the leading named cause; empty in a network without a cause node


def _list_named_causes(differential: tuple[CauseProbability, ...]) -> list[CauseProbability]:
    return [entry for entry in differential if entry.cause not in _UNNAMED_CAUSES] or list(differential)


def _format_entry(entry: CauseProbability) -> str:
    return f"{lowercase_label(format_cause(entry.cause))}, at {format_percent(entry.probability)}"


def _compute_ratios(masses: Floats) -> list[list[float]]:
    """Return each finding's likelihood ratio given the others, as [disease, finding].

    `masses` is the result of `compute_without_each`, with a pair of columns (absent, present) for each disease.
    """
    masses += 1e-150
    odds = masses[:, 1::2] / masses[:, ::2]
    ratios = np.floor(np.minimum(np.maximum(odds[-1] / odds[:-1], 1e-3), 1e3) * 1e3 + 0.5) / 1e3
    rows: list[list[float]] = ratios.T.tolist()
    return rows


def _compute_marginal_ratios(engine: Engine, differential: Differential) -> dict[tuple[str, str | None], list[float]]:
    """Return the likelihood ratio of each (finding, state) on its own, for each of `differential.causes`."""
    weights = np.stack([differential.rows, 1 - differential.rows]) * engine.prior
    weights /= np.maximum(weights.sum(axis=2, keepdims=True), 1e-150)
    ratios: dict[tuple[str, str | None], list[float]] = {}
    for name, node in engine.network.nodes.items():
        with_cause, without_cause = np.einsum("sw,pcw->psc", engine.likelihood[name], weights) + 1e-150
        ratios |= zip([(name, state) for state in node.states], (with_cause / without_cause).tolist(), strict=True)
    return ratios


class Explainer:
    def __init__(self, merged: MergedStates) -> None:
        engine = merged.full_engine
        self._merged, self._network, differential = merged, engine.network, Differential(engine)
        self._has_causes = bool(engine.network.cause)
        target_rows = engine.likelihood[TARGET_DISEASE]
        self._events = {
            cause: np.vstack([target_rows, 1 - row, row])
            for cause, row in zip(differential.causes, differential.rows, strict=True)
        }
        self._cause_indices = {cause: index for index, cause in enumerate(differential.causes)}
        self._marginal_ratios = _compute_marginal_ratios(engine, differential) if self._has_causes else {}
        self._non_imaging_findings = [
            f.name for f in list_findings(engine.network) if f.kind != "imaging" and f.name not in _NEVER_UNKNOWN
        ]

    def compute_ratios(
        self,
        observed: ObservedStates,
        factors: Floats,
        posterior: MergedPosterior,
        differential: tuple[CauseProbability, ...],
    ) -> LikelihoodRatios:
        """Return the ratios of `observed`, whose rows `factors` gave `posterior` and `differential`."""
        leader = _list_named_causes(differential)[0].cause
        masses = compute_without_each(self._merged, observed.names, factors, self._events[leader], posterior)
        target_ratios, leader_ratios = _compute_ratios(masses)
        ranked = sorted([(r if r < 1 else 1 / r, n, r) for n, r in zip(observed.names, target_ratios, strict=True)])
        consistent = self._select_consistent_ratios(observed, leader, leader_ratios) if self._has_causes else {}
        return LikelihoodRatios({name: ratio for _, name, ratio in ranked}, consistent)

    def build_explanation(
        self,
        evidence: Mapping[str, Evidence],
        ratios: LikelihoodRatios,
        differential: tuple[CauseProbability, ...],
        estimates: Estimates,
        admitted: bool,
        conflicts: tuple[Conflict, ...],
    ) -> Explanation:
        """Return the explanation. Unless `admitted` is true, the summary ends with a caution against discharge."""
        weights = {name: ratio for name, ratio in ratios.target.items() if name in evidence}
        if self._has_causes:
            named = _list_named_causes(differential)
            summary = self._describe_differential(evidence, differential[0], named, ratios.leader)
            if all(entry.cause != TARGET_DISEASE for entry in named[:2]):
                summary += f" Cholecystitis is at {format_percent(estimates.cholecystitis)}."
        else:
            summary = self._describe_target(evidence, estimates, weights)
        if conflicts:
            labels = [lowercase_label(get_display_definition(self._network, item.name).label) for item in conflicts]
            summary += f" The feed and the bedside disagree on {format_list(labels)}."
        if not admitted:
            unseen = ALWAYS_UNMODELED_DISEASES if self._has_causes else UNMODELED_DISEASES
            summary += _NO_DISCHARGE.format(unseen)
        unknown = [
            name
            for name in self._non_imaging_findings
            if (item := evidence.get(name)) is None or (item.state is None and parse_bounds(item.value) is None)
        ]
        return Explanation(summary, weights, tuple(unknown), conflicts)

    def _select_consistent_ratios(self, observed: ObservedStates, cause: str, ratios: list[float]) -> dict[str, float]:
        """Return the marginal ratios for `cause`, strongest first, that the conditional `ratios` do not contradict.

        Conditional ratios alone mislead: a normal lipase would be the best evidence for cholecystitis once
        pancreatitis is its only rival.
        """
        index, rows = self._cause_indices[cause], []
        for name, state, conditional in zip(observed.names, observed.states, ratios, strict=True):
            marginals = self._marginal_ratios.get((name, state))
            ratio = marginals[index] if marginals else conditional
            if ratio >= _MIN_MARGINAL_RATIO and conditional >= 1:
                rows.append((1 / ratio, name, ratio))
            elif ratio <= 1 / _MIN_MARGINAL_RATIO and conditional <= 1:
                rows.append((ratio, name, ratio))
        return {name: ratio for _, name, ratio in sorted(rows)}

    def _describe_differential(
        self,
        evidence: Mapping[str, Evidence],
        first: CauseProbability,
        named: list[CauseProbability],
        ratios: dict[str, float],
    ) -> str:
        leader, *others = map(_format_entry, named[:2])
        summary = f"The likeliest cause is {leader}."
        if first is not named[0]:
            summary = f"No named disease leads. The likeliest of them is {leader}."
        summary += self._describe_findings(evidence, ratios)
        if others and named[1].probability >= _MIN_REPORTED_PROBABILITY:
            summary += f" Next is {others[0]}."
        return summary

    def _describe_target(self, evidence: Mapping[str, Evidence], estimates: Estimates, ratios: dict[str, float]) -> str:
        summary = f"The probability of cholecystitis is {format_percent(estimates.cholecystitis)}."
        summary += self._describe_findings(evidence, ratios)
        if estimates.alternative_probability >= _MIN_REPORTED_PROBABILITY:
            label = lowercase_label(self._network.nodes[estimates.alternative].label)
            percent = format_percent(estimates.alternative_probability)
            summary += f" The likeliest other named disease is {label}, at {percent}."
        return summary

    def _describe_findings(self, evidence: Mapping[str, Evidence], ratios: dict[str, float]) -> str:
        supporting = [name for name, ratio in ratios.items() if ratio >= _MIN_REPORTED_RATIO and name in evidence]
        opposing = [name for name, ratio in ratios.items() if ratio <= 1 / _MIN_REPORTED_RATIO and name in evidence]
        text = ""
        for prefix, names in ((" For it:", supporting), (" Against it:", opposing)):
            if names:
                phrases = [format_finding(self._network.nodes[n], evidence[n].value) for n in names[:_MAX_LISTED]]
                text += f"{prefix} {format_list(phrases)}."
        return text

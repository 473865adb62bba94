"""Decision trees, and the influence diagram unfolded as one (Tan 2016, chapter 3)."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cholewise_model.catalog import Treatment
from cholewise_model.decision.diagram import Diagram, Stage
from cholewise_model.decision.policy import TreatmentOutcome
from cholewise_model.formatting import ACTION_LABELS
from cholewise_model.inference.engine import Floats


class Branch(Struct, frozen=True, omit_defaults=True):
    """A node with the edge that leads to it. A decision lists its best option first."""

    label: str
    kind: Literal["decision", "chance", "outcome"]
    utility: float  # expected, under the optimal strategy from this node
    probability: float | None = None  # under a chance node
    branches: tuple[Branch, ...] = ()


def build_outcome_node(label: str, utility: float) -> Branch:
    return Branch(label, "outcome", utility)


def build_chance_node(label: str, branches: Iterable[tuple[float, Branch]]) -> Branch:
    weighted = list(branches)
    utility = sum(probability * branch.utility for probability, branch in weighted)
    children = tuple(replace(branch, probability=probability) for probability, branch in weighted)
    return Branch(label, "chance", utility, branches=children)


def build_decision_node(label: str, options: Iterable[Branch]) -> Branch:
    ranked = tuple(sorted(options, key=lambda option: -option.utility))
    return Branch(label, "decision", ranked[0].utility, branches=ranked)


def build_tree(diagram: Diagram, hidden: Floats, stage: Stage) -> Branch:
    """Return the tree of the permitted examinations, results and treatments. Utilities are QALYs, net of costs."""
    policy = diagram.policy
    conditions: dict[Treatment, list[tuple[Floats, str, float]]] = {}  # each one's hidden states, label and loss
    for column, treatment in enumerate(diagram.treatments):
        keys = np.array([policy.find_condition(treatment, diseases) for diseases in diagram.diseases])
        conditions[treatment] = [
            (1.0 * (keys == key), _format_outcome(key, outcome), float(diagram.losses[keys == key, column][0]))
            for key, outcome in policy.get_outcomes(treatment).items()
            if key in keys
        ]

    def build_subtree(hidden: Floats, stage: Stage, depth: int, label: str, cost: float) -> Branch:
        options = []
        for treatment in filter(stage.permits_treatment, diagram.treatments):
            leaves = [
                (min(1.0, float(hidden @ states)), build_outcome_node(text, -loss - cost))
                for states, text, loss in conditions[treatment]
            ]
            options.append(build_chance_node(ACTION_LABELS[treatment], leaves))
        for test in stage.remaining if depth else ():
            if stage.get_barring_rule(test):
                continue
            results, total_cost = [], cost + policy.compute_cost(test)
            for result in diagram.outcomes[test]:
                joint = hidden * result.likelihood
                if (probability := float(joint.sum())) > 0:
                    next_stage = stage.apply_result(test, result.shows_stones, result.shows_duct_disease)
                    subtree = build_subtree(joint / probability, next_stage, depth - 1, result.label, total_cost)
                    results.append((probability, subtree))
            options.append(build_chance_node(ACTION_LABELS[test], results))
        return build_decision_node(label, options)

    return build_subtree(hidden, stage, diagram.get_depth(stage), "Now", 0.0)


def _format_outcome(condition: str, outcome: TreatmentOutcome) -> str:
    diseases = condition.replace("without_", "no ").removeprefix("with_").replace("_", " ")
    return f"{diseases}: complications {outcome.complications.value:.0%}, recurrence {outcome.recurrence.value:.0%}"

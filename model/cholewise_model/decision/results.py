"""The hidden states of the influence diagram, and the grouped results of each examination."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cholewise_model.catalog.roles import get_finding_role
from cholewise_model.errors import InvalidFileError
from cholewise_model.formatting import format_finding
from cholewise_model.inference.engine import Engine, Floats, Posterior, expand_table
from cholewise_model.inference.merged_states import group_columns

MAX_EXTENDED_STATES = 200_000
MAX_UNGROUPED_RESULTS = 16
UNVALUED_ROLES = ("inflamed_pancreas", "other_disease", "incidental")  # no treatment in the policy depends on them
_DUCT_LABELS = {"duct_stone": "duct stone", "dilated_duct": "dilated duct"}  # in order of precedence
_SIGN_LABELS = ("", "one sign of inflammation", "two or more signs of inflammation")


class ExaminationResult(NamedTuple):
    """One result of an examination, or a group of results that the look-ahead does not tell apart."""

    label: str
    findings: dict[str, str]  # for a group, one of its members
    likelihood: Floats  # for each hidden state
    shows_stones: bool
    shows_duct_disease: bool


class HiddenStates:
    """The states given which all examinations are independent and every loss is known.

    Each joint state is extended by the intermediate nodes of the findings `names`, since two examinations can share
    one. Extended states with equal likelihoods and equal `attributes` ([attribute, joint state]) are then merged.
    """

    def __init__(self, engine: Engine, names: Sequence[str], attributes: Floats) -> None:
        network = engine.network
        parents = list(dict.fromkeys(filter(None, map(network.get_intermediate, names))))
        self._slices = [engine.intermediate_slices[parent] for parent in parents]
        shape = (*(len(network.nodes[parent].states) for parent in reversed(parents)), len(engine.joint_states))
        if math.prod(shape) > MAX_EXTENDED_STATES:
            raise InvalidFileError(f"The model's imaging depends on more than {MAX_EXTENDED_STATES:,} joint states.")
        coordinates = np.indices(shape).reshape(len(shape), -1)[::-1]  # the joint state, then each parent's state
        tables = {}
        for name in names:
            parent = network.get_intermediate(name)
            table = expand_table(network, name).T if parent else engine.likelihood[name]
            tables[name] = table[:, coordinates[1 + parents.index(parent) if parent else 0]]
        self._indices, samples = group_columns(np.vstack([attributes[:, coordinates[0]], *tables.values()]))
        self.joint_indices = coordinates[0, samples]  # one joint state for each hidden state
        self.likelihood: dict[str, Floats] = {name: table[:, samples] for name, table in tables.items()}

    def marginalize_posterior(self, posterior: Posterior) -> Floats:
        """Return the probability of each hidden state."""
        extended = posterior.joint[None]
        for states in self._slices:
            extended = (posterior.conditional[states, None] * extended).reshape(-1, len(posterior.joint))
        sums: Any = np.bincount(self._indices, extended.ravel())
        return sums  # type: ignore[no-any-return]


def list_results(engine: Engine, hidden: HiddenStates, names: Sequence[str]) -> list[ExaminationResult]:
    """Return the results of the examination whose findings are `names`, with the negative result first.

    A duct stone, and then a dilated duct, each make one group, whatever else is seen. If `names` have more than
    MAX_UNGROUPED_RESULTS joint results, the others are grouped by stones and by the number of signs of inflammation.
    """
    nodes = engine.network.nodes
    is_grouped = math.prod(len(nodes[name].states) for name in names) > MAX_UNGROUPED_RESULTS

    def describe_result(findings: dict[str, str]) -> tuple[str, bool, bool]:
        abnormal = {name: get_finding_role(name) for name, state in findings.items() if state != nodes[name].states[0]}
        roles = list(abnormal.values())
        if duct_label := next((label for role, label in _DUCT_LABELS.items() if role in roles), None):
            return duct_label, False, True
        stone_count = roles.count("gallbladder_stones")
        if is_grouped:
            phrases = ["stones" if stone_count else "", _SIGN_LABELS[min(len(roles) - stone_count, 2)]]
        else:
            phrases = [format_finding(nodes[name], findings[name]) for name in abnormal]
        label = ", ".join(filter(None, phrases)).replace(" on ultrasound", "").replace("sonographic ", "")
        return label or "negative", stone_count > 0, False

    # A group and one more finding determine the next group, so the joint results are never enumerated.
    results = [ExaminationResult("negative", {}, np.ones(len(hidden.joint_indices)), False, False)]
    for name in names:
        groups: dict[str, ExaminationResult] = {}
        for result in results:
            for state, row in zip(nodes[name].states, hidden.likelihood[name], strict=True):
                findings, likelihood = result.findings | {name: state}, result.likelihood * row
                label, stones, duct = describe_result(findings)
                if group := groups.get(label):
                    findings, likelihood = group.findings, group.likelihood + likelihood
                groups[label] = ExaminationResult(label, findings, likelihood, stones, duct)
        results = list(groups.values())
    return sorted(results, key=lambda result: result.shows_duct_disease)

"""Learn parameters from incomplete cases by EM, with the current model as the prior.

pgmpy's EM drops every row with a missing cell and does not support noisy-MAX, so this uses `Engine`.
"""

import dataclasses
import hashlib
import math
import re
from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cholewise_model.errors import CholewiseError
from cholewise_model.inference.engine import UNKNOWN, Engine, Floats, States, compile_network
from cholewise_model.inference.network import Network, Node
from cholewise_model.learning.acceleration import Rows, find_fixed_point
from cholewise_model.learning.expected_counts import CasePatterns, compute_expected_counts
from cholewise_model.learning.node_rows import get_rows, index_table_rows, replace_rows
from cholewise_model.learning.noisy_max import fit_causes
from cholewise_model.tabular.case_table import CaseTable

PRIOR_CASES = 20.0  # equivalent sample size of each row of the prior
MAX_ITERATIONS = 300
TOLERANCE = 2e-5  # convergence limit on the largest change of a probability
CAUSE_STEPS = 8  # noisy-MAX steps between passes over the cases, which cost far more
MIN_ONE_SIDED_COUNT = 20  # present cells, and unknown cells, at which a column without `absent` is rejected


class Fit(Struct, frozen=True):
    network: Network
    used: int
    impossible: list[int]  # indices of the cases that have probability zero
    iterations: int
    converged: bool
    log_likelihood_before: float  # per case, on the cases that were learned from
    log_likelihood_after: float


def learn_from_table(
    network: Network,
    table: CaseTable,
    *,
    prior_cases: float = PRIOR_CASES,
    version: str | None = None,
    keep_priors: bool = False,
) -> Fit:
    return learn_parameters(
        network,
        table.encode_states(network),
        f"{'simulated cases' if table.simulated else 'cases'} of table {table.sha256[:12]}",
        censored=table.encode_censored(network),
        prior_cases=prior_cases,
        version=version,
        keep_priors=keep_priors,
    )


def was_trained_on(network: Network, table: CaseTable) -> bool:
    """Return whether the origin of any node names the digest of `table`."""
    return any(table.sha256[:12] in node.origin for node in network.nodes.values())


def describe_fit(fit: Fit, table: CaseTable) -> list[str]:
    """Return the caveats of a `fit` to all of `table`."""
    statements = table.statements
    if probable := table.find_probable_cases():
        statements.append(f"Findings read as probable count as unknown; cases with one: {len(probable):,}.")
    if fit.impossible:
        rows = ", ".join(str(table.rows[case]) for case in fit.impossible[:10])
        statements.append(
            f"Left out as impossible in this model, such as a symptom with every cause absent: {len(fit.impossible):,} "
            f"of the cases, starting with row {rows}."
        )
    if not fit.converged:
        statements.append(f"Still moving after {fit.iterations} iterations: the cases leave some parameters open.")
    return statements


def learn_parameters(
    network: Network,
    states: States,
    source: str = "cases",
    *,
    censored: States | None = None,
    prior_cases: float = PRIOR_CASES,
    version: str | None = None,
    keep_priors: bool = False,
) -> Fit:
    """Return a new version of `network` fitted to `states`, with cells missing at random. Origins cite `source`.

    `censored` is the result of `CaseTable.encode_censored`. A probability of 0 or 1 never changes. `keep_priors`
    leaves the demographics, the cause and the diseases unchanged, for cases that were selected by diagnosis.
    """
    if not 0 < prior_cases < math.inf:
        raise CholewiseError("The prior must weigh more than 0 cases.")
    censored = np.zeros_like(states) if censored is None else censored
    _reject_one_sided_columns(network, states)
    before = compile_network(network).log_likelihood(states)
    usable = np.isfinite(before) & ((states != UNKNOWN) | (censored > 0)).any(axis=1)
    if not usable.any():
        raise CholewiseError("There is nothing to learn from: no case has a finding that the model can account for.")
    states, censored = states[usable], censored[usable]
    patterns = CasePatterns(network, states, censored)
    priors = {
        name: get_rows(node)
        for name, node in network.nodes.items()
        if not (keep_priors and (node.kind in ("demographic", "cause", "disease") or not node.parents))
    }

    def compute_em_step(rows: Rows) -> Rows:
        nodes = {**network.nodes, **{name: replace_rows(network.nodes[name], rows[name]) for name in rows}}
        engine = Engine(dataclasses.replace(network, nodes=nodes))  # its digest is stale, so bypass the cache
        counts = compute_expected_counts(engine, patterns)
        return {name: _maximize_node(engine, name, counts[name], prior_cases * priors[name]) for name in rows}

    rows, iterations, converged = find_fixed_point(compute_em_step, priors, TOLERANCE, MAX_ITERATIONS)
    recorded = dict(zip(network.nodes, ((states != UNKNOWN) | (censored > 0)).sum(axis=0).tolist(), strict=True))
    learned = {
        name: replace(
            replace_rows(node, map(_round_row, rows[name])),
            origin=f"learned from {len(states):,} {source} ({recorded[name]:,} record it), "
            f"with a prior worth {prior_cases:g} cases a row from: {node.origin}",
            frequency=(),
            frequency_from=(),
        )
        for name, node in network.nodes.items()
        if name in rows and abs(rows[name] - priors[name]).max() > 1e-6
    }
    result = network.changed(
        learned,
        version=version or _derive_next_version(network, learned),
        description=f"Learned from {len(states):,} {source}, starting from {network.name} version {network.version} "
        f"(SHA-256 {network.sha256[:12]}). Not clinically validated.",
    )
    means = float(before[usable].mean()), float(compile_network(result).log_likelihood(states).mean())
    impossible = np.flatnonzero(np.isinf(before)).tolist()
    return Fit(result, len(states), impossible, iterations, converged, *means)


def _reject_one_sided_columns(network: Network, states: States) -> None:
    """Raise if a column has only present and unknown cells: it is not missing at random, and would fit to 100%."""
    for (name, node), column in zip(network.nodes.items(), states.T, strict=True):
        present_count, unknown_count = (column == 1).sum(), (column == UNKNOWN).sum()
        if network.cause and node.kind == "disease":  # a known cause explains why the cell is empty
            unknown_count = ((column == UNKNOWN) & (states[:, [*network.nodes].index(network.cause)] == UNKNOWN)).sum()
        never_absent = node.states[0] == "absent" and np.isin(column, (1, UNKNOWN)).all()
        if never_absent and min(present_count, unknown_count) >= MIN_ONE_SIDED_COUNT:
            raise CholewiseError(
                f"{name} is present in {present_count:,} cases and never absent. An empty cell means unknown, so write "
                "absent wherever it is known to be."
            )


def _maximize_node(engine: Engine, name: str, counts: Floats, prior: Floats) -> Floats:
    node = engine.network.nodes[name]
    if engine.network.get_intermediate(name):
        combination: States = np.arange(len(counts))
        parents = combination[:, None]
    else:
        combination = index_table_rows(engine, name)
        parents = engine.joint_states[:, [engine.core.index(parent) for parent in node.parents]]
    counts = np.array([np.bincount(combination, column, len(node.table)) for column in counts.T], dtype=float).T
    if node.table:
        table: Floats = (counts + prior) / (counts + prior).sum(axis=1, keepdims=True)
        return table
    active = np.ones((len(counts), len(prior)))
    active[combination, : len(node.parents)] = parents
    return fit_causes(counts, active, get_rows(node), prior, CAUSE_STEPS)


def _round_row(row: Floats) -> Floats:
    """Round `row` to four significant digits, so that the file is readable and no small probability becomes zero."""
    rounded = np.array([float(f"{p:.4g}") for p in row])
    rounded[row.argmax()] = round(1 - np.delete(rounded, row.argmax()).sum(), 12)
    return rounded


def _derive_next_version(network: Network, learned: Mapping[str, Node]) -> str:
    """Return the next version number, with a hash suffix that distinguishes models learned from one parent."""
    number = re.match(r"\d{1,9}", network.version)
    digest = hashlib.sha256(f"{network.sha256} {learned}".encode()).hexdigest()
    return f"{int(number[0]) + 1 if number else 2}-{digest[:6]}"

"""A pyAgrum oracle for tests and benchmarks, with an independent brute-force expansion of noisy-MAX."""

import itertools
import json
import math
import warnings
from pathlib import Path

import numpy as np

with warnings.catch_warnings():
    # SWIG warns while the extension loads, and a warning raised as an error there crashes the interpreter.
    warnings.simplefilter("ignore")
    import pyagrum as gum

from cholewise_model.evidence.findings import resolve_finding
from cholewise_model.evidence.values import get_belief

REFERENCE = [json.loads(line) for line in (Path(__file__).parent / "reference-cases.jsonl").read_text().splitlines()]
PAPER = {case["id"].removeprefix("paper-"): case["findings"] for case in REFERENCE if case["id"].startswith("paper-")}


def expand_table(network, name):
    node = network.nodes[name]
    if node.table:
        return np.array(node.table)
    rows = []
    for present in itertools.product((0, 1), repeat=len(node.parents)):
        causes = [*itertools.compress(node.noisy_max, present), *([node.leak] if node.leak else [])]
        row = [0.0] * len(node.states)
        for produced in itertools.product(range(len(row)), repeat=len(causes)):
            row[max(produced, default=0)] += math.prod(c[s] for c, s in zip(causes, produced, strict=True))
        rows.append(row)
    return np.array(rows)


def build_variable(name, states):
    return gum.LabelizedVariable(name, name, [str(state) for state in states])


def fill_table(graph, child, parents, values, tensor):
    """Add arcs from `parents` to `child` and fill its table. `values` vary fastest over the last parent."""
    for parent in reversed(parents):
        graph.addArc(parent, child)
    tensor(child).fillWith(np.ravel(values).astype(float).tolist())


def build_bayes_net(network):
    net = gum.BayesNet(network.name)
    for name, node in network.nodes.items():
        net.add(build_variable(name, node.states))
    for name, node in network.nodes.items():
        fill_table(net, name, node.parents, expand_table(network, name), net.cpt)
    return net


class PyAgrumOracle:
    """One pyAgrum junction-tree engine, reused between cases, with only the diseases as targets."""

    def __init__(self, network):
        self.network, self.net = network, build_bayes_net(network)
        self.engine = gum.LazyPropagation(self.net)
        self.engine.setNumberOfThreads(1)
        self.priors = {name: self.engine.posterior(name).tolist() for name in network.nodes}
        self.engine.setTargets(set(network.diseases))

    def convert_evidence(self, findings):
        """Convert `findings` to pyAgrum evidence. Benchmarks call this outside the timed section."""
        evidence = {}
        for name, value in findings.items():
            item = resolve_finding(self.network, name, value)
            if name not in self.network.nodes:
                continue
            states, priors = self.network.nodes[name].states, self.priors[name]
            if belief := get_belief(item):
                unstated_prior = sum(p for state, p in zip(states, priors, strict=True) if state not in belief)
                evidence[name] = [
                    belief[state] / p if state in belief else (1 - sum(belief.values())) / unstated_prior
                    for state, p in zip(states, priors, strict=True)
                ]
            elif item.state:
                evidence[name] = states.index(item.state)
        return evidence

    def compute_posteriors(self, evidence):
        self.engine.setEvidence(evidence)
        self.engine.makeInference()
        return {name: self.engine.posterior(name)[1] for name in self.network.diseases}

    def compute_joint_posterior(self, findings):
        engine = gum.LazyPropagation(self.net)
        engine.setEvidence(self.convert_evidence(findings))
        joint = engine.jointPosterior({"gallstones", "cholecystitis"})
        return np.array([[joint[{"gallstones": g, "cholecystitis": c}] for c in (0, 1)] for g in (0, 1)])


EXAMINATION_FINDINGS = {
    "ultrasound": ("us_gallstones", "us_murphy", "us_thick_wall"),
    "hida": ("hida",),
    "ct": ("ct_gallstones",),
}
FORBIDDEN = -10.0


def compute_expected_utility(oracle, policy, findings, first=None):
    """Solve the influence diagram with pyAgrum: up to three examinations in any order, then a treatment.

    A choice that the rules forbid has the utility FORBIDDEN. `first` forces the first examination.
    """
    network, parameters = oracle.network, policy.parameters
    tests = [
        t
        for t, names in EXAMINATION_FINDINGS.items()
        if parameters.examinations[t].available and not findings.keys() & set(names)
    ]
    choices, treatments = ["none", *tests], [t for t in parameters.treatments if policy.is_available(t) and t != "ercp"]
    imaged = any(findings.get(name) == "present" for names in EXAMINATION_FINDINGS.values() for name in names)
    stones = "present" in (findings.get("us_gallstones"), findings.get("ct_gallstones"))
    diagram = gum.InfluenceDiagram()

    def add_chance_node(name, size, parents, values):
        diagram.addChanceNode(build_variable(name, range(size)))
        fill_table(diagram, name, parents, values, diagram.cpt)

    def add_utility_node(name, parents, values):
        diagram.addUtilityNode(gum.LabelizedVariable(name, name, 1))
        fill_table(diagram, name, parents, values, diagram.utility)

    def add_decision_node(name, options, observed):
        diagram.addDecisionNode(build_variable(name, options))
        for parent in observed:
            diagram.addArc(parent, name)

    def build_result_row(test, state):
        """Return the distribution of results of `test`, padded to eight; stones are the high bit."""
        row = np.ones(1)
        for name in EXAMINATION_FINDINGS.get(test, ()):
            row = np.outer(row, expand_table(network, name)[state[network.nodes[name].parents[0]]]).ravel()
        return np.pad(row, (0, 8 - len(row)))

    def compute_step_utility(earlier, test):
        """Return the utility of ordering `test`. `earlier` alternates examinations and their results."""
        done = earlier[::2]
        stones_seen = stones or any(t == "ultrasound" and r >= 4 for t, r in zip(done, earlier[1::2], strict=True))
        if first and not earlier:
            return -policy.compute_cost(test) if test == first else FORBIDDEN
        if test == "none":
            return 0.0
        before_ultrasound = test != "ultrasound" and "ultrasound" in tests and "ultrasound" not in done
        return (
            FORBIDDEN
            if test in done or "none" in done or before_ultrasound or (test == "ct" and stones_seen)
            else -policy.compute_cost(test)
        )

    joint = oracle.compute_joint_posterior(findings)
    add_chance_node("gallstones", 2, [], joint.sum(axis=1))
    add_chance_node("cholecystitis", 2, ["gallstones"], joint / joint.sum(axis=1, keepdims=True))
    history, domains = [], []
    states = [{"gallstones": g, "cholecystitis": c} for g in (0, 1) for c in (0, 1)]
    for step in range(len(tests)):
        test, result = f"test{step}", f"result{step}"
        add_decision_node(test, choices, history)
        costs = [compute_step_utility(earlier, t) for earlier in itertools.product(*domains) for t in choices]
        add_utility_node(f"cost{step}", [*history, test], costs)
        add_chance_node(
            result, 8, [test, "gallstones", "cholecystitis"], [build_result_row(t, s) for t in choices for s in states]
        )
        history, domains = [*history, test, result], [*domains, choices, range(8)]

    add_decision_node("treatment", treatments, history)
    if not imaged:
        add_utility_node(
            "unimaged",
            ["test0", "treatment"],
            [FORBIDDEN * (c == "none" and t != "observe") for c in choices for t in treatments],
        )
    outcomes = [policy.get_outcome(t, diseases) for t in treatments for diseases in ((), ("cholecystitis",))]
    add_utility_node("qalys", ["treatment", "cholecystitis"], [-outcome.qalys_lost.value for outcome in outcomes])
    for event, risks in (
        ("complication", [outcome.complications.value for outcome in outcomes]),
        ("recurrence", [outcome.recurrence.value for outcome in outcomes]),
    ):
        add_chance_node(event, 2, ["treatment", "cholecystitis"], [(1 - risk, risk) for risk in risks])
        add_utility_node(f"{event}_loss", [event], [0, -getattr(parameters.aversions, event).value])
    solver = gum.ShaferShenoyLIMIDInference(diagram)
    solver.makeInference()
    return solver.MEU()["mean"]

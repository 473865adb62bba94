"""Measure a network's diagnostic accuracy on a JSONL file of cases: `python -m tools.score_cases CASES.jsonl`.

Each line has `age`, `sex`, `findings`, `diagnosis` (a primary cause) and `also` (further diagnoses). The first
diagnosis is right if the most probable cause is any of them. The output is Markdown, with 95% intervals.
"""

import argparse
from pathlib import Path

import msgspec
import numpy as np

from cholewise_model import catalog, compile_network, load_network
from cholewise_model.evaluation.discrimination import estimate_auc
from cholewise_model.evaluation.intervals import estimate_wilson
from cholewise_model.inference.engine import UNKNOWN
from cholewise_model.inference.network import DEFAULT_MODEL
from cholewise_model.learning.parameters import learn_parameters

DISEASES = ("cholecystitis", "choledocholithiasis", "cholangitis", "pancreatitis")
PANCREATITIS_CAUSES = {"gallstone_pancreatitis", "pancreatitis_other"}
STAGES = ("before imaging", "after imaging")
FINDING_COUNTS = {"all": range(1000), "0 to 4": range(5), "5 to 9": range(5, 10), "10 or more": range(10, 1000)}
FOLD_COUNT = 5


class PublishedCase(msgspec.Struct):
    age: float
    sex: str
    findings: dict[str, str | float]
    diagnosis: str
    also: list[str] = []

    def get_diagnoses(self):
        diagnoses = {self.diagnosis, *self.also}
        return diagnoses | ({"pancreatitis"} if diagnoses & PANCREATITIS_CAUSES else set())

    def get_findings(self, stage):
        return {"age": self.age, "sex": self.sex} | {
            name: value
            for name, value in self.findings.items()
            if stage == "after imaging" or catalog.FINDINGS[name].kind != "imaging"
        }


def read_cases(path):
    return msgspec.json.Decoder(PublishedCase).decode_lines(path.read_text("utf-8-sig"))


def predict_case(network, case, stage):
    """Return the most probable cause (None if `network` has no node of causes) and each disease's probability."""
    engine = compile_network(network)
    posterior = engine.compute_posterior(case.get_findings(stage))
    differential = engine.marginalize_node(posterior, network.cause) if network.cause else {}
    return max(differential, key=differential.get, default=None), engine.marginalize_diseases(posterior.joint)


def learn_likelihoods(network, cases):
    """Return `network` with its likelihoods learned from `cases`, whose class counts are quotas and not priors."""
    engine = compile_network(network)
    states = engine.encode(
        {name: value for name, value in case.get_findings("after imaging").items() if value != "probable"}
        | ({network.cause: case.diagnosis} if network.cause else {})
        | {name: "present" if name in case.get_diagnoses() else "absent" for name in DISEASES if name in network.nodes}
        for case in cases
    )
    # Reports omit negatives, so a present-or-absent finding is not missing at random. Only numbers are learned from.
    states[:, [name not in engine.core and not node.measure for name, node in network.nodes.items()]] = UNKNOWN
    return learn_parameters(network, states, keep_priors=True).network


def learn_fold_networks(network, cases, fold_count=FOLD_COUNT, seed=0):
    """Return, for each of `cases`, the network learned without its fold. Folds are stratified by diagnosis."""
    order = np.lexsort([np.random.default_rng(seed).random(len(cases)), [case.diagnosis for case in cases]])
    folds = order.argsort() % fold_count
    networks = [
        learn_likelihoods(network, [case for case, fold in zip(cases, folds, strict=True) if fold != held_out])
        for held_out in range(fold_count)
    ]
    return [networks[fold] for fold in folds]


def score_cases(networks, cases, stage):
    """Return the count of right first diagnoses (or None) and each measurable AUC, with a network for each case."""
    causes, probabilities = zip(*map(predict_case, networks, cases, [stage] * len(cases), strict=True), strict=True)
    aucs = {}
    for disease in DISEASES:
        events = np.array([disease in case.get_diagnoses() for case in cases])
        if disease in probabilities[0] and 0 < events.sum() < len(cases):
            aucs[disease] = estimate_auc(np.array([row[disease] for row in probabilities]).round(13), events)
    correct_count = sum(cause in case.get_diagnoses() for cause, case in zip(causes, cases, strict=True))
    return correct_count if causes[0] else None, aucs


def format_estimate(estimate, digits):
    if estimate is None:
        return "n/a"
    interval = " ({:.2f}–{:.2f})".format(*estimate.ci) if estimate.ci else ""
    return f"{estimate.value:.{digits}f}{interval}"


def format_table(networks, cases):
    """Return the figures at each stage, for all `cases` and by the number of findings that a case has in all."""
    headings = ["Stage", "Findings", "First diagnosis right", *(catalog.DISEASES[name].label for name in DISEASES)]
    rows = [headings, ["---"] * len(headings)]
    for stage in STAGES:
        for label, counts in FINDING_COUNTS.items():
            if indices := [index for index, case in enumerate(cases) if len(case.findings) in counts]:
                correct_count, aucs = score_cases([networks[i] for i in indices], [cases[i] for i in indices], stage)
                accuracy = "n/a"
                if correct_count is not None:
                    estimate = estimate_wilson(correct_count, len(indices))
                    accuracy = f"{correct_count} of {len(indices)}: {format_estimate(estimate, 2)}"
                rows.append([stage, label, accuracy, *(format_estimate(aucs.get(name), 3) for name in DISEASES)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a packaged model's name or a model file")
    parser.add_argument("--folds", type=int, default=FOLD_COUNT, choices=[0, *range(2, 21)], help="0 skips learning")
    parser.add_argument("--seed", type=int, default=0, help="of the assignment to folds")
    arguments = parser.parse_args()
    network, cases = load_network(arguments.model), read_cases(arguments.cases)
    print(f"{network.name} {network.version}, unchanged. The disease columns are AUCs.\n")
    print(format_table([network] * len(cases), cases))
    if arguments.folds:
        print(f"\nLikelihoods learned and cross-validated in {arguments.folds} folds, with priors unchanged.\n")
        print(format_table(learn_fold_networks(network, cases, arguments.folds, arguments.seed), cases))


if __name__ == "__main__":
    main()

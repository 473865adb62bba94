"""Rebuild the reconstructed noisy-MAX parameters of the packaged model from the frequencies stored beside them.

    python tools/fit_findings.py           # report how far the file is from a fresh fit; exit 1 if it has drifted
    python tools/fit_findings.py --write   # put the fresh fit in the file

The paper does not print these parameters. They are a least-squares compromise between each finding's frequency in
each disease, bounds on the likelihood ratios of single findings for cholecystitis, and the paper's worked case. That
the model matches the worked case is therefore a fit, not a validation.
"""

import argparse
import re
import sys

import numpy as np
from scipy.optimize import least_squares
from scipy.special import logit

from cholewise_model.inference.engine import Engine, Floats, compute_noisy_max
from cholewise_model.inference.network import PAPER_MODEL, Network, get_packaged_path, load_network, parse_network

# Bounds on (LR+, LR-) for cholecystitis. The first seven follow Trowbridge 2003; the last three are model estimates.
RATIOS = {
    "anorexia": ((1.1, 1.7), (0.5, 0.9)),
    "vomiting": ((1.1, 2.1), (0.3, 0.9)),
    "temperature": ((1, 2.3), (0.8, 1)),
    "guarding": ((1.1, 2.8), (0.5, 1)),
    "rebound_tenderness": ((0.6, 1.7), (0.8, 1.4)),
    "wbc": ((1.2, 1.9), (0, 9)),
    "rigidity": ((0.5, 2.3), (0.9, 1.2)),
    "diarrhea": ((0.5, 1.2), (0.9, 1.2)),
    "obstipation": ((0.5, 2), (0.9, 1.2)),
    "similar_prior_symptoms": ((1, 3.3), (0.4, 1)),
}
MARGIN = 0.02  # tightens each bound, since the penalty is zero at the bound

# The paper's patient, stage by stage: a state's index, or the stated probability of an uncertain finding.
WORKED_CASE: dict[str, dict[str, float]] = {
    "history": {
        "age": 1,
        "sex": 1,
        "anorexia": 1,
        "vomiting": 0,
        "diarrhea": 0,
        "obstipation": 0,
        "similar_prior_symptoms": 0,
    },
    "examination": {
        "guarding": 1,
        "rigidity": 0,
        "rebound_tenderness": 0,
        "abnormal_bowel_sounds": 0.2,
        "temperature": 1,
    },
    "laboratory": {"wbc": 1},
    "imaging": {"us_gallstones": 1, "us_murphy": 1, "us_thick_wall": 0.7},
}
# The paper's results for this patient: stage, disease, lowest and highest probability, weight.
TARGETS = (
    ("laboratory", "cholecystitis", 0.083, 0.083, 1),
    ("laboratory", "appendicitis", 0.12, 0.12, 1),
    ("laboratory", "small_bowel_obstruction", 0.09, 0.09, 1),
    ("laboratory", "gastroenteritis", 0, 0.007, 2),
    ("imaging", "cholecystitis", 0.81, 0.81, 1),
    ("imaging", "small_bowel_obstruction", 0.03, 0.03, 1),
    ("imaging", "appendicitis", 0, 0.033, 3),
    ("history", "appendicitis", 0.079, 1, 1),
    ("examination", "appendicitis", 0, 0.105, 1),
)
WEIGHT_OF_STEP, WEIGHT_OF_FREQUENCY, WEIGHT_OF_CASE, WEIGHT_OF_RATIO = 0.5, 4, 600, 40
TOLERANCE = 0.002  # two units of the last decimal, since the optimum varies slightly between machines


def compute_excess(value: float, low: float, high: float) -> float:
    return value - min(max(value, low), high)


class FitProblem:
    """The least-squares problem. Each unknown is a log factor on a frequency; the white count has three bands."""

    def __init__(self, network: Network) -> None:
        self.engine = engine = Engine(network)
        self.frequency = {name: np.array(node.frequency) for name, node in network.nodes.items() if node.frequency}
        causes = network.nodes["anorexia"].parents
        self.causes = engine.joint_states[:, [engine.core.index(cause) for cause in causes]]
        self.weights_if_present, self.weights_if_absent = (
            w / w.sum(axis=1, keepdims=True) for w in (engine.prior * self.causes.T, engine.prior * (1 - self.causes.T))
        )
        self.cholecystitis = causes.index("cholecystitis")
        self.size = sum(rows.size for rows in self.frequency.values())

    def compute_strengths(self, step: Floats) -> dict[str, Floats]:
        strengths, start = {}, 0
        for name, rows in self.frequency.items():
            scaled = rows * np.exp(step[start : start + rows.size].reshape(rows.shape))
            strengths[name], start = scaled / scaled.sum(axis=1, keepdims=True), start + rows.size
        return strengths

    def compute_case_residuals(self, likelihood: dict[str, Floats]) -> list[float]:
        joint, probabilities = self.engine.prior, {}
        for stage, findings in WORKED_CASE.items():
            for name, observation in findings.items():
                rows = likelihood[name]
                joint = joint * (
                    rows[observation]
                    if isinstance(observation, int)
                    else np.array([1 - observation, observation]) / (rows @ self.engine.prior) @ rows
                )
            probabilities[stage] = dict(
                zip(self.engine.diseases, self.engine.present @ joint / joint.sum(), strict=True)
            )
        return [
            weight * compute_excess(probabilities[stage][name], low, high) for stage, name, low, high, weight in TARGETS
        ]

    def compute_ratio_residuals(self, likelihood: dict[str, Floats]) -> list[float]:
        residuals = []
        for name, bounds in RATIOS.items():
            normal_if_present, normal_if_absent = (
                group[self.cholecystitis] @ likelihood[name][0]
                for group in (self.weights_if_present, self.weights_if_absent)
            )
            for ratio, (low, high) in zip(
                ((1 - normal_if_present) / (1 - normal_if_absent), normal_if_present / normal_if_absent),
                bounds,
                strict=True,
            ):
                residuals.append(compute_excess(ratio, low * (1 + MARGIN), high * (1 - MARGIN)))
        return residuals

    def compute_residuals(self, step: Floats) -> Floats:
        fitted = {name: compute_noisy_max(rows, self.causes).T for name, rows in self.compute_strengths(step).items()}
        likelihood = self.engine.likelihood | fitted
        frequencies = [
            (
                (logit(self.weights_if_present @ fitted[name].T) - logit(f)) * np.sqrt(np.maximum(f * (1 - f), 0.05))
            ).ravel()
            for name, f in self.frequency.items()
        ]
        return np.concatenate(
            [
                WEIGHT_OF_STEP * step,
                WEIGHT_OF_FREQUENCY * np.concatenate(frequencies),
                WEIGHT_OF_CASE * np.array(self.compute_case_residuals(likelihood)),
                WEIGHT_OF_RATIO * np.array(self.compute_ratio_residuals(likelihood)),
            ]
        )


def fit_parameters(network: Network) -> dict[str, Floats]:
    problem, fitted = FitProblem(network), {}
    for name, exact in problem.compute_strengths(
        least_squares(problem.compute_residuals, np.zeros(problem.size)).x
    ).items():
        rows = exact.round(3)
        rows[:, 0] = (1 - rows[:, 1:].sum(axis=1)).round(3)
        fitted[name] = np.insert(rows, 1, 0, axis=1) if name == "wbc" else rows  # its leak alone splits "not raised"
    return fitted


def rewrite_model_text(network: Network, fitted: dict[str, Floats]) -> str:
    """Return the text of `network` with only the `fitted` rows replaced, preserving its comments."""
    text = network.text
    for name, rows in fitted.items():
        pairs = zip(network.nodes[name].parents, rows.tolist(), strict=True)
        lines = "".join(f"      {cause}: {row}\n" for cause, row in pairs)
        text = re.sub(rf"(\n  {name}:\n(?:    .*\n)*?    noisy_max:\n)(?:      .*\n)+", rf"\g<1>{lines}", text, count=1)
    return parse_network(text).text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--write", action="store_true", help="update the packaged model file")
    write, network = parser.parse_args().write, load_network()
    fitted = fit_parameters(network)
    max_difference = max(abs(rows - network.nodes[name].noisy_max).max() for name, rows in fitted.items())
    print(f"The largest difference between the file and a fresh fit is {max_difference:.3f}.")
    if write:
        get_packaged_path(PAPER_MODEL).write_text(rewrite_model_text(network, fitted), encoding="utf-8")
        print(f"Wrote {PAPER_MODEL}.yaml. If anything changed, raise its version.")
    return int(max_difference > TOLERANCE and not write)


if __name__ == "__main__":
    sys.exit(main())

"""Recompute the results of Haddawy, Kahn and Butarbutar (1994) from the packaged model."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from cholewise_model.analysis.cohort import enumerate_presentations
from cholewise_model.catalog import Examination
from cholewise_model.inference.engine import Floats, compile_network
from cholewise_model.inference.network import Network, load_network
from cholewise_model.ranking import MEASURES, Ranking

# Section III C: the findings added at each stage.
WORKED_CASE: dict[str, dict[str, object]] = {
    "No findings": {},
    "History": {"age": 41, "sex": "female", "anorexia": "present"}
    | dict.fromkeys(("vomiting", "diarrhea", "obstipation", "similar_prior_symptoms"), "absent"),
    "Examination": {
        "guarding": "present",
        "rigidity": "absent",
        "rebound_tenderness": "absent",
        "abnormal_bowel_sounds": {"present": 0.2},
        "temperature": 38.6,
    },
    "White count": {"wbc": 12.6},
    "Ultrasound": {"us_gallstones": "present", "us_thick_wall": "probable", "us_murphy": "present"},
}
Basis = Literal["independent", "fitted", "indirect"]
# Values in the paper's text. `fitted` ones are targets of tools/fit_findings.py; `indirect` ones are not.
_REPORTED: tuple[tuple[str, str, str, Basis], ...] = (
    ("History", "gastroenteritis", "about 0", "indirect"),
    ("White count", "cholecystitis", ".08", "fitted"),
    ("White count", "appendicitis", ".12", "fitted"),
    ("White count", "small_bowel_obstruction", ".09", "fitted"),
    ("White count", "gastroenteritis", "about 0", "fitted"),
    ("Ultrasound", "gallstones", ".89", "indirect"),
    ("Ultrasound", "cholecystitis", ".81", "fitted"),
    ("Ultrasound", "appendicitis", "about .03", "fitted"),
    ("Ultrasound", "small_bowel_obstruction", "about .03", "fitted"),
)


class Curve(NamedTuple):
    """The measures of one examination for one disease: one point per presentation, sorted by pretest probability."""

    pretest: Floats
    if_positive: Floats
    if_negative: Floats
    informativeness: Floats
    expected: Floats  # informativeness

    def interpolate_measure(self, pretest: float, measure: Floats) -> float:
        return float(np.interp(pretest, self.pretest, measure))

    def interpolate_posttest(self, pretest: float) -> list[float]:
        return [self.interpolate_measure(pretest, measure) for measure in (self.if_positive, self.if_negative)]


class Comparison(Struct, frozen=True):
    where: str
    quantity: str
    published: str
    computed: str
    basis: Basis


class Reproduction(NamedTuple):
    network: Network
    curves: dict[tuple[Examination, str], Curve]
    stages: dict[str, dict[str, float]]  # the worked case's probabilities

    @property
    def crossover(self) -> float:
        """The pretest probability of gallstones from which ultrasound is more informative than CT."""
        ct, ultrasound = self.curves["ct", "gallstones"], self.curves["ultrasound", "gallstones"]
        difference = ultrasound.informativeness - ct.informativeness
        first = int(np.argmax(difference > 0))
        return float(np.interp(0, difference[first - 1 : first + 1], ct.pretest[first - 1 : first + 1]))


def reproduce() -> Reproduction:
    engine = compile_network(load_network())
    ranking = Ranking(engine)
    probabilities, measures = ranking.assess_many(enumerate_presentations(engine))
    curves = {}
    for i, (test, disease) in enumerate(ranking.pairs):
        pretest = probabilities[:, engine.diseases.index(disease)]
        order = pretest.argsort()
        curves[test, disease] = Curve(pretest[order], *(measures[name][order, i] for name in MEASURES[1:]))
    findings: dict[str, object] = {}
    stages = {}
    for stage, added in WORKED_CASE.items():
        findings |= added
        stages[stage] = engine.probabilities(findings)
    return Reproduction(engine.network, curves, stages)


def compare_with_published(result: Reproduction) -> list[Comparison]:
    ct, stones = result.curves["ct", "gallstones"], result.curves["ultrasound", "gallstones"]
    hida, wall = result.curves["hida", "cholecystitis"], result.curves["ultrasound", "cholecystitis"]

    def count_greater(better: Floats, worse: Floats) -> str:
        return f"{np.count_nonzero(better > worse):,}"

    def format_peak(curve: Curve) -> str:
        return _format_probability(curve.pretest[curve.expected.argmax()])

    if_positive, if_negative = stones.interpolate_posttest(0.18)
    independent = (
        ("II D", "Presentations", "49,152", f"{len(ct.pretest):,}"),
        ("Fig. 2a", "Positive ultrasound, from .18", ".53", _format_probability(if_positive)),
        ("Fig. 2a", "Negative ultrasound, from .18", ".01", _format_probability(if_negative)),
        ("Fig. 2a", "CT rules in better", "all", count_greater(ct.if_positive, stones.if_positive)),
        ("Fig. 2a", "Ultrasound rules out better", "all", count_greater(ct.if_negative, stones.if_negative)),
        ("Fig. 2b", "Ultrasound's I passes CT's at", "about .55", _format_probability(result.crossover)),
        ("Fig. 2c", "CT has the higher E(I)", "all", count_greater(ct.expected, stones.expected)),
        ("Fig. 2c", "CT's E(I) peaks at", ".5", format_peak(ct)),
        ("Fig. 2c", "Ultrasound's E(I) peaks at", ".5", format_peak(stones)),
        ("Fig. 3a", "HIDA rules in better", "all", count_greater(hida.if_positive, wall.if_positive)),
        ("Fig. 3a", "HIDA rules out better", "all", count_greater(wall.if_negative, hida.if_negative)),
        ("Fig. 3b", "HIDA has the higher I", "all", count_greater(hida.informativeness, wall.informativeness)),
        ("Fig. 3c", "HIDA has the higher E(I)", "all", count_greater(hida.expected, wall.expected)),
    )
    rows = [Comparison(*row, "independent") for row in independent]
    for stage, disease, published, basis in _REPORTED:
        quantity = f"{stage}: {disease.removeprefix('small_bowel_')}"
        computed = _format_probability(result.stages[stage][disease])
        rows.append(Comparison("Fig. 4", quantity, published, computed, basis))
    return rows


def _format_probability(probability: float) -> str:
    return f"{probability:.3f}".removeprefix("0")

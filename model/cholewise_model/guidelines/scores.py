"""Construction of a score from its three-valued criteria."""

from collections.abc import Mapping

from cholewise_model.guidelines.readings import Truth, evaluate_count
from cholewise_model.recommendation import Score, ScoreResult

type Criteria = Mapping[str, Truth]

NOT_APPLICABLE = Score("undetermined", None, (), (), applicable=False)


def is_diagnosed(score: Score) -> bool:
    return score.result in ("suspected", "definite")


def build_score(
    result: ScoreResult, criteria: Criteria, grade: int | None = None, at_least: bool = False, points: int | None = None
) -> Score:
    keys: dict[Truth, list[str]] = {True: [], None: [], False: []}
    for key, truth in criteria.items():
        keys[truth].append(key)
    return Score(result, grade, tuple(keys[True]), tuple(keys[None]), tuple(keys[False]), points, at_least)


def build_point_score(criteria: Criteria, high_from: int) -> Score:
    """Return a score of one point for each of `criteria`, which is `high` from `high_from` points."""
    truths = tuple(criteria.values())
    high = evaluate_count(high_from, *truths)
    result: ScoreResult = "high" if high else "undetermined" if high is None else "low"
    return build_score(result, criteria, at_least=None in truths, points=truths.count(True))


def build_tokyo_score(definite: Truth, criteria: Criteria, moderate: Truth, severe: Truth) -> Score:
    """Return the score of a diagnosis that is at least suspected, given the truth of its grades II and III."""
    grade = 3 if severe else 2 if moderate else 1
    at_least = severe is None or (grade == 1 and moderate is None)
    return build_score("definite" if definite else "suspected", criteria, grade, at_least)

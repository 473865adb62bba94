"""The bedside findings and laboratory tests that are still worth obtaining."""

from collections.abc import Container, Mapping
from itertools import filterfalse, islice

import numpy as np
from msgspec import Struct

from cholewise_model.catalog.roles import DISEASE_ROLES, TARGET_DISEASE
from cholewise_model.guidelines.requests import Requests
from cholewise_model.inference.engine import Engine, Floats, Posterior
from cholewise_model.inference.prediction import Predictor
from cholewise_model.recommendation import Question, round_metric

MAX_QUESTIONS = 5
_MIN_EXPECTED_CHANGE = 0.01
_DUPLICATE_LABS = ("amylase", "ast", "ggt")  # lipase, ALT and ALP answer the same questions


class Predictions(Struct, frozen=True, gc=False):
    """What each bedside finding and laboratory test would add, if it were not recorded yet."""

    gains: dict[str, float]
    informative: list[str]  # those with a gain of at least _MIN_EXPECTED_CHANGE, largest first
    masses: Floats  # [state row, (the state, the state with the target disease)]
    target_probability: float


class QuestionRanker:
    """Ranks findings by the expected change (equation 3) summed over the biliary and pancreatic diseases."""

    def __init__(self, engine: Engine) -> None:
        nodes = engine.network.nodes
        self._labs = frozenset(name for name, node in nodes.items() if node.kind == "lab")
        names = [name for name, node in nodes.items() if node.kind in ("bedside", "lab")]
        self._predictor = Predictor(engine, [name for name in names if name not in _DUPLICATE_LABS])
        others = [name for name in DISEASE_ROLES["work_up"] if name in engine.diseases and name != TARGET_DISEASE]
        self._diseases = [TARGET_DISEASE, *others]
        self._starts = np.array([rows.start * len(self._diseases) for rows in self._predictor.slices.values()], np.intp)
        self._events = np.array([np.ones(len(engine.prior)), *(engine.likelihood[name][1] for name in self._diseases)])

    def predict_findings(self, posterior: Posterior, probabilities: Mapping[str, float]) -> Predictions:
        masses = self._predictor.predict_states(posterior, self._events)
        current = np.array([probabilities[name] for name in self._diseases])
        changes = np.add.reduceat(abs(masses[:, 1:] - masses[:, :1] * current).ravel(), self._starts).tolist()
        gains = dict(zip(self._predictor.slices, changes, strict=True))
        informative = [name for name, gain in gains.items() if gain >= _MIN_EXPECTED_CHANGE]
        informative.sort(key=gains.__getitem__, reverse=True)
        return Predictions(gains, informative, masses[:, :2].copy(), probabilities[TARGET_DISEASE])

    def rank_requests(
        self, recorded: Container[str], predictions: Predictions, requests: Requests
    ) -> tuple[tuple[Question, ...], tuple[str, ...]]:
        """Return the bedside questions and the laboratory tests, best first. Those in `requests` are always listed."""
        bedside, diagnostic = list(requests.bedside), list(requests.diagnostic_labs)
        for name in predictions.informative:
            if name != "gallbladder_absent":
                (diagnostic if name in self._labs else bedside).append(name)
        diagnostic.sort(key=lambda name: -predictions.gains.get(name, 0))
        labs = [*requests.urgent_labs, *diagnostic, *requests.grading_labs]
        asked = islice(filterfalse(recorded.__contains__, dict.fromkeys(bedside)), MAX_QUESTIONS)
        questions = [self._build_question(name, predictions) for name in asked]
        return tuple(questions), tuple(filterfalse(recorded.__contains__, dict.fromkeys(labs)))

    def _build_question(self, name: str, predictions: Predictions) -> Question:
        after = [predictions.target_probability]
        if rows := self._predictor.slices.get(name):
            after = [with_target / total for total, with_target in predictions.masses[rows].tolist() if total]
        return Question(name, round_metric(min(after)), round_metric(max(after)))

"""Everything in a recommendation that is computed from the posterior.

It depends on the findings' states, not on their values, so patients with few findings often share it.
"""

import threading
from collections.abc import Sequence
from functools import lru_cache

from cachetools import LRUCache
from msgspec import Struct

from cholewise_model.catalog import Examination
from cholewise_model.catalog.roles import DISEASE_ROLES
from cholewise_model.decision.diagram import Diagram, Solution, Stage
from cholewise_model.differential import Differential
from cholewise_model.explanation import Explainer, LikelihoodRatios
from cholewise_model.guidelines.estimates import Estimates, summarize_probabilities
from cholewise_model.inference.engine import ObservedStates
from cholewise_model.inference.merged_states import MergedPosterior
from cholewise_model.questions import Predictions, QuestionRanker
from cholewise_model.ranking import Ranking
from cholewise_model.recommendation import CauseProbability, Informativeness, round_metric

DEFAULT_CACHE_SIZE = 768  # an entry takes about 10 KB


class NetworkQuery(Struct, frozen=True, gc=False, cache_hash=True):
    observed: ObservedStates
    stage: Stage
    done: frozenset[Examination]


class NetworkOutputs(Struct, frozen=True, gc=False):
    """Shared between cases through a cache, so no field may be changed or given to a caller who can change it."""

    probabilities: dict[str, float]
    estimates: Estimates
    differential: tuple[CauseProbability, ...]
    solution: Solution
    informativeness: tuple[Informativeness, ...]
    predictions: Predictions
    ratios: LikelihoodRatios


class NetworkEvaluator:
    """`get_outputs` and `get_differential` each cache their last `cache_size` results."""

    def __init__(self, diagram: Diagram, cache_size: int) -> None:
        self._diagram, self._cache_size = diagram, cache_size
        self._merged = merged = diagram.merged_states
        self._engine = merged.full_engine
        self._has_causes = bool(self._engine.network.cause)
        self._differential = Differential(merged.engine)
        self._merged_ranking = Ranking(merged.engine, DISEASE_ROLES["seen_on_ct"])
        self.ranking = Ranking(self._engine)
        self.questions = QuestionRanker(merged.engine)
        self.explainer = Explainer(merged)
        self._cache: LRUCache[NetworkQuery, NetworkOutputs] = LRUCache(cache_size)
        self._lock = threading.Lock()
        self.get_differential = lru_cache(cache_size)(self._compute_differential)

    def __reduce__(self) -> tuple[type[NetworkEvaluator], tuple[Diagram, int]]:
        return NetworkEvaluator, (self._diagram, self._cache_size)  # the caches cannot be pickled

    def get_outputs(self, queries: Sequence[NetworkQuery]) -> dict[NetworkQuery, NetworkOutputs]:
        """Return the outputs of each of `queries`. Raise InvalidFindingError if one has a probability of zero."""
        with self._lock:
            outputs = {query: self._cache[query] for query in queries if query in self._cache}
        if missing := [query for query in dict.fromkeys(queries) if query not in outputs]:
            computed = dict(zip(missing, self._compute_outputs(missing), strict=True))
            outputs |= computed
            if self._cache_size:
                with self._lock:
                    self._cache.update(computed)
        return outputs

    def solve_query(self, query: NetworkQuery) -> tuple[Estimates, Solution]:
        """Return only the outputs that choose the actions, uncached."""
        posterior = self._merged.combine_factors(self._engine.build_factors(query.observed))
        return self._summarize_posterior(posterior)[1], self._solve_diagram(posterior, query.stage)

    def _compute_outputs(self, queries: list[NetworkQuery]) -> list[NetworkOutputs]:
        """Run each step for all `queries` before the next, which keeps its code and tables in the processor's cache.

        No array spans two queries, since its rounding would then depend on the other cases in the batch.
        """
        observed = [query.observed for query in queries]
        factors = [self._engine.build_factors(states) for states in observed]
        posteriors = [self._merged.combine_factors(rows) for rows in factors]
        probabilities, estimates = zip(*map(self._summarize_posterior, posteriors), strict=True)
        differentials = [self._differential.rank_causes(posterior) for posterior in posteriors]
        ratios = list(map(self.explainer.compute_ratios, observed, factors, posteriors, differentials, strict=True))
        solutions = list(map(self._solve_diagram, posteriors, [query.stage for query in queries], strict=True))
        rankings = list(map(self._rank_examinations, posteriors, [query.done for query in queries], strict=True))
        predictions = list(map(self.questions.predict_findings, posteriors, probabilities, strict=True))
        columns = probabilities, estimates, differentials, solutions, rankings, predictions, ratios
        return list(map(NetworkOutputs, *columns, strict=True))

    def _summarize_posterior(self, posterior: MergedPosterior) -> tuple[dict[str, float], Estimates]:
        probabilities = self._engine.marginalize_diseases(posterior.full_joint)
        return probabilities, summarize_probabilities(probabilities, self._diagram.policy.parameters.cutoffs)

    def _solve_diagram(self, posterior: MergedPosterior, stage: Stage) -> Solution:
        return self._diagram.solve(self._diagram.hidden_states.marginalize_posterior(posterior), stage)

    def _compute_differential(self, observed: ObservedStates) -> tuple[CauseProbability, ...]:
        return self._differential.rank_causes(self._merged.combine_factors(self._engine.build_factors(observed)))

    def _rank_examinations(
        self, posterior: MergedPosterior, done: frozenset[Examination]
    ) -> tuple[Informativeness, ...]:
        if not self._has_causes:  # the paper's own output, to the last digit
            return self.ranking.rank_examinations(self._merged.expand_posterior(posterior), done)
        return tuple(map(_round_informativeness, self._merged_ranking.rank_examinations(posterior, done)))


def _round_informativeness(row: Informativeness) -> Informativeness:
    """Return `row` rounded: in full the rows would be a third of the advice."""
    return Informativeness(
        row.test,
        row.disease,
        round_metric(row.p_positive),
        round_metric(row.if_positive),
        round_metric(row.if_negative),
        round_metric(row.informativeness),
        round_metric(row.expected_informativeness),
    )

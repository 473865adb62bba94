"""The paper's ranking of examinations, by informativeness and expected informativeness."""

from collections.abc import Container, Mapping
from operator import attrgetter

import numpy as np

from cholewise_model.catalog import Examination
from cholewise_model.inference.engine import Engine, Floats, Posterior, States, multiply_vector
from cholewise_model.recommendation import Informativeness

MEASURES = ("p_positive", "if_positive", "if_negative", "informativeness", "expected_informativeness")


class Ranking:
    """A ranking of examinations. One is positive for a disease if any of its findings of that disease is abnormal."""

    def __init__(self, engine: Engine, omitted_diseases: Container[str] = ()) -> None:
        self.engine = engine
        self.examination_by_finding = {
            name: node.examination for name, node in engine.network.nodes.items() if node.examination
        }
        network, joint_count = engine.network, len(engine.joint_states)
        normal_rows: dict[tuple[Examination, str], Floats] = {}  # the likelihood row of a negative result
        for name, test in self.examination_by_finding.items():
            parents = network.nodes[network.get_intermediate(name) or name].parents
            diseases = [parent for parent in parents if parent in engine.diseases]
            for disease in diseases[:1] if network.get_intermediate(name) else diseases:
                if disease in omitted_diseases:
                    continue
                normal_rows[test, disease] = normal_rows.get((test, disease), 1.0) * engine.rows[name][0]
        self.pairs = tuple(normal_rows)
        rows = np.array([*normal_rows.values()]).reshape(-1, joint_count + len(engine.mixing))
        self._normal, messages = rows[:, :joint_count].copy(), rows[:, joint_count:]
        self._messages = [  # for each intermediate node that an examination sees: its states, as [pair, state]
            (states, messages[:, states].copy())
            for states in engine.intermediate_slices.values()
            if (messages[:, states] != 1).any()
        ]
        disease_rows = [engine.likelihood[disease][::-1] for _, disease in self.pairs]
        self._disease_rows = np.array(disease_rows).reshape(-1, 2, joint_count)
        results = np.stack([1 - self._normal, self._normal], axis=1)
        self._cells = (results[:, :, None] * self._disease_rows[:, None]).reshape(-1, joint_count)  # two-by-two tables

    def _compute_cells(self, posterior: Posterior) -> Floats:
        """Return the four probabilities of each pair's two-by-two table, given the findings."""
        if not self._messages:
            return multiply_vector(self._cells, posterior.joint)
        normal = self._normal
        for states, messages in self._messages:  # earlier findings change what an intermediate node predicts
            normal = normal * np.einsum("pk,kw->pw", messages, posterior.conditional[states])
        results = np.array([np.maximum(1 - normal, 0), normal]) * posterior.joint
        cells: Floats = np.einsum("rpw,pdw->prd", results, self._disease_rows).ravel()
        return cells

    def rank_examinations(self, posterior: Posterior, done: Container[str] = ()) -> tuple[Informativeness, ...]:
        """Return the examinations not in `done`, by descending expected informativeness."""
        cells = iter(self._compute_cells(posterior).tolist())
        rows = []
        for (test, disease), tp, fp, fn, tn in zip(self.pairs, cells, cells, cells, cells, strict=True):
            if test in done:
                continue
            pretest, positive, negative = tp + fn, tp + fp, fn + tn
            if_positive = tp / positive if positive else pretest
            if_negative = fn / negative if negative else pretest
            expected = positive * abs(if_positive - pretest) + negative * abs(if_negative - pretest)  # equation 3
            informativeness = abs(if_positive - if_negative)
            rows.append(Informativeness(test, disease, positive, if_positive, if_negative, informativeness, expected))
        rows.sort(key=attrgetter("expected_informativeness"), reverse=True)
        return tuple(rows)

    def assess(self, findings: Mapping[str, object]) -> tuple[dict[str, float], tuple[Informativeness, ...]]:
        """Return the paper's outputs for `findings`: disease probabilities and ranked examinations."""
        posterior = self.engine.compute_posterior(findings)
        done = [test for name, test in self.examination_by_finding.items() if name in findings]
        return self.engine.marginalize_diseases(posterior.joint), self.rank_examinations(posterior, done)

    def assess_many(self, states: States) -> tuple[Floats, dict[str, Floats]]:
        """Return probabilities as [case, disease] for a state matrix, and the result of `compute_measures`."""
        means = self.engine.compute_expectations(states, np.vstack([self._cells, self.engine.present])).T
        if self._messages:
            for case, posterior in enumerate(self.engine.iter_posteriors(states)):
                means[: len(self._cells), case] = self._compute_cells(posterior)
        cells = np.ascontiguousarray(means[: len(self._cells)]).reshape(len(self.pairs), 4, len(states))
        findings = self.examination_by_finding.items()
        for pair_cells, (test, _) in zip(cells, self.pairs, strict=True):
            columns = [self.engine.names.index(name) for name, source in findings if source == test]
            pair_cells *= np.where((states[:, columns] >= 0).any(axis=1), np.nan, 1.0)
        tp, fp, fn, tn = cells.swapaxes(0, 1)
        pretest, positive, negative = tp + fn, tp + fp, fn + tn
        if_positive = np.divide(tp, positive, out=pretest.copy(), where=positive != 0)
        if_negative = np.divide(fn, negative, out=pretest.copy(), where=negative != 0)
        expected = positive * abs(if_positive - pretest) + negative * abs(if_negative - pretest)
        values = positive.T, if_positive.T, if_negative.T, abs(if_positive - if_negative).T, expected.T
        return means[len(self._cells) :].T.clip(0, 1), dict(zip(MEASURES, values, strict=True))

    def compute_measures(self, states: States) -> dict[str, Floats]:
        """Return each of MEASURES as [case, pair], in the order of `pairs`; NaN where the examination has a result."""
        return self.assess_many(states)[1]

"""The read-only part of the advice task: computes advice for a batch of encounters."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256

import msgspec
import structlog

from cholewise_model.advisor import Advisor
from cholewise_model.evidence.case import Case
from cholewise_model.evidence.findings import get_definition
from cholewise_model.recommendation import Recommendation
from cholewise_store.compressed_values import ADVICE_PREFIX, compress_json
from cholewise_store.database import Database, StoreUnavailableError
from cholewise_store.repositories import configuration, encounters
from cholewise_store.repositories.advice_records import ComputedAdvice, SerializedRecommendation
from cholewise_store.repositories.configuration import Configuration
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.transaction import Snapshot
from cholewise_workers.advisors import AdvisorCache
from cholewise_workers.cases import CaseLoader
from cholewise_workers.task import run_advice_task

log = structlog.get_logger()
_encode = msgspec.json.Encoder().encode


def compute_input_digest(configuration_id: int, inputs: bytes) -> str:
    return f"{configuration_id}:{sha256(inputs).hexdigest()[:32]}"


def create_advice_task(database: Database) -> Callable[[list[int], bool], None]:
    calculator = AdviceCalculator(database)
    with suppress(StoreUnavailableError):
        calculator.compile_model()
    return partial(run_advice_task, compute=calculator, database=database)


class AdviceCalculator:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._advisors, self._cases = AdvisorCache(), CaseLoader()

    def compile_model(self) -> None:
        """Compile the active model, so that the first encounter does not wait for it."""
        with self._database.read() as snapshot:
            self._advisors.get_advisor(snapshot, configuration.get_active_configuration(snapshot)).recommend(Case())

    def __call__(self, ids: list[int]) -> list[ComputedAdvice]:
        with self._database.read() as snapshot:
            batch = [encounter for encounter in encounters.list_by_ids(snapshot, ids) if encounter.pending_since]
            return self._compute_isolating_errors(snapshot, batch) if batch else []

    def _compute_isolating_errors(self, snapshot: Snapshot, batch: list[Encounter]) -> list[ComputedAdvice]:
        """Compute `batch`. If that raises, compute each encounter separately, so that only the faulty one fails."""
        try:
            return self._compute_batch(snapshot, batch)
        except self._database.outage_errors:
            raise
        except Exception as error:
            if len(batch) > 1:
                return [item for encounter in batch for item in self._compute_isolating_errors(snapshot, [encounter])]
            log.exception("advice.failed", encounter_id=batch[0].id)
            failure = f"assessing it raised {type(error).__name__}"
            return [ComputedAdvice(batch[0].id, batch[0].mrn, batch[0].revision, failure)]

    def _compute_batch(self, snapshot: Snapshot, batch: list[Encounter]) -> list[ComputedAdvice]:
        active = configuration.get_active_configuration(snapshot)
        advisor = self._advisors.get_advisor(snapshot, active)
        cases = self._cases.load_cases(snapshot, batch)
        inputs = [_encode(case) for case in cases]
        digests = [compute_input_digest(active.id, encoded) for encoded in inputs]
        changed = {
            encounter.id: case
            for encounter, case, digest in zip(batch, cases, digests, strict=True)
            if digest != encounter.advised_digest
        }
        advice = _compute_advice(advisor, changed)
        shadow_advice = self._compute_shadow_advice(snapshot, active, changed) if active.shadow_model_id else {}
        results = []
        for encounter, case, encoded, digest in zip(batch, cases, inputs, digests, strict=True):
            recommendations = tuple([by_id[encounter.id] for by_id in (advice, shadow_advice) if encounter.id in by_id])
            kinds = (get_definition(advisor.network, name).kind for name in case.findings)
            imaged = bool(case.done) or "imaging" in kinds
            fields = active.id, bool(encounter.replayed), imaged, compress_json(encoded, ADVICE_PREFIX), digest
            results.append(
                ComputedAdvice(encounter.id, encounter.mrn, encounter.revision, None, *fields, recommendations)
            )
        return results

    def _compute_shadow_advice(
        self, snapshot: Snapshot, active: Configuration, cases: Mapping[int, Case]
    ) -> dict[int, SerializedRecommendation]:
        """Return the shadow model's advice, omitting each case that raises, so that its active advice is stored."""
        try:
            return _compute_advice(self._advisors.get_advisor(snapshot, active, shadow=True), cases)
        except self._database.outage_errors:
            raise
        except Exception:
            if len(cases) <= 1:
                log.exception("advice.shadow_failed", model_id=active.shadow_model_id)
                return {}
        advice: dict[int, SerializedRecommendation] = {}
        for encounter_id, case in cases.items():
            advice |= self._compute_shadow_advice(snapshot, active, {encounter_id: case})
        return advice


def _compute_advice(advisor: Advisor, cases: Mapping[int, Case]) -> dict[int, SerializedRecommendation]:
    """Return the advice for `cases`. Both are keyed by encounter id."""
    return dict(zip(cases, map(_serialize_recommendation, advisor.recommend_many(cases.values())), strict=True))


def _serialize_recommendation(recommendation: Recommendation) -> SerializedRecommendation:
    step, treatment = recommendation.next_step, recommendation.treatment
    actions = step.action if step else None, treatment.action if treatment else None
    body = compress_json(_encode(recommendation), ADVICE_PREFIX)
    return SerializedRecommendation(recommendation.status, *actions, body, recommendation.urgency)

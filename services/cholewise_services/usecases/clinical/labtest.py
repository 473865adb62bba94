"""The lab test (Tan 2016, chapter 5): a physician commits to an estimate and a plan, then sees the model's."""

from collections import defaultdict
from functools import cache
from importlib.resources import files
from statistics import median
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from cholewise_model.catalog import Treatment
from cholewise_model.recommendation import ModelId, Recommendation
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import ConflictError, NotFoundError
from cholewise_services.fieldtest.vocabulary import follows_advice
from cholewise_services.usecases.clinical import advice
from cholewise_services.usecases.clinical.choices import Test
from cholewise_services.usecases.service import Service
from cholewise_store.repositories import estimates
from cholewise_store.transaction import Snapshot, Transaction


class Vignette(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    text: list[str]
    findings: dict[str, Any]


class PhysicianEstimate(Struct, frozen=True, omit_defaults=True):
    percent: Annotated[int, Meta(ge=1, le=99)]  # the probability of acute cholecystitis
    test: Test
    treatment: Treatment
    cause: Annotated[str, Meta(pattern=r"^[a-z_]{1,40}$")] | None = (
        None  # the most likely one, if the network has causes
    )


class EstimateComparison(Struct, frozen=True):
    """A physician's estimate with the model's recommendation at that time, unaffected by later model changes."""

    physician: PhysicianEstimate
    model: Recommendation

    @property
    def same_test(self) -> bool:
        return bool(self.model.next_step and follows_advice(self.physician.test, self.model.next_step.action))

    @property
    def same_treatment(self) -> bool:
        return bool(self.model.treatment and self.physician.treatment == self.model.treatment.action)


class Submission(Struct, frozen=True):
    at: str
    actor: str
    comparison: EstimateComparison


class VignetteResults(Struct, frozen=True):
    """One vignette under one model and policy."""

    vignette: str
    model: Recommendation
    entries: list[Submission]

    @property
    def median_estimate(self) -> float:
        return median(entry.comparison.physician.percent for entry in self.entries) / 100


_decode_comparison = msgspec.json.Decoder(EstimateComparison).decode


@cache
def load_vignettes() -> dict[str, Vignette]:
    text = files(__package__).joinpath("data/vignettes.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, Vignette])


def get_vignette(key: str) -> Vignette:
    if key not in load_vignettes():
        raise NotFoundError("There is no such vignette.")
    return load_vignettes()[key]


@require_roles("clinician")
def get_own_answers(service: Service, actor: Actor) -> dict[str, EstimateComparison]:
    """Return the actor's answers by vignette key. Silent mode withholds the model's recommendation."""
    answers = service.read(_load_answers, actor)
    if advice.is_silent_mode(service):
        return {key: EstimateComparison(answer.physician, advice.SILENT) for key, answer in answers.items()}
    return answers


@require_roles("clinician")
def record_estimate(service: Service, actor: Actor, key: str, estimate: PhysicianEstimate) -> None:
    advisor = service.read(service.get_advisor)
    comparison = EstimateComparison(estimate, advisor.recommend(advisor.case(get_vignette(key).findings)))
    body = msgspec.json.encode(comparison).decode()

    def store_estimate(transaction: Transaction) -> None:
        if not (earlier := _load_answers(transaction, actor).get(key)):
            estimates.append_estimate(transaction, actor.name, key, body)
        elif earlier.physician != estimate:
            raise ConflictError("You have answered this case. Only an answer given before the model's counts.")

    service.write(store_estimate)


@require_roles("auditor")
def list_results(service: Service, actor: Actor) -> list[VignetteResults]:
    groups: defaultdict[tuple[str, ModelId | None, str | None], list[Submission]] = defaultdict(list)
    with service.database.read() as snapshot:
        for row in estimates.list_estimates(snapshot):
            comparison = _decode_comparison(row.body)
            group_key = row.vignette, comparison.model.model, comparison.model.policy_sha256
            groups[group_key].append(Submission(row.created_at, row.actor, comparison))
    service.record_audit_event(actor.name, "estimates.read")
    return [VignetteResults(key, entries[0].comparison.model, entries) for (key, _, _), entries in groups.items()]


def _load_answers(snapshot: Snapshot, actor: Actor) -> dict[str, EstimateComparison]:
    return {row.vignette: _decode_comparison(row.body) for row in estimates.list_estimates(snapshot, actor.name)}

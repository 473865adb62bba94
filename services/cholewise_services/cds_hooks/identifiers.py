"""The identifiers of cards and suggestions. Feedback returns only UUIDs, so each encodes what its recording needs."""

from hashlib import sha256
from typing import Literal
from uuid import UUID, uuid4, uuid5

import msgspec

from cholewise_model.catalog import EXAMINATIONS, Examination
from cholewise_model.recommendation import Recommendation

Topic = Literal["chart", "ercp"] | Examination
"""A card's subject: the patient's chart, or a draft order."""
MAX_SUGGESTIONS = 16
# Stored card UUIDs hold these digits: append new examinations last.
_TOPICS: dict[int, Topic] = {**dict(enumerate(("chart", *EXAMINATIONS))), 0xF: "ercp"}
_DIGITS = {topic: digit for digit, topic in _TOPICS.items()}
_MONITORED_FINDINGS = frozenset(("heart_rate", "systolic_bp", "diastolic_bp", "respiratory_rate", "spo2"))


def generate_card_uuid(topic: Topic) -> str:
    """Return a random UUID whose last hex digit encodes `topic`."""
    return f"{str(uuid4())[:-1]}{_DIGITS[topic]:x}"


def get_card_topic(card_uuid: str) -> Topic:
    return _TOPICS[int(card_uuid[-1], 16)]


def derive_suggestion_uuid(card_uuid: str, index: int | None = None) -> str:
    """Return the UUID of the suggestion at `index` or, for None, of the one whose acceptance follows the advice."""
    return str(uuid5(UUID(card_uuid), "suggestion" if index is None else f"suggestion {index}"))


def get_decision_kind(topic: Topic, step: str | None) -> Literal["test", "treatment"]:
    """Return the kind of decision that a card records: the treatment once imaging is finished, else the test."""
    return "treatment" if topic in ("chart", "ercp") and step == "no_further_imaging" else "test"


def derive_topic_code(topic: Topic, advice: Recommendation) -> str:
    """Return `source.topic.code`, which is alphanumeric and changes only with the urgency, warnings or actions.

    Epic ties an override to this code. A constant one would let a dismissed routine card hide a later shock warning.
    """
    digest = sha256(msgspec.json.encode(_summarize_advice(advice))).hexdigest()[:12]
    return f"{topic.title().replace('_', '')}{(advice.urgency or '').title()}{digest}"


def get_dismissal_key(advice: Recommendation) -> object:
    """Return the values that must change for a dismissed card to reappear.

    Monitors repeat their readings every few minutes, so those count only through the urgency, warnings and actions.
    """
    values = {name: item.value for name, item in (advice.evidence or {}).items() if name not in _MONITORED_FINDINGS}
    unread = [warning.text for warning in advice.warnings or () if warning.code == "unread_result"]
    return values, unread, _summarize_advice(advice)


def _summarize_advice(advice: Recommendation) -> object:
    return (
        advice.urgency,
        [warning.code for warning in advice.warnings or ()],
        [prompt.action for prompt in advice.care or ()],
        advice.next_step.action if advice.next_step else None,
        advice.treatment.action if advice.treatment else None,
    )

"""Clinicians' decisions."""

from msgspec import Struct, structs
from sqlalchemy import bindparam, func, select

from cholewise_store.compressed_values import decompress_text
from cholewise_store.schema import advice, decisions
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction


class DecisionRecord(Struct, frozen=True):
    encounter_id: int
    advice_id: int | None
    kind: str
    choice: str | None
    advised: str | None
    reason_code: str | None
    reason: str | None
    decided_at: str
    actor: str
    card: str | None


c = decisions.c
_CARD_CHOICES = PreparedStatement(select(c.choice).where(c.card == bindparam("card")))
_BY_ACTOR = PreparedStatement(
    select(c.id, *c[DecisionRecord.__struct_fields__])
    .where(c.encounter_id == bindparam("encounter"), c.actor == bindparam("actor"), c.kind == bindparam("kind"))
    .order_by(c.id.desc())
)
_OVERRIDDEN_CARDS = PreparedStatement(
    select(c.card, advice.c.body)
    .join_from(decisions, advice, c.advice_id == advice.c.id)
    .where(in_list(c.encounter_id, "ids"), c.card.is_not(None), c.choice.is_(None))
    .order_by(advice.c.id)
)


def append_decision(transaction: Transaction, decision: DecisionRecord) -> int:
    return transaction.append(decisions, decision.actor, "decision.recorded", **structs.asdict(decision))


def list_decisions(snapshot: Snapshot, encounter_ids: list[int]) -> list[DecisionRecord]:
    """Return the decisions of `encounter_ids`, newest first."""
    query = select(*c[DecisionRecord.__struct_fields__]).where(c.encounter_id.in_(encounter_ids))
    return [DecisionRecord(*row) for row in snapshot.execute(query.order_by(c.id.desc()))]


def find_latest(snapshot: Snapshot, encounter_id: int, actor: str, kind: str) -> tuple[int, DecisionRecord] | None:
    """Return the id and content of the latest decision of `kind` by `actor`."""
    rows = snapshot.fetch(_BY_ACTOR, encounter=encounter_id, actor=actor, kind=kind)
    return next(((row[0], DecisionRecord(*row[1:])) for row in rows), None)


def get_latest_id(snapshot: Snapshot, encounter_ids: list[int]) -> int:
    return snapshot.execute(select(func.max(c.id)).where(c.encounter_id.in_(encounter_ids))).scalar() or 0


def has_card_choice(snapshot: Snapshot, card_uuid: str, choice: str | None) -> bool:
    return (choice,) in snapshot.fetch(_CARD_CHOICES, card=card_uuid)


def get_overridden_cards(snapshot: Snapshot, encounter_ids: list[int]) -> dict[str, str]:
    """Return the advice body of each overridden card, keyed by card uuid, oldest advice first."""
    return {card: decompress_text(body) for card, body in snapshot.fetch(_OVERRIDDEN_CARDS, ids=encounter_ids)}

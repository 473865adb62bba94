"""Deliveries of advice to clinicians (the `servings` table)."""

from msgspec import Struct, structs
from sqlalchemy import bindparam, literal_column, select

from cholewise_store.schema import advice, servings
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction


class Delivery(Struct, frozen=True):
    """A delivery, with the test and treatment that its advice recommended."""

    encounter_id: int
    created_at: str
    actor: str
    advice_id: int
    test: str | None  # None only for a card that showed the warnings of withheld advice
    treatment: str | None


class DeliveryKey(Struct, frozen=True):
    encounter_id: int
    advice_id: int | None
    status: str


c = servings.c
_DELIVERIES = select(c.encounter_id, c.created_at, c.actor, c.advice_id, advice.c.next_step, advice.c.treatment)
_DELIVERIES = _DELIVERIES.join_from(servings, advice, c.advice_id == advice.c.id)
_READY = _DELIVERIES.where(c.status == "ready")
_BY_CARD = PreparedStatement(_DELIVERIES.where(c.card == bindparam("card")))
_LATEST = PreparedStatement(
    _READY.where(in_list(c.encounter_id, "ids"), c.created_at <= bindparam("before"))
    .order_by(c.id.desc())
    .limit(literal_column("1"))
)


def append_delivery(
    transaction: Transaction, actor: str, key: DeliveryKey, channel: str, card: str | None = None
) -> None:
    transaction.append(servings, actor, "advice.served", actor=actor, channel=channel, card=card, **structs.asdict(key))


def find_latest(snapshot: Snapshot, encounter_ids: list[int], before: str) -> Delivery | None:
    return next((Delivery(*row) for row in snapshot.fetch(_LATEST, ids=encounter_ids, before=before)), None)


def find_by_card(snapshot: Snapshot, card_uuid: str) -> Delivery | None:
    return next((Delivery(*row) for row in snapshot.fetch(_BY_CARD, card=card_uuid)), None)


def find_by_advice(snapshot: Snapshot, encounter_ids: list[int], advice_id: int, actor: str) -> Delivery | None:
    query = _READY.where(c.encounter_id.in_(encounter_ids), c.advice_id == advice_id, c.actor == actor).limit(1)
    return next((Delivery(*row) for row in snapshot.execute(query).all()), None)


def list_keys(snapshot: Snapshot, encounter_ids: list[int], actor: str, since: str) -> set[DeliveryKey]:
    query = select(c.encounter_id, c.advice_id, c.status).where(c.encounter_id.in_(encounter_ids), c.actor == actor)
    return {DeliveryKey(*row) for row in snapshot.execute(query.where(c.created_at > since))}

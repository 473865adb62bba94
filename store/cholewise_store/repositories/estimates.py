"""Physicians' answers to the lab test's vignettes."""

from msgspec import Struct
from sqlalchemy import select

from cholewise_store.schema import estimates
from cholewise_store.transaction import Snapshot, Transaction


class EstimateRecord(Struct, frozen=True):
    id: int
    created_at: str
    actor: str
    vignette: str
    body: str


def append_estimate(transaction: Transaction, actor: str, vignette: str, body: str) -> None:
    transaction.append(estimates, actor, "estimate.recorded", actor=actor, vignette=vignette, body=body)


def list_estimates(snapshot: Snapshot, actor: str | None = None) -> list[EstimateRecord]:
    query = select(estimates) if actor is None else select(estimates).where(estimates.c.actor == actor)
    return [EstimateRecord(*row) for row in snapshot.execute(query.order_by(estimates.c.id))]

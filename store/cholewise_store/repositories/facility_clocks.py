"""The UTC offsets inferred for the senders of each facility."""

from typing import Any

import msgspec
from sqlalchemy import select

from cholewise_store.schema import facility_clocks
from cholewise_store.statements import PreparedStatement, in_list, prepare_upsert
from cholewise_store.transaction import Snapshot, Transaction

PERIODS_SAVED = "time_zone.saved"
_BY_FACILITIES = PreparedStatement(select(facility_clocks).where(in_list(facility_clocks.c.facility, "facilities")))
_UPSERT = prepare_upsert(facility_clocks, replace=("body",))


def map_bodies(snapshot: Snapshot, facilities: list[str]) -> dict[str, str]:
    return {row[0]: row[1] for row in snapshot.fetch(_BY_FACILITIES, facilities=facilities)}


def extract_periods(body: str) -> dict[str, Any]:
    """Return the `periods` of each application in `body` that has any. The mapping of times depends only on these."""
    clocks = msgspec.json.decode(body, type=dict[str, dict[str, Any]])
    return {application: clock["periods"] for application, clock in clocks.items() if clock.get("periods")}


def save_body(transaction: Transaction, facility: str, body: str) -> None:
    """Store `body`, and record each application's changed periods in an audit event."""
    transaction.lock_all_patients()
    stored = extract_periods(map_bodies(transaction, [facility]).get(facility, "{}"))
    for application, periods in extract_periods(body).items():
        if periods != stored.get(application):
            detail = msgspec.json.encode((facility, application, periods)).decode()
            transaction.append_audit_event("service", PERIODS_SAVED, detail=detail)
    transaction.execute_many(_UPSERT, [{"facility": facility, "body": body}])

"""PostgreSQL's transaction-level advisory locks. SQLite has one write lock, which stands for all of them.

A transaction waits for them only in this order, so none can deadlock:

1. The *rewrite* lock, which serializes the steps of `online_rewrite`.
2. The *all-senders* lock: shared by transactions that store messages, and exclusive for a change to the schema.
3. The *sender* locks, in ascending order of key. A message is stored only with its sender's lock.
4. The *all-patients* lock: shared by transactions that name their patients, and otherwise exclusive.
5. The *patient* locks, in ascending order of key. An encounter is modified only with its patient's lock.
6. The *write* lock: shared by transactions that reserve audit positions, and otherwise exclusive.
7. The *reservation* lock, held for one `setval` inside revision 0012's `reserve_audit_positions`.
8. The *predecessor* lock. A reservation holds the negation of its last position, and the next one waits for that key.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from zlib import crc32

WRITE_LOCK_KEY = 0x43686F6C65  # arbitrary; the other keys are adjacent to it
REWRITE_LOCK_KEY = WRITE_LOCK_KEY - 1
RESERVATION_LOCK_KEY = WRITE_LOCK_KEY - 2
ALL_PATIENTS_LOCK_KEY = WRITE_LOCK_KEY + 1
PATIENT_LOCK_KEYS = range(WRITE_LOCK_KEY + 2, WRITE_LOCK_KEY + 2 + 2**20)
ALL_SENDERS_LOCK_KEY = PATIENT_LOCK_KEYS.stop
SENDER_LOCK_KEYS = range(ALL_SENDERS_LOCK_KEY + 1, ALL_SENDERS_LOCK_KEY + 1 + 2**20)
MAX_PATIENT_LOCKS = 256  # per transaction, since the server's lock table has a fixed size
_LOCK_NOT_AVAILABLE = "55P03"  # PostgreSQL's SQLSTATE

LOCK_CHAIN_SQL = f"SELECT pg_advisory_xact_lock({WRITE_LOCK_KEY})"
_LOCK_PATIENTS_AND_CHAIN_SQL = f"SELECT pg_advisory_xact_lock({ALL_PATIENTS_LOCK_KEY}); {LOCK_CHAIN_SQL}"
LOCK_SCHEMA_SQL = f"SELECT pg_advisory_xact_lock({ALL_SENDERS_LOCK_KEY}); {_LOCK_PATIENTS_AND_CHAIN_SQL}"
TRY_LOCK_ALL_PATIENTS_SQL = f"SELECT pg_try_advisory_xact_lock({ALL_PATIENTS_LOCK_KEY})"


class LockEscalationError(Exception):
    """The transaction must restart with `LockScope.build_escalated_sql`. Only `Database.write` may catch this."""


class LockScope:
    """The senders and patients that a transaction locks at its start, instead of taking the write lock.

    Any `patient_mrns` but None, even an empty collection, also takes the all-patients lock in shared mode.
    """

    def __init__(self, *, senders: Iterable[str] = (), patient_mrns: Iterable[str] | None = None) -> None:
        self._sender_keys = _compute_keys(senders, SENDER_LOCK_KEYS)
        self._patient_keys = None if patient_mrns is None else _compute_patient_keys(patient_mrns)

    def covers_patients(self, mrns: Iterable[str]) -> bool:
        return self._patient_keys is not None and _compute_patient_keys(mrns) <= self._patient_keys

    def build_sql(self) -> str:
        """Return the SQL that takes the locks. Raise `LockEscalationError` if there are too many."""
        if self._patient_keys is None:
            return self._build_sender_sql()
        if len(self._patient_keys) > MAX_PATIENT_LOCKS:
            raise LockEscalationError
        return self._build_sender_sql() + _build_locks_sql(ALL_PATIENTS_LOCK_KEY, self._patient_keys)

    def build_escalated_sql(self) -> str:
        """Return the SQL that adds the write lock, and discards the reservations of aborted transactions.

        It also locks all patients, unless this scope has only senders: an ACK must not wait for filing.
        """
        has_only_senders = self._sender_keys and self._patient_keys is None
        lock_sql = LOCK_CHAIN_SQL if has_only_senders else _LOCK_PATIENTS_AND_CHAIN_SQL
        return f"{self._build_sender_sql()}{lock_sql}; SELECT discard_audit_reservations()"

    def _build_sender_sql(self) -> str:
        return _build_locks_sql(ALL_SENDERS_LOCK_KEY, self._sender_keys) if self._sender_keys else ""


@contextmanager
def escalate_on_lock_timeout() -> Iterator[None]:
    """Restart a scoped transaction whose wait timed out. The restart disconnects a frozen holder, or names it."""
    try:
        yield
    except Exception as error:
        if getattr(getattr(error, "orig", error), "sqlstate", None) == _LOCK_NOT_AVAILABLE:
            raise LockEscalationError from None
        raise


def build_predecessor_lock_sql(position: int) -> str:
    """Return the SQL that waits for the end of the transaction whose reservation ends at `position`."""
    return f"SELECT pg_advisory_xact_lock_shared({-position})"


def _compute_patient_keys(mrns: Iterable[str]) -> set[int]:
    """Return the lock keys of `mrns`. Authority and leading zeros are ignored, since matching compares across both."""
    return _compute_keys((mrn.lstrip("0") for mrn in mrns), PATIENT_LOCK_KEYS)


def _compute_keys(names: Iterable[str], keys: range) -> set[int]:
    return {keys[crc32(name.encode(errors="replace")) % len(keys)] for name in names}


def _build_locks_sql(shared_key: int, keys: set[int]) -> str:
    calls = "".join(f", pg_advisory_xact_lock({key})" for key in sorted(keys))
    return f"SELECT pg_advisory_xact_lock_shared({shared_key}){calls};"

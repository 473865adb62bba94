"""Purges old patients who were never enrolled, in short transactions that let live traffic continue."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from itertools import batched

from msgspec import Struct, structs

from cholewise_model.clock import add_duration
from cholewise_services.operations.retention import PatientGroup, RetentionIndex
from cholewise_services.terminology.site_file import Site
from cholewise_store.database import Database
from cholewise_store.repositories import configuration, purge, retention
from cholewise_store.transaction import Transaction

BATCH_MESSAGE_COUNT = 200  # per transaction; a patient group is never split
MIN_PAUSE_SECONDS = 0.03  # between transactions, since a waiting SQLite writer polls for the lock


class PurgeCounts(Struct):
    patients: int = 0
    encounters: int = 0
    messages: int = 0
    rejections: int = 0  # records of rejected frames

    def add_groups(self, groups: list[PatientGroup]) -> PurgeCounts:
        for group in groups:
            self.patients += group.patient_count
            self.encounters += len(group.encounter_ids)
            self.messages += len(group.message_ids)
        return self

    def __str__(self) -> str:
        return ", ".join(f"{name}: {count:,}" for name, count in structs.asdict(self).items())


class PurgePlan:
    """The patients with no activity for `days` days that can be purged. Constructing a plan writes nothing."""

    def __init__(self, database: Database, days: float, progress: Callable[[int], None] = lambda _: None) -> None:
        self._database = database
        self.cutoff = add_duration(database.clock(), -timedelta(days=days))
        with database.read() as snapshot:
            self._index = RetentionIndex(Site(configuration.get_site_text(snapshot)), self.cutoff)
            self._index.read_new_rows(snapshot, progress)
            self._rejection_ids = retention.list_rejection_ids(snapshot, before=self.cutoff)
        self._groups: list[PatientGroup] = []
        self.retained_counts: Counter[str] = Counter()
        for group in self._index.list_groups():
            if reason := self._index.get_retention_reason(group.owner):
                self.retained_counts[reason.value] += group.patient_count
            else:
                self._groups.append(group)
        self.purgeable_counts = PurgeCounts(rejections=len(self._rejection_ids)).add_groups(self._groups)

    def delete_records(self, actor: str, progress: Callable[[int], None] = lambda messages: None) -> PurgeCounts:
        """Delete the planned records, skipping patients with activity since planning. Safe to interrupt and rerun."""
        write, counts = self._database.write, PurgeCounts(rejections=len(self._rejection_ids))
        detail = f"older than {self.cutoff}"
        write(lambda transaction: transaction.append_audit_event(actor, "purge.started", detail=detail))
        for batch in _split_into_batches(self._groups):
            with self._database.read() as snapshot:  # reduces the rows that must be read under the write lock
                self._index.read_new_rows(snapshot)
            started = time.monotonic()
            counts.add_groups(write(partial(self._delete_batch, actor=actor, batch=batch)))
            time.sleep(max(MIN_PAUSE_SECONDS, min(1, time.monotonic() - started)))
            progress(counts.messages)
        for ids in batched(self._rejection_ids, 5000, strict=False):
            write(partial(purge.delete_problems, ids=list(ids)))
        write(lambda transaction: transaction.append_audit_event(actor, "purge.finished", detail=str(counts)))
        return counts

    def _delete_batch(self, transaction: Transaction, actor: str, batch: list[PatientGroup]) -> list[PatientGroup]:
        transaction.lock_all_patients()
        self._index.read_new_rows(transaction)
        groups = [group for group in batch if not self._index.get_retention_reason(group.owner)]
        message_ids = [id for group in groups for id in group.message_ids]
        purge.purge_records(transaction, actor, message_ids, [id for group in groups for id in group.encounter_ids])
        return groups


def _split_into_batches(groups: list[PatientGroup]) -> Iterator[list[PatientGroup]]:
    batch, size = [], 0
    for group in groups:
        batch.append(group)
        if (size := size + len(group.message_ids)) >= BATCH_MESSAGE_COUNT:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

"""Concurrent PostgreSQL transactions that reserve audit positions."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import pytest
from sqlalchemy import func, select, text

from cholewise_store import schema
from cholewise_store.database import Database
from cholewise_store.locks import LockScope
from cholewise_store.scoped_transaction import MIN_RESERVED_EVENTS, ScopedTransaction
from cholewise_store.verification import verify_chain
from cholewise_store.writer import Writer
from tests.support.deployment import wait_until
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient

ROW_COUNT = MIN_RESERVED_EVENTS + 1


class AbortError(Exception):
    pass


class Job:
    """Appends sealed rows, and records whether each attempt was scoped or had restarted with the write lock."""

    def __init__(self, name, row_count=ROW_COUNT, expected_count=None, before_commit=lambda: None):
        self.name, self.row_count, self.before_commit = name, row_count, before_commit
        self.expected_count = row_count if expected_count is None else expected_count
        self.attempts = []

    def __call__(self, transaction):
        self.attempts.append("scoped" if isinstance(transaction, ScopedTransaction) else "exclusive")
        transaction.expect_events(self.expected_count)
        values = self.name, "vignette", "{}"
        ids = [transaction.append_values(schema.estimates, "test", "test.row", values) for _ in range(self.row_count)]
        transaction.flush()
        self.before_commit()
        return ids

    def run(self, database):
        return database.write(self, LockScope(senders=[self.name]))


def raise_abort():
    raise AbortError


def count_predecessor_waits(database):
    with database.read() as snapshot:
        query = "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'advisory' AND classid = 4294967295"
        return snapshot.execute(text(query)).scalar()


def verify_event_count(database):
    with database.read() as snapshot:
        result = verify_chain(snapshot)
    assert result.broken is None
    return result.events


@pytest.fixture
def database(postgres):
    with closing(Database(f"{postgres.create_migrated_database()}?timeout=30")) as instance:
        yield instance


@pytest.mark.parametrize("does_first_abort", [False, True])
def test_successor_inserts_its_rows_at_once_and_commits_only_after_its_predecessor_ends(database, does_first_abort):
    has_inserted, release = threading.Event(), threading.Event()

    def pause_before_commit():
        has_inserted.set()
        assert release.wait(20)
        if does_first_abort:
            raise_abort()

    first, second = Job("first", before_commit=pause_before_commit), Job("second")
    with ThreadPoolExecutor(2) as pool:
        first_result = pool.submit(first.run, database)
        assert has_inserted.wait(20)
        second_result = pool.submit(second.run, database)
        wait_until(lambda: count_predecessor_waits(database), 20, "the second transaction to insert its rows")
        assert verify_event_count(database) == 0
        release.set()
        first_id = 1 if does_first_abort else ROW_COUNT + 1
        assert second_result.result() == list(range(first_id, first_id + ROW_COUNT))
        assert isinstance(first_result.exception(), AbortError) == does_first_abort
    assert second.attempts == (["scoped", "exclusive"] if does_first_abort else ["scoped"])
    assert verify_event_count(database) == first_id + ROW_COUNT - 1


@pytest.mark.parametrize("difference", [-1, 1])
def test_wrong_event_count_restarts_and_leaves_no_gap(database, difference):
    wrong, later = Job("wrong", expected_count=ROW_COUNT + difference), Job("later")
    assert wrong.run(database) + later.run(database) == list(range(1, 2 * ROW_COUNT + 1))
    assert (wrong.attempts, later.attempts) == (["scoped", "exclusive"], ["scoped"])
    assert verify_event_count(database) == 2 * ROW_COUNT


def test_abandoned_reservation_restarts_only_the_next_transaction_which_does_not_wait_for_filing(database):
    with pytest.raises(AbortError):
        Job("aborted", row_count=100, before_commit=raise_abort).run(database)
    jobs = [Job("next"), Job("later")]
    with database.acquire_write_lock(LockScope(patient_mrns=["1"]).build_sql()):
        assert [job.run(database)[0] for job in jobs] == [1, ROW_COUNT + 1]
    assert [job.attempts for job in jobs] == [["scoped", "exclusive"], ["scoped"]]


def test_message_is_confirmed_while_a_job_of_its_group_waits_for_filing(database):
    def run_item(transaction, items):
        return [item(transaction) for item in items]

    message, entry = Job("message"), lambda transaction: transaction.lock_all_patients()
    with closing(Writer(database)) as writer:
        with database.acquire_write_lock(LockScope(patient_mrns=["1"]).build_sql()):
            waiting, stored = writer.submit_all(run_item, [entry, message], lambda item: getattr(item, "name", None))
            assert (stored.result(20)[0], waiting.done()) == (1, False)
        assert waiting.result(20) is None


def test_random_transactions_commit_in_order_of_position(database):
    def run_jobs(seed):
        rng, expected_rows = random.Random(seed), {}
        for _ in range(40):
            row_count, fault = rng.choice([1, 4, 5, 30]), rng.choice([*["none"] * 9, "abort", "count", "unscoped"])
            job = Job(f"job {seed}", row_count, row_count + (rng.choice([-1, 1]) if fault == "count" else 0))
            job.before_commit = raise_abort if fault == "abort" else job.before_commit
            with suppress(AbortError):
                ids = database.write(job) if fault == "unscoped" else job.run(database)
                expected_rows |= dict.fromkeys(ids, job.name)
        return expected_rows

    with ThreadPoolExecutor(4) as pool:
        futures, snapshot_counts = [pool.submit(run_jobs, seed) for seed in range(4)], set()
        while not all(future.done() for future in futures):
            with database.read() as snapshot:
                count, max_id = snapshot.execute(select(func.count(), func.max(schema.estimates.c.id))).one()
            assert count == (max_id or 0)
            snapshot_counts.add(count)
    expected_rows = {id: name for future in futures for id, name in future.result().items()}
    with database.read() as snapshot:
        assert dict(snapshot.execute(select(*schema.estimates.c["id", "actor"])).all()) == expected_rows
        times = snapshot.execute(select(schema.audit.c.created_at).order_by(schema.audit.c.id)).scalars().all()
    assert times == sorted(times)
    assert verify_event_count(database) == len(expected_rows)
    assert len(snapshot_counts) > 5


def test_storing_filing_and_advising_a_batch_each_reserve_the_exact_count(postgres, tmp_path, monkeypatch):
    patients = [Patient.create() for _ in range(ROW_COUNT)]
    reserved_counts, wait_for_predecessor = [], ScopedTransaction._wait_for_predecessor

    def record_reservation(transaction, reserved):
        wait_for_predecessor(transaction, reserved)  # raises if the count is wrong
        reserved_counts.append(len(reserved))

    with open_in_process_service(tmp_path, postgres.create_migrated_database()) as service:
        first_position = verify_event_count(service.database)
        monkeypatch.setattr(ScopedTransaction, "_wait_for_predecessor", record_reservation)
        for build_message in (Patient.build_registration, partial(Patient.build_wbc, value=14)):
            service.send(*map(build_message, patients), together=True)
            service.compute_pending_advice()
        assert len(reserved_counts) == 6
        assert first_position + sum(reserved_counts) == verify_event_count(service.database)


def test_two_services_that_receive_the_same_messages_store_each_once(postgres, tmp_path):
    url, barrier = postgres.create_migrated_database(), threading.Barrier(2, timeout=20)
    batches = [[Patient.create().build_registration() for _ in range(size)] for size in (1, ROW_COUNT) * 8]

    def send_batches(service):
        results = []
        for batch in batches:
            barrier.wait()
            results += service.send(*batch, together=True)
        return results

    with (
        open_in_process_service(tmp_path, url) as first,
        open_in_process_service(tmp_path, url) as second,
        ThreadPoolExecutor(2) as pool,
    ):
        pairs = list(zip(*pool.map(send_batches, (first, second)), strict=True))
        assert [sorted(pair) for pair in pairs] == [["resent", "stored"]] * sum(map(len, batches))
        assert first.verify_audit_log().broken is None

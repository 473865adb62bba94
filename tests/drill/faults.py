"""Faults as context managers: entering injects the fault and leaving reverses it.

Each yields, by service, the `/readyz` statuses that are acceptable during the fault.
"""

import os
import signal
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

from cholewise_store.repositories import inbox
from cholewise_store.transaction import MIN_COPY_ROWS
from cholewise_workers.celery_app import BROKER_TIMEOUT_SECONDS
from tests.support.deployment import wait_until
from tests.support.frozen_writer import freeze_writer

READY, DEGRADED, NOT_READY, SILENT = {"ok", "degraded"}, {"degraded"}, {"not ready"}, {"silent"}


def _expect_for_all_services(cluster, statuses):
    return dict.fromkeys(cluster.services, statuses)


@contextmanager
def kill_a_service(cluster, traffic, rng):
    service = rng.choice(cluster.services)
    cluster.kill_process(service.name)
    yield _expect_for_all_services(cluster, READY) | {service: SILENT}
    cluster.start_process(service.name)


@contextmanager
def kill_a_workers_child(cluster, traffic, rng):
    child = rng.choice(cluster.list_worker_children(rng.choice(cluster.workers or ["serve"])))
    deadline = time.monotonic() + 1
    while child.status() != psutil.STATUS_RUNNING and time.monotonic() < deadline:  # during a task, if possible
        time.sleep(0.001)
    child.kill()
    yield _expect_for_all_services(cluster, READY)


@contextmanager
def kill_between_ack_and_filing(cluster, traffic, rng):
    """Kill a service and the process that files for it, at a moment when acknowledged messages are unfiled."""
    service = rng.choice(cluster.services)
    names = dict.fromkeys((service.name, *cluster.workers))
    with cluster.deployment.open_database() as database:

        def has_unfiled_messages():
            with database.read() as snapshot:
                return inbox.get_backlog(snapshot)[0] > 0

        # Suspended with the write lock held here, a child cannot be holding that lock itself.
        with database.acquire_write_lock():
            children = [child for name in cluster.workers or ["serve"] for child in cluster.list_worker_children(name)]
            for child in children:
                child.suspend()
        try:
            wait_until(has_unfiled_messages, 20, "a message to be stored but not filed")
        finally:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            for name in names:
                cluster.kill_process(name)
    yield _expect_for_all_services(cluster, READY) | {service: SILENT}
    for name in names:
        cluster.start_process(name)


@contextmanager
def kill_a_whole_worker(cluster, traffic, rng):
    name = rng.choice(cluster.workers)
    cluster.kill_process(name)
    yield _expect_for_all_services(cluster, READY)
    cluster.start_process(name)


@contextmanager
def empty_redis(cluster, traffic, rng):
    """Suspend the workers until tasks are queued, then flush Redis, so that some tasks are lost."""
    workers = [cluster.get_process(name) for name in cluster.workers]
    with cluster.connect_to_broker() as broker:
        try:
            for worker in workers:
                worker.suspend()
            wait_until(lambda: broker.llen("cholewise"), 10, "tasks to queue")
            broker.flushall()
        finally:
            for worker in workers:
                worker.resume()
    yield _expect_for_all_services(cluster, READY)


@contextmanager
def freeze_redis(cluster, traffic, rng):
    os.kill(cluster.redis.pid, signal.SIGSTOP)
    try:
        yield _expect_for_all_services(cluster, DEGRADED)
    finally:
        os.kill(cluster.redis.pid, signal.SIGCONT)


@contextmanager
def kill_redis(cluster, traffic, rng):
    cluster.redis.stop(crash=True)
    yield _expect_for_all_services(cluster, DEGRADED)
    cluster.redis.start()


@contextmanager
def restart_postgresql(cluster, traffic, rng):
    cluster.postgres.stop()
    yield _expect_for_all_services(cluster, NOT_READY)
    cluster.postgres.start()


@contextmanager
def crash_postgresql(cluster, traffic, rng):
    cluster.postgres.stop(crash=True)
    yield _expect_for_all_services(cluster, NOT_READY)
    cluster.postgres.start()


@contextmanager
def fill_the_disk(cluster, traffic, rng):
    """Fill the disk and wait until no message is stored, because both databases have free space inside their files."""

    def is_stalled():
        return all(traffic.last_failure[service] > traffic.last_ack[service] + 0.5 for service in cluster.services)

    with cluster.disk.fill_temporarily(
        [psutil.Process(cluster.postgres.pid) if cluster.postgres else cluster.get_process("serve")]
    ):
        wait_until(is_stalled, 60, "the full disk to stop the feed")
        yield _expect_for_all_services(cluster, NOT_READY)
    if cluster.postgres:
        cluster.postgres.start()  # PostgreSQL exits if it cannot write its write-ahead log


@contextmanager
def stall_database_connections(cluster, traffic, rng):
    with cluster.database_proxy.stall_connections():
        yield _expect_for_all_services(cluster, READY)


@contextmanager
def stall_broker_connections(cluster, traffic, rng):
    with cluster.broker_proxy.stall_connections():
        yield _expect_for_all_services(cluster, READY)


@contextmanager
def partition_the_database(cluster, traffic, rng):
    with cluster.database_proxy.partition_network():
        time.sleep(cluster.timeout_seconds)
        yield _expect_for_all_services(cluster, NOT_READY)


@contextmanager
def partition_the_broker(cluster, traffic, rng):
    with cluster.broker_proxy.partition_network():
        time.sleep(BROKER_TIMEOUT_SECONDS)
        yield _expect_for_all_services(cluster, DEGRADED)


@contextmanager
def partition_a_service(cluster, traffic, rng):
    """Cut one service off from the database while it holds the write lock."""
    service = rng.choice(cluster.services)
    pid = cluster.get_process(service.name).pid
    with ExitStack() as stack:
        stack.enter_context(_mark_isolated(cluster, service.name))
        partition = cluster.database_proxy.partition_network(_build_marker(pid))
        _call_during_copy(cluster, [pid], lambda _: stack.enter_context(partition), b"PGCOPY")
        yield _expect_for_all_services(cluster, READY) | {service: NOT_READY}


@contextmanager
def freeze_a_service_in_copy(cluster, traffic, rng):
    service = rng.choice(cluster.services)
    with _mark_isolated(cluster, service.name), _freeze_during_copy(cluster, [cluster.get_process(service.name)]):
        yield dict.fromkeys(cluster.list_reachable_services(), READY)


@contextmanager
def freeze_a_worker_in_copy(cluster, traffic, rng):
    with _freeze_during_copy(cluster, [cluster.list_worker_children(name)[0] for name in cluster.workers]):
        yield _expect_for_all_services(cluster, READY)


@contextmanager
def freeze_a_lock_holder(cluster, traffic, rng):
    with freeze_writer(cluster.deployment.database_url):
        yield _expect_for_all_services(cluster, READY)


@contextmanager
def freeze_the_services_child(cluster, traffic, rng):
    child = rng.choice(cluster.list_worker_children("serve"))
    child.suspend()
    try:
        yield _expect_for_all_services(cluster, READY)
    finally:
        with suppress(psutil.NoSuchProcess):
            child.resume()


@contextmanager
def _mark_isolated(cluster, name):
    cluster.isolated_names.add(name)
    yield
    cluster.isolated_names.remove(name)


@contextmanager
def _freeze_during_copy(cluster, processes):
    """Stop the first of `processes` to begin a COPY, so that its backend waits for the rows with the write lock."""
    try:
        _call_during_copy(cluster, [item.pid for item in processes], lambda pid: os.kill(pid, signal.SIGSTOP), b"COPY ")
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def _queue_audit_events(cluster):
    """Make each service queue enough access denials behind the write lock to store them with COPY, not INSERT."""
    with cluster.deployment.open_database() as database, database.acquire_write_lock():
        for service in cluster.services * (MIN_COPY_ROWS + 2):
            cluster.send_get(service, "/metrics", timeout=0.03)


def _build_marker(pid):
    return f"cholewise pid {pid} ".encode()


def _call_during_copy(cluster, pids, action, request_bytes):
    """Call `action` with the first of `pids` to send `request_bytes` to the database, before they are forwarded."""
    first_call, done = threading.Lock(), threading.Event()

    def inspect_request(link, data):
        for pid in pids:
            if request_bytes in data and _build_marker(pid) in link.head and first_call.acquire(blocking=False):
                action(pid)
                done.set()

    cluster.database_proxy.on_request = inspect_request
    wait_until(lambda: done.wait(1) or _queue_audit_events(cluster), 30, "a COPY")
    cluster.database_proxy.on_request = None


_COMMON = (kill_a_service, kill_between_ack_and_filing, kill_a_workers_child, fill_the_disk)
REDIS_DOWN = (freeze_redis, kill_redis, partition_the_broker)
_DISTRIBUTED_HANGS = (
    *(stall_database_connections, stall_broker_connections, partition_a_service),
    *(freeze_a_service_in_copy, freeze_a_worker_in_copy),
)
HANGS = (*_DISTRIBUTED_HANGS, freeze_a_lock_holder, freeze_the_services_child)  # must be survived while they last
SLOW = (*HANGS, partition_the_database, partition_the_broker)  # these outlast a timeout
EMBEDDED = (*_COMMON, freeze_a_lock_holder, freeze_the_services_child)
DISTRIBUTED = (
    *(*_COMMON, kill_a_whole_worker, empty_redis, *REDIS_DOWN, restart_postgresql, crash_postgresql),
    *(*_DISTRIBUTED_HANGS, partition_the_database),
)

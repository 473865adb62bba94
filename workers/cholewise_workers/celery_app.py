"""Runs the tasks in Celery workers. Only the ids of messages and encounters pass through Redis.

Tasks are acknowledged on receipt and never redelivered by Celery. The relay dispatches whatever is still queued again
and the database counts the attempts, so a task that crashes its worker is not retried forever.
"""

import os
import socket
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import structlog
from celery import Celery, signals
from kombu import Connection
from kombu.exceptions import OperationalError
from redis import Redis

from cholewise_workers.relay import WorkersBusyError
from cholewise_workers.worker import TASK_TIMEOUT_SECONDS, TaskFactories, TaskName, Worker

log = structlog.get_logger()
QUEUE = "cholewise"
CELERY_NAMES: dict[TaskName, str] = {"filing": "cholewise.file", "advice": "cholewise.advise"}
MAX_QUEUED_TASKS = 4  # further work waits in the database, so batches grow when workers fall behind
RECONNECT_SECONDS = 1
BROKER_TIMEOUT_SECONDS = 3  # for each call of a worker; longer than the 1 s for which it blocks on the queue


class _FixedRetryConnection(Connection):
    """Reconnects at a fixed interval. Celery's own backoff grows to 30 s and is not configurable."""

    def ensure_connection(self, *arguments: Any, **options: Any) -> Any:
        options.update(interval_start=RECONNECT_SECONDS, interval_step=0, interval_max=RECONNECT_SECONDS)
        return super().ensure_connection(*arguments, **options)


def _require_tls_verification(broker_url: str) -> str:
    """Return `broker_url` with `ssl_cert_reqs` set, since Celery verifies nothing if it is absent or misspelled."""
    url = urlsplit(broker_url)
    if url.scheme != "rediss":
        return broker_url
    query = dict(parse_qsl(url.query))
    is_disabled = query.get("ssl_cert_reqs") in ("none", "CERT_NONE")
    query["ssl_cert_reqs"] = "none" if is_disabled else "required"
    query.setdefault("ssl_check_hostname", "false" if is_disabled else "true")
    return url._replace(query=urlencode(query)).geturl()


def _create_app(broker_url: str, **transport: object) -> Celery:
    app = Celery("cholewise", broker=_require_tls_verification(broker_url), set_as_current=False)
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        accept_content=["json"],
        broker_transport_options=transport,
    )
    return app


class Publisher:
    """Sends tasks to Redis. It times out within 2 s if Redis is down or frozen, and the relay retries."""

    def __init__(self, broker_url: str) -> None:
        timeouts = {"socket_timeout": 1, "socket_connect_timeout": 1}
        self._app = _create_app(broker_url, max_retries=0, **timeouts)
        self._redis = Redis.from_url(_require_tls_verification(broker_url), retry=None, **timeouts)

    def dispatch(self, name: TaskName, ids: list[int], retry: bool) -> None:
        if self._redis.llen(QUEUE) >= MAX_QUEUED_TASKS:
            raise WorkersBusyError
        self._app.send_task(CELERY_NAMES[name], (ids, retry), retry=False, ignore_result=True, argsrepr="")

    def ping(self) -> None:
        self._redis.ping()

    def close(self) -> None:
        self._app.close()
        self._redis.close()


def create_worker_app(
    broker_url: str, location: str | Path, factories: TaskFactories, set_up_logging: Callable[[], None]
) -> Celery:
    timeouts = ("socket_timeout", "socket_connect_timeout", "health_check_interval")
    # With ack emulation, a worker whose acknowledgement has timed out never consumes again.
    app = _create_app(broker_url, ack_emulation=False, **dict.fromkeys(timeouts, BROKER_TIMEOUT_SECONDS))
    app.amqp.Connection = _FixedRetryConnection
    app.conf.update(
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_proc_alive_timeout=30,
        task_time_limit=TASK_TIMEOUT_SECONDS,
    )

    @cache
    def get_worker(process_id: int) -> Worker:  # connections must not cross a fork
        return Worker(location, factories)

    @app.task(name=CELERY_NAMES["filing"], shared=False)
    def file_messages(ids: list[int], retry: bool) -> None:
        get_worker(os.getpid()).run_task("filing", ids, retry)

    @app.task(name=CELERY_NAMES["advice"], shared=False)
    def advise_encounters(ids: list[int], retry: bool) -> None:
        get_worker(os.getpid()).run_task("advice", ids, retry)

    def initialize_process(**_: object) -> None:
        get_worker(os.getpid())

    signals.setup_logging.connect(lambda **_: set_up_logging(), weak=False)
    signals.worker_process_init.connect(initialize_process, weak=False)
    return app


def run_worker(app: Celery, concurrency: int) -> None:
    """Run until SIGTERM, without gossip or mingle. Heartbeats stay on, or the worker would stop consuming."""
    log.info("worker.starting", concurrency=concurrency)
    hostname = f"{os.getpid()}@{socket.gethostname()}"
    # Not `worker_main`, which imports Celery's whole command line.
    worker = app.Worker(
        hostname=hostname, concurrency=concurrency, quiet=True, without_gossip=True, without_mingle=True
    )
    worker.start()
    sys.exit(worker.exitcode)


def ping_local_worker(app: Celery) -> bool:
    try:
        destination: dict[str, Any] = {"pattern": f"*@{socket.gethostname()}", "matcher": "glob"}
        return bool(app.control.broadcast("ping", reply=True, limit=1, timeout=2, **destination))
    except OperationalError:
        return False

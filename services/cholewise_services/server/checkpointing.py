"""Periodic checkpoint writing for a running service, and checkpoint metrics."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

import structlog
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from cholewise_model.errors import CholewiseError, InvalidFileError
from cholewise_services.checkpoints.storage import CheckpointMismatchError, CheckpointStore
from cholewise_services.periodic import run_periodically

log = structlog.get_logger()


@contextmanager
def write_checkpoints_periodically(checkpoints: CheckpointStore, interval_seconds: float) -> Iterator[None]:
    """Write a checkpoint on entry, every `interval_seconds` and on exit. Only a configuration error on entry raises."""
    failure = ""

    def try_write(*fatal_errors: type[Exception]) -> None:
        nonlocal failure
        previous_failure, failure = failure, ""
        try:
            if checkpoint := checkpoints.write_checkpoint():
                log.info("checkpoint.written", position=checkpoint.position, hash=checkpoint.hash)
        except fatal_errors:
            raise
        except CheckpointMismatchError as error:
            if (failure := "mismatch") != previous_failure:
                log.critical("checkpoint.refused", why=str(error))  # holds no patient data
        except Exception as error:
            if (failure := type(error).__name__) != previous_failure:
                log.error("checkpoint.failed", error=failure)

    try_write(InvalidFileError, PermissionError, NotADirectoryError, FileExistsError)  # configuration errors
    try:
        with run_periodically("checkpoints", interval_seconds, lambda _: try_write()):
            yield
    finally:
        try_write()


class CheckpointCollector(Collector):
    def __init__(self, checkpoints: CheckpointStore) -> None:
        self._checkpoints = checkpoints

    def collect(self) -> list[Metric]:
        """Return the checkpoint gauges, or none if the database or the directory cannot be read."""
        with suppress(CholewiseError, OSError), self._checkpoints.open_snapshot() as (snapshot, checkpoint_set):
            latest = checkpoint_set.latest
            gauges = {
                "mismatch": (
                    "Whether the trail contradicts a checkpoint.",
                    bool(checkpoint_set.find_mismatch(snapshot)),
                ),
                "uncovered_events": (
                    "Audit events after the last checkpoint.",
                    max(0, snapshot.get_chain_head()[0] - (latest.position if latest else 0)),
                ),
                "timestamp_seconds": (
                    "When the last checkpoint was signed.",
                    datetime.fromisoformat(latest.at).timestamp() if latest else 0,
                ),
            }
            return [GaugeMetricFamily(f"cholewise_checkpoint_{name}", *gauge) for name, gauge in gauges.items()]
        return []

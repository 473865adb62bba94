"""Prometheus metrics. Labels are sender names and route templates, never patient data."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from cholewise_services.usecases.feed.status import Status, read_status
from cholewise_store.database import Database, StoreUnavailableError

_LATENCY_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)


class Metrics:
    def __init__(self, database: Database) -> None:
        self.registry = registry = CollectorRegistry()
        self.ack = Histogram(
            "cholewise_ack_seconds", "From a full frame to its ACK.", buckets=_LATENCY_BUCKETS, registry=registry
        )
        self.advice = Histogram(
            "cholewise_advice_seconds",
            "From new evidence to stored advice.",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.http = Histogram(
            "cholewise_http_seconds",
            "Time to answer.",
            ["route", "status"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.access_denials = Counter("cholewise_refusals", "Refused requests and connections.", registry=registry)
        self.relay_up: Callable[[], bool] = lambda: True
        self.require_writable: Callable[[], None] = lambda: None
        self.last_outage = -math.inf
        """The `time.monotonic` value when a message or request was last rejected because of a database outage."""
        self._outage_rejections = Counter(
            "cholewise_turned_away", "Messages and requests that the database could not take.", registry=registry
        )
        relay_up = Gauge("cholewise_relay_up", "Whether work could last be handed to the workers.", registry=registry)
        relay_up.set_function(lambda: self.relay_up())
        ProcessCollector(registry=registry)
        registry.register(_StoreCollector(database, lambda: self.require_writable()))

    def record_outage(self) -> None:
        self.last_outage = time.monotonic()
        self._outage_rejections.inc()

    def render_metrics(self) -> bytes:
        return generate_latest(self.registry)


class _StoreCollector(Collector):
    """Reads the database at each scrape, so that every process reports the same values."""

    def __init__(self, database: Database, require_writable: Callable[[], None]) -> None:
        self._database, self._require_writable = database, require_writable

    def collect(self) -> Iterator[Metric]:
        status, is_up = None, False
        with suppress(StoreUnavailableError):
            status = read_status(self._database)
            self._require_writable()
            is_up = True
        yield GaugeMetricFamily("cholewise_database_up", "Whether reads and writes succeed.", int(is_up))
        if status:
            yield from _build_status_metrics(status)


def _build_status_metrics(status: Status) -> Iterator[Metric]:
    yield GaugeMetricFamily("cholewise_pending_encounters", "Pending encounters and messages.", status.pending)
    yield GaugeMetricFamily("cholewise_unfiled_messages", "Acknowledged messages awaiting filing.", status.unfiled)
    yield GaugeMetricFamily("cholewise_oldest_pending_seconds", "The longest wait.", status.oldest_pending_seconds)
    yield GaugeMetricFamily("cholewise_parked_encounters", "Encounters that workers gave up on.", status.parked)
    yield GaugeMetricFamily("cholewise_outbound_pending", "Advice awaiting an HL7 ACK.", status.outbound_pending)
    yield GaugeMetricFamily("cholewise_oldest_outbound_seconds", "Its longest wait.", status.oldest_outbound_seconds)
    message_counts = CounterMetricFamily("cholewise_messages", "Messages stored.", labels=["sender"])
    last_timestamps = GaugeMetricFamily(
        "cholewise_last_message_timestamp_seconds", "When a sender was last heard.", labels=["sender"]
    )
    for sender in status.senders:
        message_counts.add_metric([sender.sender], sender.messages)
        last_timestamps.add_metric([sender.sender], datetime.fromisoformat(sender.last_at).timestamp())
    yield from (message_counts, last_timestamps)

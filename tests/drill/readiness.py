"""Samples `/readyz` throughout a drill, and compares each answer with what the senders experienced."""

import threading
import time
from contextlib import contextmanager
from typing import NamedTuple

import httpx

SAMPLE_SECONDS = 0.25
READY_MARGIN_SECONDS = 2  # after a ready answer, or just before it, the service must acknowledge a message
NOT_READY_MARGIN_SECONDS = 3  # a service stays not ready for 2 s after a failure
SLOW_ACK_SECONDS = 1


class Sample(NamedTuple):
    service: object
    requested_at: float
    answered_at: float
    is_ready: bool
    answer: str


@contextmanager
def sample_readiness(cluster):
    """Yield a list, to which one thread for each service appends samples until exit."""
    samples, stop = [], threading.Event()

    def sample_service(service):
        with httpx.Client(trust_env=False, timeout=10) as client:  # its own connection, as a load balancer has
            while not stop.wait(SAMPLE_SECONDS):
                requested_at = time.monotonic()
                try:
                    response = client.get(f"{service.url}/readyz")
                    is_ready, answer = response.is_success, response.text
                    cluster.server_errors += response.status_code == 500
                except httpx.TransportError as error:
                    is_ready, answer = False, type(error).__name__
                samples.append(Sample(service, requested_at, time.monotonic(), is_ready, answer))

    threads = [threading.Thread(target=sample_service, args=[service], daemon=True) for service in cluster.services]
    for thread in threads:
        thread.start()
    try:
        yield samples
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def list_false_samples(samples, attempts):
    """Return the samples that contradict the `attempts` to send to the same service at that time."""
    by_second = {}
    for attempt in attempts:
        for second in range(int(attempt.sent_at), int(attempt.ended_at) + 1):
            by_second.setdefault((attempt.service, second), []).append(attempt)

    def is_false(sample):
        if sample.is_ready:
            start, end = sample.requested_at - SAMPLE_SECONDS, sample.answered_at + READY_MARGIN_SECONDS
        else:
            start, end = sample.requested_at - NOT_READY_MARGIN_SECONDS, sample.answered_at + SLOW_ACK_SECONDS
        concurrent = [
            attempt
            for second in range(int(start), int(end) + 1)
            for attempt in by_second.get((sample.service, second), ())
            if attempt.sent_at <= end and attempt.ended_at >= start
        ]
        if sample.is_ready:
            return concurrent and not any(item.is_acknowledged and item.ended_at <= end for item in concurrent)
        # An ACK after the answer does not contradict it: the senders may have just returned from the other service.
        return any(item.ended_at <= sample.requested_at for item in concurrent) and all(
            item.is_acknowledged and item.ended_at - item.sent_at < SLOW_ACK_SECONDS for item in concurrent
        )

    return list(filter(is_false, samples))

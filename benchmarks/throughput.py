"""Benchmarks throughput (messages stored, mapped and advised per second) against the peers, and memory use."""

from functools import partial

from benchmarks import peers
from benchmarks.harness import (
    measure_ack_rate,
    measure_interleaved,
    measure_memory_megabytes,
    measure_rate,
    print_result,
    start_cholewise,
)
from benchmarks.patients import MESSAGES_PER_PATIENT
from cholewise_services.ingest.backlog import MAX_UNFILED_MESSAGES
from tests.support.servers import Postgres, Redis

BURST_PATIENT_COUNT = MAX_UNFILED_MESSAGES // MESSAGES_PER_PATIENT  # a longer burst is acknowledged at the filing rate


def _print_ratio(label: str, rate: float, reference_rate: float, target: float) -> None:
    result = f"{rate:,.0f} against {reference_rate:,.0f} messages/s, {rate / reference_rate:.2f}x"
    print_result(label, result, f"{target:g}x", rate >= target * reference_rate)


def measure_embedded(rounds: int) -> None:
    with peers.start_python_hl7() as reference, start_cholewise() as (_, server):
        rates = measure_interleaved(
            rounds,
            {
                "reference": partial(measure_rate, reference, 300),
                "acks": partial(measure_ack_rate, server, BURST_PATIENT_COUNT),
                "advice": partial(measure_rate, server, 600),
                "reference alone": partial(measure_rate, reference, 200, 1),
                "advice alone": partial(measure_rate, server, 300, 1),
            },
        )
    _print_ratio("Durable ACKs in a burst, embedded, 16 connections", rates["acks"], rates["reference"], 3)
    _print_ratio("To the last advice, embedded, 16 connections", rates["advice"], rates["reference"], 1.5)
    _print_ratio("To the last advice, embedded, 1 connection", rates["advice alone"], rates["reference alone"], 1)


def measure_distributed(rounds: int) -> None:
    """Measure with one worker and then with two."""
    with peers.start_python_hl7() as reference, start_cholewise(distributed=True) as (deployment, server):
        benchmarks = {"reference": partial(measure_rate, reference, 300), "advice": partial(measure_rate, server, 600)}
        for label in ("1 worker", "2 workers"):
            if label == "2 workers":
                deployment.spawn("worker", name="second worker")
                measure_rate(server, 1000)  # it starts meanwhile
            rates = measure_interleaved(rounds, benchmarks)
            _print_ratio(f"To the last advice, distributed, {label}", rates["advice"], rates["reference"], 1)


def measure_baseline(rounds: int) -> None:
    with (
        Postgres(local=True) as postgres,
        Redis(local=True) as redis,
        peers.start_baseline_stack(postgres.create_database(), redis.url) as baseline,
    ):
        rates = measure_interleaved(rounds, {"baseline": partial(measure_rate, baseline, 16)})
    print_result("The baseline stack, 16 connections", f"{rates['baseline']:,.0f} messages/s")


def measure_memory(rounds: int) -> None:
    with start_cholewise() as (_, server):
        sizes = []
        for _ in range(2 * rounds):
            measure_rate(server, 10_000 // MESSAGES_PER_PATIENT)
            sizes.append(measure_memory_megabytes(server.pids))
    for kind, series in zip(("RSS", "PSS"), zip(*sizes, strict=True), strict=True):
        half, last = series[rounds - 1], series[-1]
        result = f"{half:.0f} MB after {rounds * 10},000 messages, {last:.0f} after {rounds * 20},000"
        is_met = max(series) < 350 and last < half * 1.05
        print_result(f"Memory, embedded, all processes, {kind}", result, "350 MB, flat", is_met)

"""Shared benchmark helpers: starting Cholewise, generating load and printing results."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks import load
from benchmarks.patients import Patient, generate_patients
from benchmarks.peers import Peer
from cholewise_store.repositories import encounters, inbox
from tests.support.deployment import Deployment
from tests.support.servers import Postgres, Redis

_seeds = itertools.count(time.time_ns() % 10**9)


def generate_new_patients(count: int) -> list[Patient]:
    """Return `count` patients whose identifiers no earlier call has used."""
    seed = next(_seeds)
    return generate_patients(count, seed, f"{seed}-")


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a directory under TMPDIR, which should be on the disk to be measured."""
    with tempfile.TemporaryDirectory(prefix="cholewise-bench-") as directory:
        yield Path(directory)


@contextmanager
def start_cholewise(*, distributed: bool = False, directory: Path | None = None) -> Iterator[tuple[Deployment, Peer]]:
    """Start Cholewise with default settings, so that every commit is flushed to disk."""
    with ExitStack() as stack:
        directory = directory or stack.enter_context(create_temporary_directory())
        urls = []
        if distributed:
            urls = [
                stack.enter_context(Postgres(local=True)).create_database(),
                stack.enter_context(Redis(local=True)).url,
            ]
        deployment = stack.enter_context(Deployment(directory, *urls, model="biliary"))
        database = stack.enter_context(deployment.open_database())

        def count_pending() -> int:
            with database.read() as snapshot:
                return encounters.get_backlog(snapshot)[0] + inbox.get_backlog(snapshot)[0]

        peer = Peer(
            deployment.mllp_port, tuple(process.pid for process in deployment.processes.values()), count_pending
        )
        measure_rate(peer, 50)  # warm-up: the worker starts and compiles the model
        yield deployment, peer


def measure_rate(server: Peer, count: int, connections: int = 16) -> float:
    """Send `count` patients and return messages per second, timed until the last advice is stored."""
    result = load.send_load(server.port, generate_new_patients(count), connections)
    return len(result.timings) / (server.wait_until_idle() - result.started)


def measure_ack_rate(server: Peer, count: int) -> float:
    """Send `count` patients on 16 connections and return ACKs per second. Then wait for the backlog, untimed."""
    result = load.send_load(server.port, generate_new_patients(count))
    server.wait_until_idle()
    return result.rate


def measure_interleaved(rounds: int, benchmarks: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Run `benchmarks` in turn for `rounds` rounds, so that host drift affects all equally. Return each median."""
    results = [{name: measure() for name, measure in benchmarks.items()} for _ in range(rounds)]
    return {name: statistics.median(result[name] for result in results) for name in benchmarks}


def compute_percentile(values: Sequence[float], percent: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


def measure_memory_megabytes(pids: Sequence[int]) -> tuple[float, float]:
    """Return the total RSS and PSS of `pids` and their descendants. RSS counts a shared library once per process."""
    processes = [process for pid in pids for process in (psutil.Process(pid), *psutil.Process(pid).children(True))]
    sizes = [process.memory_full_info() for process in processes]
    return sum(size.rss for size in sizes) / 1e6, sum(size.pss for size in sizes) / 1e6


def print_result(label: str, result: str, target: str = "", met: bool | None = None) -> None:
    status = {True: "met", False: "MISSED", None: ""}[met]
    print(f"{label:<58} {result:<44} {target:<14} {status}".rstrip(), flush=True)

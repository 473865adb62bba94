"""Benchmarks evaluation and page response times on a store of 100,000 complete encounters."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path

from benchmarks import pages
from benchmarks.field_test_store import ENCOUNTER_COUNT, build_store
from benchmarks.harness import create_temporary_directory, print_result
from tests.support.deployment import CHOLEWISE, Deployment


def _run_evaluation(*source: str | Path) -> tuple[float, float, float]:
    """Run `evaluate` and return seconds, CPU seconds and peak MB, which is at least this process's RSS."""
    started = time.perf_counter()
    with subprocess.Popen([CHOLEWISE, "evaluate", "--json", *source], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    assert json.loads(output)["cases"] == ENCOUNTER_COUNT
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def _time_evaluation(name: str, rounds: int, *source: str | Path) -> None:
    seconds, cpu, peak = map(statistics.median, zip(*[_run_evaluation(*source) for _ in range(rounds)], strict=True))
    is_met = seconds < 20 and peak < 1000
    result = f"{seconds:.1f} s ({cpu:.1f} s of CPU), {peak:.0f} MB"
    print_result(f"evaluate, {ENCOUNTER_COUNT:,} {name}", result, "20 s, 1 GB", is_met)


def measure_field_test(rounds: int) -> None:
    """Time `evaluate` and the pages on encounters with results, findings, orders, advice, decisions and a discharge."""
    with create_temporary_directory() as directory:
        build_store(directory, table := directory / "cases.csv")
        with Deployment(directory, data_dir=directory) as deployment:
            pages.measure_pages(deployment)
        _time_evaluation("encounters", rounds, "--data-dir", directory, "--simulated")
        _time_evaluation("rows of a table", rounds, "--cases", table)

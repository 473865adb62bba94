"""Runs the benchmarks (`make bench`). All traffic stays on loopback."""

import argparse
import os
import platform

from benchmarks import assessment, evaluation, latency, lock_time, scale, throughput

DEFAULT_BENCHMARKS = {
    "embedded": throughput.measure_embedded,
    "distributed": throughput.measure_distributed,
    "lock-time": lock_time.measure_lock_time,
    "latency": latency.measure_steady_load,
    "inference": assessment.measure_inference,
    "start-up": assessment.measure_startup,
    "memory": throughput.measure_memory,
    "long-stay": scale.measure_long_encounter,
    "merge-chain": scale.measure_merge_chain,
    "storage": scale.measure_storage,
}
SLOW_BENCHMARKS = {
    "baseline": throughput.measure_baseline,
    "full-store": scale.measure_full_store,
    "bulk-tools": scale.measure_bulk_tools,
    "field-test": evaluation.measure_field_test,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"{', '.join(DEFAULT_BENCHMARKS)}; only by name: {', '.join(SLOW_BENCHMARKS)}",
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.names) - DEFAULT_BENCHMARKS.keys() - SLOW_BENCHMARKS.keys():
        parser.error(f"there is no benchmark named {unknown.pop()}")
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}; medians of {options.rounds}"
    )
    for name in options.names or DEFAULT_BENCHMARKS:
        (DEFAULT_BENCHMARKS | SLOW_BENCHMARKS)[name](options.rounds)

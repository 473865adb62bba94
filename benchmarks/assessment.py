"""Benchmarks inference against pyAgrum and pgmpy, and command startup time."""

import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
from pgmpy.inference import VariableElimination

from benchmarks.harness import create_temporary_directory, measure_interleaved, print_result
from cholewise_model.advisor import Advisor
from cholewise_model.catalog import EXAMINATIONS
from cholewise_model.inference.network import load_network
from cholewise_model.pgmpy_form import to_pgmpy
from tests.model.oracles import PyAgrumOracle
from tests.support.deployment import CHOLEWISE, ROOT, Deployment

CASE_COUNT, BATCH_SIZE = 400, 50_000


def _time_per_case(function: Callable[[Any], object], items: Sequence[Any], cases_per_item: int = 1) -> float:
    """Return the CPU microseconds per case."""
    started = time.process_time()
    for item in items:
        function(item)
    return 1e6 * (time.process_time() - started) / len(items) / cases_per_item


def measure_inference(rounds: int) -> None:
    _measure_paper_network(rounds)
    _measure_biliary_network(rounds)


def _measure_biliary_network(rounds: int) -> None:
    """Time simulated patients with 60% of their findings; 60% have had an ultrasound, and 20% each other study."""
    advisor, rng = Advisor(cache_size=0), np.random.default_rng()
    nodes, peer = advisor.network.nodes.values(), PyAgrumOracle(advisor.network)
    states = advisor.engine.sample(CASE_COUNT, rng)
    hidden = [node.kind in ("disease", "cause", "intermediate") for node in nodes]
    states[(rng.random(states.shape) < 0.4) | hidden] = -1
    for test in (*EXAMINATIONS, None):
        not_done = rng.random(CASE_COUNT) >= (0.6 if test == "ultrasound" else 0.2)
        states[np.ix_(not_done, [node.kind == "imaging" and node.examination == test for node in nodes])] = -1
    findings = advisor.engine.decode(states)
    cases = list(map(advisor.case, findings))
    advisor.recommend_many(cases)  # compiles each stage of the diagram
    caching_advisor = Advisor()
    caching_advisor.recommend_many(cases)
    microseconds = measure_interleaved(
        rounds,
        {
            "pyAgrum": partial(_time_per_case, peer.compute_posteriors, list(map(peer.convert_evidence, findings))),
            "whole": partial(_time_per_case, advisor.recommend, cases),
            "batch": partial(_time_per_case, advisor.recommend_many, [cases], CASE_COUNT),
            "cached": partial(_time_per_case, caching_advisor.recommend, cases),
        },
    )
    print_result("biliary: pyAgrum, posteriors only", f"{microseconds['pyAgrum']:,.0f} µs a case")
    for label, name in (("biliary: a whole recommendation", "whole"), ("biliary: the same in batches", "batch")):
        duration, ratio = microseconds[name], microseconds["pyAgrum"] / microseconds[name]
        result = f"{duration:,.0f} µs a case, {ratio:.1f}x pyAgrum"
        print_result(label, result, "1,000 µs, 5x", duration < 1000 and ratio >= 5)
    print_result("biliary: the same on a cache hit", f"{microseconds['cached']:,.0f} µs a case")


def _measure_paper_network(rounds: int) -> None:
    advisor, rng = Advisor(load_network(), cache_size=0), np.random.default_rng()
    network, peer = advisor.network, PyAgrumOracle(advisor.network)
    states = advisor.engine.sample(BATCH_SIZE, rng)
    states[(rng.random(states.shape) < 0.4) | np.isin(list(network.nodes), network.diseases)] = -1
    nodes = list(network.nodes.items())
    findings = [
        {
            name: node.states[state_index]
            for (name, node), state_index in zip(nodes, row, strict=True)
            if state_index >= 0
        }
        for row in states[:CASE_COUNT]
    ]
    cases = [advisor.case(case_findings) for case_findings in findings]
    elimination = VariableElimination(to_pgmpy(network))
    query = partial(elimination.query, list(network.diseases), joint=False, show_progress=False)
    microseconds = measure_interleaved(
        rounds,
        {
            "pyAgrum": partial(
                _time_per_case,
                peer.compute_posteriors,
                [peer.convert_evidence(case_findings) for case_findings in findings],
            ),
            "pgmpy": partial(_time_per_case, query, findings[:50]),
            "one": partial(_time_per_case, advisor.ranking.assess, findings * 10),
            "array": partial(_time_per_case, advisor.ranking.assess_many, [states], BATCH_SIZE),
            "whole": partial(_time_per_case, lambda case: msgspec.json.encode(advisor.recommend(case)), cases * 3),
        },
    )
    for name in ("pyAgrum", "pgmpy"):
        print_result(f"{name}, posteriors only", f"{microseconds[name]:,.0f} µs a case")
    for label, name, target in (
        ("Posteriors and informativeness, one case", "one", 20),
        ("Posteriors and informativeness, arrays", "array", 200),
        ("A whole recommendation, as JSON", "whole", 5),
    ):
        ratio = microseconds["pyAgrum"] / microseconds[name]
        print_result(label, f"{microseconds[name]:.1f} µs a case, {ratio:.1f}x pyAgrum", f"{target}x", ratio >= target)


def _time_command(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([CHOLEWISE, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def _time_until_ready() -> float:
    with create_temporary_directory() as directory:
        deployment, started = Deployment(directory, model="biliary"), time.perf_counter()
        try:
            deployment.start()  # the directory is empty, so this includes the migration
            deployment.get(None, "/readyz")
            return time.perf_counter() - started
        finally:
            deployment.__exit__()


def measure_startup(rounds: int) -> None:
    commands = {
        "--help": partial(_time_command, "--help"),
        "assess": partial(_time_command, "assess", "age=41", "sex=female", "wbc=12.6"),
        "inspect": partial(_time_command, "inspect", ROOT / "examples/04-ultrasound.hl7"),
        "serve, until ready": _time_until_ready,
    }
    for name, seconds in measure_interleaved(rounds, commands).items():
        target = 3 if name.startswith("serve") else 0.7
        print_result(f"cholewise {name}", f"{seconds:.2f} s", f"{target} s", seconds < target)

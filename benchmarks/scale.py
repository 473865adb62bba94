"""Benchmarks a full store, a long encounter, storage per message and the bulk commands."""

import itertools
import os
import subprocess
import time
from functools import partial
from pathlib import Path

from benchmarks import latency, load
from benchmarks.harness import (
    compute_percentile,
    create_temporary_directory,
    generate_new_patients,
    measure_interleaved,
    measure_rate,
    print_result,
    start_cholewise,
)
from benchmarks.large_store import multiply_rows
from benchmarks.patients import MESSAGES_PER_PATIENT, Patient, generate_patients
from benchmarks.peers import Peer
from tests.support import messages
from tests.support.deployment import CHOLEWISE, Deployment
from tests.support.inprocess import open_in_process_service

STORED_MESSAGE_COUNT = int(os.environ.get("BENCH_MESSAGES", 1_000_000))
TEMPLATE_MESSAGE_COUNT = 5_000


def _fill_store(data_dir: Path, count: int) -> None:
    patients = generate_patients(TEMPLATE_MESSAGE_COUNT // MESSAGES_PER_PATIENT, prefix="SIM")
    with open_in_process_service(data_dir, model="biliary") as service:
        service.send(*(message for patient in patients for message in patient.messages), together=True)
        service.compute_pending_advice()
        service.context.checkpoints.write_checkpoint()  # as `serve` does, or its first start would scan the copies
    multiply_rows(data_dir / "cholewise.db", count // TEMPLATE_MESSAGE_COUNT)


def _print_comparison(label: str, small: float, large: float, unit: str, *, higher_is_better: bool) -> None:
    ratio = large / small
    met = ratio >= 0.8 if higher_is_better else ratio <= 1.2
    print_result(label, f"{large:,.1f} against {small:,.1f} {unit}, {ratio:.2f}x", "within 20%", met)


def _measure_p99(deployment: Deployment) -> float:
    return compute_percentile(latency.measure_latencies(deployment, generate_new_patients(240))["advice"], 99)


def measure_full_store(rounds: int) -> None:
    with create_temporary_directory() as directory:
        _fill_store(directory / "data", STORED_MESSAGE_COUNT)
        with start_cholewise() as (small, empty), start_cholewise(directory=directory) as (large, full):
            rates = measure_interleaved(
                rounds, {"empty": partial(measure_rate, empty, 600), "full": partial(measure_rate, full, 600)}
            )
            latencies = measure_interleaved(
                3, {"empty": partial(_measure_p99, small), "full": partial(_measure_p99, large)}
            )
    _print_comparison(
        f"Rate with {STORED_MESSAGE_COUNT:,} messages stored",
        rates["empty"],
        rates["full"],
        "messages/s",
        higher_is_better=True,
    )
    _print_comparison("p99 to advice with them", latencies["empty"], latencies["full"], "ms", higher_is_better=False)


def _measure_merge_cpu(merge_count: int) -> float:
    """Return the CPU ms per message of the last 50 merges in a chain of `merge_count`, each committed alone."""
    patients = [messages.Patient(f"M{index}", "V1") for index in range(merge_count + 1)]
    merges = [new.build_identity_change("A40", old) for old, new in itertools.pairwise(patients)]
    with create_temporary_directory() as directory, open_in_process_service(directory) as service:
        service.send(patients[0].build_registration(), patients[0].build_wbc(12))
        service.send(*merges[:-50], together=True)
        started = time.process_time()
        service.send(*merges[-50:])
        elapsed = time.process_time() - started
        assert service.get_evidence(patients[-1]) == {"wbc": 12}
    return 1000 * elapsed / 50


def measure_merge_chain(rounds: int) -> None:
    costs = measure_interleaved(
        rounds, {"short": partial(_measure_merge_cpu, 100), "long": partial(_measure_merge_cpu, 1000)}
    )
    label = "CPU per merge in a chain of 1,000, against 100"
    _print_comparison(label, 1000 * costs["short"], 1000 * costs["long"], "µs", higher_is_better=False)


def _build_vitals(patient: messages.Patient, first: int, count: int) -> list[bytes]:
    minutes = range(first, first + count)
    return [
        patient.build_temperature(
            36 + minute % 37 / 10, at=f"202603{2 + minute // 1440:02}{minute // 60 % 24:02}{minute % 60:02}00"
        )
        for minute in minutes
    ]


def _measure_encounter(deployment: Deployment, server: Peer, observation_count: int) -> tuple[float, float]:
    """Return the rate of 200 more vital signs for one encounter, and the median ms from a further one to its advice."""
    patient = messages.Patient.create()
    deployment.send(patient.build_registration(), *_build_vitals(patient, 0, observation_count))
    encounter = deployment.get_encounter_id(patient)
    deployment.get_recommendation(encounter)
    run = load.send_load(
        server.port, [Patient(patient.mrn, patient.visit, tuple(_build_vitals(patient, observation_count, 200)), {})], 1
    )
    latencies = []
    for message in _build_vitals(patient, observation_count + 200, 30):
        server.wait_until_idle()
        time.sleep(0.05)
        started = time.monotonic()
        deployment.send(message)
        deployment.get_recommendation(encounter)
        latencies.append(1000 * (time.monotonic() - started))
    return run.rate, compute_percentile(latencies, 50)


def measure_long_encounter(rounds: int) -> None:
    with start_cholewise() as (deployment, server):
        results = [
            [_measure_encounter(deployment, server, observation_count) for observation_count in (0, 2000)]
            for _ in range(rounds)
        ]
    short, long = (
        [
            compute_percentile([result[size_index][metric_index] for result in results] * 2, 50)
            for metric_index in (0, 1)
        ]
        for size_index in (0, 1)
    )
    _print_comparison(
        "Rate for an encounter of 2,000 observations", short[0], long[0], "messages/s", higher_is_better=True
    )
    _print_comparison("Median from send to served advice for it", short[1], long[1], "ms", higher_is_better=False)


def _measure_command(*arguments: object) -> tuple[float, float]:
    """Run `cholewise` with `arguments` and return its seconds and peak MB."""
    started = time.perf_counter()
    process = subprocess.Popen([CHOLEWISE, *map(str, arguments)], stdout=subprocess.DEVNULL)
    peak = 0.0
    while process.poll() is None:  # ru_maxrss would start from this process's RSS
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            peak = int(line.split()[1]) / 1000 if line.startswith("VmHWM") else peak
        time.sleep(0.02)
    assert process.returncode == 0, arguments
    return time.perf_counter() - started, peak


def _measure_bulk_commands(count: int) -> dict[str, tuple[float, float]]:
    with create_temporary_directory() as directory:
        with (directory / "feed.hl7").open("wb") as file:
            for _ in range(count // (1000 * MESSAGES_PER_PATIENT)):
                file.writelines(message for patient in generate_new_patients(1000) for message in patient.messages)
        data_dir_option = "--data-dir", directory / "data"
        results = {"import": _measure_command("import", directory / "feed.hl7", *data_dir_option)}
        with open_in_process_service(directory / "data", model="biliary") as service:
            service.compute_pending_advice()
        return results | {
            "audit verify": _measure_command("audit", "verify", *data_dir_option),
            "replay": _measure_command("replay", *data_dir_option),
            "evaluate --export": _measure_command("evaluate", "--export", directory / "cases.csv", *data_dir_option),
        }


def measure_bulk_tools(rounds: int) -> None:
    small, large = _measure_bulk_commands(40_000), _measure_bulk_commands(160_000)
    for name, (seconds, peak) in large.items():
        result = f"{small[name][0]:.1f} and {seconds:.1f} s, {small[name][1]:.0f} and {peak:.0f} MB"
        linear = seconds < 4.8 * small[name][0] and peak < 1.3 * small[name][1]
        print_result(f"{name}, 40,000 and 160,000 messages", result, "linear, bounded", linear)


def _measure_kilobytes_per_message(patients: list[Patient], *, advised: bool) -> float:
    with create_temporary_directory() as directory, open_in_process_service(directory, model="biliary") as service:
        for step in range(MESSAGES_PER_PATIENT):
            service.send(*(patient.messages[step] for patient in patients), together=True)
            if advised:  # after every step, so that no two messages share an advice
                service.compute_pending_advice()
        with service.database.read() as snapshot:
            pages, size = (
                snapshot.connection.exec_driver_sql(f"PRAGMA page_{name}").scalar() for name in ("count", "size")
            )
    return pages * size / len(patients) / MESSAGES_PER_PATIENT / 1000


def measure_storage(rounds: int) -> None:
    patients = generate_new_patients(600)
    raw = (
        sum(len(message) for patient in patients for message in patient.messages)
        / len(patients)
        / MESSAGES_PER_PATIENT
        / 1000
    )
    for label, advised, target in (("no advice", False, 4.6), ("each message with advice of its own", True, 9.7)):
        size = _measure_kilobytes_per_message(patients, advised=advised)
        print_result(f"Storage, {label}", f"{size:.1f} KB a message ({raw:.1f} KB raw)", f"{target} KB", size <= target)

"""Benchmarks the latencies of ACKs, of advice and of audited reads, under steady load."""

import http.client
import multiprocessing
import random
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from sqlalchemy import NullPool, bindparam, create_engine, select

from benchmarks import load
from benchmarks.harness import compute_percentile, generate_new_patients, print_result, start_cholewise
from benchmarks.patients import Patient
from cholewise_store.compressed_values import decompress_text
from cholewise_store.database import Database
from cholewise_store.schema import advice, encounters
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot
from tests.support.deployment import Deployment

RATE, READS_PER_SECOND = 200, 25
# What each of a patient's messages adds to the inputs.
_STEP_MARKERS = ('"age"', '"temperature"', '"wbc"', '"lipase"', '"done"')
_NEW_ADVICE = PreparedStatement(
    select(advice.c.id, advice.c.encounter_id, advice.c.inputs).where(advice.c.id > bindparam("after"))
)
_VISITS = PreparedStatement(select(encounters.c.id, encounters.c.visit).where(in_list(encounters.c.id, "ids")))


def _poll_advice(
    location: str | Path, last_id: int, message_count: int, deadline: float
) -> dict[tuple[str, int], float]:
    """Poll every 2 ms until `message_count` messages have advice. Return when it was seen for each (visit, step).

    Each poll is one autocommit statement, to limit the CPU that it takes from the server.
    """
    first_seen: dict[tuple[int, int], float] = {}
    engine = create_engine(Database(location).url, isolation_level="AUTOCOMMIT", poolclass=NullPool)
    with engine.connect() as connection:
        snapshot = Snapshot(connection)
        if connection.dialect.name == "postgresql":  # or a plan made while the table is small would scan it
            connection.exec_driver_sql("SET enable_seqscan = off")
        while len(first_seen) < message_count and time.monotonic() < deadline:
            rows = snapshot.fetch(_NEW_ADVICE, after=last_id)
            now = time.monotonic()
            for advice_id, encounter_id, stored_inputs in rows:
                last_id, inputs = max(last_id, advice_id), decompress_text(stored_inputs)
                for step, marker in enumerate(_STEP_MARKERS):
                    if marker in inputs:
                        first_seen.setdefault((encounter_id, step), now)
            time.sleep(0.002)
        visits = dict(snapshot.fetch(_VISITS, ids=[encounter_id for encounter_id, _ in first_seen]))
    return {(visits[encounter_id], step): seen_at for (encounter_id, step), seen_at in first_seen.items()}


def _time_reads(port: int, token: str, ids: Sequence[int], start: float, deadline: float) -> list[float]:
    seconds = []
    time.sleep(max(0, start - time.monotonic()))
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        while (started := time.monotonic()) < deadline:
            path = f"/v1/encounters/{random.choice(ids)}/recommendation"
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
            response = connection.getresponse().read()  # `pending` only if filing is 250 ms behind, which is timed
            assert b'"ready"' in response or b'"pending"' in response
            seconds.append(time.monotonic() - started)
            time.sleep(random.expovariate(READS_PER_SECOND))
    return seconds


def measure_latencies(deployment: Deployment, patients: list[Patient]) -> dict[str, list[float]]:
    """Send `patients` at `RATE` and return the latencies of ACKs, advice and concurrent reads, in ms."""
    ids = [encounter["id"] for encounter in deployment.get("clinician", "/v1/encounters", limit=200)["items"]]
    start = time.monotonic() + 3  # the two observers have started by then
    message_count = sum(len(patient.messages) for patient in patients)
    end = start + message_count / RATE
    with deployment.open_database() as database, ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        with database.read() as snapshot:
            last_id = snapshot.get_chain_head()[0]
        poll_future = pool.submit(_poll_advice, database.location, last_id, message_count, end + 120)
        read_future = pool.submit(_time_reads, deployment.http_port, deployment.tokens["clinician"], ids, start, end)
        time.sleep(start - time.monotonic())
        result = load.send_load(deployment.mllp_port, patients, rate=RATE)
        first_seen, reads = poll_future.result(), read_future.result()
    latencies = [first_seen[patients[timing.patient].visit, timing.step] - timing.due for timing in result.timings]
    seconds = {"ACK": [timing.acked - timing.due for timing in result.timings], "advice": latencies, "read": reads}
    return {name: [1000 * value for value in values] for name, values in seconds.items()}


def format_percentiles(milliseconds: list[float]) -> str:
    return f"p50 {compute_percentile(milliseconds, 50):.1f} ms, p99 {compute_percentile(milliseconds, 99):.1f} ms"


def measure_steady_load(rounds: int) -> None:
    for deployment_name, factor in (("embedded", 1), ("distributed", 2)):
        with start_cholewise(distributed=deployment_name == "distributed") as (deployment, _):
            latencies = measure_latencies(deployment, generate_new_patients(160 * rounds))
        for name, target in (("ACK", 10 * factor), ("advice", 50 * factor), ("read", 25 * factor)):
            is_met = compute_percentile(latencies[name], 99) < target
            label = f"Latency at {RATE} messages/s, {deployment_name}: {name}"
            print_result(label, format_percentiles(latencies[name]), f"p99 {target} ms", is_met)

"""Checks each guarantee against the drill's observations."""

import base64
import statistics
from collections import Counter
from typing import NamedTuple

from cholewise_store.compressed_values import decompress_text
from tests.drill.database_state import hash_values
from tests.drill.readiness import list_false_samples
from tests.drill.traffic import MARKER

RECOVERY_SECONDS = 30


class Check(NamedTuple):
    guarantee: str
    passed: bool
    detail: str


def check_database_state(traffic, state, reference):
    sent = Counter({hash_values(message) for message in traffic.acknowledged})
    lost, rejected = (sent - state.messages).total(), len(traffic.rejections)
    yield Check(
        "No acknowledged message lost",
        bool(sent) and not lost and not rejected,
        f"{lost} lost and {rejected} rejected of {len(sent):,}, with {len(traffic.acknowledged) - len(sent):,} resends"
        f" and {sum(not attempt.is_acknowledged for attempt in traffic.attempts):,} retries",
    )
    duplicate_count = (state.messages - sent).total()
    extra, missing = (
        (state.observations - reference.observations).total(),
        (reference.observations - state.observations).total(),
    )
    yield Check(
        "Nothing stored twice",
        not (duplicate_count or extra or missing or state.repeated_advice),
        f"{duplicate_count} messages, {state.repeated_advice} advice; {extra} extra and {missing} missing"
        f" of {reference.observations.total():,} observations",
    )
    visits = traffic.expected_wbc.keys() | state.final_advice.keys()
    mismatches = [
        visit
        for visit in visits
        if not state.final_advice.get(visit)
        or state.final_advice[visit] != reference.final_advice.get(visit)
        or state.wbc_values[visit] != traffic.expected_wbc.get(visit)
    ]
    detail = f"{len(mismatches)} of {len(visits):,} encounters differ"
    for visit in mismatches[:3]:
        detail += f"; {visit} {_describe_difference(state.final_advice.get(visit), reference.final_advice.get(visit))}"
    yield Check("Final advice equals a clean run's", not mismatches, detail)


def _describe_difference(actual, expected):
    if not (actual and expected):
        return f"has no current advice in the {'reference run' if actual else 'drill'}"
    if actual == expected:
        return "has another white count than was sent"
    actual, expected = decompress_text(actual), decompress_text(expected)
    index = next((i for i, pair in enumerate(zip(actual, expected, strict=False)) if pair[0] != pair[1]), 0)
    start = max(0, index - 100)
    return f"has {actual[start : start + 200]!r}, not {expected[start : start + 200]!r}"


def check_audit_log(deployment):
    result = deployment.run("audit", "verify")
    return Check(
        "The audit trail is valid",
        not result.returncode,
        (result.stdout + result.stderr).partition(", ending in")[0].strip(),
    )


def check_recovery(injections):
    slowest = max(injections, key=lambda injection: injection.recovery_seconds)
    median = statistics.median(injection.recovery_seconds for injection in injections)
    detail = f"slowest {slowest.recovery_seconds:.1f} s ({slowest.name}), median {median:.1f} s"
    return Check(f"Recovery within {RECOVERY_SECONDS} s", slowest.recovery_seconds < RECOVERY_SECONDS, detail)


def check_readiness(injections, samples, attempts, server_errors):
    wrong_statuses = [f"{injection.name}: {status}" for injection in injections for status in injection.wrong_statuses]
    false_samples = list_false_samples(samples, attempts)
    for sample in false_samples:
        last = next((item for item in reversed(injections) if item.started_at < sample.answered_at), injections[0])
        seconds = f"{sample.requested_at - last.started_at:.1f} to {sample.answered_at - last.started_at:.1f} s"
        wrong_statuses.append(f"{last.name}: {sample.answer} from {seconds} after its start")
    detail = "; ".join(
        [
            f"wrong {len(wrong_statuses)} times in {len(injections)} faults and {len(samples):,} samples"
            f" ({sum(not sample.is_ready for sample in samples):,} not ready)",
            *dict.fromkeys(wrong_statuses),
            f"{server_errors} answers of 500",
        ]
    )
    return Check("Readiness is accurate", bool(samples) and not wrong_statuses and not server_errors, detail)


def check_latency(traffic, injections):
    """Compare ACK latency during each Redis outage with that just before it, with a margin for a loaded machine."""

    def compute_latency_ms(intervals):
        latencies = [
            (attempt.ended_at - attempt.sent_at) * 1000
            for attempt in traffic.attempts
            if attempt.is_acknowledged and any(start <= attempt.sent_at < end for start, end in intervals)
        ]
        return statistics.median(latencies), statistics.quantiles(latencies, n=100, method="inclusive")[-1]

    up = compute_latency_ms([(injection.baseline_start, injection.started_at) for injection in injections])
    down = compute_latency_ms([(injection.started_at, injection.ended_at) for injection in injections])
    detail = f"median {down[0]:.1f} ms down, {up[0]:.1f} up; 99th percentile {down[1]:.0f} down, {up[1]:.0f} up"
    return Check("ACKs do not wait for Redis", down[0] < 2 * up[0] + 25, detail)


def check_leaks(outputs, secrets):
    """Search `outputs` for the marker and `secrets`. Each output is (content, a sentinel that it must contain)."""
    encodings = [encoding for secret in (MARKER, *secrets) for encoding in list_encodings(secret.encode())]
    leaks = {  # one match per output, with the preceding context
        name: content[max(0, offset - 120) : offset + 20]
        for name, (content, _) in outputs.items()
        for encoding in encodings
        if (offset := content.find(encoding)) >= 0
    }
    unread = [name for name, (content, sentinel) in outputs.items() if sentinel not in content]
    read = ", ".join(f"{name} ({len(content) // 1000:,} kB)" for name, (content, _) in outputs.items())
    detail = f"found in {leaks}; could not read {unread}" if leaks or unread else f"none in {read}"
    return Check("No planted data or secret leaks", not leaks and not unread, detail)


def list_encodings(secret):
    """Return `secret` as plain text, as hexadecimal (PostgreSQL), and as Base64 at each alignment (Celery)."""
    aligned_slices = (secret[offset:][: (len(secret) - offset) // 3 * 3] for offset in range(3))
    return [secret, secret.lower(), secret.hex().encode(), *map(base64.b64encode, aligned_slices)]

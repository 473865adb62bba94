"""Runs the drill with a few kinds of fault, and tests that its checks can fail."""

import base64
import os
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.drill import checks, faults
from tests.drill.database_state import run_without_faults
from tests.drill.readiness import Sample, list_false_samples
from tests.drill.run import run_drill
from tests.drill.traffic import MARKER, Attempt, generate_batch
from tests.support.servers import UnavailableError

PLANS = {
    "embedded": (faults.kill_a_service, faults.kill_a_workers_child, faults.fill_the_disk),
    "distributed": (
        *(faults.crash_postgresql, faults.kill_redis, faults.stall_database_connections),
        *(faults.freeze_a_service_in_copy, faults.partition_the_database),
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the disk is filled with a tmpfs or prlimit")
@pytest.mark.timeout(400)
@pytest.mark.parametrize("name", PLANS)
def test_guarantees_hold_under_faults(name):
    options = {
        "messages": 300,
        "rate": 100 if name == "embedded" else 50,
        "seed": 7,
        "seconds": (0.2, 0.4),
        "timeout_seconds": 1,
    }
    try:
        _, _, results = run_drill(PLANS[name], distributed=name == "distributed", **options)
    except UnavailableError as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))
    assert [check for check in results if not check.passed] == []


@pytest.mark.parametrize(
    ("ended_at", "is_acknowledged", "false_answers"),
    [(10.1, True, [False]), (10.1, False, [True]), (19, True, [True]), (11.5, True, [])],
    ids=["stored", "refused", "stuck", "slow"],
)
def test_readiness_check_detects_false_answers(ended_at, is_acknowledged, false_answers):
    samples = [Sample("serve", 10, 10.01, is_ready, "") for is_ready in (True, False)]
    attempts = [
        Attempt("serve", 9, 9.1, True),
        Attempt("serve", 10, ended_at, is_acknowledged),
        Attempt("other", 10, 10.1, True),
    ]
    assert [sample.is_ready for sample in list_false_samples(samples, attempts)] == false_answers


def test_readiness_check_accepts_not_ready_until_the_first_ack_after_an_outage():
    samples = [Sample("serve", seconds, seconds + 0.01, False, "") for seconds in (6.1, 6.6, 6.9)]
    attempts = [Attempt("serve", 0, 3, False), Attempt("other", 3, 6, False), Attempt("serve", 6.1, 6.7, True)]
    assert list_false_samples(samples, attempts) == samples[2:]


def test_checks_detect_lost_retraction_and_duplicates(tmp_path):
    sent, counts = next(item for number in range(20) if None in (item := generate_batch(1, number))[1].values())
    traffic = SimpleNamespace(acknowledged=sent, expected_wbc=counts, rejections=[], attempts=[])
    reference = run_without_faults(tmp_path / "clean", sent)

    def run_checks(state):
        return [check.passed for check in checks.check_database_state(traffic, state, reference)]

    assert run_checks(reference) == [True, True, True]
    assert run_checks(run_without_faults(tmp_path / "lossy", [item for item in sent if b"-2W|" not in item])) == [
        False,
        False,
        False,
    ]
    duplicated = reference.observations + Counter([next(iter(reference.observations))])
    assert (
        run_checks(reference._replace(observations=duplicated))
        == run_checks(reference._replace(repeated_advice=1))
        == [True, False, True]
    )


@pytest.mark.parametrize("encode", [bytes, base64.b64encode, lambda data: data.hex().encode()])
@pytest.mark.parametrize("prefix", ["", "[", '["'])
def test_leak_check_finds_marker_in_every_encoding(encode, prefix):
    def is_leak_free(text):
        return checks.check_leaks({"log": (b"read " + encode(text.encode()), b"read")}, []).passed

    assert (is_leak_free(f"{prefix}{MARKER}1"), is_leak_free(f"{prefix}nothing")) == (False, True)

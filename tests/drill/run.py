"""Runs one drill: injects faults in a seeded order under steady traffic, then runs the checks."""

import random
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import make_url

from cholewise_store.timeouts import Timeouts
from tests.drill import checks, faults
from tests.drill.cluster import open_cluster
from tests.drill.database_state import read_database_state, run_without_faults
from tests.drill.disk import open_disk
from tests.drill.readiness import sample_readiness
from tests.drill.traffic import Traffic
from tests.support.deployment import wait_until

DEFAULT_TIMEOUT_SECONDS = Timeouts().response_seconds
RECOVERY_TIMEOUT_SECONDS = 90
DETECTION_TIMEOUT_SECONDS = 5  # the time for readiness to report an outage that only a failed request reveals


@dataclass
class FaultInjection:
    fault: object
    baseline_start: float
    started_at: float = 0
    ended_at: float = 0
    recovery_seconds: float = 0
    wrong_statuses: list = field(default_factory=list)

    @property
    def name(self):
        return self.fault.__name__.replace("_", " ")


def run_drill(
    plan,
    *,
    distributed,
    messages,
    rate,
    seed,
    seconds,
    timeout_seconds=DEFAULT_TIMEOUT_SECONDS,
    mount=True,
    print_line=print,
):
    """Inject the faults of `plan` in a shuffled order, each for a duration in the range `seconds`.

    Send at least `messages`. `timeout_seconds` is the `timeout` of the database URL.
    """
    rng, plan = random.Random(seed), list(plan)
    rng.shuffle(plan)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cholewise-drill-")))
        directory.chmod(0o711)  # PostgreSQL may run as another user
        disk = stack.enter_context(open_disk(directory / "disk", mount=mount))
        cluster = stack.enter_context(
            open_cluster(directory, disk, distributed=distributed, timeout_seconds=timeout_seconds)
        )
        deployment, injections = cluster.deployment, []
        print_line(f"The full disk is {disk.description}.")
        try:
            with Traffic(cluster.services, deployment.tokens["ehr"], seed, rate) as traffic:
                _wait_for_recovery(cluster, traffic)
                samples = (sampling := stack.enter_context(ExitStack())).enter_context(sample_readiness(cluster))
                for number, fault in enumerate(plan, 1):
                    injections.append(injection := _inject_fault(fault, cluster, traffic, rng, seconds))
                    progress = f"{number:3}/{len(plan)}  {len(traffic.acknowledged):7,} ACKs"
                    print_line(f"{progress}  {injection.name:26} recovered in {injection.recovery_seconds:4.1f} s")
                wait_until(
                    lambda: len(traffic.acknowledged) >= messages, 60 + 4 * messages / rate, "the remaining messages"
                )
                sampling.close()
            deployment.wait_until_idle()
        except TimeoutError as error:
            error.add_note(f"The log ends:\n{deployment.log.read_text()[-6000:]}")
            raise
        with deployment.open_database() as database:
            state = read_database_state(database)
        results = [
            *checks.check_database_state(traffic, state, run_without_faults(directory / "clean", traffic.acknowledged)),
            checks.check_audit_log(deployment),
            checks.check_recovery(injections),
            checks.check_readiness(injections, samples, traffic.attempts, cluster.server_errors),
            checks.check_leaks(_collect_outputs(cluster), _list_secrets(deployment)),
        ]
        if outages := [injection for injection in injections if injection.fault in faults.REDIS_DOWN]:
            results.append(checks.check_latency(traffic, outages))
        return len(injections), state.messages.total(), results


def _inject_fault(fault, cluster, traffic, rng, seconds):
    injection = FaultInjection(fault, time.monotonic())
    time.sleep(rng.uniform(0.1, 0.4) + 0.6 * (fault in faults.REDIS_DOWN))
    injection.started_at = time.monotonic()
    with fault(cluster, traffic, rng) as expected_by_service:
        injected_at = time.monotonic()
        end_time = injected_at + rng.uniform(*seconds)
        cluster.send_read_requests()
        if fault in faults.HANGS:
            _wait_for_recovery(cluster, traffic)
            injection.recovery_seconds = time.monotonic() - injected_at
        for service, expected in expected_by_service.items():
            if expected == faults.DEGRADED:
                with suppress(TimeoutError):
                    wait_until(
                        lambda service=service: cluster.get_readiness(service) == "degraded", DETECTION_TIMEOUT_SECONDS
                    )
        time.sleep(max(0, end_time - time.monotonic()))
        for service, expected in expected_by_service.items():
            requested_at, status = time.monotonic(), cluster.get_readiness(service)
            is_still_storing = status in faults.READY and traffic.last_ack[service] > requested_at - 0.5
            if status not in expected and not (fault is faults.fill_the_disk and is_still_storing):
                injection.wrong_statuses.append(status)
        injection.ended_at = time.monotonic()
    _wait_for_recovery(cluster, traffic)
    injection.recovery_seconds = max(injection.recovery_seconds, time.monotonic() - injection.ended_at)
    return injection


def _wait_for_recovery(cluster, traffic):
    """Wait until every service stores messages, every worker consumes, and all earlier messages have advice."""
    reversed_at, services = time.monotonic(), cluster.list_reachable_services()

    def is_storing():
        time.sleep(0.05)
        return all(
            traffic.last_ack[service] > reversed_at and cluster.get_readiness(service) == "ok" for service in services
        )

    def is_caught_up():
        time.sleep(0.05)
        requested_at, status = time.monotonic(), cluster.send_get(services[0], "/v1/status", "admin")
        return (
            status is not None
            and status.is_success
            and status.json()["oldest_pending_seconds"] < requested_at - serving_since
        )

    wait_until(is_storing, RECOVERY_TIMEOUT_SECONDS, "every service to be ready and to store a message")
    serving_since = time.monotonic()
    wait_until(cluster.are_workers_listening, RECOVERY_TIMEOUT_SECONDS, "every worker to listen")
    wait_until(is_caught_up, RECOVERY_TIMEOUT_SECONDS, "the advice to catch up")


def _collect_outputs(cluster):
    cluster.send_read_requests(timeout=10)
    outputs = {
        "logs": (cluster.deployment.log.read_bytes(), b"service.ready"),
        "metrics": (b"".join(cluster.scrapes), b"cholewise_ack_seconds"),
    }
    if cluster.redis:
        append_only_log = b"".join(file.read_bytes() for file in cluster.redis.directory.rglob("*.aof"))
        outputs["Redis writes"] = append_only_log, b"cholewise.advise"
        outputs["PostgreSQL's log"] = (cluster.postgres.directory / "log").read_bytes(), b"ready to accept"
    return outputs


def _list_secrets(deployment):
    urls = filter(None, (deployment.database_url, deployment.broker_url))
    return [*deployment.tokens.values(), *filter(None, (make_url(url).password for url in urls))]

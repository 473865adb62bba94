"""The fault drill: `python -m tests.drill`. See docs/faults.md."""

import argparse
import signal
import sys
import time
import traceback
from functools import partial

from tests.drill.faults import DISTRIBUTED, EMBEDDED, SLOW
from tests.drill.run import DEFAULT_TIMEOUT_SECONDS, run_drill
from tests.support.servers import UnavailableError

print_line = partial(print, flush=True)
DEPLOYMENTS = {  # (title, kinds of fault, rounds of quick kinds, rounds of slow kinds, fraction of the messages)
    "embedded": ("Embedded, on SQLite", EMBEDDED, 13, 1, 0.4),
    "distributed": ("Two services and two workers, on PostgreSQL and Redis", DISTRIBUTED, 6, 2, 0.6),
}


def main():
    parser = argparse.ArgumentParser("python -m tests.drill", description="Inject faults under load.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=DEPLOYMENTS)
    parser.add_argument("--rounds", type=int, help="how many times to cause each kind of fault")
    parser.add_argument("--messages", type=int, default=108_000, help="the fewest to send in all, resends included")
    parser.add_argument("--rate", type=float, default=400, help="messages a second")
    parser.add_argument("--seconds", type=float, nargs=2, default=(0.2, 1), help="the range that a fault lasts")
    parser.add_argument(
        "--faults", nargs="+", default=(), choices=sorted({fault.__name__ for fault in EMBEDDED + DISTRIBUTED})
    )
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT_SECONDS, help="the database's, in seconds")
    parser.add_argument("--no-mount", action="store_true", help="limit file sizes instead of mounting a tmpfs")
    options = parser.parse_args()
    started, faults, messages, failed_count = time.monotonic(), 0, 0, 0
    for name in [options.only] if options.only else DEPLOYMENTS:
        title, kinds, quick_rounds, slow_rounds, fraction = DEPLOYMENTS[name]
        plan = [
            fault
            for fault in kinds
            if not options.faults or fault.__name__ in options.faults
            for _ in range(options.rounds or (slow_rounds if fault in SLOW else quick_rounds))
        ]
        if not plan:
            continue
        print_line(f"\n{title} (seed {options.seed})")
        fault_count, message_count, checks = run_drill(
            plan,
            distributed=name == "distributed",
            messages=options.messages * (1 if options.only else fraction),
            rate=options.rate,
            seed=options.seed,
            seconds=options.seconds,
            timeout_seconds=options.timeout,
            mount=not options.no_mount,
            print_line=print_line,
        )
        for check in checks:
            print_line(f"{'ok' if check.passed else 'FAILED':6}  {check.guarantee:34} {check.detail}")
        faults, messages, failed_count = (
            faults + fault_count,
            messages + message_count,
            failed_count + sum(not check.passed for check in checks),
        )
    summary = f"{failed_count} checks FAILED" if failed_count else "every check passed"
    print_line(f"\n{faults} faults and {messages:,} messages in {time.monotonic() - started:.0f} s: {summary}.")
    return bool(failed_count)


if __name__ == "__main__":
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)  # so that servers stop and the disk is unmounted
    try:
        sys.exit(main())
    except UnavailableError as reason:
        sys.exit(f"The drill needs local PostgreSQL and Redis programs: {reason}. Try --only embedded.")
    except Exception:
        sys.exit(traceback.format_exc())  # the service's exception hook would hide the error text

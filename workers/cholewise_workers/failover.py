"""Files messages in a local child process while the broker or its workers do not answer.

Reads wait for unfiled messages and their number is limited, so an outage of either would otherwise stop both.
"""

import time
from collections.abc import Callable

import structlog

from cholewise_workers.relay import RETRY_SECONDS, Dispatcher, WorkersBusyError
from cholewise_workers.worker import TaskName

log = structlog.get_logger()
FAILOVER_SECONDS = 10  # until the broker is tried again


class FailoverDispatcher:
    def __init__(self, primary: Dispatcher, create_standby: Callable[[], Dispatcher]) -> None:
        self._primary, self._create_standby = primary, create_standby
        self._standby: Dispatcher | None = None
        self._failover_until = 0.0
        self._busy_since: float | None = None

    def dispatch(self, name: TaskName, ids: list[int], retry: bool) -> None:
        """Send a task to the workers. A retry of filing runs locally, where attempts are counted one at a time."""
        if name != "filing":
            self._primary.dispatch(name, ids, retry)
            return
        if time.monotonic() >= self._failover_until:
            if not retry and self._try_primary(ids):
                return
            log.warning("filing.failed_over")
            self._failover_until = time.monotonic() + FAILOVER_SECONDS
        self._standby = self._standby or self._create_standby()
        self._standby.dispatch(name, ids, retry)

    def close(self) -> None:
        self._primary.close()
        if self._standby:
            self._standby.close()

    def _try_primary(self, ids: list[int]) -> bool:
        try:
            self._primary.dispatch("filing", ids, False)
        except WorkersBusyError:
            self._busy_since = self._busy_since or time.monotonic()
            if time.monotonic() - self._busy_since < RETRY_SECONDS["filing"]:
                raise
            return False
        except Exception:
            return False
        self._busy_since = None
        return True

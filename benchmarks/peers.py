"""Starts the servers that Cholewise is compared with, each in its own processes on loopback.

`python -m benchmarks.peers python-hl7` runs one standalone: it prints its port and exits when stdin closes.
"""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct


class Peer(Struct, frozen=True):
    port: int
    pids: tuple[int, ...]
    count_pending: Callable[[], int] = int
    """Returns the number of stored messages with no advice yet."""

    def wait_until_idle(self, timeout: float = 300) -> float:
        """Wait until no advice is pending and return `time.monotonic()`.

        Raise `TimeoutError` after `timeout` seconds.
        """
        deadline = time.monotonic() + timeout
        while pending_count := self.count_pending():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{pending_count} messages still lack advice after {timeout:g} s")
            time.sleep(0.02)
        return time.monotonic()


@contextmanager
def start_python_hl7() -> Iterator[Peer]:
    """Start python-hl7's asyncio server, which parses and acknowledges but stores nothing."""
    with _start_process("python-hl7") as server:
        yield Peer(int(_read_first_line(server)), (server.pid,))


@contextmanager
def start_baseline_stack(database_url: str, broker_url: str) -> Iterator[Peer]:
    """Start the baseline server and its Celery worker. `database_url` must name an empty database."""
    from benchmarks.baseline import BaselineStack

    stack = BaselineStack(database_url, broker_url)
    urls = {"PEER_DATABASE_URL": database_url, "PEER_BROKER_URL": broker_url}
    try:
        stack.create_tables()
        with _start_process("baseline", **urls) as server, _start_process("baseline-worker", **urls) as worker:
            _read_first_line(worker)
            yield Peer(int(_read_first_line(server)), (server.pid, worker.pid), stack.count_pending)
    finally:
        stack.engine.dispose()


@contextmanager
def _start_process(role: str, **environment: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.peers", role],
        cwd=Path(__file__).parents[1],
        env=os.environ | environment | {"PYTHONWARNINGS": "ignore"},  # the peers' warnings are not ours
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        yield process


def _read_first_line(process: subprocess.Popen[bytes]) -> bytes:
    if not (process.stdout and (line := process.stdout.readline())):
        raise RuntimeError(f"a peer ended before it was ready: {process.args!r}")
    return line


def _write_ready_line(value: object) -> None:
    os.write(1, f"{value}\n".encode())  # Celery replaces sys.stdout


def _exit_on_stdin_close() -> None:
    while os.read(0, 4096):
        pass
    # Celery's children share the group, but only a process that leads its own group may end it.
    os.kill(-os.getpid() if os.getpgrp() == os.getpid() else os.getpid(), signal.SIGKILL)


async def _serve_python_hl7() -> None:
    from hl7.mllp import start_hl7_server  # type: ignore[import-untyped]

    async def handle_connection(reader: Any, writer: Any) -> None:
        try:
            while not writer.is_closing():
                message = await reader.readmessage()
                writer.writemessage(message.create_ack())
                await writer.drain()
        except asyncio.IncompleteReadError:
            writer.close()

    async with await start_hl7_server(handle_connection, "127.0.0.1", 0) as server:
        _write_ready_line(server.sockets[0].getsockname()[1])
        await server.serve_forever()


def main(role: str) -> None:
    threading.Thread(target=_exit_on_stdin_close, daemon=True).start()
    if role == "python-hl7":
        asyncio.run(_serve_python_hl7())
        return
    from benchmarks.baseline import BaselineStack

    stack = BaselineStack(os.environ["PEER_DATABASE_URL"], os.environ["PEER_BROKER_URL"])
    {"baseline": stack.run_server, "baseline-worker": stack.run_worker}[role](_write_ready_line)


if __name__ == "__main__":
    main(sys.argv[1])

"""A single-threaded load generator. Each loopback connection waits for and checks every ACK."""

import selectors
import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from msgspec import Struct

from benchmarks.patients import Patient, generate_patients
from cholewise_services.hl7.framing import END, encode_frame

__all__ = ["LoadError", "LoadResult", "Patient", "Timing", "generate_patients", "send_load"]


class LoadError(Exception):
    """A message was not accepted, which invalidates the run."""


class Timing(Struct):
    """Times are `time.monotonic()`, which the processes of one machine share."""

    patient: int
    """The patient's index in the load."""
    step: int
    """The message's index among that patient's."""
    due: float = 0
    """The scheduled send time. Latency measured from it includes time queued behind a slow ACK."""
    sent: float = 0
    acked: float = 0


class LoadResult(Struct, frozen=True):
    started: float
    finished: float
    timings: list[Timing]
    """In the order of the ACKs."""
    cpu_seconds: float
    """CPU time used by the load generator."""

    @property
    def rate(self) -> float:
        """Messages acknowledged per second."""
        return len(self.timings) / (self.finished - self.started)


class _Sender:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.work: deque[tuple[Timing, bytes, bytes]] = deque()
        self.received = b""

    def send_next(self, due: float) -> None:
        timing, framed, _ = self.work[0]
        timing.sent = time.monotonic()  # before `sendall`, during which the receiver may be scheduled
        timing.due = due or timing.sent
        self.connection.sendall(framed)

    def read_ack(self) -> Timing | None:
        """Read available bytes and return the in-flight message's timing once its ACK is complete."""
        if not (data := self.connection.recv(65536)):
            raise LoadError("the server closed a connection")
        self.received += data
        if not self.received.endswith(END):
            return None
        timing, _, control_id = self.work.popleft()
        timing.acked = time.monotonic()
        msa_fields = self.received.partition(b"\rMSA|")[2].removesuffix(END).partition(b"\r")[0].split(b"|")
        if msa_fields[:2] not in ([b"AA", control_id], [b"CA", control_id]) or self.received.count(END) > 1:
            raise LoadError(f"message {control_id.decode()} was answered with {self.received!r}")
        self.received = b""
        return timing


def send_load(
    port: int,
    load: Sequence[Patient],
    connections: int = 16,
    *,
    rate: float | None = None,
    on_ack: Callable[[Timing], None] | None = None,
    timeout: float = 60,
) -> LoadResult:
    """Send `load` to loopback `port` at `rate` messages per second in total, or as fast as ACKs arrive if it is None.

    Each patient's messages are sent in order on one connection. `on_ack` runs on this thread and must not block.
    """
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        senders = []
        for _ in range(min(connections, len(load))):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            senders.append(_Sender(connection))
            selector.register(connection, selectors.EVENT_READ, senders[-1])
        for index, patient in enumerate(load):
            senders[index % len(senders)].work.extend(
                (Timing(index, step), encode_frame(message), message.split(b"|", 10)[9])
                for step, message in enumerate(patient.messages)
            )
        total, ready, sent_count = sum(len(sender.work) for sender in senders), deque(senders), 0
        timings: list[Timing] = []
        started, cpu_started = time.monotonic(), time.thread_time()
        while len(timings) < total:
            select_timeout = timeout
            while ready:
                due = started + sent_count / rate if rate else 0
                if due and (seconds_until_due := due - time.monotonic()) > 0:
                    select_timeout = seconds_until_due
                    break
                ready.popleft().send_next(due)
                sent_count += 1
            events = selector.select(select_timeout)
            if not events and not ready:
                raise LoadError(f"no ACK within {timeout:g} s")
            for key, _ in events:
                if timing := key.data.read_ack():
                    timings.append(timing)
                    if on_ack:
                        on_ack(timing)
                    if key.data.work:
                        ready.append(key.data)
                    else:
                        selector.unregister(key.fileobj)
        return LoadResult(started, time.monotonic(), timings, time.thread_time() - cpu_started)

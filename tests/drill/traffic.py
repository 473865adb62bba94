"""Senders that behave like an interface engine: one message at a time, retried until it is acknowledged."""

import itertools
import random
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import httpx

from benchmarks.patients import START, generate_patients
from cholewise_services.hl7.client import MllpClient, MllpError
from tests.support.messages import get_control_id

MARKER = "ZQXPLANTED"  # in every name, record number, visit number, control id and report
SENDERS = 8  # the last one uses HTTP
PATIENTS_PER_BATCH = 8  # patients whose messages a sender interleaves
RETRY_SECONDS = 0.1
ACK_TIMEOUT_SECONDS = 3  # shorter than a stall, so a resend can race with the first attempt


class Attempt(NamedTuple):
    service: object
    sent_at: float
    ended_at: float
    is_acknowledged: bool


def generate_batch(seed, number):
    """Return the interleaved messages of several patients, and the expected final white count of each visit."""
    rng, sequences, expected_wbc = random.Random(f"{seed} {number}"), [], {}
    for patient in generate_patients(
        PATIENTS_PER_BATCH, rng.getrandbits(32), f"{MARKER}{number}X", START + timedelta(seconds=number)
    ):
        sequence = [message.replace(b"No ascites.", f"Seen by {MARKER}.".encode()) for message in patient.messages]
        wbc_result = sequence[2]
        expected_wbc[patient.visit] = patient.findings["wbc"]
        if rng.random() < 0.3:
            expected_wbc[patient.visit] = round(rng.uniform(4, 20), 1)
            sequence.append(_amend_result(wbc_result, expected_wbc[patient.visit], "C", 20))
        if rng.random() < 0.15:
            expected_wbc[patient.visit] = None
            sequence.append(_amend_result(wbc_result, '""', "W", 22))
        if rng.random() < 0.3:
            sequence.append(rng.choice(sequence))  # a resend, possibly of a superseded version
        sequences.append(sequence)
    return [message for step in itertools.zip_longest(*sequences) for message in step if message], expected_wbc


def _amend_result(wbc_result, value, status, hour):
    header, pid, pv1, request, result = (line.split("|") for line in wbc_result.decode().split("\r")[:5])
    header[6] = request[22] = f"{header[6][:8]}{hour}0000+0000"
    header[9] += status
    request[25], result[5], result[11] = "C", str(value), status
    return "".join("|".join(fields) + "\r" for fields in (header, pid, pv1, request, result)).encode()


class Traffic:
    """Sends `rate` messages a second while entered. Each sender prefers one service and fails over to the other."""

    def __init__(self, services, token, seed, rate):
        self.acknowledged = []  # each message, in the order of the ACKs
        self.attempts = []
        self.expected_wbc = {}
        self.rejections = []
        self.last_ack, self.last_failure = defaultdict(float), defaultdict(float)  # by service
        self._services, self._token, self._seed, self._interval_seconds = services, token, seed, SENDERS / rate
        self._finishing, self._abandoned = threading.Event(), threading.Event()
        self._threads = [threading.Thread(target=self._run_sender, args=[n], daemon=True) for n in range(SENDERS)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, failure, *_):
        self._finishing.set()
        for thread in self._threads:
            thread.join(0 if failure else 10)
        self._abandoned.set()
        for thread in self._threads:
            thread.join()

    def _run_sender(self, sender):
        with ExitStack() as stack:
            http = stack.enter_context(httpx.Client(trust_env=False, timeout=ACK_TIMEOUT_SECONDS, verify=False))
            routes = []
            for service in self._services:
                client = MllpClient("127.0.0.1", service.mllp_port, timeout=ACK_TIMEOUT_SECONDS)
                stack.callback(client.close)
                routes.append(
                    (service, partial(self._post_message, http, service) if sender == SENDERS - 1 else client.send)
                )
            routes = routes[::-1] if sender % 2 else routes
            for number in itertools.count(sender, SENDERS):
                messages, expected_wbc = generate_batch(self._seed, number)
                if self._finishing.is_set() or not all(
                    self._send_until_acknowledged(message, routes) for message in messages
                ):
                    return
                self.expected_wbc |= expected_wbc

    def _send_until_acknowledged(self, message, routes):
        while not self._abandoned.is_set():
            for service, send in routes:
                sent = time.monotonic()
                try:
                    reply = send(message)
                except MllpError, httpx.TransportError, ConnectionError:
                    self.last_failure[service] = sent
                    self.attempts.append(Attempt(service, sent, time.monotonic(), False))
                    continue
                seconds = time.monotonic() - sent
                if f"MSA|AA|{get_control_id(message)}".encode() not in reply:
                    self.rejections.append(reply)
                    return True
                self.acknowledged.append(message)
                self.attempts.append(Attempt(service, sent, sent + seconds, True))
                self.last_ack[service] = sent
                self._finishing.wait(self._interval_seconds - seconds)
                return True
            time.sleep(RETRY_SECONDS)
        return False

    def _post_message(self, http, service, message):
        headers = {"Authorization": f"Bearer {self._token}"}
        response = http.post(f"{service.url}/v1/hl7", content=message, headers=headers)
        if response.status_code == 503:
            raise ConnectionError
        return response.content

"""Advice sent back as HL7, received by python-hl7's server and validated by hl7apy."""

import asyncio
import threading
from contextlib import contextmanager

import pytest
from hl7.mllp import start_hl7_server
from hl7apy.parser import parse_message

from cholewise_model.errors import CholewiseError
from cholewise_services.hl7.tls import create_server_context
from cholewise_services.server.outbound import OutboxSender, Receiver, parse_receiver
from cholewise_services.usecases.audit import derived_tables
from cholewise_services.usecases.clinical import bedside
from cholewise_services.usecases.feed import outbound
from cholewise_services.usecases.feed.status import read_status
from cholewise_store import schema
from tests.support.deployment import Deployment, wait_until
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient
from tests.support.mllp import write_certificates
from tests.support.servers import allocate_port

DUCT_STONE = "Gallstones. There is a stone in the common bile duct, which is dilated to 12 mm."
RUNNING = threading.Event()


class Hl7Receiver:
    """python-hl7's server. It rejects the MRNs in `rejected_mrns`, and answers nothing while `is_stalled`."""

    def __init__(self):
        self.port, self.accepted, self.attempts = allocate_port(), [], []
        self.rejected_mrns, self.is_stalled = set(), False

    async def handle_connection(self, reader, writer):
        try:
            while True:
                message = await reader.readmessage()
                self.attempts.append(message)
                if not self.is_stalled:
                    is_rejected = message["PID.F3.R1.C1"] in self.rejected_mrns
                    self.accepted += [] if is_rejected else [message]
                    writer.writemessage(message.create_ack("AE" if is_rejected else "AA"))
        except asyncio.IncompleteReadError, OSError:
            pass
        finally:
            writer.close()

    @contextmanager
    def listen(self, **options):
        started, stopped = threading.Event(), threading.Event()

        async def serve():
            server = await start_hl7_server(self.handle_connection, "127.0.0.1", self.port, encoding="utf-8", **options)
            started.set()
            await asyncio.to_thread(stopped.wait)
            server.close()

        thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        thread.start()
        assert started.wait(20)
        try:
            yield self
        finally:
            stopped.set()
            thread.join()

    def list_values(self, patient, code):
        """Return the code in the OBX `code` of each accepted message about `patient`."""
        messages = (message for message in self.accepted if message["PID.F3.R1.C1"] == patient.mrn)
        return [str(obx[5]).split("^")[0] for m in messages for obx in m.segments("OBX") if str(obx[3][0][0]) == code]


@pytest.fixture
def receiver():
    with Hl7Receiver().listen() as instance:
        yield instance


@contextmanager
def open_sender(service, address):
    """Yield a function that ingests messages, computes the advice and runs the sender once."""
    service.context.write(outbound.start_outbox)
    sender = OutboxSender(service.context, address)

    def process_messages(*messages):
        service.send(*messages)
        service.compute_pending_advice()
        outbound.queue_changed_advice(service.context, find_withdrawals=True)
        sender.queue_advice(RUNNING)
        sender.send_entries(RUNNING)
        return read_status(service.database).outbound_pending

    try:
        yield process_messages
    finally:
        sender.close()


@pytest.fixture
def process_messages(service, receiver):
    with open_sender(service, Receiver("127.0.0.1", receiver.port)) as function:
        yield function


def test_only_changes_are_sent_and_each_is_valid_and_counts_as_a_serving(each_service, receiver):
    patient = Patient.create(name="O\\R\\BRIEN\\F\\X^ZOË")
    with open_sender(each_service, Receiver("127.0.0.1", receiver.port)) as process_messages:
        process_messages(patient.build_registration(complaint="RUQ PAIN"))
        process_messages(patient.build_temperature(36.8))
        process_messages(patient.build_ultrasound(DUCT_STONE, order="U1"))
        process_messages(patient.build_ultrasound("", order="U1", status="W", issued="1100"))
        enrollment = bedside.EnrollmentChange(enrolled=False)
        each_service.call(bedside.set_enrollment, each_service.get_encounter_id(patient), enrollment)
        assert process_messages() == 0
    assert receiver.list_values(patient, "TREATMENT") == ["observe", "ercp", "observe", '""']
    assert [message["OBR.F25"] for message in receiver.accepted] == ["F", "C", "C", "C"]
    assert [message["OBX1.F11"] for message in receiver.accepted] == ["F", "C", "C", "D"]
    for message in receiver.accepted:
        assert parse_message(str(message).strip()).validate()
        assert (message["PID.F5.R1.C1"], message["PID.F5.R1.C2"]) == ("O~BRIEN|X", "ZOË")
        assert message["PV1.F19"] == patient.visit
    assert each_service.count_rows(schema.servings) == 4
    assert each_service.context.read(derived_tables.list_violations) == []


def test_retraction_is_sent_even_if_no_action_changes(process_messages, receiver):
    patient = Patient.create()
    process_messages(patient.build_registration(complaint="RUQ PAIN"), patient.build_wbc(8, order="L1"))
    process_messages(patient.build_wbc(9, at="0930"))
    assert receiver.list_values(patient, "NEXT_STEP") == ["ultrasound"]
    other = Patient.create()
    process_messages(other.build_registration(complaint="RUQ PAIN"), other.build_wbc(8, order="L2"))
    process_messages(other.build_wbc("", order="L2", status="W", issued="1000"))
    assert receiver.list_values(other, "NEXT_STEP") == ["ultrasound", "ultrasound"]


def test_rejected_message_delays_only_its_own_patient(process_messages, receiver):
    rejected, other = Patient.create(), Patient.create()
    receiver.rejected_mrns = {rejected.mrn}
    process_messages(rejected.build_registration(complaint="RUQ PAIN"))
    assert process_messages(rejected.build_ultrasound(DUCT_STONE), other.build_registration()) == 2
    assert [message["PID.F3.R1.C1"] for message in receiver.accepted] == [other.mrn]
    receiver.rejected_mrns = set()
    wait_until(lambda: process_messages() == 0)
    assert receiver.list_values(rejected, "TREATMENT") == ["observe", "ercp"]


def test_queued_advice_goes_to_the_patients_current_mrn(process_messages, receiver):
    patient = Patient.create()
    renumbered = patient.copy_with(mrn=f"NEW{patient.mrn}")
    receiver.rejected_mrns = {patient.mrn}
    process_messages(patient.build_registration())
    process_messages(renumbered.build_identity_change("A47", patient))
    wait_until(lambda: process_messages() == 0)
    assert {message["PID.F3.R1.C1"] for message in receiver.accepted} == {renumbered.mrn}


def test_advice_that_comes_back_in_the_feed_is_ignored(service, process_messages, receiver):
    patient = Patient.create()
    process_messages(patient.build_registration(), patient.build_ultrasound(DUCT_STONE))
    tables = schema.observations, schema.problems, schema.unmapped_codes, schema.advice
    counts = [service.count_rows(table) for table in tables]
    process_messages(str(receiver.accepted[0]).replace("|CHOLEWISE|", "|ENGINE|").encode())
    assert [service.count_rows(table) for table in tables] == counts


def test_nothing_is_sent_in_silent_mode(tmp_path, receiver):
    with (
        open_in_process_service(tmp_path, mode="silent") as service,
        open_sender(service, Receiver("127.0.0.1", receiver.port)) as process_messages,
    ):
        assert process_messages(Patient.create().build_registration()) == 0
        assert (service.count_rows(schema.advice), receiver.attempts) == (1, [])


def test_only_one_process_sends_at_a_time(service, receiver):
    address, patient = Receiver("127.0.0.1", receiver.port), Patient.create()
    with open_sender(service, address) as second:
        with open_sender(service, address) as first:
            assert first(patient.build_registration(complaint="RUQ PAIN")) == 0
            assert second(patient.build_ultrasound(DUCT_STONE)) == 1
        assert second() == 0
    assert receiver.list_values(patient, "TREATMENT") == ["observe", "ercp"]


def test_tls_verifies_the_receiver(service, tmp_path):
    files, receiver = write_certificates(tmp_path), Hl7Receiver()
    context = create_server_context(files / "server.pem", files / "server.key", files / "ca.pem")
    identity = files / "client.pem", files / "client.key"
    with receiver.listen(ssl=context):
        for ca, expected_backlog in ((None, 1), (files / "ca.pem", 0)):
            with open_sender(
                service, parse_receiver(f"127.0.0.1:{receiver.port}", ca, *identity, cleartext=False)
            ) as run:
                assert run(Patient.create().build_registration()) == expected_backlog


def test_receiver_beyond_loopback_uses_tls_by_default():
    assert parse_receiver("engine.example:2576", None, None, None, cleartext=False).tls
    assert parse_receiver("engine.example:2576", None, None, None, cleartext=True) == Receiver("engine.example", 2576)
    for address in ("engine.example", "engine.example:x", ":2576", "mllp://engine.example:2576"):
        with pytest.raises(CholewiseError, match="HOST:PORT"):
            parse_receiver(address, None, None, None, cleartext=False)


def test_nothing_is_lost_or_reordered_if_the_receiver_is_down_or_stalls_and_the_service_is_killed(tmp_path):
    receiver, patient = Hl7Receiver(), Patient.create()
    with Deployment(tmp_path, outbound_mllp=f"127.0.0.1:{receiver.port}") as deployment:

        def wait_for_backlog(count):
            wait_until(lambda: deployment.get("admin", "/v1/status")["outbound_pending"] == count, 60)

        deployment.send(patient.build_registration(complaint="RUQ PAIN"))
        wait_for_backlog(1)
        receiver.is_stalled = True
        with receiver.listen():
            wait_until(lambda: receiver.attempts)
            deployment.send(patient.build_ultrasound(DUCT_STONE))
            wait_for_backlog(2)
            assert "cholewise_outbound_pending 2.0" in deployment.request("admin", "GET", "/metrics").text
            deployment.stop(kill=True)
            receiver.is_stalled = False
            deployment.start()
            wait_for_backlog(0)
    assert receiver.list_values(patient, "TREATMENT") == ["observe", "ercp"]
    assert receiver.attempts[0]["MSH.F10"] == receiver.accepted[0]["MSH.F10"]
    assert patient.mrn not in deployment.log.read_text()

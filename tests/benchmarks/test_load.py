import json
import sqlite3
from contextlib import closing

import hl7
import pytest
from hl7apy.parser import parse_message

from benchmarks.load import LoadError, generate_patients, send_load
from benchmarks.peers import start_baseline_stack, start_python_hl7
from tests.support.mllp import run_mllp_server
from tests.support.servers import Redis
from tests.support.test_servers import start_local_server


def test_generated_patients_are_deterministic_and_varied_with_unique_ids():
    load = generate_patients(50, seed=1) + generate_patients(50, seed=1, prefix="B")
    assert load[:50] == generate_patients(50, seed=1) != generate_patients(50, seed=2)
    assert len({message.split(b"|")[9] for patient in load for message in patient.messages}) == 500
    assert len({patient.mrn for patient in load}) == len({patient.visit for patient in load}) == 100
    assert all(len({patient.findings[name] for patient in load}) > 1 for name in load[0].findings)


def test_third_party_parsers_find_each_value_in_its_standard_field():
    (patient,) = generate_patients(1)
    registration, vitals, blood_count, chemistry, report = (hl7.parse(message.decode()) for message in patient.messages)
    assert (registration["PID.3"], registration["PV1.19"]) == (patient.mrn, patient.visit)
    assert registration["PV1.44"] == registration["MSH.7"]
    assert (vitals["OBX.3"], float(vitals["OBX.5"])) == ("8310-5", patient.findings["temperature"])
    assert (len(blood_count.segments("OBX")), float(blood_count["OBX.5"])) == (14, patient.findings["wbc"])
    for result in (vitals, blood_count, chemistry, report):
        assert (result["OBX.11"], result["OBR.25"]) == ("F", "F")
        assert (result["OBX.14"], result["OBR.22"]) == (result["OBR.7"], result["MSH.7"])
    for message in patient.messages:
        assert parse_message(message.decode()).validate()


def test_messages_are_sent_in_order_and_not_before_their_due_time():
    with start_python_hl7() as peer:
        result = send_load(peer.port, generate_patients(10), connections=3, rate=400)
    for patient in range(10):
        assert [timing.step for timing in result.timings if timing.patient == patient] == [0, 1, 2, 3, 4]
    assert all(timing.due <= timing.sent <= timing.acked for timing in result.timings)
    assert max(timing.due for timing in result.timings) == pytest.approx(result.started + 49 / 400, abs=1e-6)


@pytest.mark.parametrize("replies", [[b"MSH|\rMSA|AR|0000000-0\r"], [b"MSH|\rMSA|AA|0000000-01\r"], []])
def test_rejected_mismatched_or_missing_ack_raises_load_error(replies):
    async def handle(frame, peer):
        return replies

    with run_mllp_server(handle) as server, pytest.raises(LoadError, match=r"0000000-0 was answered|no ACK"):
        send_load(server.port, generate_patients(1), timeout=0.2)


@pytest.fixture
def broker():
    yield from start_local_server(Redis)


def test_baseline_stack_stores_advice_for_every_message(tmp_path, broker):
    (patient,) = load = generate_patients(1)
    with start_baseline_stack(f"sqlite:///{tmp_path}/peer.db", broker.url) as peer:
        send_load(peer.port, load)
        peer.wait_until_idle(60)
    with closing(sqlite3.connect(tmp_path / "peer.db")) as database:
        rows = database.execute("SELECT findings FROM peer_messages JOIN peer_advice ON id = message_id").fetchall()
    states = {name: state for (findings,) in rows for name, state in json.loads(findings).items()}
    assert (len(rows), states.keys()) == (5, patient.findings.keys() - {"bilirubin", "lipase"})
    assert states["us_gallstones"] == patient.findings["us_gallstones"]

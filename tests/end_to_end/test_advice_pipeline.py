"""The pipeline from HL7 to audited advice, both embedded and on PostgreSQL, Redis and Celery."""

import threading
from operator import itemgetter

import hl7
import hl7.client
import pytest
from hl7apy.parser import parse_message
from redis import Redis

from cholewise_services.cli.walkthrough.patient import BEDSIDE_FINDINGS
from cholewise_services.hl7.client import MllpClient
from cholewise_services.hl7.er7 import split_frame
from tests.services.radiology.test_hl7_reports import build_pdf, encode_base64
from tests.support.deployment import ROOT, SHARED, wait_until
from tests.support.messages import Patient, get_control_id


def register_patient(deployment, *message_builders):
    patient = Patient.create()
    deployment.send(patient.build_registration(), *(build(patient) for build in message_builders))
    return patient, deployment.get_encounter_id(patient)


def test_worker_reads_a_pdf_report_in_a_child_process(deployment):
    document = f"^AP^PDF^Base64^{encode_base64(build_pdf(['FINDINGS:', 'Gallstones are present.']))}"
    options = {"kind": "ED", "at": "1000", "study": "24532-4^US abdomen RUQ^LN"}
    _, encounter_id = register_patient(
        deployment, lambda patient: patient.build_result("R^Report", document, **options)
    )
    assert deployment.get_recommendation(encounter_id)["evidence"]["us_gallstones"]["value"] == "present"


def test_paper_example_probability_rises_from_4_to_81_percent(deployment):
    registration, vitals, count, ultrasound = sorted((ROOT / "examples").glob("0*.hl7"))
    assert deployment.run("send", registration).returncode == 0
    encounter_id = deployment.get_encounter_id(Patient("100041", "V100041"))
    first = deployment.get_recommendation(encounter_id)
    assert round(first["probabilities"]["cholecystitis"], 2) == 0.04
    assert first["next_step"]["action"] == "examine"

    deployment.post("clinician", f"/v1/encounters/{encounter_id}/observations", {"findings": BEDSIDE_FINDINGS})
    deployment.send(vitals.read_bytes(), count.read_bytes())
    second = deployment.get_recommendation(encounter_id)
    assert round(second["probabilities"]["cholecystitis"], 2) == 0.08
    assert second["evidence"]["wbc"]["state"] == "11_15"
    assert second["next_step"]["action"] == "ultrasound"

    deployment.send(ultrasound.read_bytes())
    last = deployment.get_recommendation(encounter_id)
    assert round(last["probabilities"]["cholecystitis"], 2) == 0.81
    assert last["treatment"]["action"] == "early_cholecystectomy"
    assert "Probable thickening" in last["evidence"]["us_thick_wall"]["text"]
    assert last["changes"]
    findings = {name: item["value"] for name, item in last["evidence"].items()}
    assert deployment.post("clinician", "/v1/assess", {"findings": findings})["probabilities"] == last["probabilities"]


def test_correction_replaces_retraction_removes_and_resend_is_idempotent(deployment):
    patient, encounter_id = register_patient(deployment)
    original = patient.build_wbc(18, order="A")
    deployment.send(original, patient.build_wbc(8, order="A", status="C", issued="0930"))
    assert deployment.get_recommendation(encounter_id)["evidence"]["wbc"]["value"] == 8
    deployment.wait_until_idle()
    get_counts = itemgetter("messages", "audit_events", "pending", "unfiled")
    before = get_counts(deployment.get("admin", "/v1/status"))
    deployment.send(original, original.replace(b"||ORU", b".5||ORU"))
    assert get_counts(deployment.get("admin", "/v1/status")) == before
    deployment.send(patient.build_wbc("", order="A", status="W", issued="0945"))
    assert "wbc" not in deployment.get_recommendation(encounter_id)["evidence"]


def test_timeline_links_advice_delivery_and_decision(deployment):
    _, encounter_id = register_patient(deployment, lambda p: p.build_wbc(16), lambda p: p.build_temperature(38.8))
    path = f"/v1/encounters/{encounter_id}"
    assert deployment.get_recommendation(encounter_id)["next_step"]["action"] == "ultrasound"
    unexplained = deployment.request("clinician", "POST", f"{path}/decisions", json={"test": "ct"})
    assert (unexplained.status_code, "reason" in unexplained.json()["detail"]) == (422, True)
    deployment.post("clinician", f"{path}/decisions", {"test": "ct", "reason": "Pain has moved"})
    deployment.post("auditor", f"{path}/outcome", {"diagnoses": {"appendicitis": "present"}, "source": "pathology"})

    advice, delivery, decision, outcome = deployment.get("auditor", f"{path}/timeline")["items"][-4:]
    assert [item["kind"] for item in (advice, delivery, decision, outcome)] == [
        "advice",
        "serving",
        "decision",
        "outcome",
    ]
    assert delivery["detail"]["advice_id"] == decision["detail"]["advice_id"] == advice["id"]
    assert (decision["detail"]["advised"], decision["detail"]["followed"]) == ("ultrasound", False)
    events = deployment.get("auditor", "/v1/audit", encounter=encounter_id)["items"]
    assert [(event["actor"], event["action"]) for event in events[:4]] == [
        ("test auditor", "timeline.read"),
        ("test auditor", "outcome.recorded"),
        ("test clinician", "decision.recorded"),
        ("test clinician", "advice.served"),
    ]


def test_only_enrolled_adults_get_advice_including_results_before_enrollment(deployment):
    patient, child = Patient.create(), Patient.create(born="20150101")
    deployment.send(
        patient.build_registration(complaint="Ankle injury"), patient.build_wbc(12), child.build_registration()
    )
    encounter_id = deployment.get_encounter_id(patient)
    for item, status in ((encounter_id, "not_enrolled"), (deployment.get_encounter_id(child), "withheld")):
        recommendation = deployment.get_recommendation(item)
        assert (recommendation["status"], "urgency" in recommendation) == (status, status == "withheld")
        assert recommendation.keys().isdisjoint({"probabilities", "differential", "next_step", "treatment"})
    deployment.post("clinician", f"/v1/encounters/{encounter_id}/enrollment", {"enrolled": True})
    assert deployment.get_recommendation(encounter_id)["evidence"]["wbc"]["value"] == 12
    deployment.post("clinician", f"/v1/encounters/{encounter_id}/enrollment", {"enrolled": False})
    deployment.send(patient.build_registration(at="0801"))
    assert deployment.get_recommendation(encounter_id)["status"] == "not_enrolled"


def test_python_hl7_client_receives_ack_that_hl7apy_validates(deployment):
    message = Patient.create().build_registration()
    with hl7.client.MLLPClient("127.0.0.1", deployment.mllp_port) as client:
        ack = client.send_message(hl7.parse(message.decode())).strip(b"\x0b\x1c\r").decode()
    parsed = parse_message(ack)
    assert parsed.validate()
    assert (parsed.msa.msa_1.value, parsed.msa.msa_2.value) == ("AA", get_control_id(message))


def test_hl7_over_http_is_acknowledged_and_stored(deployment):
    patient = Patient.create()
    response = deployment.request(
        "ehr", "POST", "/v1/hl7", content=patient.build_registration() + patient.build_wbc(9.5)
    )
    assert response.content.count(b"MSA|AA|") == 2
    assert deployment.get_recommendation(deployment.get_encounter_id(patient))["evidence"]["wbc"]["value"] == 9.5


def test_non_hl7_frame_is_rejected_with_cause_and_connection_stays_open(deployment):
    with MllpClient("127.0.0.1", deployment.mllp_port) as client:
        rejection = client.send(b"hello")
        assert b"MSA|AR|" in rejection
        assert b"MSH" in rejection.partition(b"ERR|")[2]
        assert b"MSA|AA|" in client.send(Patient.create().build_registration())
    assert "rejected" in [problem["code"] for problem in deployment.get("admin", "/v1/problems")["items"]]


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ({"findings": {"vomiting": "present", "gaurding": "present"}}, "guarding"),
        ({"findings": {"vomiting": "present", "temperature": 386}}, "temperature"),
        ({"findings": {"vomiting": True}}, "vomiting"),
        ({"findings": {"cholecystitis": "present"}}, "diagnosis"),
        ({"findings": {"vomiting": "present"}, "observed_at": "2999-01-01T00:00:00Z"}, "future"),
        ({"findings": {"vomiting": "present"}, "observed_at": "2026-03-02T08:00:00"}, "timezone"),
        ({"finding": {}}, "finding"),
    ],
)
def test_invalid_bedside_entry_returns_cause_and_stores_nothing(deployment, body, expected_text):
    _, encounter_id = register_patient(deployment)
    response = deployment.request("clinician", "POST", f"/v1/encounters/{encounter_id}/observations", json=body)
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")
    assert expected_text in response.json()["detail"]
    assert "vomiting" not in deployment.get_recommendation(encounter_id)["evidence"]


def test_concurrent_senders_to_one_encounter_lose_no_results(deployment):
    patient = Patient.create()
    readings = [
        patient.build_temperature(round(36 + n / 100, 2), at=f"09{n // 60}{n % 60:02}"[1:].zfill(4)) for n in range(120)
    ]
    partitions = [[patient.build_registration(at="0000"), *readings[n::6], readings[0]] for n in range(6)]
    threads = [threading.Thread(target=deployment.send, args=partition) for partition in partitions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    encounter_id = deployment.get_encounter_id(patient)
    assert deployment.get_recommendation(encounter_id)["evidence"]["temperature"]["value"] == 37.19
    timeline = deployment.get("auditor", f"/v1/encounters/{encounter_id}/timeline")["items"]
    assert sum(entry["detail"].get("kind") == "result" for entry in timeline) == 120


@pytest.mark.skipif(not SHARED.exists(), reason="the public HL7 files are not beside the project")
def test_every_public_hl7_file_is_acknowledged_without_handler_error(deployment):
    files = [f for f in sorted((SHARED / "data/hl7-public").glob("*/*")) if f.is_file()]
    with MllpClient("127.0.0.1", deployment.mllp_port) as client:
        for file in files:
            content = file.read_bytes().replace(b"\x0b", b"").replace(b"\x1c", b"")
            reply = client.send(content)
            assert reply.count(b"\rMSA|") == len(split_frame(content).messages), file
            assert b"MSA|AR" not in reply or b"\rERR|" in reply, file
    deployment.wait_until_idle()
    assert len(files) > 150
    assert deployment.get("admin", "/v1/status")["parked"] == 0
    assert "parked" not in deployment.log.read_text()


def test_patient_data_is_absent_from_logs_metrics_audit_log_and_broker(deployment):
    marker = "ZQXMARK"
    patient = Patient(f"{marker}1", f"{marker}2", f"{marker}3", name=f"{marker}^{marker}")
    with Redis.from_url(deployment.broker_url or "redis://") as redis:
        monitor = redis.monitor().__enter__() if deployment.broker_url else None
        deployment.send(
            patient.build_registration(), patient.build_ultrasound(f"{marker} gallstones."), patient.build_wbc(marker)
        )
        encounter_id = deployment.get_encounter_id(patient)
        assert marker in str(deployment.get_recommendation(encounter_id))
        for role in ("clinician", "admin", marker, None):
            deployment.request(role, "GET", f"/v1/encounters/{marker}?mrn={marker}")
            deployment.request(role, marker, f"/{marker}")
            deployment.request(role, "POST", "/v1/assess", json={"findings": {marker: marker}})
        deployment.request("ehr", "POST", "/v1/hl7", content=marker)
        outputs = []
        if monitor:
            redis.echo("the end")
            wait_until(lambda: outputs.append(monitor.next_command()["command"]) or outputs[-1] == "ECHO the end")
            monitor.__exit__()
            assert any(command.startswith("LPUSH cholewise") for command in outputs)
    outputs += [deployment.log.read_text(), deployment.request("admin", "GET", "/metrics").text]
    outputs.append(str(deployment.get("auditor", "/v1/audit", limit=500)))
    assert [text for text in outputs if marker in text] == []


def test_audit_log_verifies_after_preceding_tests(deployment):
    result = deployment.run("audit", "verify")
    assert (result.returncode, "is whole" in result.stdout) == (0, True), result.stderr

"""A request about one patient waits for every unfiled message that may concern that patient, and for no other."""

import random

import pytest

from cholewise_services.ingest import unfiled_patients
from cholewise_services.ingest.filer import Filer
from cholewise_services.usecases import read_barrier
from cholewise_store.repositories import encounters, observations
from tests.services.ingest.test_arrival_order import TAG, generate_messages
from tests.services.ingest.test_filer import send_unfiled
from tests.support.ehr import build_patient_view
from tests.support.messages import Patient


@pytest.fixture(autouse=True)
def shorten_timeouts(monkeypatch):
    monkeypatch.setattr(read_barrier, "TIMEOUT_SECONDS", 0.01)
    monkeypatch.setattr(read_barrier, "SHORT_TIMEOUT_SECONDS", 0.01)


def read_statuses(api, patient):
    """Return the status of the recommendation, the HTTP status of the encounter, and whether the hook has a card."""
    path = f"/v1/encounters/{api.service.get_encounter_id(patient)}"
    card = api.get_card(build_patient_view(patient))
    return (
        api.request("GET", f"{path}/recommendation").json()["status"],
        api.request("GET", path).status_code,
        bool(card),
    )


def test_request_waits_only_for_the_messages_of_its_patient(api):
    patient, other = api.admit_patient(), api.admit_patient()
    ids = send_unfiled(api.service, patient.copy_with(mrn=f"00{patient.mrn}").build_wbc(18))
    assert [read_statuses(api, item) for item in (patient, other)] == [("pending", 503, False), ("ready", 200, True)]
    for path in ("/v1/encounters", "/v1/encounters/999999999"):
        assert api.request("GET", path).status_code == 503
    Filer(api.service.database)(ids)


def test_request_waits_for_a_message_under_a_merged_mrn(api):
    patient, retired = api.admit_patient(), Patient.create()
    api.send_and_advise(patient.build_identity_change("A40", retired))
    ids = send_unfiled(api.service, patient.copy_with(mrn=retired.mrn).build_wbc(18))
    assert read_statuses(api, patient) == ("pending", 503, False)
    Filer(api.service.database)(ids)


@pytest.mark.parametrize(
    "build_message",
    [
        lambda other: other.build_identity_change("A40", Patient.create()),
        lambda other: other.build_unmerge(Patient.create()),
        lambda other: other.build_wbc(9) + b"DSC|pointer\r",
        lambda other: other.copy_with(mrn="").build_wbc(9),
    ],
    ids=["merge", "unmerge", "fragment", "no patient"],
)
def test_request_waits_for_a_message_that_may_concern_any_patient(api, build_message):
    patient = api.admit_patient()
    ids = send_unfiled(api.service, build_message(Patient.create()))
    assert read_statuses(api, patient) == ("pending", 503, False)
    Filer(api.service.database)(ids)


def test_request_waits_for_a_backlog_that_is_too_long_to_examine(api, monkeypatch):
    monkeypatch.setattr(unfiled_patients, "MAX_EXAMINED_MESSAGES", 1)
    patient, other = api.admit_patient(), Patient.create()
    ids = send_unfiled(api.service, other.build_wbc(8), other.build_wbc(9), patient.build_wbc(18))
    Filer(api.service.database)(ids[:1])
    assert read_statuses(api, patient) == ("pending", 503, False)
    Filer(api.service.database)(ids)


def test_message_that_is_not_awaited_does_not_change_the_evidence(service):
    rng, context, skipped_count = random.Random(1), service.context, 0

    def read_evidence(mrn):
        ids = [row.id for row in context.read(encounters.list_by_mrns, [mrn])]
        return ids, sorted(context.read(observations.list_evidence, ids))

    for round_number in range(12):
        tag = f"-{round_number}"
        messages = [message.replace(TAG.encode(), tag.encode()) for message in generate_messages(rng)]
        mrns = [prefix + tag for prefix in ("A", "B", "N", "00A")]
        for message in rng.sample(messages, len(messages)):
            ids = send_unfiled(service, message)
            find_last_id = context.unfiled_patients.find_last_id
            before = {
                mrn: read_evidence(mrn) for mrn in mrns if not context.read(find_last_id, context.intake.site, {mrn})
            }
            Filer(service.database)(ids)
            assert {mrn: read_evidence(mrn) for mrn in before} == before
            skipped_count += sum(bool(evidence) for _, evidence in before.values())
    assert skipped_count > 10

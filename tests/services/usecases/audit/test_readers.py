import pytest

from cholewise_model.errors import CholewiseError
from cholewise_services.auth.roles import Actor, ForbiddenError
from cholewise_services.errors import NotFoundError
from cholewise_services.usecases.audit.readers import list_readers
from cholewise_services.usecases.clinical import advice, bedside, encounters
from tests.support.messages import Patient


def make_clinician(name):
    return Actor(name, frozenset(["clinician"]))


def admit_patient(service, patient, reader):
    service.send(patient.build_registration(), patient.build_wbc(12))
    service.compute_pending_advice()
    page = encounters.search_encounters(service.context, make_clinician(reader), visit=patient.visit)
    return page.items[0].id


def get_reader_names(service, **filters):
    return {reader.actor for reader in service.call(list_readers, **filters).items} - {service.actor.name}


def test_readers_include_viewers_and_writers_but_not_system_actors(each_service):
    service, patient = each_service, Patient.create()
    encounter_id = admit_patient(service, patient, "triage")
    admit_patient(service, patient.copy_with(visit="LATER"), "next year")
    admit_patient(service, Patient.create(), "elsewhere")
    for _ in range(2):
        advice.serve_advice(service.context, make_clinician("worker"), encounter_id, "api")
    bedside.set_enrollment(service.context, make_clinician("writer"), encounter_id, bedside.EnrollmentChange())

    assert {reader.actor: reader.actions for reader in service.call(list_readers, encounter_id=encounter_id).items} == {
        "triage": {"encounter.listed": 1},
        "worker": {"advice.served": 2},
        "writer": {"observation.recorded": 1},
    }
    assert get_reader_names(service, mrn=patient.mrn) == {"triage", "worker", "writer", "next year"}
    assert service.call(list_readers, encounter_id=encounter_id).items[0].actions == {"readers.listed": 2}


def test_merge_lists_readers_of_both_records_under_either_mrn(service):
    survivor, retired = Patient.create(), Patient.create()
    admit_patient(service, survivor, "survivor reader")
    retired_id = admit_patient(service, retired, "retired reader")
    service.send(survivor.build_identity_change("A40", retired))
    assert (
        get_reader_names(service, mrn=survivor.mrn)
        == get_reader_names(service, mrn=retired.mrn)
        == {"survivor reader", "retired reader"}
    )
    service.send(survivor.build_identity_change("A42", retired.copy_with(mrn=survivor.mrn), sent="1300"))
    assert get_reader_names(service, encounter_id=retired_id) == {"survivor reader", "retired reader"}


def test_mrn_shared_by_two_authorities_requires_authority(service):
    patient = Patient.create()
    admit_patient(service, patient, "here")
    admit_patient(service, patient.copy_with(authority="OTHER", visit="W1"), "there")
    with pytest.raises(CholewiseError, match="Give the authority: GENERAL, OTHER"):
        get_reader_names(service, mrn=patient.mrn)
    assert get_reader_names(service, mrn=patient.mrn, authority="OTHER") == {"there"}


def test_unknown_mrn_missing_filter_and_wrong_role_raise(service):
    with pytest.raises(NotFoundError):
        get_reader_names(service, mrn="NOBODY")
    with pytest.raises(CholewiseError, match="either"):
        get_reader_names(service)
    with pytest.raises(ForbiddenError):
        list_readers(service.context, make_clinician("curious"), mrn="NOBODY")

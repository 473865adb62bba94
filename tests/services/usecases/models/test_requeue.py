import threading

from cholewise_model.inference.network import load_network
from cholewise_services.usecases.audit.verification import verify_audit_log
from cholewise_services.usecases.clinical import advice
from cholewise_services.usecases.feed.status import read_status
from cholewise_services.usecases.models import model_versions
from cholewise_services.usecases.models.requeue import requeue_outdated_encounters
from cholewise_store.repositories import encounters
from tests.support.messages import Patient


def test_promotion_queues_one_batch_and_no_encounter_serves_the_old_advice(each_service, monkeypatch):
    service, patients = each_service, [Patient.create() for _ in range(5)]

    def list_advice():
        ids = map(service.get_encounter_id, patients)
        return [service.call(advice.serve_advice, encounter_id, "api").recommendation for encounter_id in ids]

    monkeypatch.setattr(encounters, "REQUEUE_BATCH_SIZE", 2)
    service.send(*(patient.build_registration() for patient in patients), together=True)
    service.compute_pending_advice()
    model = service.call(model_versions.register_model, load_network("meta-analytic-2024"))
    service.call(model_versions.promote_model, model.id)
    assert read_status(service.database).pending == 2
    assert [item.status for item in list_advice()] == ["pending"] * 5
    assert service.call(verify_audit_log).broken is None

    for expected_count in (5, 0):
        requeue_outdated_encounters(service.database, threading.Event())
        assert read_status(service.database).pending == expected_count
        service.compute_pending_advice()
    assert {item.model.name for item in list_advice()} == {"meta-analytic-2024"}
    assert service.call(verify_audit_log).broken is None

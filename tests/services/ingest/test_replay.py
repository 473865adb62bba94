import pytest

from cholewise_services.ingest import mapping, observation_writer, replay
from cholewise_services.usecases.audit import audit_log
from cholewise_services.usecases.feed import hl7_messages, problems, replays
from cholewise_store import schema
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient, get_control_id

DEFAULT_SITE = "time_zone: UTC\n"
SITE_WITH_LOCAL_CODE = DEFAULT_SITE + "codes:\n  - {code: LEUK9, means: wbc}\n"


@pytest.fixture
def site(tmp_path):
    (file := tmp_path / "site.yaml").write_text(DEFAULT_SITE)
    return file


@pytest.fixture
def service(tmp_path, migrated_database_url, site):
    with open_in_process_service(tmp_path, migrated_database_url, site_file=site) as service:
        yield service


def build_local_wbc_result(patient, value=14):
    return patient.build_result("LEUK9^Local count^L", value, "10*3/uL", at="0900")


def test_replay_adds_and_withdraws_observations_idempotently_and_keeps_history(service, site):
    patient = Patient.create()
    service.send(
        patient.build_registration(),
        patient.build_temperature(38),
        build_local_wbc_result(patient),
        build_local_wbc_result(Patient.create()),
    )
    assert [(code.code, code.count) for code in service.call(hl7_messages.list_unmapped_codes)] == [("LEUK9", 2)]
    assert service.get_evidence(patient) == {"temperature": 38}
    history = service.call(audit_log.get_timeline, service.get_encounter_id(patient)).items

    site.write_text(SITE_WITH_LOCAL_CODE)
    assert [service.call(replays.replay_messages).added for _ in range(2)] == [2, 0]
    assert service.get_evidence(patient) == {"temperature": 38, "wbc": 14}
    assert service.call(hl7_messages.list_unmapped_codes) == []
    timeline = service.call(audit_log.get_timeline, service.get_encounter_id(patient)).items
    assert timeline[: len(history)] == history
    assert [entry.detail["replayed"] for entry in timeline if entry.kind == "advice"] == [False, True]

    site.write_text(DEFAULT_SITE)
    assert [service.call(replays.replay_messages).withdrawn for _ in range(2)] == [2, 0]
    assert service.get_evidence(patient) == {"temperature": 38}
    assert [(code.code, code.count) for code in service.call(hl7_messages.list_unmapped_codes)] == [("LEUK9", 2)]
    assert service.verify_audit_log().broken is None


def test_authority_alias_releases_quarantined_results_and_keeps_merges(service, site):
    old = Patient.create()
    new = old.copy_with(mrn="NEW")
    service.send(
        old.build_registration(), old.copy_with(authority="LAB").build_wbc(12), new.build_identity_change("A40", old)
    )
    before = service.get_encounter_id(new)
    assert service.get_evidence(new) == {}
    site.write_text("authorities:\n  GENERAL: [LAB]\n")
    service.call(replays.replay_messages)
    assert (service.get_encounter_id(new), service.get_evidence(new)) == (before, {"wbc": 12})
    assert service.call(problems.list_quarantined_observations).items == []


def test_renamed_authority_keeps_encounter_id_and_bedside_entries(service, site):
    patient = Patient.create()
    service.send(patient.build_registration(), patient.build_wbc(12))
    service.enter_findings(patient, {"guarding": "present"})
    before = service.get_encounter_id(patient)
    site.write_text("authorities:\n  TRUST: [GENERAL]\n")
    service.call(replays.replay_messages)
    renamed = patient.copy_with(authority="TRUST")
    assert (service.get_encounter_id(renamed), service.get_evidence(renamed)) == (
        before,
        {"guarding": "present", "wbc": 12},
    )


def test_site_file_activated_by_one_process_applies_to_all(service, tmp_path, migrated_database_url):
    (site_file := tmp_path / "fixed.yaml").write_text(SITE_WITH_LOCAL_CODE)
    with open_in_process_service(tmp_path, migrated_database_url, site_file=site_file):
        pass
    patient = Patient.create()
    service.send(patient.build_registration(), build_local_wbc_result(patient))
    assert service.get_evidence(patient) == {"wbc": 14}
    with open_in_process_service(tmp_path, migrated_database_url) as other_service:
        assert other_service.call(replays.replay_messages).withdrawn == 0


@pytest.mark.parametrize("stage", ["mapping", "assignment"])
def test_message_that_raises_is_dead_lettered_without_blocking_others(service, monkeypatch, capfd, stage):
    patient, other = Patient.create(), Patient.create()
    poison = patient.build_wbc(13)
    service.send(patient.build_registration())
    target, name = (
        (mapping, "map_message")
        if stage == "mapping"
        else (observation_writer.ObservationWriter, "_append_observation")
    )
    original = getattr(target, name)

    def raise_on_poison(*arguments, **options):
        if get_control_id(poison) in repr(arguments):
            raise ValueError(f"secret {patient.mrn}")
        return original(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(target, name, raise_on_poison)
        assert service.send(other.build_registration(), poison, other.build_wbc(7), together=True) == ["stored"] * 3
    assert service.get_evidence(other) == {"wbc": 7}
    assert [(problem.code, problem.control_id) for problem in service.call(problems.list_open_problems).items] == [
        ("parked", get_control_id(poison))
    ]
    log = capfd.readouterr().err
    assert ("ValueError" in log, "secret" in log) == (True, False)
    service.call(replays.replay_messages)
    assert (service.get_evidence(patient), service.call(problems.list_open_problems).items) == ({"wbc": 13}, [])
    assert service.count_rows(schema.messages) == 4


def test_replay_reads_every_message_when_each_exceeds_the_page_byte_limit(service, monkeypatch):
    service.send(*(Patient.create().build_registration() for _ in range(3)))
    monkeypatch.setattr(replay, "MAX_PAGE_BYTES", 10)
    context, counts = service.context, []
    replay.replay_stored_messages(service.database, context.writer, context.intake.site, "test", None, counts.append)
    assert counts == [1, 2, 3]


def test_replay_maps_a_stored_liver_test_in_si_units(service, site):
    patient = Patient.create()
    service.send(patient.build_registration(), patient.build_result("7702^Bili tot^L", 171, "umol/L", at="0900"))
    assert "bilirubin" not in service.get_evidence(patient)

    site.write_text("codes:\n  - {code: 7702, means: bilirubin}\n")
    service.call(replays.replay_messages)
    assert service.get_evidence(patient)["bilirubin"] == pytest.approx(10)

from datetime import timedelta

import msgspec
import pytest

from cholewise_model import assess
from cholewise_model.errors import CholewiseError
from cholewise_model.inference.network import CHALLENGER_MODEL, build_network, load_network
from cholewise_services.auth.roles import Actor, ForbiddenError
from cholewise_services.cli.bootstrap import open_service
from cholewise_services.errors import ConflictError, NotFoundError
from cholewise_services.fieldtest.vocabulary import Outcome
from cholewise_services.usecases.audit import audit_log, outcomes
from cholewise_services.usecases.clinical import choices
from cholewise_services.usecases.models import model_versions
from cholewise_store.repositories import configuration
from cholewise_store.schema import configurations
from tests.support.messages import Patient

PAPER, CHALLENGER = load_network(), load_network(CHALLENGER_MODEL)


def get_model_uses(service):
    return {item.label: item.use for item in service.call(model_versions.list_versions) if item.use != "idle"}


def create_imaged_patient(service, report="Gallstones. The gallbladder wall is thickened."):
    patient = Patient.create()
    service.send(patient.build_registration(), patient.build_wbc(13), patient.build_ultrasound(report))
    service.compute_pending_advice()
    return patient


def test_shadow_is_not_served_and_promotion_and_rollback_update_open_encounters(each_service):
    service = each_service
    patient = create_imaged_patient(service)
    before = service.get_recommendation(patient).probabilities
    service.call(model_versions.register_model, CHALLENGER)
    service.call(model_versions.set_shadow_model, CHALLENGER.name)
    assert service.get_recommendation(patient).probabilities == before

    service.call(model_versions.promote_model, CHALLENGER.name, "Agreed in March")
    assert get_model_uses(service) == {"meta-analytic-2024:1": "active"}
    assert service.get_recommendation(patient).model.sha256 == CHALLENGER.sha256

    service.call(model_versions.roll_back_model)
    assert service.get_recommendation(patient).probabilities == before
    events = [
        (event.action, event.detail)
        for event in reversed(service.call(audit_log.list_events).items)
        if event.action.startswith("model.")
    ]
    assert [item for item in events if item[1]] == [
        ("model.shadowed", "meta-analytic-2024:1"),
        ("model.promoted", "meta-analytic-2024:1 replaces haddawy-1994:1"),
        ("model.rolled_back", "haddawy-1994:1 replaces meta-analytic-2024:1"),
    ]
    assert service.verify_audit_log().broken is None


def test_each_rollback_undoes_one_promotion_despite_other_configuration_changes(service):
    for version in ("2", "3"):
        service.call(model_versions.register_model, PAPER.changed(version=version))
    for version in ("2", "1", "3"):
        service.call(model_versions.promote_model, f"haddawy-1994:{version}")
    with open_service(service.context.data_dir, None, mode="silent"):
        pass
    assert [item.version for item in service.call(model_versions.list_versions) if item.previous] == ["1"]
    assert [service.call(model_versions.roll_back_model).version for _ in range(3)] == ["1", "2", "1"]
    with pytest.raises(ConflictError, match="no promotion"):
        service.call(model_versions.roll_back_model)


def test_retried_api_rollback_undoes_one_promotion(service, monkeypatch):
    for version in "2345":
        service.call(model_versions.register_model, PAPER.changed(version=version))
        service.call(model_versions.promote_model, f"haddawy-1994:{version}")
    calls = [("",), ("",), ("Worse",), ("Worse",), ("Worse", "haddawy-1994:2"), ("Worse",)]
    assert [service.call(model_versions.roll_back_once, *call).version for call in calls] == list("443322")
    monkeypatch.setattr(model_versions, "RETRY_WINDOW", timedelta(0))
    assert service.call(model_versions.roll_back_once, "Worse").version == "1"


def test_rollback_ignores_audit_events_between_the_request_and_its_configuration(service, monkeypatch):
    activate_configuration = configuration.activate_configuration

    def activate_after_extra_event(transaction, *arguments):
        transaction.append_audit_event("test", "test.event")
        activate_configuration(transaction, *arguments)

    monkeypatch.setattr(configuration, "activate_configuration", activate_after_extra_event)
    for version in ("2", "3"):
        model = service.call(model_versions.register_model, PAPER.changed(version=version))
        service.call(model_versions.promote_model, model.id)
    assert [service.call(model_versions.roll_back_model).version for _ in range(2)] == ["2", "1"]


def test_stage_is_constrained_by_model_use_and_history_is_recorded(service):
    service.call(model_versions.register_model, CHALLENGER, "From the literature")
    service.call(model_versions.set_stage, CHALLENGER.name, "retired")
    for use_case in (model_versions.set_shadow_model, model_versions.promote_model):
        with pytest.raises(ConflictError, match="is retired"):
            service.call(use_case, CHALLENGER.name)
    service.call(model_versions.set_stage, CHALLENGER.name, "lab_test")
    promoted = service.call(model_versions.promote_model, CHALLENGER.name)
    assert [change.stage for change in promoted.history] == ["design", "retired", "lab_test", "field_test"]
    assert promoted.history[0].note == "From the literature"
    with pytest.raises(ConflictError, match="advises on real patients"):
        service.call(model_versions.set_stage, CHALLENGER.name, "retired")


def test_name_and_version_identify_one_file(service):
    assert service.call(model_versions.register_model, CHALLENGER) == service.call(
        model_versions.register_model, CHALLENGER
    )
    with pytest.raises(CholewiseError, match="Raise the version"):
        service.call(model_versions.register_model, CHALLENGER.changed(description="Edited"))
    service.call(model_versions.register_model, CHALLENGER.changed(version="2"))
    with pytest.raises(CholewiseError, match="Say which version"):
        service.call(model_versions.promote_model, CHALLENGER.name)
    with pytest.raises(NotFoundError):
        service.call(model_versions.promote_model, "nothing")


@pytest.mark.parametrize("name", ["12", "a:b", "a/b", "a\x1b[2J", "a\0", "x" * 65])
def test_invalid_model_name_is_rejected(service, name):
    with pytest.raises(CholewiseError, match="NUL character" if "\0" in name else "name and version"):
        service.call(model_versions.register_model, PAPER.changed(name=name))


def override_measure(name, **changes):
    return {name: {"measure": msgspec.structs.replace(PAPER.nodes[name].measure, **changes)}}


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ({"hiccups": PAPER.nodes["vomiting"]}, "hiccups is not a finding in the catalog"),
        ({"vomiting": {"states": ("no", "yes")}}, "states of vomiting"),
        ({"hida": {"examination": "ct"}}, "from hida"),
        (override_measure("temperature", unit="°F"), "temperature must take any number"),
        (override_measure("wbc", plausible=(0, 50)), "wbc must take any number"),
        ({name: {"table": [[1, 0], [0, 1]]} for name in ("us_gallstones", "ct_gallstones")}, "fails on us_gallstones"),
    ],
)
def test_incompatible_network_cannot_be_shadowed_or_promoted(service, nodes, cause):
    service.call(model_versions.register_model, PAPER.changed(nodes, name="unfit"))
    for use_case in (model_versions.set_shadow_model, model_versions.promote_model):
        with pytest.raises(CholewiseError, match=f"cannot advise here.*{cause}"):
            service.call(use_case, "unfit")
    assert service.count_rows(configurations) == 1


def test_networks_with_different_findings_run_as_active_and_shadow(each_service):
    service = each_service
    nodes = {name: node for name, node in PAPER.nodes.items() if name not in ("wbc", "hida")}
    murphy_node = msgspec.structs.replace(PAPER.nodes["us_murphy"], kind="bedside", examination=None)
    variant = build_network("variant", "1", nodes | {"murphy_sign": murphy_node})
    findings = {"age": 41, "sex": "female", "wbc": 13, "murphy_sign": "present", "hida": "absent"}
    expected = {network.name: assess(findings, network).probabilities for network in (PAPER, variant)}
    assert expected[PAPER.name] == assess(findings | {"murphy_sign": None}, PAPER).probabilities
    assert expected["variant"] == assess(findings | {"wbc": None, "hida": None}, variant).probabilities
    assert expected["variant"] != assess(findings | {"murphy_sign": None}, variant).probabilities

    service.call(model_versions.register_model, variant)
    for active, shadow in ((PAPER.name, "variant"), ("variant", PAPER.name)):
        if active == "variant":
            service.call(model_versions.promote_model, active)
        service.call(model_versions.set_shadow_model, shadow)
        patient = Patient.create()
        service.send(patient.build_registration(), patient.build_wbc(13))
        service.enter_findings(patient, {"murphy_sign": "present", "hida": "absent"})
        assert service.get_recommendation(patient).probabilities == pytest.approx(expected[active])
        timeline = service.call(audit_log.get_timeline, service.get_encounter_id(patient)).items
        (shadow_advice,) = (entry.detail for entry in timeline if entry.detail.get("shadow"))
        assert shadow_advice["probabilities"] == pytest.approx(expected[shadow])
    assert service.call(model_versions.compare_versions).encounters == 2
    assert service.call(model_versions.roll_back_model).name == PAPER.name


def test_auditors_list_models_and_only_admins_change_them(service):
    auditor, clinician = (Actor(role, frozenset([role])) for role in ("auditor", "clinician"))
    assert model_versions.list_versions(service.context, auditor)
    for use_case in (
        model_versions.register_model,
        model_versions.set_shadow_model,
        model_versions.promote_model,
        model_versions.roll_back_model,
        model_versions.set_stage,
    ):
        with pytest.raises(ForbiddenError):
            use_case(service.context, auditor)
    with pytest.raises(ForbiddenError):
        model_versions.compare_versions(service.context, clinician)


def test_comparison_uses_index_advice_in_either_shadow_direction(each_service):
    service = each_service
    create_imaged_patient(service)  # its index advice is from before there was a shadow
    service.send(Patient.create().build_registration())
    for result in service.call(audit_log.list_events, action="encounter.opened").items[1:]:
        service.call(choices.record_decisions, result.encounter_id, choices.Choice(treatment="observe"))
    service.call(model_versions.register_model, CHALLENGER)
    service.call(model_versions.set_shadow_model, CHALLENGER.name)
    positive, negative = create_imaged_patient(service), create_imaged_patient(service, "No gallstones.")
    shifts = [0.0]  # the models agree on the patient of whom only age and sex are known
    for patient, state in ((positive, "present"), (negative, "absent")):
        findings = {"age": 41, "sex": "female", **service.get_evidence(patient)}
        paper_probability, challenger_probability = (
            assess(findings, model).probabilities["cholecystitis"] for model in (PAPER, CHALLENGER)
        )
        shifts.append(challenger_probability - paper_probability)
        outcome = Outcome("review", {"cholecystitis": state})
        service.call(outcomes.record_outcome, service.get_encounter_id(patient), outcome)
        service.send(patient.build_wbc(30, at="2300"))  # arrives after the outcome
    service.compute_pending_advice()

    result = service.call(model_versions.compare_versions)
    assert (result.encounters, result.simulated) == (3, False)
    assert result.shifts["cholecystitis"].mean == pytest.approx(sum(shifts) / 3)
    assert {name: (item.events, item.paired.n) for name, item in result.accuracy.items()} == {"cholecystitis": (1, 2)}
    assert result.next_step.same + sum(change.encounters for change in result.next_step.changes) == 3
    reversed_result = service.call(model_versions.compare_versions, PAPER.name, CHALLENGER.name)
    assert reversed_result.shifts["cholecystitis"].mean == pytest.approx(-sum(shifts) / 3)


def test_comparison_reports_missing_shadow_and_missing_pairs(service):
    with pytest.raises(ConflictError, match="No model is running in shadow"):
        service.call(model_versions.compare_versions)
    service.call(model_versions.register_model, CHALLENGER)
    assert (
        "have not advised side by side" in service.call(model_versions.compare_versions, CHALLENGER.name).statements[0]
    )


def test_comparison_reports_excluded_simulated_encounters(service):
    service.call(model_versions.register_model, CHALLENGER)
    service.call(model_versions.set_shadow_model, CHALLENGER.name)
    service.send(*(Patient.create(authority="SIMULATED").build_registration() for _ in range(2)))
    service.compute_pending_advice()
    simulated = service.call(model_versions.compare_versions)
    assert (simulated.encounters, simulated.simulated) == (2, True)
    assert not any("left out" in text for text in simulated.statements)
    create_imaged_patient(service)
    real = service.call(model_versions.compare_versions)
    assert (real.encounters, real.simulated) == (1, False)
    assert "Simulated encounters are left out (2)" in real.statements[0]

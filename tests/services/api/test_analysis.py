import msgspec
from msgspec import structs

from cholewise_services.usecases.clinical import advice, analysis
from cholewise_store import schema
from cholewise_store.repositories import configuration
from tests.support.messages import Patient


def admit_patient(service):
    patient = Patient.create()
    service.send(patient.build_registration(), patient.build_wbc(16), patient.build_temperature(38.8))
    service.compute_pending_advice()
    return patient, service.get_encounter_id(patient)


def analyze_encounter(service, encounter):
    return service.call(analysis.analyze_served_advice, service.call(advice.serve_advice, encounter, "api"))


def update_configuration(service, policy=None, **changes):
    def write_configuration(transaction):
        active = configuration.get_active_configuration(transaction)
        text = policy or configuration.get_policy_text(transaction, active.id)
        configuration.activate_configuration(transaction, "test", structs.replace(active, **changes), text)

    service.context.writer.write(write_configuration)


def test_encounter_and_what_if_return_same_analysis(embedded):
    patient = Patient.create()
    embedded.send(patient.build_registration(), patient.build_wbc(16), patient.build_temperature(38.8))
    path = f"/v1/encounters/{embedded.get_encounter_id(patient)}"
    result = embedded.request("clinician", "GET", f"{path}/analysis", params={"wait": 20, "seed": 7}).json()
    findings = {name: finding["value"] for name, finding in result["evidence"].items()}
    what_if = embedded.post("clinician", "/v1/assess/analysis?seed=7", {"findings": findings})
    assert (result["sensitivity"], result["tree"]) == (what_if["sensitivity"], what_if["tree"])
    assert (result["sensitivity"]["seed"], result["warnings"][0]["code"]) == (7, "systemic_illness")
    assert embedded.request("auditor", "GET", f"{path}/analysis").status_code == 403
    assert embedded.request("clinician", "GET", "/v1/encounters/999999/analysis").status_code == 404
    invalid_response = embedded.request("clinician", "POST", "/v1/assess/analysis", json={"findings": {"hiccups": 9}})
    assert (invalid_response.status_code, "hiccups" in invalid_response.json()["detail"]) == (422, True)
    actions = [event["action"] for event in embedded.get("auditor", "/v1/audit")["items"]]
    assert actions.count("advice.served") == actions.count("what_if.assessed") == 1


def test_analysis_uses_served_advice_despite_later_changes(each_service):
    patient, encounter = admit_patient(each_service)
    before, served = (
        analyze_encounter(each_service, encounter),
        each_service.call(advice.serve_advice, encounter, "api"),
    )
    each_service.send(patient.build_temperature(39.5))
    update_configuration(each_service, policy="priors: {gallstones: 0.4}")
    assert each_service.call(analysis.analyze_served_advice, served) == before
    assert msgspec.to_builtins(analyze_encounter(each_service, encounter)) == msgspec.to_builtins(advice.PENDING)


def test_silent_mode_withholds_analysis_and_records_request(service):
    _, encounter = admit_patient(service)
    update_configuration(service, mode="silent")
    service.compute_pending_advice()
    for result in (
        analyze_encounter(service, encounter),
        service.call(analysis.analyze_what_if, advice.WhatIf({"wbc": 16})),
    ):
        assert msgspec.to_builtins(result) == msgspec.to_builtins(advice.SILENT)
    assert service.count_rows(schema.servings) == 1


def test_what_if_analysis_uses_overridden_utilities(service):
    default, averse = (
        service.call(analysis.analyze_what_if, advice.WhatIf({"wbc": 16}, policy))
        for policy in ({}, {"aversions.recurrence": 0.5})
    )
    assert averse.tree.utility < default.tree.utility

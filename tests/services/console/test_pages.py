import re

import pytest
from msgspec import structs

from cholewise_model import assess
from cholewise_model.inference.network import load_network
from cholewise_services.console import finding_fields
from cholewise_services.usecases.clinical import labtest
from cholewise_services.usecases.models import model_versions
from cholewise_store import schema
from cholewise_store.repositories import configuration
from tests.services.console.client import ConsoleClient, admit_patient, extract_text, get_hidden_field, select_rows
from tests.support.messages import Patient

POSITIVE = "Gallstones are present. The gallbladder wall is thickened. Positive sonographic Murphy sign."
ADVICE = re.compile(r"\d%|Systemic illness|By expected utility|By guideline rule")


def enable_silent_mode(service):
    def write_configuration(transaction):
        active = configuration.get_active_configuration(transaction)
        policy = configuration.get_policy_text(transaction, active.id)
        configuration.activate_configuration(transaction, "test", structs.replace(active, mode="silent"), policy)

    service.context.writer.write(write_configuration)
    service.compute_pending_advice()


def test_worklist_records_each_advice_as_served_once_per_clinician(each_service):
    (patient, _), _ = admit_patient(each_service), admit_patient(each_service)
    client = ConsoleClient(each_service, "clinician")
    client.get("/worklist")
    assert select_rows(each_service, schema.servings, "channel", "status") == [("worklist", "ready")] * 2
    each_service.send(patient.build_ultrasound(POSITIVE))
    each_service.compute_pending_advice()
    assert "Early cholecystectomy" in extract_text(client.get("/worklist"))
    assert each_service.count_rows(schema.servings) == 3
    ConsoleClient(each_service, "clinician", "a colleague")
    assert each_service.count_rows(schema.servings) == 5


def test_polling_writes_nothing_and_etag_changes_with_page(service):
    patient, encounter_path = admit_patient(service)
    client = ConsoleClient(service, "clinician")

    def get_etags():
        return client.get("/worklist/marker").text, client.get(f"{encounter_path}/marker").text

    pages, events = (client.home, client.get(encounter_path)), service.count_rows(schema.audit)
    etag_history = [get_etags()]
    assert all(f'data-etag="{etag}"' in page.text for etag, page in zip(get_etags(), pages, strict=True))
    assert service.count_rows(schema.audit) == events
    for change in (
        lambda: service.send(patient.build_wbc(18, at="0930")),
        service.compute_pending_advice,
        lambda: client.post(f"{encounter_path}/decisions", test="ct"),
        lambda: enable_silent_mode(service),
        lambda: service.send(patient.build_discharge()),
    ):
        change()
        etag_history.append(get_etags())
    assert [len(set(item)) for item in zip(*etag_history, strict=True)] == [6, 6]


def test_silent_mode_hides_advice_but_accepts_findings_and_decisions(service):
    _, encounter_path = admit_patient(service)
    client = ConsoleClient(service, "clinician")
    client.post("/lab-test/frail", percent=55, test="ct", treatment="observe")
    paths = ("/worklist", encounter_path, f"{encounter_path}/what-if", "/what-if", "/lab-test", "/lab-test/frail")
    assert all(ADVICE.search(extract_text(client.get(path)).replace("55%", "")) for path in paths)
    enable_silent_mode(service)
    assert [path for path in paths if ADVICE.search(extract_text(client.get(path)).replace("55%", ""))] == []
    page = client.post(f"{encounter_path}/findings", {"finding.guarding": "present"})
    assert "Guarding present" in extract_text(page)
    client.post(f"{encounter_path}/decisions", advice=get_hidden_field(page, "advice"), test="ct")
    assert select_rows(service, schema.decisions, "choice", "advised") == [("ct", None)]


def test_stale_advice_and_its_history_are_hidden(service):
    patient, encounter_path = admit_patient(service)
    service.send(patient.build_wbc(6, at="0930"))
    client = ConsoleClient(service, "clinician")
    for page in (client.home, client.get(encounter_path)):
        assert "Newer evidence is being assessed" in extract_text(page)
        assert not ADVICE.search(extract_text(page))


def test_encounter_page_shows_warnings_then_trend_and_report_sentences(each_service):
    patient, encounter_path = admit_patient(each_service)
    each_service.send(patient.build_ultrasound(POSITIVE))
    each_service.compute_pending_advice()
    text = extract_text(ConsoleClient(each_service, "clinician").get(encounter_path))
    assert text.index("Systemic illness") < text.index("Next step") < text.index("Differential")
    known = {"age": 41, "sex": "female", "temperature": 38.6, "wbc": 12.6}
    imaged = known | dict.fromkeys(("us_gallstones", "us_thick_wall", "us_murphy"), "present")
    expected = [f"{assess(item, load_network()).probabilities['cholecystitis']:.0%}" for item in (known, imaged)]
    assert re.findall(r"UTC (\d+%) ", text) == expected
    assert "Thick wall on ultrasound present The gallbladder wall is thickened" in text
    assert "A low figure does not make discharge safe" in text
    assert "unknown cause" not in text
    assert not re.search(r"(?<!\d)(0|100)%|\d\.\d+%", text)


def test_trend_includes_repeated_result_and_omits_retracted_result(service):
    patient, encounter_path = admit_patient(service)
    client = ConsoleClient(service, "clinician")

    def get_wbc_history_after(message):
        service.send(message)
        service.compute_pending_advice()
        steps = re.search(r'<ol class="steps">.*?</ol>', client.get(encounter_path).text, re.DOTALL)[0]
        return re.findall(r"white count ([\d.]+)", steps)

    assert get_wbc_history_after(patient.build_wbc(9, at="0930"))[-1] == "9"
    assert get_wbc_history_after(patient.build_wbc(22, at="1000", order="L2"))[-2:] == ["9", "22"]
    assert get_wbc_history_after(patient.build_wbc(16, at="1000", order="L2", status="C", issued="1010"))[-2:] == [
        "9",
        "16",
    ]
    assert get_wbc_history_after(patient.build_wbc(16, at="1000", order="L2", status="W", issued="1020"))[-1] == "9"
    assert "16" not in get_wbc_history_after(patient.build_temperature(39.5, at="1030"))


def test_decision_links_to_displayed_advice_not_latest_served(each_service):
    patient, encounter_path = admit_patient(each_service)
    client = ConsoleClient(each_service, "clinician")
    displayed_advice_id = get_hidden_field(client.get(encounter_path), "advice")
    each_service.send(patient.build_ultrasound(POSITIVE))
    each_service.get_recommendation(patient)
    page = client.post(f"{encounter_path}/decisions", advice=displayed_advice_id, test="ultrasound")
    assert select_rows(each_service, schema.decisions, "advice_id", "advised") == [
        (int(displayed_advice_id), "ultrasound")
    ]
    assert "before this advice" in extract_text(page)


def test_decision_requires_override_reason_and_advice_of_same_patient(service):
    (_, encounter_path), (_, other) = admit_patient(service), admit_patient(service)
    client = ConsoleClient(service, "clinician")
    own_advice_id, other_advice_id = (get_hidden_field(client.get(path), "advice") for path in (encounter_path, other))
    assert client.post(f"{encounter_path}/decisions", advice=own_advice_id, test="ct", reason=" ").status_code == 422
    assert client.post(f"{encounter_path}/decisions", advice=own_advice_id).status_code == 422
    assert client.post(f"{encounter_path}/decisions", advice=other_advice_id, test="ultrasound").status_code == 409
    assert service.count_rows(schema.decisions) == 0


def test_bedside_form_records_only_changed_fields(service):
    patient, encounter_path = admit_patient(service)
    client = ConsoleClient(service, "clinician")
    service.enter_findings(patient, {"rigidity": "present"})  # by a colleague, after the form was rendered
    form = {"was.ruq_pain": "present", "finding.ruq_pain": "absent", "was.rigidity": "", "finding.rigidity": ""}
    form |= {"finding.guarding": "unsure", "finding.temperature": "102.2", "degrees": "F", "finding.wbc": ""}
    client.post(f"{encounter_path}/findings", form)
    assert service.get_evidence(patient) == {
        "ruq_pain": "absent",
        "rigidity": "present",
        "guarding": "unsure",
        "temperature": 39,
        "wbc": 12.6,
    }


@pytest.mark.parametrize("value", ["present", "probable", "11_15", 41.0, 10.05, {"present": 0.2}])
def test_finding_round_trips_through_form(value):
    name = "wbc" if value == "11_15" or isinstance(value, float) else "guarding"
    assert assess(finding_fields.parse_findings({f"finding.{name}": finding_fields.format_field(value)})) == assess(
        {name: value}
    )


@pytest.mark.parametrize(
    ("fahrenheit", "state"), [("100.4", "low_fever"), ("100.39", "normal"), ("102.2", "high_fever")]
)
def test_fahrenheit_converts_to_expected_state(fahrenheit, state):
    stated = finding_fields.parse_findings({"finding.temperature": fahrenheit, "degrees": "F"})
    assert assess(stated).evidence["temperature"].state == state


def test_clinician_finds_enrolls_and_withdraws_encounter(service):
    first = Patient.create()
    service.send(
        first.build_registration(complaint="HEADACHE"),
        first.copy_with(visit="LATER").build_registration("1500", "COUGH"),
    )
    client, encounter_path = ConsoleClient(service, "clinician"), f"/encounters/{service.get_encounter_id(first)}"
    assert extract_text(client.post("/search", number=first.mrn)).count("Open, not enrolled") == 2
    assert "Enroll this encounter" in client.post("/search", number=first.visit).text
    for enrolled in (True, False):
        client.post(f"{encounter_path}/enrollment", enrolled=enrolled)
        assert (f"MRN {first.mrn}" in client.get("/worklist").text) is enrolled


def test_full_replay_requires_confirmation(service):
    admit_patient(service)
    client = ConsoleClient(service, "admin")
    assert client.post("/replay").status_code == 422
    assert "Messages mapped again: 3. Observations added: 0." in extract_text(client.post("/replay", sure="on"))


def test_what_if_is_prefilled_from_encounter_and_stores_nothing(service):
    _, encounter_path = admit_patient(service)
    client, stored = ConsoleClient(service, "clinician"), service.count_rows(schema.observations)
    assert 'name="finding.wbc" value="12.6"' in client.get(f"{encounter_path}/what-if").text
    page = client.post(
        f"{encounter_path}/what-if", {"finding.age": "60", "finding.hida": "present", "aversions.recurrence": "0.1"}
    )
    assert (
        f"Cholecystitis {assess({'age': 60, 'hida': 'present'}, load_network()).probabilities['cholecystitis']:.0%}"
        in extract_text(page)
    )
    assert service.count_rows(schema.observations) == stored


def test_simulated_patients_are_tagged_on_every_page(service):
    patient, encounter_path = admit_patient(service, authority="SIMULATED")
    encounter_id = service.get_encounter_id(patient)
    (message,), *_ = select_rows(service, schema.messages, "id")
    for role, paths in {
        "clinician": ["/worklist", encounter_path, f"{encounter_path}/what-if"],
        "auditor": [
            "/choices",
            f"/choices/{encounter_id}",
            f"/choices/{encounter_id}/readers",
            "/outcomes",
            f"/outcomes/{encounter_id}",
            "/trail",
        ],
        "admin": ["/messages", f"/messages/{message}"],
    }.items():
        client = ConsoleClient(service, role)
        assert [path for path in paths if ">Simulated<" not in client.get(path).text] == []


def test_lab_test_hides_model_until_single_answer_is_submitted(each_service):
    client = ConsoleClient(each_service, "clinician")
    assert "By expected utility" not in extract_text(client.get("/lab-test/after-ultrasound"))
    answer = {"percent": 60, "test": "hida", "treatment": "early_cholecystectomy"}
    assert "Cholecystitis 60% 81%" in extract_text(client.post("/lab-test/after-ultrasound", answer))
    assert client.post("/lab-test/after-ultrasound", answer, percent=81).status_code == 409
    ConsoleClient(each_service, "clinician", "a colleague").post("/lab-test/after-ultrasound", answer, percent=70)
    text = extract_text(ConsoleClient(each_service, "auditor").get("/lab-results"))
    assert "Answers: 2. Median estimate 65%, the model’s 81%. Same test: 0. Same treatment: 2." in text
    assert each_service.verify_audit_log().broken is None


@pytest.mark.parametrize("key", labtest.load_vignettes())
def test_vignette_gets_advice_and_text_matches_findings(key):
    vignette = labtest.get_vignette(key)
    assert assess(vignette.findings).status == "ready"
    vignette_text = " ".join([vignette.title, *vignette.text])
    assert all(str(vignette.findings[name]) in vignette_text for name in ("age", "temperature", "wbc"))


def test_outcome_form_hides_advice_and_omits_unstated_fields(service):
    patient, _ = admit_patient(service)
    client, encounter_path = ConsoleClient(service, "auditor"), f"/outcomes/{service.get_encounter_id(patient)}"
    assert not any(
        re.search(r"\d%|Ultrasound|Observe", extract_text(client.get(path))) for path in ("/outcomes", encounter_path)
    )
    form = {"source": "review", "diagnosis.cholecystitis": "absent", "diagnosis.gallstones": "", "recurrence": ""}
    assert patient.mrn not in client.post(encounter_path, form, complications="false").text
    stored = '{"source":"review","diagnoses":{"cholecystitis":"absent"},"complications":false}'
    assert select_rows(service, schema.outcomes, "body") == [(stored,)]


def test_outcome_import_is_atomic(service):
    patient, _ = admit_patient(service)
    client, table = (
        ConsoleClient(service, "auditor"),
        f"MRN;Visit;Cholecystitis\r\n{patient.mrn};{patient.visit};present\r\n",
    )

    def upload_table(text):
        fields = {"csrf": client.csrf, "source": "pathology"}
        return client.http.post("/console/outcomes", data=fields, files={"table": ("outcomes.csv", text.encode())})

    assert "row 3" in extract_text(upload_table(table + "nobody;none;absent\r\n"))
    assert client.post("/outcomes").status_code == 422
    assert service.count_rows(schema.outcomes) == 0
    assert "Outcomes recorded: 1." in extract_text(upload_table(table))


def test_admin_manages_models_and_auditor_only_compares(service):
    candidate = service.call(model_versions.register_model, load_network("meta-analytic-2024"))
    admin, auditor = ConsoleClient(service, "admin"), ConsoleClient(service, "auditor")
    assert f"{candidate.label} Shadow" in extract_text(admin.post("/models/shadow", model=candidate.id))
    admit_patient(service)
    assert "The same in 1 of 1" in extract_text(auditor.post(f"/models/{candidate.id}/comparison"))
    assert auditor.post(f"/models/{candidate.id}/promotion", note="mine").status_code == 403
    promoted = admin.post(f"/models/{candidate.id}/promotion", note="better")
    assert f"{candidate.label} Active" in extract_text(promoted)
    rollback_path = re.search(r"/models/\d+/roll-back", promoted.text)[0]
    assert "haddawy-1994:1 Active" in extract_text(admin.post(rollback_path, note="worse"))
    admin.post(f"/models/{candidate.id}/promotion", note="better after all")
    assert admin.post(f"/models/{candidate.id}/roll-back", note="from an old tab").status_code == 409


def test_export_selects_simulated_or_real_patients(service):
    admit_patient(service)
    admit_patient(service, authority="SIMULATED")
    admit_patient(service, authority="SIMULATED")
    client = ConsoleClient(service, "auditor")
    assert 'name="simulated" value="true"' in client.get("/evaluation").text
    exports = [client.post("/evaluation/export", simulated=choice).text for choice in ("", "true")]
    assert [len(item.splitlines()) - 1 for item in exports] == [1, 2]

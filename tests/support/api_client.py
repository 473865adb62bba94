"""Call the HTTP API in process."""

from contextlib import contextmanager

from sqlalchemy import select
from starlette.testclient import TestClient

from cholewise_services.auth.roles import ROLES
from cholewise_services.server.app import create_app
from cholewise_services.server.metrics import Metrics
from cholewise_services.usecases.access import tokens
from tests.support.card_rules import assert_valid_card
from tests.support.deployment import ROOT
from tests.support.ehr import write_trust_file
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient


class ApiClient:
    """An in-process HTTP client. No worker runs, so the test controls when advice is computed."""

    def __init__(self, service, client):
        self.service, self.client = service, client
        self.tokens = {role: service.call(tokens.create_token, f"test {role}", role, 1) for role in ROLES}

    def request(self, method, path, token="clinician", headers=None, **options):
        authorization = {"Authorization": f"Bearer {self.tokens.get(token, token)}"} if token else {}
        return self.client.request(method, path, headers=authorization | (headers or {}), **options)

    def send_and_advise(self, *messages):
        self.service.send(*messages)
        self.service.compute_pending_advice()

    def admit_patient(self, findings=None, **changes):
        """Admit a patient for whom, by default, ultrasound is advised with no warning."""
        patient = Patient.create(**changes)
        self.service.send(patient.build_registration())
        self.enter_findings(patient, {"ruq_pain": "present", **(findings or {})})
        return patient

    def enter_findings(self, patient, findings):
        self.service.enter_findings(patient, findings)
        self.service.compute_pending_advice()

    def call_hook(self, call, token="clinician", **options):
        return self.request("POST", f"/cds-services/cholewise-{call['hook']}", token, json=call, **options)

    def list_cards(self, call, token="clinician", **options):
        """Return the hook's cards, validated against the specification and Epic's subset."""
        response = self.call_hook(call, token, **options)
        assert response.status_code == 200, response.text
        assert list(response.json()) == ["cards"]
        for card in response.json()["cards"]:
            assert_valid_card(card)
        return response.json()["cards"]

    def get_card(self, call, token="clinician", **options):
        (card,) = self.list_cards(call, token, **options) or [None]
        return card

    def send_feedback(self, *items, token="clinician"):
        return self.request("POST", "/cds-services/cholewise-patient-view/feedback", token, json={"feedback": items})

    def select_rows(self, table, patient):
        query = select(table).where(table.c.encounter_id == self.service.get_encounter_id(patient)).order_by(table.c.id)
        with self.service.database.read() as snapshot:
            return snapshot.execute(query).all()


@contextmanager
def open_api(directory, database_url=None, **settings):
    trust = write_trust_file(directory, cds_origins=["https://ehr.hospital.example"])
    with open_in_process_service(directory, database_url, site_file=ROOT / "examples/site.yaml", **settings) as service:
        app = create_app(service.context, Metrics(service.database), trust)
        with TestClient(app) as client:
            yield ApiClient(service, client)

"""An in-process console client that behaves like a browser without JavaScript."""

import re
from functools import lru_cache
from html import unescape

from fastapi.testclient import TestClient
from sqlalchemy import select

from cholewise_services.server.app import create_app
from cholewise_services.server.metrics import Metrics
from cholewise_services.usecases.access import tokens
from tests.support.messages import Patient


def admit_patient(service, **changes):
    """Admit a febrile patient for whom ultrasound is advised. Return the patient and the encounter path."""
    patient = Patient.create(**changes)
    service.send(patient.build_registration(), patient.build_temperature(38.6), patient.build_wbc(12.6))
    service.enter_findings(patient, {"ruq_pain": "present"})
    service.compute_pending_advice()
    return patient, f"/encounters/{service.get_encounter_id(patient)}"


def get_hidden_field(page, name):
    return re.search(rf'name="{name}" value="([^"]*)"', page.text)[1]


def get_hidden_fields(page):
    """Return the hidden fields of all forms in `page`."""
    return {name: unescape(value) for name, value in re.findall(r'"hidden" name="(.*?)" value="(.*?)"', page.text)}


def extract_text(page):
    """Return the visible text of `page`."""
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page.text)).split())


def select_rows(service, table, *columns):
    with service.database.read() as snapshot:
        return [
            tuple(row)
            for row in snapshot.execute(select(*(table.c[column] for column in columns)).order_by(table.c.id))
        ]


@lru_cache(maxsize=1)
def get_app(service):
    return create_app(service.context, Metrics(service.database))


class ConsoleClient:
    def __init__(self, service, role=None, name=None, base_url="http://testserver", days=30):
        self.http = TestClient(get_app(service), base_url=base_url)
        self.csrf = get_hidden_field(self.http.get("/console/sign-in"), "csrf")
        if role:
            self.token = service.call(tokens.create_token, name or f"test {role}", role, days)
            self.home = self.post("/sign-in", token=self.token)
            self.csrf = get_hidden_field(self.home, "csrf")

    def get(self, path, **options):
        return self.http.get("/console" + path, **options)

    def post(self, path, fields=None, **extra_fields):
        return self.http.post("/console" + path, data={"csrf": self.csrf, **(fields or {}), **extra_fields})

    @property
    def is_signed_in(self):
        return self.get("/session", headers={"X-Console": "unattended"}).status_code == 204

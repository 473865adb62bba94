import re
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from cholewise_model.clock import format_timestamp
from cholewise_services.console import analyst, auditor, clinician, model_versions, practice
from cholewise_services.usecases.access import tokens
from cholewise_services.usecases.clinical import worklist
from cholewise_store import schema
from tests.services.console.client import ConsoleClient, extract_text, select_rows
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient

VALID_FORMS = {
    "frail": {"percent": 50, "test": "ct", "treatment": "observe"},
    "others": {"number": "1", "finding.age": "40", "test": "ct", "source": "review", "note": "why", "sure": "on"},
}


class FakeClock:
    timestamp = datetime(2026, 3, 2, 12, tzinfo=UTC)

    def __call__(self):
        return format_timestamp(self.timestamp)

    def advance_time(self, **duration):
        self.timestamp += timedelta(**duration)


@pytest.fixture
def service_with_clock(tmp_path):
    clock = FakeClock()
    with open_in_process_service(tmp_path, clock=clock) as service:
        yield service, clock


def list_routes(*modules):
    for route in (route for module in modules for route in module.router.routes):
        path = route.path.removeprefix("/console").format(id=1, key="frail", entry=1)
        yield from ((method, path) for method in route.methods)


def test_session_is_shared_between_processes_until_sign_out(tmp_path, migrated_database_url):
    with (
        open_in_process_service(tmp_path, migrated_database_url) as first,
        open_in_process_service(tmp_path, migrated_database_url) as second,
    ):
        client, other = ConsoleClient(first, "clinician"), ConsoleClient(second)
        other.http.cookies = dict(client.http.cookies)
        assert other.is_signed_in
        with first.database.read() as snapshot:
            assert client.http.cookies["cholewise"] not in str(snapshot.execute(select(schema.sessions)).all())
        client.post("/sign-out")
        assert not other.is_signed_in


def test_sign_in_form_in_a_second_tab_works_and_ends_the_replaced_session(service):
    client, other = ConsoleClient(service), ConsoleClient(service)
    client.post("/sign-in", token=service.call(tokens.create_token, "someone", "clinician", 1))
    other.http.cookies = dict(client.http.cookies)
    assert other.is_signed_in
    page = client.post("/sign-in", token=service.call(tokens.create_token, "another", "auditor", 1))
    assert "another" in extract_text(page)
    assert (client.is_signed_in, other.is_signed_in) == (True, False)


@pytest.mark.parametrize("then", ["/console/encounters/1/findings", "/console/trail", "/console/encounters/999"])
def test_sign_in_goes_home_if_the_requested_page_is_inaccessible(service, then):
    client = ConsoleClient(service)
    page = client.post("/sign-in", token=service.call(tokens.create_token, "someone", "clinician", 1), then=then)
    assert (page.status_code, page.url.path) == (200, "/console/worklist")
    assert client.http.get(then).status_code in (403, 404)


def test_cookie_is_http_only_secure_and_same_site(service):
    cookie = ConsoleClient(service, "clinician", base_url="https://testserver").home.history[0].headers["set-cookie"]
    assert cookie.startswith("__Host-")
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/"} <= set(cookie.split("; "))


def test_polling_does_not_extend_idle_session(service_with_clock):
    service, clock = service_with_clock
    client = ConsoleClient(service, "clinician")
    clock.advance_time(minutes=19)
    assert client.is_signed_in
    clock.advance_time(minutes=2)
    assert not client.is_signed_in


def test_active_session_expires_after_twelve_hours(service_with_clock):
    service, clock = service_with_clock
    client = ConsoleClient(service, "clinician")
    for _ in range(47):
        clock.advance_time(minutes=15)
        assert client.get("/session").status_code == 204
    clock.advance_time(minutes=15)
    assert not client.is_signed_in


def test_session_ends_when_token_expires_or_is_revoked(service_with_clock):
    service, clock = service_with_clock
    expiring, revoked = ConsoleClient(service, "clinician", days=5 / 1440), ConsoleClient(service, "auditor")
    service.call(tokens.revoke_tokens, "test auditor")
    assert (expiring.is_signed_in, revoked.is_signed_in) == (True, False)
    clock.advance_time(minutes=6)
    assert not expiring.is_signed_in


def test_unknown_and_ehr_tokens_are_rejected_and_audited(service):
    client = ConsoleClient(service)
    assert client.post("/sign-in", token="cw_wrong").status_code == 401
    assert client.post("/sign-in", token=service.call(tokens.create_token, "engine", "ehr", 1)).status_code == 403
    assert select_rows(service, schema.audit, "action").count(("access.refused",)) == 2
    assert not client.is_signed_in


def test_sign_in_redirects_only_to_console_paths(service):
    for then, expected_location in [
        ("/console/lab-test", "/console/lab-test"),
        ("//example.invalid", "/console"),
        ("/console/../v1", "/console"),
    ]:
        client = ConsoleClient(service)
        token = service.call(tokens.create_token, "someone", "clinician", 1)
        assert client.post("/sign-in", token=token, then=then).history[0].headers["location"] == expected_location


def test_every_page_requires_session(service):
    client = ConsoleClient(service)
    for method, path in list_routes(clinician, practice, analyst, auditor, model_versions):
        assert client.http.request(method, "/console" + path).url.path == "/console/sign-in", path


def test_every_form_requires_csrf_token_of_its_session(service):
    clients = {role: ConsoleClient(service, role) for role in ("clinician", "auditor")}
    posts = [
        path for method, path in list_routes(clinician, practice, analyst, auditor, model_versions) if method == "POST"
    ]
    for path in [*posts, "/sign-out", "/sign-in"]:
        for csrf in ("", "é", clients["clinician"].csrf):
            files = {"table": b"mrn,visit"} if path == "/outcomes" else None
            page = clients["auditor"].http.post("/console" + path, data={"csrf": csrf}, files=files)
            assert (page.status_code, "came from another site" in page.text) == (403, True), path
    client = clients["clinician"]
    cross_site_response = client.http.post(
        "/console/what-if", data={"csrf": client.csrf}, headers={"Sec-Fetch-Site": "same-site"}
    )
    assert cross_site_response.status_code == 403


@pytest.mark.parametrize(
    ("role", "other_modules"),
    [
        ("clinician", [analyst, auditor, model_versions]),
        ("auditor", [clinician, practice, analyst]),
        ("admin", [clinician, practice, auditor]),
    ],
)
def test_role_cannot_access_routes_of_other_roles(service, role, other_modules):
    client = ConsoleClient(service, role)
    for method, path in list_routes(*other_modules):
        if (role, path) == ("auditor", "/search"):
            continue
        if method == "GET":
            assert client.get(path).status_code == 403, path
        else:
            assert (
                client.post(path, VALID_FORMS.get(path.rpartition("/")[2], VALID_FORMS["others"])).status_code == 403
            ), path


def test_errors_render_as_html_with_strict_csp(service, monkeypatch):
    client = ConsoleClient(service, "clinician")
    monkeypatch.setattr(worklist, "get_worklist", lambda *_: {}["Secret Name"])
    for page, status in [
        (client.get("/nothing"), 404),
        (client.get("/encounters/99999"), 404),
        (client.get("/encounters/x"), 404),
        (client.post("/search", number="x" * 70_000), 413),
        (client.post("/search", number="a\0b"), 422),
        (client.get("/worklist"), 500),
    ]:
        assert (page.status_code, page.headers["content-type"]) == (status, "text/html; charset=utf-8")
        assert "Not clinically validated" in extract_text(page)
        assert "Secret Name" not in page.text
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "unsafe" not in page.headers["content-security-policy"]


def test_urls_and_titles_contain_no_patient_identifiers(service):
    patient = Patient("MRN7701", "VISIT7702", name="UNUSUAL^NAME")
    service.send(patient.build_registration())
    service.compute_pending_advice()
    client = ConsoleClient(service, "clinician")
    for page in (client.home, client.post("/search", number=patient.mrn)):
        assert "MRN7701" in page.text
        exposed = [str(page.url), *re.findall(r'(?:href|action|data-poll)="[^"]*"|<title>.*', page.text)]
        assert not re.search("7701|7702|UNUSUAL", " ".join(exposed), re.IGNORECASE)

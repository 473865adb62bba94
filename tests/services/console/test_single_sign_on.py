"""Sign-in and the SMART launch in a real browser, against a real OpenID Connect provider."""

import json
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from cholewise_store.schema import audit
from tests.support.deployment import Deployment
from tests.support.ehr import build_identifier
from tests.support.messages import Patient
from tests.support.oidc import run_oidc_provider
from tests.support.servers import allocate_port, require_available

FIRST, SECOND = Patient.create(name="FIRST^EXAMPLE"), Patient.create(name="SECOND^EXAMPLE")
PHYSICIAN = {"preferred_username": "physician", "groups": ["ED"], "fhirUser": "Practitioner/example"}
ID_TOKEN_FAULTS = {
    "nonce": {"nonce": "other"},
    "audience": {"aud": "other"},
    "issuer": {"iss": "https://other.example"},
    "expired": {"exp": 1},
}
ACCOUNTS = {
    "physician": {"claims": PHYSICIAN},
    "visitor": {"claims": {"preferred_username": "visitor", "groups": ["canteen"], "fhirUser": "Patient/first"}},
    "overage": {"claims": {"preferred_username": "overage"}, "idTokenChanges": {"_claim_names": {"groups": "src1"}}},
    **{name: {"claims": PHYSICIAN, "idTokenChanges": changes} for name, changes in ID_TOKEN_FAULTS.items()},
}
LAUNCHES = {
    "first": {"patient": "first", "encounter": "first"},
    "second": {"patient": "second"},
    "mixed": {"patient": "first", "encounter": "second"},
    "substituted": {"patient": "substituted"},
    "absent": {"patient": "absent"},
    "empty": {},
}


def build_resources():
    resources = {}
    for key, patient in {"first": FIRST, "second": SECOND, "absent": Patient.create()}.items():
        resources[f"Patient/{key}"] = {"resourceType": "Patient", "id": key}
        resources[f"Patient/{key}"]["identifier"] = [build_identifier(patient.mrn)]
        resources[f"Encounter/{key}"] = {"resourceType": "Encounter", "id": key}
        resources[f"Encounter/{key}"] |= {
            "identifier": [build_identifier(patient.visit)],
            "subject": {"reference": f"Patient/{key}"},
        }
    return resources | {"Patient/substituted": resources["Patient/second"]}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("single_sign_on"), allocate_port()
    deployment, issuer = Deployment(directory, trust=directory / "trust.yaml"), f"http://127.0.0.1:{port}"
    keys = {"issuer": issuer, "jwks_url": f"{issuer}/jwks"}
    staff = {"audience": "console", "roles_claim": "groups", "roles": {"ED": "clinician"}}
    staff |= {"name_claim": "preferred_username", "console": {"client_id": "console", "client_secret_file": "secret"}}
    trust = {
        "public_url": deployment.url,
        "oidc": [{"name": "staff", **keys, **staff}],
        "smart_launch": [{"name": "EHR", **keys, "fhir_url": f"{issuer}/fhir", "client_id": "smart-app"}],
    }
    (directory / "trust.yaml").write_text(json.dumps(trust))
    (directory / "secret").write_text("a test secret\n")
    provider = run_oidc_provider(
        port=port,
        redirectUrl=f"{deployment.url}/console/callback",
        clientSecret="a test secret",
        accounts=ACCOUNTS,
        launches=LAUNCHES,
        resources=build_resources(),
    )
    with require_available(provider), deployment:
        deployment.send(FIRST.build_registration(), SECOND.build_registration())
        paths = [f"/console/encounters/{deployment.get_encounter_id(patient)}" for patient in (FIRST, SECOND)]
        yield SimpleNamespace(deployment=deployment, issuer=issuer, first_path=paths[0], second_path=paths[1])


@pytest.fixture(scope="module")
def shared_page(browser, site):
    with browser.new_context(base_url=site.deployment.url) as context:
        yield context.new_page()


@pytest.fixture
def page(shared_page):
    """A page without a session. A new context would start another renderer process."""
    shared_page.context.clear_cookies()
    return shared_page


def submit_user(page, user):
    page.get_by_label("User").fill(user)
    page.get_by_role("button", name="Continue").click()
    page.wait_for_url("**/console/**")


def sign_in(page, user, path="/console"):
    page.goto(path)
    page.get_by_role("link", name="Sign in with staff").click()
    submit_user(page, user)


def launch_from_ehr(page, site, launch_id, user="physician"):
    page.context.clear_cookies(name="_session")  # the provider's, so that it asks again
    page.context.clear_cookies(name="_session.sig")
    page.goto("/console/launch?" + urlencode({"iss": f"{site.issuer}/fhir", "launch": launch_id}))
    submit_user(page, user)


def is_signed_in(page):
    return page.request.get("/console/session", headers={"X-Console": "unattended"}).status == 204


def list_session_actors(site):
    query = select(audit.c.actor).where(audit.c.action == "session.started")
    with site.deployment.open_database() as database, database.read() as snapshot:
        return snapshot.execute(query).scalars().all()


def test_sign_in_returns_to_the_requested_page_and_is_audited(page, site):
    sign_in(page, "physician", site.second_path)
    expect(page).to_have_url(site.second_path)
    expect(page.locator("main")).to_contain_text(SECOND.mrn)
    assert "staff: physician" in list_session_actors(site)
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    assert not is_signed_in(page)


@pytest.mark.parametrize(
    ("user", "cause"), [*((name, name) for name in ID_TOKEN_FAULTS), ("overage", "overage"), ("visitor", "groups")]
)
def test_sign_in_is_refused_with_its_cause(page, user, cause):
    sign_in(page, user)
    expect(page.locator("#problem")).to_contain_text(cause)
    assert not is_signed_in(page)


def test_callback_is_refused_with_another_state_or_in_another_browser(page, site, browser):
    page.goto("/console/sign-in/staff")
    response = page.request.post(page.url, form={"user": "physician"}, max_redirects=0)
    callback_url = page.request.get(response.headers["location"], max_redirects=0).headers["location"]
    other_context = browser.new_context()
    assert other_context.request.get(callback_url).status == 403
    other_context.close()
    page.goto(callback_url.replace("state=", "state=x"))
    expect(page.locator("#problem")).to_contain_text("state")
    assert not is_signed_in(page)
    page.goto(callback_url)
    assert is_signed_in(page)
    assert page.goto(callback_url).status == 403


def test_launch_opens_only_its_patient(page, site):
    launch_from_ehr(page, site, "first")
    expect(page).to_have_url(site.first_path)
    expect(page.locator("main")).to_contain_text(FIRST.mrn)
    assert "EHR: Practitioner/example" in list_session_actors(site)
    assert [page.goto(path).status for path in (site.second_path, "/console/worklist")] == [403, 403]
    launch_from_ehr(page, site, "second")
    expect(page).to_have_url(site.second_path)
    assert page.goto(site.first_path).status == 403


@pytest.mark.parametrize(
    ("launch_id", "user", "cause"),
    [
        ("mixed", "physician", "belongs to another patient"),
        ("substituted", "physician", "returned another patient"),
        ("absent", "physician", "has not sent this patient"),
        ("empty", "physician", "names no patient"),
        ("first", "visitor", "not a practitioner"),
        ("first", "nonce", "nonce"),
    ],
)
def test_failed_launch_opens_no_patient(page, site, launch_id, user, cause):
    launch_from_ehr(page, site, "second")
    launch_from_ehr(page, site, launch_id, user)
    expect(page.locator("#problem")).to_contain_text(cause)
    assert not is_signed_in(page)


def test_launch_from_an_unlisted_server_is_refused(page, site):
    assert page.goto("/console/launch?" + urlencode({"iss": f"{site.issuer}/other", "launch": "first"})).status == 403

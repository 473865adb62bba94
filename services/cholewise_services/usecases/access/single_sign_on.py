"""Console sessions that start from an OpenID Connect sign-in or from a SMART on FHIR launch."""

import re

from cholewise_services.auth import authorization_code, jwts
from cholewise_services.auth.authorization_code import Grant
from cholewise_services.auth.roles import Actor, ForbiddenError
from cholewise_services.auth.trust_file import OidcProvider, SignInClient, SmartServer
from cholewise_services.cds_hooks.matching import NoMatch, match_encounter
from cholewise_services.cds_hooks.requests import FhirEncounter, FhirPatient
from cholewise_services.errors import NotFoundError
from cholewise_services.usecases.access.sessions import CONSOLE_ROLES
from cholewise_services.usecases.service import Service

_FHIR_ID = r"(?!\.+$)[A-Za-z0-9.-]{1,200}"  # longer than FHIR's 64 characters, as Epic's can be
_PRACTITIONER = re.compile(rf"(?:.*/)?(Practitioner(?:Role)?/{_FHIR_ID})")
_NO_MATCH_REASONS: dict[NoMatch, str] = {
    "no_authority": "none of the patient's identifiers has a system that the site file lists under fhir_systems",
    "no_patient": "the feed has not sent this patient",
    "several_patients": "the patient's identifiers match more than one patient in the feed",
    "no_encounter": "the feed has no matching visit for this patient",
    "several_encounters": "more than one of the patient's visits matches",
    "birth_date_differs": "the patient's birth date differs from the feed's",
}


def identify_actor(service: Service, client: SignInClient, grant: Grant) -> Actor:
    """Return the actor whom `grant` authorizes. Raise ForbiddenError if that person may not use the console."""
    provider = client.provider
    if isinstance(provider, OidcProvider):
        claims = grant.claims
        if not jwts.has_identity_claims(provider, claims):
            claims = authorization_code.fetch_user_claims(client, grant) | claims
        actor = jwts.build_oidc_actor(provider, claims)
        if actor.roles.isdisjoint(CONSOLE_ROLES):
            raise ForbiddenError(actor, f"None of your groups in `{provider.roles_claim}` has a console role.")
        return actor
    # A patient portal can launch apps too, and its `fhirUser` is a Patient or a RelatedPerson.
    if not (user := _PRACTITIONER.fullmatch(str(grant.claims.get("fhirUser")))):
        raise ForbiddenError(Actor(provider.name, frozenset()), "The launch's `fhirUser` is not a practitioner.")
    actor = Actor(f"{provider.name}: {user[1]}", frozenset(["clinician"]))
    return Actor(actor.name, actor.roles, _match_launch_context(service, client, provider, grant, actor))


def _match_launch_context(
    service: Service, client: SignInClient, server: SmartServer, grant: Grant, actor: Actor
) -> int:
    """Return the id of the encounter in the launch context. Only the token response, never the browser, names it."""

    def fetch_resource[T: (FhirPatient, FhirEncounter)](resource_name: str, resource_type: type[T]) -> T:
        resource_id = grant.token.get(resource_name.lower())
        if not isinstance(resource_id, str) or not re.fullmatch(_FHIR_ID, resource_id):
            raise ForbiddenError(actor, f"The launch names no {resource_name.lower()}.")
        url = f"{server.fhir_url.rstrip('/')}/{resource_name}/{resource_id}"
        resource = authorization_code.fetch_document(client, url, resource_type, grant)
        if resource.id != resource_id:
            raise ForbiddenError(actor, f"The EHR returned another {resource_name.lower()} than the launch names.")
        return resource

    patient = fetch_resource("Patient", FhirPatient)
    visit = fetch_resource("Encounter", FhirEncounter) if grant.token.get("encounter") else None
    if visit and visit.subject.contradicts_patient(patient.id):
        raise ForbiddenError(actor, "The launch's encounter belongs to another patient.")
    with service.database.read() as snapshot:
        site, now = service.intake.get_active_site(snapshot), service.database.clock()
        match = match_encounter(snapshot, site, patient, visit, now, visit_named=bool(visit))
    if isinstance(match, str):
        raise NotFoundError(f"Cholewise has no page for this chart: {_NO_MATCH_REASONS.get(match, match)}.")
    return match.id

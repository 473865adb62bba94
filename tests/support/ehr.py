"""A fictitious EHR and identity provider."""

import json
import time
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

VIEW, SELECT = "/cds-services/cholewise-patient-view", "/cds-services/cholewise-order-select"
SIGN = "/cds-services/cholewise-order-sign"
PUBLIC_URL = "https://cds.hospital.example/cholewise"
TYPES = "http://terminology.hl7.org/CodeSystem/v2-0203"
CT = {"coding": [{"system": "http://www.ama-assn.org/go/cpt", "code": "74177"}]}
MRCP = {"coding": [{"system": "urn:oid:2.16.840.1.113883.6.12", "code": "74181"}]}
ULTRASOUND = {"coding": [{"system": "http://loinc.org", "code": "24532-4"}]}
POSITIVE = "Multiple gallstones. Gallbladder wall is thickened. Positive sonographic Murphy sign."
INFLAMED = {"temperature": 38.6, "wbc": 14, "vomiting": "present", "similar_prior_symptoms": "present"}


def build_identifier(value, authority="GENERAL", type_code=None, **extra_fields):
    typed = {"type": {"coding": [{"system": TYPES, "code": type_code}]}} if type_code else {}
    return {"value": value, **({"assigner": {"display": authority}} if authority else {}), **typed, **extra_fields}


def build_patient_view(patient, *, encounter=False, **fields):
    """Build a patient-view request. `encounter` is True or a list of identifiers; `fields` override the Patient's."""
    resource = {"resourceType": "Patient", "id": "p1", "birthDate": "1984-06-12"}
    resource |= {"identifier": [build_identifier(patient.mrn, patient.authority)], **fields}
    context, prefetch = {"userId": "Practitioner/example", "patientId": "p1"}, {"patient": resource}
    if encounter is not False:
        numbers = [build_identifier(patient.visit, patient.authority)] if encounter is True else encounter
        context["encounterId"] = "e1"
        subject = {"reference": "Patient/p1"}
        prefetch["encounter"] = {"resourceType": "Encounter", "id": "e1", "subject": subject, "identifier": numbers}
    return {"hook": "patient-view", "hookInstance": str(uuid4()), "context": context, "prefetch": prefetch}


def build_order_select(patient, selected, *others):
    call = build_patient_view(patient, encounter=True) | {"hook": "order-select"}
    orders = [
        {"resourceType": "ServiceRequest", "id": f"o{index}", "code": code, "subject": {"reference": "Patient/p1"}}
        for index, code in enumerate((selected, *others))
    ]
    entries = [
        {"resource": resource} for resource in (*orders, {"resourceType": "NutritionOrder", "id": "diet", "code": 7})
    ]
    call["context"] |= {
        "selections": ["ServiceRequest/o0"],
        "draftOrders": {"resourceType": "Bundle", "entry": entries},
    }
    return call


def build_order_sign(patient, *codes):
    call = build_order_select(patient, *codes) | {"hook": "order-sign"}
    del call["context"]["selections"]
    return call


def build_override(card, **extra_fields):
    return {"card": card["uuid"], "outcome": "overridden", "outcomeTimestamp": "2020-12-11T00:00:00Z", **extra_fields}


def build_acceptance(card):
    return build_override(card, outcome="accepted", acceptedSuggestions=[{"id": card["suggestions"][0]["uuid"]}])


class Signer:
    def __init__(self, issuer, key=None, algorithm="ES384", kid="one"):
        self.issuer, self.algorithm, self.kid = issuer, algorithm, kid
        self.key = key or ec.generate_private_key(ec.SECP384R1())
        self.jwk = jwt.get_algorithm_by_name(algorithm).to_jwk(self.key.public_key(), as_dict=True) | {"kid": kid}
        self.jwks = {"keys": [self.jwk]}

    def sign_token(self, audience, headers=None, **claims):
        """Return a signed JWT for `audience`. A claim whose value is None is omitted."""
        now = int(time.time())
        claims = {"iss": self.issuer, "aud": audience, "iat": now, "exp": now + 300, "jti": str(uuid4())} | claims
        payload = json.dumps({name: value for name, value in claims.items() if value is not None}).encode()
        key = jwt.Key.load(self.key, self.algorithm)
        return jwt.api_jws.encode(payload, key, headers={"kid": self.kid, **(headers or {})})


EHR, STAFF = Signer("https://ehr.hospital.example"), Signer("https://login.hospital.example")
CLIENT = {"name": "EHR", "issuer": EHR.issuer, "jwks": EHR.jwks}
PROVIDER = {
    "name": "staff",
    "issuer": STAFF.issuer,
    "jwks": STAFF.jwks,
    "audience": "cholewise",
    "name_claim": "preferred_username",
    "roles_claim": "realm_access.roles",
    "roles": {"ED physicians": "clinician", "quality": ["Auditor", "admin"]},
}


def sign_staff_token(*groups, signer=STAFF, **claims):
    return signer.sign_token(
        "cholewise", **{"preferred_username": "example", "realm_access": {"roles": groups}} | claims
    )


def write_trust_file(directory, **sections):
    path = directory / "trust.yaml"
    path.write_text(json.dumps({"public_url": PUBLIC_URL, "oidc": [PROVIDER], "cds_clients": [CLIENT]} | sections))
    return path

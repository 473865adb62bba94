"""Matching of a FHIR patient and encounter to a feed encounter. Any ambiguity results in no match."""

from typing import Literal

from msgspec import structs

from cholewise_services.cds_hooks.requests import FhirEncounter, FhirIdentifier, FhirPatient
from cholewise_services.fhir.terms import IDENTIFIER_TYPES
from cholewise_services.ingest import encounter_state, mrn_groups
from cholewise_services.ingest.identity import AFTER_ALL_CHANGES, IdentityResolver
from cholewise_services.terminology.mapped_message import Address
from cholewise_services.terminology.site_file import Site
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.transaction import Snapshot

NoMatch = Literal[
    "no_authority",
    "no_patient",
    "several_patients",
    "no_encounter",
    "several_encounters",
    "encounter_not_prefetched",
    "birth_date_differs",
]
_RECORD_TYPES = frozenset(("MR", "MRN", "PI", "PT", "MRT"))
_TYPE_SYSTEMS = (IDENTIFIER_TYPES, "http://hl7.org/fhir/v2/0203", "")


def match_encounter(
    snapshot: Snapshot, site: Site, patient: FhirPatient, visit: FhirEncounter | None, now: str, *, visit_named: bool
) -> Encounter | NoMatch:
    """Return the encounter, or why none matches. `visit_named` is true if the EHR's context has an encounter id."""
    numbers = [
        (Address(authority, item.value.strip()), item.use == "old")
        for item in patient.identifier
        if (authority := _resolve_authority(item, site)) and item.value.strip() and _is_possible_mrn(item)
    ]
    if not numbers:
        return "no_authority"
    groups = mrn_groups.load_groups(snapshot, [], {address.mrn for address, _ in numbers})
    identities = IdentityResolver(change for group in groups for change in group.changes)

    def resolve_address(address: Address) -> Address:
        return identities.resolve_identifiers(address, AFTER_ALL_CHANGES)

    addresses = {address for address, is_old in numbers if not is_old or resolve_address(address) != address}
    stored = [encounter for group in groups for encounter in group.encounters if encounter.active]

    current = set(map(resolve_address, addresses))
    candidates = [item for item in stored if Address(item.authority, item.mrn) in current]
    if not candidates:
        return "no_patient"
    if len({(item.authority, item.mrn) for item in candidates}) > len({item.authority for item in candidates}):
        return "several_patients"

    if visit:
        visit_ids = {
            resolve_address(structs.replace(address, **{kind: item.value.strip()}))
            for address in addresses | current
            for item in visit.identifier
            if item.value.strip() and _resolve_authority(item, site) in ("", address.authority)
            for kind in ("visit", "account")
        }
        has_visit_number = any("VN" in _get_type_codes(item) for item in visit.identifier)
        matches = _filter_by_number(candidates, visit_ids, has_visit_number)
    elif visit_named:
        return "encounter_not_prefetched"  # it may be an ended visit, or one that the feed has not sent
    else:
        matches = [item for item in candidates if _is_open(item, now)]
    if len(matches) != 1:
        return "several_encounters" if matches else "no_encounter"
    state = encounter_state.decode_state(matches[0].profile)
    return "birth_date_differs" if state.has_birth_date_conflict(patient.birth_date) else matches[0]


def _resolve_authority(identifier: FhirIdentifier, site: Site) -> str:
    return site.fhir_systems.get(identifier.system) or site.resolve_authority(identifier.assigner.display.strip())


def _is_possible_mrn(identifier: FhirIdentifier) -> bool:
    """Return whether `identifier` is untyped or an MRN. An account or staff number may equal another patient's MRN."""
    types = _get_type_codes(identifier)
    return not types or bool(types & _RECORD_TYPES)


def _get_type_codes(identifier: FhirIdentifier) -> set[str]:
    return {coding.code.upper() for coding in identifier.type.coding if coding.system in _TYPE_SYSTEMS}


def _filter_by_number(encounters: list[Encounter], visit_ids: set[Address], has_visit_number: bool) -> list[Encounter]:
    """Match by visit number. Visits may share an account, so use it only if no visit numbers can be compared."""
    visits = [(row, state) for row in encounters for state in encounter_state.decode_state(row.profile).list_visits()]
    by_visit = [
        row for row, state in visits if state.visit and Address(row.authority, row.mrn, state.visit) in visit_ids
    ]
    matches = by_visit or [
        row
        for row, state in visits
        if not (state.visit and has_visit_number)
        and any(Address(row.authority, row.mrn, "", number) in visit_ids for number in state.accounts)
    ]
    return list({row.id: row for row in matches}.values())


def _is_open(encounter: Encounter, now: str) -> bool:
    """Return whether `encounter` is open at `now`. Clinics rarely send a discharge, so unenrolled visits expire."""
    if encounter.ended_at:
        return False
    if encounter.enrolled:
        return True
    span = encounter_state.decode_state(encounter.profile).get_current_visit().get_interval()
    return span is not None and (span[1] or now) >= now

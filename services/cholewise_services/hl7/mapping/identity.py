"""Maps patient identifiers, and the ADT events that merge or change them."""

from itertools import permutations

from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.mapping import demographics
from cholewise_services.hl7.mapping.context import MAX_REPEATS, Identifier, MappingContext
from cholewise_services.hl7.mapping.segment_groups import ABSENT, PatientGroup
from cholewise_services.terminology.mapped_message import (
    MAX_ID_LENGTH,
    UNMERGE_EVENT,
    Address,
    IdentityChange,
    UnusableValueError,
    quote_value,
)
from cholewise_services.terminology.site_file import Site

_CLASS = {
    **dict.fromkeys(("E", "ED", "ER", "EMER", "EMERGENCY"), "emergency"),
    **dict.fromkeys(("I", "B", "IP", "IMP", "INPATIENT"), "inpatient"),
    **dict.fromkeys(("O", "R", "P", "OP", "AMB", "OUTPATIENT", "RECURRING", "PREADMIT"), "outpatient"),
}
# HL7 table 0203, by preference: record numbers, the hospital's other numbers, untyped ones, then external ones.
_TYPE_RANK = {"MR": 0, "MRN": 0, "PI": 1, "PT": 1, "MRT": 1, "": 2}
_FOREIGN = 3
_PRIOR_FIELDS = {3: 1, 2: 4, 4: 2}  # the MRG field that holds the prior value of each PID field

# What each event renumbers, and whether the old number stays as an alias (chapter 3).
_CHANGES = {
    **dict.fromkeys(("A18", "A30", "A34", "A36", "A39", "A40"), ("patient", True)),
    **dict.fromkeys(("A35", "A41"), ("account", True)),
    "A42": ("visit", True),
    **dict.fromkeys(("A43", "A46", "A47"), ("patient", False)),
    **dict.fromkeys(("A44", "A49"), ("account", False)),
    **dict.fromkeys(("A45", "A50"), ("visit", False)),
    UNMERGE_EVENT: ("patient", False),
}
IDENTITY_EVENTS = frozenset(_CHANGES)


def parse_patient_identifiers(context: MappingContext, patient: PatientGroup) -> Address:
    """Return the identifiers in PID and PV1. Raise `UnusableValueError` if the patient id is missing or invalid."""
    pid, pv1 = patient.pid, patient.pv1
    patient_id, _ = _select_patient_id(context, pid)
    surname = pid.decode_value(pid.get_raw(5).partition("~")[0].partition("^")[0].partition("&")[0])
    return Address(
        patient_id.authority,
        patient_id.number,
        _get_number(pv1, 19),
        _get_number(pid, 18),
        demographics.parse_birth_date(context, pid),
        demographics.parse_sex(pid),
        ", ".join(filter(None, (surname, pid.get(5, 2))))[:MAX_ID_LENGTH],
        _CLASS.get(pv1.get(2).upper(), ""),
    )


def _select_patient_id(context: MappingContext, pid: Segment) -> tuple[Identifier, int]:
    """Return the patient id and the number of the field that holds it."""
    facility = context.site.resolve_authority(context.message.facility)

    def rank_identifier(cx: Identifier) -> tuple[int, bool, bool]:
        return cx.rank, not context.site.has_authority(cx.authority), cx.authority != facility

    for field in (3, 2, 4):
        if identifiers := _get_identifiers(context, pid, field, facility):
            # Ties are broken by the sender's order.
            preferred = identifiers[0] if len(identifiers) == 1 else min(identifiers, key=rank_identifier)
            return _validate_identifier(preferred, "PID", field), field
    raise UnusableValueError("no_patient", "there is no PID segment" if pid is ABSENT else "PID-3 holds no patient id")


def _get_identifiers(context: MappingContext, segment: Segment, field: int, default_authority: str) -> list[Identifier]:
    key = segment.get_raw(field), default_authority
    if key not in context.identifiers:  # each visit and merge of a message may need the same list
        context.identifiers[key] = _parse_identifiers(key[0], context.codec, context.site, default_authority)
    return context.identifiers[key]


def _parse_identifiers(field: str, codec: str, site: Site, default_authority: str) -> list[Identifier]:
    identifiers, decode = [], Segment("", codec).decode_value
    for repetition in field.split("~", MAX_REPEATS)[:MAX_REPEATS]:
        number, _, _, issuer, type_code, _ = f"{repetition}^^^^^".split("^", 5)
        if number := decode(number):
            authority = decode(issuer)
            if "&" in issuer:  # a local name and a universal id: the site file may know either
                names = [name for part in issuer.split("&", 2)[:2] if (name := decode(part))]
                authority = next(filter(site.has_authority, names), names[0] if names else "")
            type_code = decode(type_code).upper()
            authority = site.resolve_authority(authority) if authority else default_authority
            identifiers.append(Identifier(_TYPE_RANK.get(type_code, _FOREIGN), number, authority, type_code))
    return identifiers


def _validate_identifier(identifier: Identifier, segment_name: str, field: int) -> Identifier:
    _validate_number(identifier.number, segment_name, field)
    _validate_number(identifier.authority, segment_name, field, ".4")
    return identifier


def _get_number(segment: Segment, field: int) -> str:
    number = segment.get(field)
    return number and _validate_number(number, segment.fields[0], field)


def _validate_number(number: str, segment_name: str, field: int, component: str = "") -> str:
    """Return `number`. Raise if truncation or undecodable bytes could make it equal to a different identifier."""
    if len(number) > MAX_ID_LENGTH:
        cause = f" is longer than {MAX_ID_LENGTH} characters"
    elif "\ufffd" in number or "\n" in number:
        cause = f": {quote_value(number)} holds a line end or undecodable bytes"
    else:
        return number
    raise UnusableValueError("bad_identifier", f"{segment_name}-{field}{component}{cause}")


def map_identity_changes(context: MappingContext, patient: PatientGroup, address: Address, event: str) -> None:
    """Record an identity change for each MRG, or for the two PID segments of an unmerge."""
    if event == UNMERGE_EVENT and not patient.merges:
        _map_unmerge(context, context.mapped.addresses[-2:])
    elif not patient.merges:
        context.add_problem("bad_merge", f"{event} has no MRG segment to give the prior identifier")
    for mrg, pv1 in patient.merges:
        try:
            pairs = _list_renumberings(context, patient, address, event, mrg, _get_number(pv1, 19) or address.visit)
        except UnusableValueError as error:
            context.add_problem(error.code, error.text)
            continue
        if event in ("A44", "A45") and all(old == new for old, new in pairs):
            context.add_problem("bad_merge", f"{event} moves nothing: MRG-1 must hold the patient that it moves from")
        for old, new in pairs:
            if event == UNMERGE_EVENT:
                _map_unmerge(context, [old, new])
            elif old != new:
                is_other_patient = (old.authority, old.mrn) != (new.authority, new.mrn)
                survivor = address if is_other_patient and (address.birth_date or address.sex) else None
                merge = _CHANGES[event][1]
                time_doubt = None if merge else context.origin["time_doubt"]
                change = IdentityChange(old, new, merge, event, context.sent_at, survivor, time_doubt)
                context.mapped.identity_changes.append(change)


def _map_unmerge(context: MappingContext, addresses: list[Address]) -> None:
    """Record an unmerge in each direction, because A37 does not say which of its two patients was the survivor."""
    patients = dict.fromkeys(Address(address.authority, address.mrn) for address in addresses)
    for old, new in permutations(patients, 2):
        context.mapped.identity_changes.append(IdentityChange(old, new, False, UNMERGE_EVENT, context.sent_at))
    if len(addresses) < 2 and sum(line.startswith("PID") for line in context.message.lines) < 2:
        context.add_problem("bad_merge", f"{UNMERGE_EVENT} needs a PID segment for each of the two patients")


def list_prior_numbers(context: MappingContext, patient: PatientGroup) -> tuple[str, ...]:
    """Return the prior visit (MRG-5) and account (MRG-3) of a change of patient class."""
    try:
        return tuple(number for mrg, _ in patient.merges[:1] for field in (5, 3) if (number := _get_number(mrg, field)))
    except UnusableValueError as error:
        context.add_problem(error.code, error.text)
        return ()


def _list_renumberings(
    context: MappingContext, patient: PatientGroup, address: Address, event: str, mrg: Segment, visit: str
) -> list[tuple[Address, Address]]:
    new = address.authority, address.mrn
    old = _find_prior_patient(context, patient, mrg)
    old_account, old_visit, account = _get_number(mrg, 3), _get_number(mrg, 5), address.account
    level = _CHANGES[event][0]
    if level == "patient":
        if not old:
            cause = "MRG holds no prior number of the same field and type as the record number, so nothing was moved"
            raise UnusableValueError("bad_merge", f"{event}: {cause}")
        patient_pair = Address(*old), Address(*new)
        if old_account and account and old_account != account and event in ("A18", "A36", "A40"):
            return [(Address(*old, "", old_account), Address(*new, "", account)), patient_pair]
        return [patient_pair]
    # An empty prior number would match every visit of the patient, so it is an error.
    is_move = event in ("A44", "A45")
    if level == "account":
        if not (old_account := old_account or (account if is_move else "")) or not (account or is_move):
            raise UnusableValueError("bad_merge", f"{event} needs the prior account in MRG-3 and the new one in PID-18")
        return [(Address(*(old or new), "", old_account), Address(*new, "", account or old_account))]
    if not (old_visit := old_visit or (visit if is_move else "")) or not (visit or is_move):
        raise UnusableValueError("bad_merge", f"{event} needs the prior visit in MRG-5 and the new one in PV1-19")
    return [(Address(*(old or new), old_visit), Address(*new, visit or old_visit, account if is_move else ""))]


def _find_prior_patient(context: MappingContext, patient: PatientGroup, mrg: Segment) -> tuple[str, str] | None:
    """Return the authority and number in MRG that has the field and the type of the current id (HL7 3.3.40)."""
    current, field = _select_patient_id(context, patient.pid)
    current_ids = _get_identifiers(context, patient.pid, field, current.authority)
    other_authorities = {cx.authority for cx in current_ids} - {current.authority}
    types = {current.type, "MR", "MRN"} if current.type in ("", "MR", "MRN") else {current.type}
    # An untyped prior number pairs with the current id, unless another id in that field is untyped.
    if all(cx.type or cx.number == current.number for cx in current_ids):
        types.add("")
    candidates = _get_identifiers(context, mrg, _PRIOR_FIELDS[field], current.authority)
    if not (prior := [cx for cx in candidates if cx.type in types and cx.authority not in other_authorities]):
        return None
    preferred = min(prior, key=lambda cx: (cx.authority != current.authority, cx.rank))
    _validate_identifier(preferred, "MRG", _PRIOR_FIELDS[field])
    return preferred.authority, preferred.number

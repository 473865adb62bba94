"""Decides from OBX-3 alone how each OBX of a request is read."""

from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from cholewise_model.catalog import QUANTITIES
from cholewise_services.hl7.mapping import answers
from cholewise_services.hl7.mapping.context import MAX_CACHED_FIELD_LENGTH, MappingContext, resolve_coded_value
from cholewise_services.hl7.mapping.specimens import names_specimen
from cholewise_services.terminology.concepts import Concept
from cholewise_services.terminology.look_alikes import find_named_quantity
from cholewise_services.terminology.site_file import Site


class ObservationCode(Struct, frozen=True):
    concept: Concept
    quantity: str = ""  # set if OBX-5 is a measurement
    assertion_type: str = ""  # set if OBX-5 names the finding
    is_relevant: bool = False
    names_specimen: bool = False  # OBX-5 is the specimen of the request's other results
    suspected: ObservationCode | None = None  # how a number is read if the code is unmapped but named like a quantity


NO_CODE = ObservationCode(Concept())


def resolve_observation_codes(context: MappingContext, line_indexes: list[int]) -> list[ObservationCode]:
    """Return the code of each line in `line_indexes`, which is `NO_CODE` for an NTE or an OBX with no OBX-3."""
    lines, sender = context.message.lines, (context.site, context.message.application, context.codec)
    codes = []
    identifier, code = "", NO_CODE
    for line_index in line_indexes:
        fields = lines[line_index].split("|", 4)
        field = fields[3] if len(fields) > 3 and fields[0][0] == "O" else ""
        if field != identifier:  # consecutive lines of a report share OBX-3
            resolve = _resolve_cached if len(field) < MAX_CACHED_FIELD_LENGTH else _resolve_code
            identifier, code = field, resolve(field, *sender) if field else NO_CODE
        codes.append(code.suspected if code.suspected and fields[2] in ("NM", "SN") else code)
    return codes


def _resolve_code(field: str, site: Site, application: str, codec: str) -> ObservationCode:
    concept = resolve_coded_value(field, site, application, codec)
    quantity = concept.names[0] if concept.names and concept.names[0] in QUANTITIES else ""
    assertion_type = "" if quantity else answers.get_assertion_type(concept)
    is_relevant = bool(quantity or assertion_type or answers.is_question(concept))
    code = ObservationCode(concept, quantity, assertion_type, is_relevant, names_specimen(field))
    is_unknown_local_code = not (is_relevant or concept.ignored or concept.names or concept.is_loinc)
    if is_unknown_local_code and (quantity := find_named_quantity(concept.display)):
        concept = replace(concept, names=(quantity,), common=True, by_name=True)
        return replace(code, suspected=replace(code, concept=concept, quantity=quantity, is_relevant=True))
    return code


_resolve_cached = lru_cache(maxsize=8192)(_resolve_code)

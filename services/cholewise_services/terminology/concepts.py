"""Resolves a coded value by the site file, then the standard coding systems, then common local codes."""

import re
from collections.abc import Sequence

from msgspec import Struct

from cholewise_services.terminology.icd10 import find_icd10_names, is_other_diagnosis
from cholewise_services.terminology.look_alikes import fits_name
from cholewise_services.terminology.mapped_message import UnmappedCode, shorten_key
from cholewise_services.terminology.site_file import Site
from cholewise_services.terminology.vocabulary import CODES, IRRELEVANT, find_common_names

_LOINC = re.compile(r"\d{2,6}-\d")
_ICD10 = re.compile(r"[A-Z]\d[\dA-Z]\.?[\dA-Z]{0,4}")
_ICD10_SYSTEM = re.compile(r"I10(?!P)|ICD.?10(?!.?P)|2\.16\.840\.1\.113883\.6\.(3|90)$")
_SNOMED_SYSTEM = re.compile(r"SCT|SNM|SNOMED|2\.16\.840\.1\.113883\.6\.96$")
_CPT_SYSTEM = re.compile(r"C4|CPT|HCPCS|2\.16\.840\.1\.113883\.6\.12$|$")


class Concept(Struct, frozen=True, cache_hash=True):
    code: str = ""  # the code that matched, else the first
    system: str = ""
    display: str = ""
    names: tuple[str, ...] = ()  # from `CONCEPT_NAMES`
    ignored: bool = False  # known to be irrelevant to the model
    common: bool = False  # matched by a common local code, which another specimen may share
    local: bool = False  # from the site file
    unit: str = ""
    other_diagnosis: bool = False  # an unlisted ICD-10 code that exists, so it is none of the model's diseases
    by_name: bool = False  # an unmapped code whose display name suggests `names`, so its value is flagged, not used

    @property
    def is_loinc(self) -> bool:
        return bool(_LOINC.fullmatch(self.code))

    def to_unmapped_code(self) -> UnmappedCode:
        return UnmappedCode(self.system, self.code, shorten_key(self.display))


def resolve_concept(codings: Sequence[tuple[str, str]], display: str, site: Site, application: str = "") -> Concept:
    """Resolve `codings`, the (code, system) pairs of one value. With no code, `display` is looked up as one."""
    codings = [(shorten_key(code), shorten_key(system)) for code, system in codings if code]
    candidates = codings or [(shorten_key(display), "")]
    for code, system in candidates:
        base_code = code.partition("&")[0]  # without a report section's suffix, such as `&IMP`
        if entry := site.find_code(code, system, application) or site.find_code(base_code, system, application):
            local_names = () if entry.means == "ignore" else (entry.means,)
            return Concept(code, system, display, local_names, not local_names, local=True, unit=entry.unit)
    for code, system in codings:
        if (names := _find_standard_names(code.upper().partition("&")[0], system.upper(), display)) is not None:
            return Concept(code, system, display, names, ignored=not names)
    for code, system in codings:
        if _is_icd10(code.upper(), system.upper()) and is_other_diagnosis(code):
            return Concept(code, system, display, other_diagnosis=True)
    # An unknown LOINC code overrides a common code beside it: `WBC` may then be a count in another fluid.
    loinc = next((coding for coding in codings if _LOINC.fullmatch(coding[0])), None)
    for code, system in [loinc] if loinc else candidates:
        if (names := find_common_names(code)) and fits_name(names[0], display):
            return Concept(code, system, display, names, common=True)
        if code.upper() in IRRELEVANT:
            return Concept(code, system, display, ignored=True)
    return Concept(*candidates[0], display)


def _find_standard_names(code: str, system: str, display: str) -> tuple[str, ...] | None:
    """Return the concept names of a standard `code`: an empty tuple if it is irrelevant, None if it is unknown."""
    # Senders mislabel coding systems, so a code in a distinctive format matches under any system.
    names = CODES["loinc"].get(code) or CODES["icd10pcs"].get(code)
    if not names and (_SNOMED_SYSTEM.match(system) or len(code) > 7 or not system):
        names = CODES["snomed"].get(code)
    if not names and "MDC" in f"{system} {code} {display[:4]}":
        names = CODES["mdc"].get(code)
    if not names and _CPT_SYSTEM.match(system):
        names = CODES["cpt"].get(code)
    if not names and _is_icd10(code, system):
        names = find_icd10_names(code)
    return () if names == ("ignore",) else names


def _is_icd10(code: str, system: str) -> bool:
    return bool(_ICD10.fullmatch(code) and (_ICD10_SYSTEM.match(system) or "." in code or system == "ICD"))

"""Recognizes a measurement of another specimen or subject than the patient's blood or body."""

import re

from cholewise_model.catalog import QUANTITIES
from cholewise_services.terminology.concepts import Concept
from cholewise_services.terminology.look_alikes import normalize_name
from cholewise_services.terminology.units import normalize_unit

_FLUID = re.compile(
    r"urin|\bu\b(?! ?(?:/ ?l|[&+]|\\t\\|and e))"
    r"|\b(?:ur|ua|uri|urn|msu|csf|bf|fld?|flu|bal|plr|prt|snv|stl|sed|hpf|lpf|jp)\b"
    r"|spinal|liquor|\blcr\b|fluid|pleur|periton|ascit|synov|joint|pericard|dialys|stool|fec[ae]|faec|semen|sputum"
    r"|lavage|marrow|sediment|dipstick|esterase|wet (?:prep|mount)|gram stain|orina|vagin|aspirat|swab|wound|effluent"
    r"|effusion|drain|\bbile\b|\bcyst\b|pseudocyst|amnio|saliva|gastric|duoden|centesis"
)
_BLOOD = re.compile(r"blood|\b(?:cbc|fbc|fbe|bld|bldv|wb)|ha?emogra|ha?ematol")
_SERUM = re.compile(r"blood|serum|plasma|\b(?:ser|plas|bld[avc]?|wb)\b")
_BLOOD_PANEL = re.compile(r"metabolic|hepatic|liver|\b(?:[bc]mp|lfts?|cbc|fbc)\b")
_NOT_A_COUNT = re.compile(r"/ ?100|%|percent|morpholog|clump|cast|\bdiff|ratio")
_PER_FIELD = re.compile(r"[hl]pf|field", re.IGNORECASE)
_DEVICE = re.compile(
    r"incubat|ventilat|humidif|warmer|blanket|dialys|fridge|circuit|heater|high.?flow|optiflow|vapotherm|airvo"
    r"|\b(?:hfnc|hfno|cpap|bipap|ecmo|vent|settings?)\b"
)
_NOT_THE_BODY = re.compile(
    r"\b(?:room|ambient|air|water|specimen|sample|storage|site|source|route|method|skin|max\w*|highest|home|reported|"
    r"set\w*|target|bath|gas|abg|vbg|airway|unit)\b|transport"
)
_ANY_TEMPERATURE = ("150344", "MDC_TEMP")  # MDC's general temperature, which a humidifier may send too
_FETUS = re.compile(r"\bfo?etal\b|\bctg\b")
_VENOUS = re.compile(r"venous|\b(?:vbg|bldv|bldmv|cord)\b")


def describe_mismatch(concept: Concept, quantity: str, unit: str, panel: str, specimen: str) -> str:
    """Return why the result is not the `quantity` that its code suggests, or an empty string if it is."""
    display, panel, specimen = map(normalize_name, (concept.display, panel, specimen))
    if quantity == "wbc":
        return _describe_count_mismatch(concept, unit, display, panel, specimen)
    if quantity == "temperature":
        is_general = concept.common or concept.code.upper() in _ANY_TEMPERATURE
        is_other_subject = concept.common and (specimen or _NOT_THE_BODY.search(f"{display} {panel}"))
        is_device = is_general and _DEVICE.search(f"{display} {panel}")
        return "not a body temperature" if is_other_subject or is_device else ""
    if quantity == "spo2":
        return "not an arterial saturation" if _VENOUS.search(f"{panel} {specimen}") else ""
    if quantity == "respiratory_rate":
        return "a device's setting" if concept.common and _DEVICE.search(f"{display} {panel}") else ""
    if quantity == "heart_rate":
        return "not the patient's pulse" if concept.common and _FETUS.search(panel) else ""
    if QUANTITIES[quantity].kind != "lab" or quantity == "hcg":  # hCG is valid in urine too
        return ""
    return "" if _is_in_blood(concept, display, panel, specimen) else "not measured in blood"


def _is_in_blood(concept: Concept, display: str, panel: str, specimen: str) -> bool:
    """Return whether a laboratory result is of blood. An order for a fluid may include a paired serum value."""
    if _FLUID.search(display):
        return False
    if _FLUID.search(specimen):  # with specimens of both kinds, a common code alone does not say which
        return bool(_SERUM.search(specimen) and (_SERUM.search(display) or not concept.common))
    return bool(not _FLUID.search(panel) or _SERUM.search(f"{display} {specimen}") or _BLOOD_PANEL.search(panel))


def _describe_count_mismatch(concept: Concept, unit: str, display: str, panel: str, specimen: str) -> str:
    if _PER_FIELD.search(unit) or (concept.common and ("%" in unit or _NOT_A_COUNT.search(display))):
        return "not a count per volume"
    is_other_fluid = any(_FLUID.search(text) and not _BLOOD.search(text) for text in (display, specimen, panel))
    # On an order for both blood and urine, only the unit distinguishes the two `WBC` results.
    has_blood_unit = normalize_unit(unit).startswith(("10*3", "10*9", "k"))
    is_urine_count = concept.common and _FLUID.search(f"{panel} {specimen}") and not has_blood_unit
    return "not a count in blood" if is_other_fluid or is_urine_count else ""

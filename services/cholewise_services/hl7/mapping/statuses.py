"""The decision for every value of the HL7 v2 status tables (chapter 2C, to version 2.9)."""

from typing import Literal

from cholewise_model.evidence.observations import OrderAction, Status
from cholewise_services.hl7.er7 import NULL, Segment
from cholewise_services.terminology.mapped_message import UnusableValueError, quote_value

# Table 0103, MSH-11: whether the message is about real patients.
IS_PRODUCTION = {
    "P": True,
    "D": False,  # debugging
    "T": False,  # training
    "N": False,  # non-production testing
    "V": False,  # validation
}

# Table 0085, OBX-11. None means that the segment holds no result.
OBSERVATION_STATUS: dict[str, Status | None] = {
    "A": "corrected",  # amended after a change of demographics
    "B": "final",  # appended, with no change to the original: see `is_appended`
    "C": "corrected",
    "D": "retracted",
    "F": "final",
    "I": None,  # specimen in the laboratory
    "N": None,  # not asked
    "O": None,  # order detail
    "P": "preliminary",
    "R": "preliminary",  # not verified
    "S": "preliminary",  # partial
    "U": "finalized",
    "V": "finalized",  # verified, with no change
    "W": "retracted",  # wrong, such as another patient's
    "X": "unobtainable",
}
_SPELLED_OUT: dict[str, Status | None] = {"PRELIMINARY": "preliminary", "FINAL": "final", "CORRECTED": "corrected"}
_OBX_STATUS = OBSERVATION_STATUS | _SPELLED_OUT

# Table 0123, OBR-25. Under `pending`, an OBX's own status decides; under `unavailable`, no value is used.
RESULT_STATUS: dict[str, Status | Literal["pending", "unavailable"]] = {
    "A": "preliminary",  # some results available
    "C": "corrected",
    "F": "final",
    "I": "pending",  # specimen received
    "M": "corrected",  # not final
    "N": "unavailable",  # procedure completed, results pending
    "O": "pending",  # order received
    "P": "preliminary",
    "R": "preliminary",  # not verified
    "S": "pending",  # scheduled
    "X": "cancelled",
    "Y": "unavailable",  # no order on record
    "Z": "unavailable",  # no record of the patient
}

# Table 0273, TXA-19.
DOCUMENT_AVAILABILITY: dict[str, Literal["available", "unavailable", "retracted"]] = {
    "AV": "available",
    "CA": "retracted",  # cancelled
    "OB": "retracted",  # obsolete
    "UN": "unavailable",  # for patient care
}

type OrderEffect = OrderAction | Literal["cancel", "ignore"]
_ORDER_CONTROLS: dict[OrderEffect, str] = {
    # New, accepted, parent, child, replacement, changed, recommendation accepted, and results to follow.
    "place": "NW OK SN PA CH RO XO XR XX RA RE CN",
    # Cancelled, discontinued or replaced: the request, its confirmation and the unsolicited notice. UA is a refusal.
    "cancel": "CA CR OC DC DR OD RP RQ RU UA",
    "reinstate": "UC UD UM",  # unable to cancel, discontinue or replace
    "hold": "HD HR OH UR",  # UR is unable to release
    "release": "RL OR OE UH",  # UH is unable to hold
    # Status reports and receipts, links, data errors, a refused change, a cancelled process step, and supplements.
    "report": "SC SR SS RR NA NR LI UN DE UX CP SQ SU",
    # Pharmacy refills, charges, an earlier order quoted with a new one, and recommendations that were not accepted.
    "ignore": "AF DF FU OF RF UF OP PY MC PR RC RD",
}
# Table 0119, ORC-1.
ORDER_CONTROL = {code: effect for effect, codes in _ORDER_CONTROLS.items() for code in codes.split()}

# Table 0038, ORC-5.
ORDER_STATUS: dict[str, OrderEffect] = {
    "A": "resume",  # some results available
    "CA": "cancel",
    "CM": "resume",  # completed
    "DC": "cancel",
    "ER": "cancel",  # order not found
    "HD": "hold",
    "IP": "resume",  # in process
    "RP": "cancel",  # replaced
    "SC": "resume",  # scheduled
}


def get_order_effect(control: str, order_status: str) -> OrderEffect:
    """Return the effect of ORC-1 `control` with ORC-5 `order_status`. Any other `control` places the order."""
    effect, stated = ORDER_CONTROL.get(control, "place"), ORDER_STATUS.get(order_status)
    if effect == "ignore" or not stated:
        return effect
    # The answer to a request often repeats the ORC-5 from before it, so ORC-1 takes precedence.
    return stated if effect in ("place", "report") or (stated == "cancel" and effect != "reinstate") else effect


def parse_status(obx: Segment, order_status: str) -> Status | None:
    """Return the status from OBX-11 and `order_status`. Raise `UnusableValueError` if OBX-11 is not in table 0085."""
    code, value = obx.get(11).upper(), obx.get_raw(5).strip()
    if code and code not in _OBX_STATUS:
        raise UnusableValueError("bad_status", f"OBX-11 (result status) {quote_value(code)} is not in HL7 table 0085")
    stated = RESULT_STATUS.get(order_status, "final")
    if stated == "cancelled" or (value == NULL and code not in ("I", "N", "O", "B")):
        return "retracted"
    status = _OBX_STATUS[code] if code else "final" if stated in ("final", "corrected") else "preliminary"
    if status == "finalized" and value:  # it repeats the value, so the preliminary version is not needed
        status = "final"
    is_correction = status == "final" or (status == "preliminary" and order_status == "M")
    return "corrected" if stated == "corrected" and is_correction else status


def is_appended(obx: Segment) -> bool:
    """Return whether `obx` only adds information to a result, and so must not replace it."""
    return obx.get(11).upper() == "B"


def describe_unavailability(order_status: str, availability: str) -> str:
    """Return why a value sent with OBR-25 `order_status` and TXA-19 `availability` is not a result, if it is not."""
    if RESULT_STATUS.get(order_status) == "unavailable":
        return f"OBR-25 (result status) is {order_status}, which means that there is no result yet"
    if DOCUMENT_AVAILABILITY.get(availability) == "unavailable":
        return "TXA-19 (document availability) is UN, which means not available for patient care"
    return ""

"""Maps the birth date, the administrative sex and the sex assigned at birth."""

import re

from cholewise_model.evidence.case import Finding
from cholewise_model.evidence.observations import Result
from cholewise_services.hl7 import timestamps
from cholewise_services.hl7.er7 import NULL, Segment
from cholewise_services.hl7.mapping.context import MappingContext
from cholewise_services.hl7.mapping.segment_groups import PatientGroup
from cholewise_services.terminology.mapped_message import UNKNOWN_SEX, quote_value

BIRTH_SEX_CODE = "76689-9"
MAX_PLAUSIBLE_AGE = 110
MAX_PLAUSIBLE_AGE_ON_JANUARY_FIRST = 99
UNIX_EPOCH_DATES = ("1970-01-01", "1969-12-31")  # a zero timestamp, east and west of Greenwich
# HL7 table 0001, SNOMED CT and LOINC answer codes.
_SEX = dict.fromkeys(("F", "FEMALE", "248152002", "LA3-6"), "female")
_SEX |= dict.fromkeys(("M", "MALE", "248153007", "LA2-8"), "male")
_UNKNOWN_DATE_PARTS = re.compile(r"(\d{4})(?:-?(?:00|99)(?:-?\d\d)?|(-?\d\d)-?(?:00|99))0*")
_UNIDENTIFIED_NAME = re.compile(
    r"\b(?:UNK(?:NOWN\w*)?|UNIDENTIFIED|TRAUMA\w*|ANONYMOUS|NONAME|ZZ\w*|DOE\^(?:JOHN|JANE))\b", re.IGNORECASE
)


def parse_sex(pid: Segment) -> str:
    """Return the sex in PID-8. Any value other than male or female, including the HL7 null, is `UNKNOWN_SEX`."""
    code = pid.get(8).upper()
    return _SEX.get(code) or (UNKNOWN_SEX if code or pid.get_raw(8) == NULL else "")


def parse_birth_date(context: MappingContext, pid: Segment) -> str:
    """Return PID-7 in ISO format at the known precision, or "" if it is absent, invalid or a placeholder."""
    text = pid.get(7)
    if not text.strip("0"):
        return ""
    partial = _UNKNOWN_DATE_PARTS.fullmatch(text)
    birth_date = timestamps.parse_birth_date(partial[1] + (partial[2] or "") if partial else text)
    if birth_date is None:
        context.add_problem("bad_time", f"PID-7: {quote_value(text)} is not a date of birth (YYYYMMDD)")
    elif _is_placeholder(birth_date, pid, int(context.sent_at[:4])):
        if context.type == "ADT":
            context.add_problem("bad_time", f"PID-7: {quote_value(text)} may be a placeholder, so it gives no age")
        return ""
    return birth_date or ""


def _is_placeholder(birth_date: str, pid: Segment, current_year: int) -> bool:
    age = current_year - int(birth_date[:4])
    if age > MAX_PLAUSIBLE_AGE or birth_date in UNIX_EPOCH_DATES:
        return True
    if pid.get_raw(32) and "UD" in pid.get_raw(32).split("~"):  # HL7 table 0445
        return True
    if birth_date[4:] != "-01-01":
        return False
    is_unidentified = pid.get(31).upper() == "Y" or bool(_UNIDENTIFIED_NAME.search(pid.get_raw(5)))
    return is_unidentified or age > MAX_PLAUSIBLE_AGE_ON_JANUARY_FIRST


def map_birth_sex(context: MappingContext, patient: PatientGroup, observed_at: str) -> None:
    """Emit each OBX with the sex assigned at birth as a finding, which overrides PID-8, and drop it from its group."""
    lines = context.message.lines
    for group in patient.requests:
        for line_index in [index for index in group.body if BIRTH_SEX_CODE in lines[index]]:
            obx = context.get_segment(line_index)
            if obx.fields[0] != "OBX" or BIRTH_SEX_CODE not in (obx.get(3), obx.get(3, 4)):
                continue
            group.body.remove(line_index)
            answers = (obx.get(5, component).upper() for component in (1, 2, 4, 5))
            sex = next((_SEX[answer] for answer in answers if answer in _SEX), UNKNOWN_SEX)
            is_usable = sex != UNKNOWN_SEX and obx.get(11).upper() not in ("D", "W", "X", "I", "N")
            findings = {"sex": Finding(sex, f"Sex assigned at birth: {sex}")} if is_usable else {}
            key = context.build_key(BIRTH_SEX_CODE)
            context.emit_observation(Result(key=key, findings=findings, observed_at=observed_at, **context.origin))
            context.add_note(line_index, f"sex = {sex}" if is_usable else "no sex at birth, so PID-8 is used")

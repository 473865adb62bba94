"""Finds a specimen that is named in an OBX instead of in SPM or OBR-15."""

import re

from cholewise_services.hl7.er7 import Segment

# OBX-3: LOINC's specimen source, specimen type and body fluid type, or a local code with such a name.
_SPECIMEN_QUESTION = re.compile(
    r"(?:^|\^)(?:31208-2|66746-9|14725-6|(?:spec(?:imen)?|sample|(?:body )?fluid|fld|bf)"
    r"[ _,]*(?:type|source|src|desc)[^^]*"
    r"|sdes|(?:source|type) of (?:specimen|sample|(?:body )?fluid)|specimen|source|(?:body )?fluid)(?:\^|$)",
    re.IGNORECASE,
)
_BLOOD = re.compile(
    r"\b(?:blood|serum|plasma|venous|arterial|capillary|edta|bld[avc]?|wb|ser|plas|ppp|sst)\b|venip|"
    r"\b(?:119297000|122555007|122552005|122554006|258580003|119364003|119361006)\b",
    re.IGNORECASE,
)
_MAX_LENGTH = 300


def names_specimen(identifier: str) -> bool:
    """Return whether an OBX whose OBX-3 is `identifier` names the specimen."""
    return bool(_SPECIMEN_QUESTION.search(identifier[:_MAX_LENGTH]))


def join_specimens(segments: list[Segment]) -> str:
    """Return the values of `segments`, the OBX segments that name the specimen, as one text."""
    return " ".join([obx.get_raw(5) for obx in segments if len(obx.fields) > 5]).strip('^" ')[:_MAX_LENGTH]


def is_blood(specimen: str) -> bool:
    return bool(_BLOOD.search(specimen))

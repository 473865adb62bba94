"""Classifies an order or report as an examination, by its code or name."""

import re
from functools import lru_cache
from typing import Literal

from cholewise_model.catalog import EXAMINATIONS, Examination, Treatment
from cholewise_services.terminology.concepts import Concept

Study = Examination | Literal["other"]
"""`other` is imaging that does not examine the gallbladder, such as a kidney ultrasound or a head CT."""

_HIDA = re.compile(
    r"\b(?:hida|disida|pipida|brida|cholescint\w*|mebrofenin|choletec)\b"
    r"|\b(?:nm|nuc|nuclear)\b.*\b(?:hepatobil|biliary|gallbladder|gb\b)"
    r"|\b(?:hepatobil\w*|biliary) (?:\w+ ){0,2}scintigra"
)
# Only at the start of a name: "Post ERCP lipase" is another service.
_ERCP = re.compile(
    r"(?:(?:fl|rf|xr|ir|gi|endo|endoscopy|fluoro\w*|urgent|diagnostic|therapeutic) )*"
    r"(?:ercp|endoscopic retrograde cholangio\w*)\b(?!.*\b(?:consult|referral|follow|prep|consent|cytolog|brush))"
)
_HEPATOBILIARY_SCAN = re.compile(r"\bhepatobil\w* (?:\w+ ){0,2}(?:scan|imag\w*|study)")
_MODALITIES: tuple[tuple[Study, re.Pattern[str]], ...] = (
    ("other", re.compile(r"\b(?:pet|xr|x ?ray|radiograph\w*|kub|eus|endoscopic|fluoro\w*|mammo\w*|spect|ercp)\b")),
    ("mri", re.compile(r"\b(?:mri?|mrcp|magnetic resonance)\b")),
    ("ct", re.compile(r"\b(?:cta?|cect|mdct|cat scan|comput\w+ (?:axial )?tomogra\w+)\b")),
    ("ultrasound", re.compile(r"\b(?:us|u s|uss|usg|ultra ?so\w+|sono\w*|echograph\w+|pocus)\b")),
)
_SECTIONS: dict[str, Study] = {"CT": "ct", "US": "ultrasound", "RUS": "ultrasound", "NMR": "mri", "MR": "mri"}  # OBR-24
_GALLBLADDER = re.compile(
    r"\b(?:gall ?bladder|gb|ruq|(?:right|rt|r) upper (?:quad|abd)\w*|(?:hepato)?biliary"
    r"|mrcp|cholecyst\w+|cholangio\w+)\b"
)
_ABDOMEN = re.compile(r"\b(?:abd(?:o|om|omen|ominal|omino\w+|pel\w*)?|liver|hepatic)\b(?! (?:aort|wall))")
_CT_ABDOMEN = re.compile(r"\b(?:cta? (?:c ?a ?p|a ?p|tap)|chest a ?p|pancrea\w+)\b")
_NO_BODY_SITE = re.compile(
    r"(?:(?:us|ultrasound|ct|mri?|scan|exam|study|report|limited|complete|bedside|portable|with|w|contrast)\b ?)+"
)
_WHOLE_ABDOMEN = re.compile(
    r"\b(?:complete|comp|whole|total|upper)\b|\b(?:abd\w*|liver) (?:and|pelvis)\b|\band (?:abd|liver)"
)
_INTERVENTION = re.compile(
    r"\b(?:guid\w+|biops\w+|bx|drain\w*|aspirat\w+|\w+centesis|\w+ostomy|ablation|placement|intraop\w*)\b"
)
_OTHER_BODY_SITE = re.compile(
    r"\b(?:aort\w+|aaa|renal|kidneys?|bladder|urinary|retroperiton\w+|append\w+|[rl]lq|luq|lower|left|spleen|ascites"
    r"|wall|hernia|pylor\w+|intussus\w+|ob|obstetric\w*|pregnan\w+|fetal|e?fast|doppler|duplex|elastogra\w+"
    r"|soft tissue|bowel|pelvi[cs]|transvag\w+|arter\w+|ven(?:ous|a)|veins?)\b"
)


@lru_cache(maxsize=1024)
def classify_study(concept: Concept, section: str = "") -> Study | None:
    """Return the study for `concept`, or None if it is not known to be imaging. `section` is OBR-24's modality."""
    by_code = next((study for study in EXAMINATIONS if study in concept.names), None)
    if concept.local or concept.ignored:
        return by_code
    by_name = classify_study_name(concept.display[:200], section) or classify_study_name(concept.code, section)
    # One billing code covers every limited abdominal ultrasound, of the appendix as well as the gallbladder.
    names_other_site = by_name == "other" and _OTHER_BODY_SITE.search(_normalize_name(concept.display[:200]))
    if by_code == "ultrasound" and names_other_site:
        return "other"
    return by_code or by_name


@lru_cache(maxsize=1024)
def classify_treatment(concept: Concept) -> Treatment | None:
    """Return `ercp` if `concept`, an ordered service, is an ERCP by code or name. No other treatment order is read."""
    if concept.names or concept.local or concept.ignored:
        return "ercp" if "ercp" in concept.names else None
    return "ercp" if _ERCP.match(_normalize_name(concept.display[:200] or concept.code)) else None


@lru_cache(maxsize=2048)
def classify_study_name(name: str, section: str = "") -> Study | None:
    words = _normalize_name(name)
    if _HIDA.search(words):
        return "hida"
    modality = next((study for study, pattern in _MODALITIES if pattern.search(words)), _SECTIONS.get(section.upper()))
    if modality is None:
        return "hida" if _HEPATOBILIARY_SCAN.search(words) else None
    if modality == "other" or _INTERVENTION.search(words):
        return "other"
    if _NO_BODY_SITE.fullmatch(words):
        return None
    if _GALLBLADDER.search(words):
        return modality
    if modality == "ultrasound" and _OTHER_BODY_SITE.search(words) and not _WHOLE_ABDOMEN.search(words):
        return "other"
    return modality if _ABDOMEN.search(words) or (modality == "ct" and _CT_ABDOMEN.search(words)) else "other"


def _normalize_name(name: str) -> str:
    words = " ".join(re.findall(r"[a-z]+", name.lower().replace("&", " and ").replace("+", " and ")))
    return re.sub(r"^(us|ct|mri?|nm)(?=abd|ruq|gb\b|gall|ap\b|cap\b|hida)", r"\1 ", words)

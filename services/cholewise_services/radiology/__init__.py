"""Extract findings from the text of a radiology report.

`documents` converts HTML, RTF and PDF to text. `tokenizer` splits text into sections, sentences and terms, which
`forms` and `normalizer` rewrite to a canonical form. `statements` selects the relevant sentences. The `extractors`
yield assertions, using `scope` (negation, hedging, time), `anatomy` and `descriptors`. `assertions` resolves them to
one value per finding.
"""

from collections.abc import Iterable
from itertools import chain

from cholewise_model.catalog import Examination
from cholewise_model.errors import CholewiseError
from cholewise_model.evidence.case import Finding

from .assertions import Assertion, Basis, resolve_assertions
from .extractors import bile_duct, inflammation, other_organs
from .extractors.diagnosis import extract_cholecystitis, find_cholecystectomy
from .extractors.gallstones import extract_gallstones
from .extractors.hida import extract_cystic_duct_obstruction
from .extractors.murphy import extract_murphy_sign
from .extractors.normal_gallbladder import find_normal_statements
from .extractors.wall import extract_wall_thickening
from .statements import Statement, StatementList, parse_statements
from .tokenizer.headings import Section
from .withdrawal import is_withdrawn

__all__ = ["MAX_REPORT_LENGTH", "MAX_SENTENCE_LENGTH", "ReportTooLongError", "is_withdrawn", "read_report"]

MAX_REPORT_LENGTH = 100_000
MAX_SENTENCE_LENGTH = 500
_PREFIXES = {"ultrasound": "us", "ct": "ct", "mri": "mri"}

type Candidates = dict[str, Iterable[Assertion]]


class ReportTooLongError(CholewiseError):
    """The text exceeds `MAX_REPORT_LENGTH`."""


def _build_finding(value: str | float, statement: Statement) -> Finding:
    text = statement.text
    return Finding(value, text if len(text) <= MAX_SENTENCE_LENGTH else text[: MAX_SENTENCE_LENGTH - 1] + "…")


def _extract_gallbladder_findings(study: Examination, statements: StatementList) -> Candidates:
    cholecystitis = list(extract_cholecystitis(statements))
    candidates: Candidates = {}
    if study == "hida":
        candidates["hida"] = filter(None, [extract_cystic_duct_obstruction(statements)])
    else:
        normal = list(find_normal_statements(statements))
        candidates[f"{_PREFIXES[study]}_gallstones"] = extract_gallstones(statements, normal, study == "ultrasound")
    if study == "ultrasound":
        candidates["us_thick_wall"] = extract_wall_thickening(statements, normal)
        candidates["us_murphy"] = extract_murphy_sign(statements)
        candidates["us_pericholecystic_fluid"] = inflammation.extract_pericholecystic_fluid(statements)
        candidates["us_distension"] = inflammation.extract_distension(statements)
    elif study == "ct":
        excluded = (Assertion("absent", Basis.GUESSED, statement) for statement in normal)
        described = inflammation.extract_described_cholecystitis(statements, accepts_stranding=True)
        candidates["ct_cholecystitis"] = chain(cholecystitis, described, excluded)
        candidates["ct_pericholecystic_fluid"] = inflammation.extract_pericholecystic_fluid(statements)
    described = inflammation.extract_described_cholecystitis(statements, accepts_stranding=False)
    candidates["reported_cholecystitis"] = chain(cholecystitis, described)
    candidates["complicated_cholecystitis"] = inflammation.extract_complications(statements)
    return candidates


def _extract_other_findings(
    study: Examination, statements: StatementList, diameter: bile_duct.Diameter | None, max_duct_mm: float
) -> Candidates:
    if study == "hida":
        return {}
    candidates: Candidates = {
        f"{_PREFIXES[study]}_cbd_dilated": bile_duct.extract_duct_dilatation(statements, diameter, max_duct_mm),
        f"{_PREFIXES[study]}_cbd_stone": bile_duct.extract_duct_stones(statements),
        "pleural_effusion": other_organs.extract_pleural_effusion(statements),
        "free_air": other_organs.extract_free_air(statements),
    }
    if study != "ultrasound":
        candidates["pancreatic_necrosis"] = other_organs.extract_pancreatic_necrosis(statements)
    if study == "ct":
        candidates["ct_pancreatitis"] = other_organs.extract_pancreatitis(statements)
        candidates["ct_appendicitis"] = other_organs.extract_appendicitis(statements)
        candidates["ct_bowel_obstruction"] = other_organs.extract_bowel_obstruction(statements)
        candidates["ct_diverticulitis"] = other_organs.extract_diverticulitis(statements)
        candidates["ct_ureteral_stone"] = other_organs.extract_ureteral_stones(statements)
    return candidates


def read_report(study: Examination, text: str) -> dict[str, Finding]:
    """Return the findings that `text` states, by name, each with its source sentence.

    Unstated findings are omitted, and a withdrawn report (see `is_withdrawn`) has none.
    """
    if len(text) > MAX_REPORT_LENGTH:
        raise ReportTooLongError(f"The report has {len(text):,} characters; the limit is {MAX_REPORT_LENGTH:,}.")
    if is_withdrawn(text):
        return {}
    all_statements = list(parse_statements(study, text))
    cholecystectomy = find_cholecystectomy(all_statements)
    statements = StatementList([statement for statement in all_statements if statement.section >= Section.FINDINGS])
    diameter = bile_duct.find_duct_diameter(statements)
    findings = {}
    candidates: Candidates
    if cholecystectomy:
        findings["gallbladder_absent"] = _build_finding("present", cholecystectomy)
        candidates, max_duct_mm = {}, bile_duct.MAX_NORMAL_DUCT_MM_AFTER_CHOLECYSTECTOMY
    else:
        candidates, max_duct_mm = _extract_gallbladder_findings(study, statements), bile_duct.MAX_NORMAL_DUCT_MM
    candidates |= _extract_other_findings(study, statements, diameter, max_duct_mm)
    for name, assertions in candidates.items():
        if (assertion := resolve_assertions(assertions)) and assertion.value != "unassessed":
            findings[name] = _build_finding(assertion.value, assertion.statement)
    if study == "ultrasound" and diameter:
        findings["us_cbd_diameter"] = _build_finding(*diameter)
    return findings

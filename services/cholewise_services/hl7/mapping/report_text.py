"""Assembles a report's text from its OBX and NTE segments."""

import re
from functools import lru_cache

from msgspec import Struct

from cholewise_model.evidence.observations import Status
from cholewise_services.hl7.er7 import NULL, Segment
from cholewise_services.hl7.mapping.answers import TEXT_TYPES
from cholewise_services.hl7.mapping.attachments import (
    PDF_IN_BASE64,
    RTF_IN_BASE64,
    Attachment,
    decode_document,
    group_documents,
    parse_attachment,
)
from cholewise_services.hl7.mapping.context import MappingContext
from cholewise_services.hl7.mapping.statuses import parse_status
from cholewise_services.radiology import MAX_REPORT_LENGTH
from cholewise_services.radiology.completeness import is_complete_report
from cholewise_services.radiology.documents import UnreadableDocumentError, convert_markup
from cholewise_services.terminology.mapped_message import UnusableValueError
from cholewise_services.terminology.studies import classify_study_name

# A section is identified by the suffix of OBX-3 (chapter 7's narrative report suffixes), its LOINC code or its name.
_SECTIONS = {
    "ADDENDUM": r"&adt\b|^adt\b|55107-7|addend",
    "IMPRESSION": r"&imp\b|^imp\b|19005-8|55110-1|impression|conclusion",
    "RECOMMENDATION": r"&rec\b|18783-1|recommend",
    "INDICATION": r"18785-6|55752-0|11329-0|indication|reason|history|clinical (?:info|detail|question)|comment.*order",
    "COMPARISON": r"18834-2|comparison|prior|previous",
    "TECHNIQUE": r"&tcm\b|55111-9|technique|protocol",
    "FINDINGS": r"&gdt\b|^gdt\b|59776-5|18782-3|18748-4|finding|report|narrative|result|text|description|^\W*$",
}
_SECTION_PATTERNS = [(heading, re.compile(pattern)) for heading, pattern in _SECTIONS.items()]
_POINTER = re.compile(r"\W*(?:please )?see\b.{0,60}", re.IGNORECASE | re.DOTALL)
_UNSUPPORTED_MARKUP = re.compile(r"\s*(?:<\?xml|<ClinicalDocument|%PDF)", re.IGNORECASE)
_ADDENDUM = re.compile(r"\W*(?:(?:begin|start)(?: of)? |report )?addend", re.IGNORECASE)
_ADDENDUM_LINE = re.compile(r"^\W{0,20}(?:\w{1,6} ){0,2}addend", re.IGNORECASE | re.MULTILINE)
MIN_FULL_REPORT_LENGTH = 200  # a shorter text may only refer to an attachment or a link

type _Section = tuple[str, list[str | Attachment]]


class ReportText(Struct, frozen=True):
    text: str
    statuses: frozenset[Status]
    lines: list[int]  # the OBX segments that belong to it
    addendum: bool  # only an addendum, which extends the report instead of replacing it
    attachment: str  # if a document came instead of text or with it: the cause to report when no finding is read
    has_link: bool
    error: UnusableValueError | None = None
    documents: tuple[str, ...] = ()  # the texts of attachments that are read separately from `text`
    has_unread_document: bool = False  # `attachment` is then the cause

    @property
    def has_content(self) -> bool:
        return bool(self.text or self.attachment or self.has_link)


class _Conversion(Struct, frozen=True):
    sections: list[tuple[str, list[str]]]
    failure: str  # the cause to report if there is a document and no finding is read
    documents: tuple[str, ...] = ()
    has_unread_document: bool = False


def assemble_report(
    context: MappingContext, line_indexes: list[int], order_status: str, reads_documents: bool = True
) -> ReportText:
    sections: list[_Section] = []
    comments: list[str] = []  # before the first OBX, an NTE is about the order
    statuses: set[Status] = set()
    used_indexes: list[int] = []
    status_error, is_active = None, True
    has_null = has_text = has_link = False
    headings: dict[str, str] = {}  # by OBX-3, of the lines used
    for line_index in line_indexes:
        segment = Segment(context.message.lines[line_index], context.codec)
        if segment.fields[0] == "NTE":
            if is_active:
                (sections[-1][1].append if sections else comments.append)(segment.get_text(3))
            continue
        identifier, value_type = segment.get_raw(3), segment.get(2).upper()
        heading = headings.get(identifier) or _get_heading(context, identifier)
        if (content := _read_content(segment, value_type, heading)) is None:
            is_active = False
            continue
        used_indexes.append(line_index)
        headings[identifier] = heading
        try:
            status = parse_status(segment, order_status)
        except UnusableValueError as error:
            status_error, status = error, "final"
        if status == "retracted" and segment.get_raw(5).strip() == NULL and segment.get(11).upper() not in ("D", "W"):
            has_null = True  # a retraction if there is no other text, else an empty line
            continue
        is_blank = isinstance(content, str) and not content.strip()
        has_text = has_text or (value_type != "NM" and not is_blank) or "gallbladder" in heading.lower()
        if status:
            statuses.add(status)
        if is_active := status not in (None, "retracted", "unobtainable"):
            has_link = has_link or value_type == "RP"
            if not sections or sections[-1][0] != heading:
                sections.append((heading, []))
            sections[-1][1].append(content)
    conversions = [_convert_sections(context, sections, reads_documents)]
    attachment = conversions[0].failure
    # Numbers alone, such as a dose, are not a report.
    text = _join_sections(conversions[0].sections) if has_text else ""
    if has_null and not (text or attachment or has_link):
        statuses.add("retracted")
    if (
        comments
        and (not used_indexes or statuses - {"retracted", "unobtainable"})
        and (not text.strip() or _POINTER.fullmatch(text))
    ):
        conversions.append(_convert_sections(context, [("FINDINGS", [*comments])], reads_documents))
        text, attachment = _join_sections(conversions[1].sections), attachment or conversions[1].failure
    addendum = set(headings.values()) == {"ADDENDUM"} or bool(_ADDENDUM.match(text))
    text = text if text.strip() else ""
    return ReportText(
        text,
        frozenset(statuses),
        used_indexes,
        addendum,
        attachment,
        has_link,
        status_error,
        documents=conversions[0].documents,
        has_unread_document=any(conversion.has_unread_document for conversion in conversions),
    )


def _get_heading(context: MappingContext, identifier: str) -> str:
    if section := _match_section(identifier[:200].lower()):
        return section
    name = context.resolve_concept(identifier).display[:100]
    return "FINDINGS" if not name or classify_study_name(name) else name


@lru_cache(maxsize=1024)
def _match_section(identifier: str) -> str:
    code = identifier.partition("^")[0]
    for text in (code if "&" in code else identifier, identifier):
        for heading, pattern in _SECTION_PATTERNS:
            if pattern.search(text):
                return heading
    return ""


def _read_content(obx: Segment, value_type: str, heading: str) -> str | Attachment | None:
    """Return the text or the attachment of `obx`, or None if it is not part of a report."""
    if value_type in TEXT_TYPES:
        return obx.get_text(5)
    if value_type in ("CE", "CWE", "CNE", "CF") and heading in ("IMPRESSION", "ADDENDUM"):
        return obx.get(5, 2) or obx.get(5)
    if value_type == "NM" and heading not in _SECTIONS:  # a measurement, such as the wall's
        return f"{obx.get(5)} {obx.get(6)}"
    return parse_attachment(obx) if value_type == "ED" else "" if value_type == "RP" else None


def _convert_sections(context: MappingContext, sections: list[_Section], reads_documents: bool) -> _Conversion:
    """Convert `sections` to plain text. A formatted document beside a complete report is a copy, and is skipped."""
    converted: list[tuple[str, list[str]]] = []
    pending: list[tuple[str, list[str], list[Attachment]]] = []
    for heading, contents in sections:
        lines = [content for content in contents if isinstance(content, str)]
        attachments = [content for content in contents if isinstance(content, Attachment)]
        if (text := "\n".join(lines)).lstrip().startswith((PDF_IN_BASE64, RTF_IN_BASE64)):
            text, attachments = "", [Attachment("", "BASE64", text), *attachments]
        texts: list[str] = []
        converted.append((heading, texts))
        try:
            texts.append(convert_markup(text))
            for parts in group_documents(attachments):
                if parts[0].is_plain_text and parts[0].encoding:
                    texts.append(decode_document(context, parts))
                else:
                    pending.append((heading, texts, parts))
        except UnreadableDocumentError as error:
            return _Conversion([], str(error), has_unread_document=True)
        if any(_UNSUPPORTED_MARKUP.match(text) for text in texts):
            return _Conversion([], "the document is not plain text, HTML, RTF or PDF", has_unread_document=True)
    if not pending:
        return _Conversion(_drop_blank_sections(converted), "")
    plain_text = _join_sections(_drop_blank_sections(converted))
    is_copy = MIN_FULL_REPORT_LENGTH <= len(plain_text) <= MAX_REPORT_LENGTH and is_complete_report(plain_text)
    # An addendum must be in one text with the report that it amends. A cover note's headings must not extend to it.
    has_addendum = any(heading == "ADDENDUM" for heading, _ in sections) or _ADDENDUM_LINE.search(plain_text)
    is_separate = plain_text and not has_addendum
    failure = ""
    documents: list[str] = []
    for heading, texts, parts in pending:
        if reads_documents and (not is_copy or heading == "ADDENDUM"):
            try:
                (documents if is_separate else texts).append(decode_document(context, parts))
            except UnreadableDocumentError as error:
                failure = str(error)
    cause = failure or "no finding is stated in its text or was read from its attachment"
    return _Conversion(_drop_blank_sections(converted), cause, tuple(documents), bool(failure))


def _drop_blank_sections(sections: list[tuple[str, list[str]]]) -> list[tuple[str, list[str]]]:
    return [(heading, texts) for heading, texts in sections if "".join(texts).strip()]


def _join_sections(sections: list[tuple[str, list[str]]]) -> str:
    """Join `sections`, adding each heading that the text lacks and putting addenda last."""
    if len({heading for heading, _ in sections}) == 1 and sections[0][0] not in _SECTIONS.keys() - {"FINDINGS"}:
        label = sections[0][0]
        text = "\n".join(line for _, lines in sections for line in lines)
        return f"{label}: {text}" if label != "FINDINGS" and len(text.split()) < 4 else text
    parts = []
    for heading, lines in sorted(sections, key=lambda section: section[0] == "ADDENDUM"):
        text = "\n".join(lines).strip()
        parts.append(text if text[: len(heading)].upper() == heading.upper() else f"{heading}: {text}")
    return "\n\n".join(parts)

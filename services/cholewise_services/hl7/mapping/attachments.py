"""Decodes a report that is sent as encapsulated data (ED) or as base64 text."""

import base64
from itertools import groupby

from msgspec import Struct

from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.mapping.context import MappingContext
from cholewise_services.radiology.documents import UnreadableDocumentError, convert_markup, convert_pdf

MAX_PDFS_PER_MESSAGE = 4
PDF_IN_BASE64, RTF_IN_BASE64 = "JVBERi0", "e1xydGY"
_TEXT_TYPES = {"TEXT", "TX", "TXT", "PLAIN", "TEXT/PLAIN"}


class Attachment(Struct, frozen=True):
    """One ED value: a whole document, or one part of a document that is split across segments."""

    media_type: str
    encoding: str
    data: str

    @property
    def is_plain_text(self) -> bool:
        return bool(self.media_type) and set(self.media_type.split()) <= _TEXT_TYPES


def may_contain_pdf(frame: bytes) -> bool:
    """Return whether mapping `frame` may wait for a PDF conversion."""
    return b"|ED|" in frame or PDF_IN_BASE64.encode() in frame


def parse_attachment(obx: Segment) -> Attachment:
    encoding, data = obx.get(5, 4).upper(), obx.get_raw(5).split("^", 4)[-1]
    data = obx.decode_value(data.replace("~", "\n"))
    return Attachment(f"{obx.get(5, 2)} {obx.get(5, 3)}".upper().strip(), encoding, data)


def _decode_bytes(attachment: Attachment, parts: list[str], codec: str) -> bytes:
    if attachment.encoding == "A":
        return "\n".join(parts).encode(codec)
    data = "".join("".join(parts).split())
    if attachment.encoding == "HEX":
        return bytes.fromhex(data)
    # Each part may have padding of its own.
    return b"".join(base64.b64decode(f"{part}==", validate=False) for part in data.split("=") if part)


def _convert_pdf(context: MappingContext, content: bytes) -> str:
    if content not in context.pdf_texts:
        if len(context.pdf_texts) >= MAX_PDFS_PER_MESSAGE:
            raise UnreadableDocumentError(f"the message has more than {MAX_PDFS_PER_MESSAGE} PDFs")
        try:
            context.pdf_texts[content] = convert_pdf(content)
        except UnreadableDocumentError as error:
            context.pdf_texts[content] = error
    if isinstance(result := context.pdf_texts[content], Exception):
        raise result
    return result


def decode_document(context: MappingContext, parts: list[Attachment]) -> str:
    """Return the plain text of the document that `parts` form. Raise `UnreadableDocumentError` if there is none."""
    try:
        content = _decode_bytes(parts[0], [part.data for part in parts], context.codec)
        if content.lstrip().startswith(b"%PDF"):
            return _convert_pdf(context, content)
        is_rtf = content.startswith(b"{\\rtf")  # declares its own code page, and may end with a NUL
        text = content.decode("latin-1" if is_rtf else context.codec)
    except ValueError:
        raise UnreadableDocumentError("the document cannot be decoded") from None
    plain_text = convert_markup(text)
    if "\0" in plain_text or (plain_text is text and not parts[0].is_plain_text):
        raise UnreadableDocumentError("the document is not plain text, HTML, RTF or PDF")
    return plain_text


def group_documents(attachments: list[Attachment]) -> list[list[Attachment]]:
    """Group consecutive parts of one media type into documents. A PDF or RTF signature starts a new document."""
    documents: list[list[Attachment]] = []
    for _, parts in groupby(attachments, key=lambda part: (part.media_type, part.encoding)):
        for index, part in enumerate(parts):
            if not index or part.data.startswith((PDF_IN_BASE64, RTF_IN_BASE64)):
                documents.append([])
            documents[-1].append(part)
    return documents

"""Convert a report in HTML, RTF or PDF to plain text, within limits of size and time."""

import re
import subprocess
import sys
from pathlib import Path

from striprtf.striprtf import rtf_to_text

from cholewise_model.errors import CholewiseError
from cholewise_services.radiology.html_text import HtmlTextParser
from cholewise_services.radiology.pdf_text import HIDDEN_TEXT_EXIT_CODE

MAX_MARKUP_LENGTH = 1_000_000
MAX_PDF_BYTES = 8 * 2**20
MAX_PDF_PAGES = 30
MAX_PDF_CPU_SECONDS = 6
PDF_TIMEOUT_SECONDS = 20

_RTF = re.compile(r"\s*\{\\rtf")
_RTF_DELETION = re.compile(r"\\(?:striked?|deleted|v)1?(?![a-zA-Z\d])")
_HTML = re.compile(
    r"""</?(?:html|body|div|p|br|hr|pre|span|font|b|i|u|s|strong|em|del|strike|table|tr|td|ul|ol|li|h[1-6])
        (?:\s[^<>]{0,500})?/?>
    | &(?:nbsp|amp|lt|gt|quot|\#\d{2,5}|\#x[\da-f]{2,4});""",
    re.IGNORECASE | re.VERBOSE,
)


class UnreadableDocumentError(CholewiseError):
    """A document is damaged, exceeds a limit, or has no text."""


def _convert_html(html: str) -> str:
    lowercase = html.lower()
    if "<html" in lowercase and "<pre" not in lowercase and "white-space" not in lowercase:
        html = " ".join(html.split())  # in a fragment, a line break may be the sender's own
    parser = HtmlTextParser()
    try:
        parser.feed(html)
        parser.close()
    except ValueError:  # a character reference with thousands of digits
        raise UnreadableDocumentError("the HTML is damaged") from None
    if parser.hidden_depth:
        raise UnreadableDocumentError("the HTML has a hidden or struck-out element that is not closed")
    if parser.may_hide_text_by_css():
        raise UnreadableDocumentError("the HTML has CSS that may hide or strike out text")
    return "\n".join("".join(block).strip() for block in parser.blocks if block)


def _convert_rtf(rtf: str) -> str:
    if _RTF_DELETION.search(rtf):  # striprtf would return such text as if it were part of the report
        raise UnreadableDocumentError("the RTF has struck-out or hidden text")
    if not rtf.rstrip("\0 \t\r\n").endswith("}"):
        raise UnreadableDocumentError("the RTF is truncated")
    try:
        return rtf_to_text(rtf)
    except ValueError, LookupError:
        raise UnreadableDocumentError("the RTF is damaged") from None


def convert_markup(text: str) -> str:
    """Return `text` as plain text if it is RTF or contains HTML, and otherwise unchanged."""
    is_rtf = _RTF.match(text)
    if not is_rtf and not (("<" in text or "&" in text) and _HTML.search(text)):
        return text
    if len(text) > MAX_MARKUP_LENGTH:
        raise UnreadableDocumentError(f"the document has more than {MAX_MARKUP_LENGTH:,} characters")
    return _convert_rtf(text) if is_rtf else _convert_html(text)


def convert_pdf(content: bytes) -> str:
    """Return the text of a PDF. A child process parses it, so that a crash or a timeout cannot affect the caller."""
    if len(content) > MAX_PDF_BYTES:
        raise UnreadableDocumentError(f"the PDF is larger than {MAX_PDF_BYTES // 2**20} MiB")
    script = Path(__file__).with_name("pdf_text.py")
    command = [sys.executable, "-P", str(script), str(MAX_PDF_PAGES), str(MAX_PDF_CPU_SECONDS)]
    try:
        result = subprocess.run(command, input=content, capture_output=True, timeout=PDF_TIMEOUT_SECONDS, check=True)
    except subprocess.SubprocessError as error:
        if isinstance(error, subprocess.CalledProcessError) and error.returncode == HIDDEN_TEXT_EXIT_CODE:
            raise UnreadableDocumentError("the PDF has struck-out or hidden text") from None
        cause = f"damaged, encrypted, or over the limit of {MAX_PDF_PAGES} pages or {MAX_PDF_CPU_SECONDS} s"
        raise UnreadableDocumentError(f"the PDF is {cause}") from None
    if not (text := result.stdout.decode().strip()):
        raise UnreadableDocumentError("the PDF has no text; it may be a scan")
    return text

"""A lazy parser for ER7, HL7 v2's pipe-delimited encoding (chapter 2 of the standard).

A message is split into segments once, and a segment into fields on demand. Non-standard delimiters are converted to
the standard ones first.
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import BinaryIO

from msgspec import Struct

from cholewise_model.errors import CholewiseError

MAX_MESSAGE_BYTES = 16 * 1024 * 1024
MAX_SEGMENTS = 20_000
MAX_MESSAGES = 10_000  # in one frame; a file may hold any number
MAX_REPETITIONS = 200_000
MAX_DELIMITERS = 2_000_000  # components, escapes and line ends, each of which costs an object when read
MAX_FIELD_LENGTH = 4096  # for parent segments, whose fields are re-read for each child segment
NULL = '""'  # HL7's explicit null: delete the stored value

_PADDING = b"\r\n\t \x00\x0b\x1c\x1a"
_BOM = b"\xef\xbb\xbf"
# A header starts a line. In files concatenated without a line ending, only the standard header is recognized.
_BOUNDARY = re.compile(
    rb"MSH\|\^~\\&"
    rb"|(?:MSH|FHS|BHS)(?<![^\r\n\t \x00\x0b\x1c\xbf]...)([!-/:-@\[-`{-~])(?:(?!\1)[^\w\s]){2,8}(?:\1|[\r\n])"
    rb"|[BF]TS(?<![^\r\n]...)(?:[|#!*]|[\r\n])"
)
# Each pattern starts at its rarest letter, which is several times faster than searching for all three.
_LATER_HEADER = re.compile(rb"H(?<=.MSH)", re.DOTALL)
_TRAILER = re.compile(rb"T(?<=[BF]T)S")
_SEGMENT_LIKE = re.compile(rb"(?m)(?:^|\r)[A-Z][A-Z0-9]{2}\|")
_HEADER = re.compile(r"MSH([^\w\s])((?:(?!\1)[^\r\n]){1,9})\1")

_NAME = "[A-Z][A-Z0-9]{2}"
_KNOWN = (
    "MSH|SFT|UAC|EVN|PID|PD1|ARV|ROL|PRT|NK1|PV1|PV2|MRG|DB1|AL1|IAM|DG1|DRG|PR1|GT1|IN[123]|ACC|UB[12]|ORC|OBR|OBX|NTE"
    "|TQ[12]|CTD|CTI|SPM|SAC|TXA|IPC|FT1|PRB|MSA|ERR|DSC|ADD|BLG|Z[A-Z0-9]{2}"
)
_START = f"(?:{_NAME}|(?i:pid|pv[12]|evn|mrg|orc|obr|obx|nte|dg1|pr1|spm|txa))"  # a missed PID would mix two patients
_IRREGULAR = re.compile(rf"\r(?!(?!ADD){_NAME}\|)")
_GAP = r"[ \t\x00]*+"
_ANY_BREAK = re.compile(rf"\n{_GAP}(?={_START}\||(?:{_KNOWN})(?:\n|$))")
# Where segments end in CR, a lone LF is text unless a segment of the standard follows it.
_CR_BREAK = re.compile(rf"\r\n?{_GAP}(?={_START}\||(?:{_KNOWN})(?:[\r\n]|$))|\n{_GAP}(?=(?:{_KNOWN})\|)")

_ESCAPE = re.compile(r"\\([FSTREPHN]|X(?:[0-9A-Fa-f]{2})++|\.(?i:br|sp|ce|fi|nf|in|ti|sk)[ +\-0-9]{0,6})\\")
_PLAIN = {"F": "|", "S": "^", "T": "&", "R": "~", "E": "\\", "P": "#", "H": "", "N": ""}
_FORMATTING = {".br": "\n", ".sp": "\n", ".ce": "\n", ".sk": " "}
_DELIMITER_ESCAPES = {ord(_PLAIN[letter]): f"\\{letter}\\" for letter in "FSTRE"}
_ESCAPED = _DELIMITER_ESCAPES | {code: f"\\X{code:02X}\\" for code in range(32)}


class UnreadableError(CholewiseError):
    """The input has no readable header or exceeds a limit. These are the only reasons to reject a message."""


class Envelope(Struct, frozen=True):
    """The messages of one frame, and its FHS and BHS segments."""

    messages: list[bytes]
    file_header: bytes = b""
    batch_header: bytes = b""


def split_frame(data: bytes) -> Envelope:
    """Split a frame into messages. Return `data` unsplit, so that parsing fails, if it is not HL7 or has too many."""
    is_single = data.startswith(b"MSH") and not _LATER_HEADER.search(data) and not _TRAILER.search(data)
    if is_single and b"\x1c" not in data[-4:]:
        return Envelope([data])
    messages: list[bytes] = []
    headers: dict[bytes, bytes] = {}
    for count, piece in enumerate(_iter_pieces([data])):
        if _is_batch_segment(piece):
            headers.setdefault(piece[:3], piece)
        else:
            messages.append(piece)
        if len(messages) > MAX_MESSAGES or count > 3 * MAX_MESSAGES:
            return Envelope([data])
    file_header, batch_header = headers.get(b"FHS", b""), headers.get(b"BHS", b"")
    return Envelope(messages if messages or file_header or batch_header else [data], file_header, batch_header)


def split_stream(file: BinaryIO) -> Iterator[bytes]:
    """Yield the messages of `file`. Truncate an oversized one to `MAX_MESSAGE_BYTES + 1`, so that parsing fails."""
    return (piece for piece in _iter_pieces(iter(partial(file.read, 1 << 20), b"")) if not _is_batch_segment(piece))


def _is_batch_segment(piece: bytes) -> bool:
    """Return whether `piece` is a batch header or trailer with no other segments after it."""
    return piece[:3] != b"MSH" and bool(_BOUNDARY.match(piece[:16] + b"\r")) and not _SEGMENT_LIKE.search(piece, 3)


def _iter_pieces(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Split `chunks` before each header and trailer. Drop text before the first header unless it contains segments."""
    is_first = True
    for piece, is_last in _split_at_boundaries(chunks):
        if len(piece) <= MAX_MESSAGE_BYTES:
            piece = _trim_padding(piece)
        if piece and (is_last or not is_first or _SEGMENT_LIKE.search(piece)):
            yield piece
        is_first = False


def _split_at_boundaries(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    overlap = 16  # longer than any boundary, which may straddle two chunks
    buffer, searched = bytearray(), 0
    for chunk in chunks:
        buffer += chunk
        start = 0
        for boundary in _BOUNDARY.finditer(buffer, searched):
            yield bytes(buffer[start : min(boundary.start(), start + MAX_MESSAGE_BYTES + 1)]), False
            start, searched = boundary.span()
        del buffer[:start]
        del buffer[MAX_MESSAGE_BYTES + 1 : -2 * overlap]
        searched = max(searched - start if len(buffer) <= MAX_MESSAGE_BYTES else 0, len(buffer) - overlap, 0)
    yield bytes(buffer[: MAX_MESSAGE_BYTES + 1]), True


def _trim_padding(piece: bytes) -> bytes:
    """Strip MLLP bytes, byte order marks and whitespace from `piece`, keeping its last line ending."""
    piece = piece.lstrip(_PADDING).removeprefix(_BOM).lstrip(_PADDING).removesuffix(_BOM)
    end = len(piece.rstrip(_PADDING))
    ending = piece[end : end + 2]
    return piece[:end] + (ending if ending == b"\r\n" else ending[:1].strip(b"\t \x00\x0b\x1c\x1a"))


def extract_header(raw: bytes) -> bytes:
    """Return the first line of `raw`, a message or its prefix."""
    head = raw[:8192]
    return (head if head.startswith(b"MSH") else _trim_padding(head)).partition(b"\r")[0].partition(b"\n")[0]


def split_segments(text: str) -> list[str]:
    """Split `text` into segments in the standard delimiters. A line with no segment name continues the last segment."""
    if not text.startswith("MSH|^~\\&|"):
        text = _standardize_delimiters(text.lstrip(_PADDING.decode() + "\ufeff"))
    if len(text) > MAX_REPETITIONS and text.count("~") > MAX_REPETITIONS:
        raise UnreadableError(f"the message holds more than {MAX_REPETITIONS:,} repetitions")
    if len(text) > MAX_DELIMITERS and sum(map(text.count, "^\\\r\n")) > MAX_DELIMITERS:
        raise UnreadableError(f"the message holds more than {MAX_DELIMITERS:,} components, escapes and line ends")
    text = text.rstrip("\r\n\t \x00\x0b\x1c\x1a")
    regular = text
    if "\n" in text:
        regular = text.replace("\r\n", "\r") if "\r" in text else text.replace("\n", "\r")
    if "\n" in regular or "\x00" in regular or _IRREGULAR.search(regular):
        lines = _split_irregular_lines(text)
    else:
        lines = regular.split("\r", MAX_SEGMENTS)
    if len(lines) > MAX_SEGMENTS:
        raise UnreadableError(f"the message has more than {MAX_SEGMENTS:,} segments")
    return lines


def _split_irregular_lines(text: str) -> list[str]:
    pieces = (_CR_BREAK if "\r" in text else _ANY_BREAK).split(text, MAX_SEGMENTS)
    if len(pieces) > MAX_SEGMENTS:
        return pieces
    lines: list[list[str]] = []
    for piece in pieces:
        line = (piece[:3].upper() + piece[3:]).replace("\r\n", "\n").replace("\r", "\n")
        if "\n" in line[len(line.rstrip("\n\t \x00")) :]:  # blank lines
            line = line.rstrip("\n\t \x00")
        line = line.rstrip("\x00").replace("\x00", "\ufffd")
        if line.startswith("ADD|"):  # a long segment, continued
            lines[-1].append(line[4:])
        else:
            lines.append([line])
    return ["".join(parts) for parts in lines]


def _standardize_delimiters(text: str) -> str:
    header = _HEADER.match(text)
    if not header:
        raise UnreadableError(_describe_missing_header(text))
    field, declared = header.groups()
    body = text[header.end() :]
    # `^~\\&` and `^~&` are the standard delimiters after a tool has doubled or dropped the backslash.
    is_mangled = declared[0] == "^" and set(declared) <= set("^~\\&") and len(set(declared[:4])) < 4
    delimiters = field + ("^~\\&" if is_mangled or declared.startswith("^~\\&") else declared[:4])
    if len(set(delimiters)) < len(delimiters) or re.search(r"[\w\s]", delimiters):
        raise UnreadableError("MSH-2 does not declare distinct delimiters, such as ^~\\&")
    if delimiters == "|^~\\&":
        return "MSH|^~\\&|" + body
    table = _DELIMITER_ESCAPES | dict(zip(map(ord, delimiters), "|^~\\&", strict=False))
    if len(delimiters) < 4:
        return "MSH|^~\\&|" + body.translate(table)
    literal = {letter: escape(character) for letter, character in zip("FSRET", delimiters, strict=False)}
    escape_pattern = re.escape(delimiters[3])
    parts = re.split(f"{escape_pattern}([{''.join(literal)}]){escape_pattern}", body)
    return "MSH|^~\\&|" + "".join(literal[part] if i % 2 else part.translate(table) for i, part in enumerate(parts))


def _describe_missing_header(text: str) -> str:
    if not text:
        return "there is no message: the input is empty"
    if "M\x00S\x00H" in text[:16]:
        return "the text is UTF-16, which HL7 over MLLP cannot carry; send or save it as UTF-8"
    if text.startswith("<"):
        return "the text is XML; only HL7 v2's pipe-delimited encoding is read"
    if text.startswith(("FHS", "BHS")) and text.count("MSH") > MAX_MESSAGES:
        return f"a frame may hold at most {MAX_MESSAGES:,} messages"
    return "no readable MSH header: an HL7 v2 message starts with MSH|^~\\&|"


def escape(text: str) -> str:
    return text.translate(_ESCAPED)


def unescape(text: str, codec: str = "utf-8") -> str:
    """Decode the escape sequences in `text`, leaving any other backslash unchanged."""
    return _ESCAPE.sub(partial(_decode_escape, codec), text) if "\\" in text else text


def _decode_escape(codec: str, match: re.Match[str]) -> str:
    sequence = match[1]
    if sequence[0] == "X":
        return bytes.fromhex(sequence[1:]).decode(codec, "replace").replace("\x00", "\ufffd")
    return _FORMATTING.get(sequence[:3].lower(), "") if sequence[0] == "." else _PLAIN[sequence]


class Segment:
    """The fields of one segment, numbered as in the standard. A missing field reads as an empty string."""

    __slots__ = ("codec", "fields")

    def __init__(self, line: str = "", codec: str = "utf-8") -> None:
        self.fields = fields = line.split("|", 100)
        self.codec = codec
        if fields[0] == "MSH":
            fields.insert(1, "|")

    def truncate_fields(self) -> None:
        """Truncate long fields between repetitions, so that no identifier is shortened to another valid one."""
        for number, field in enumerate(self.fields):
            if len(field) > MAX_FIELD_LENGTH:
                self.fields[number] = field[:MAX_FIELD_LENGTH].rpartition("~")[0] or field[:MAX_FIELD_LENGTH]

    def get_raw(self, field: int) -> str:
        """Return `field` as sent, with its delimiters and escapes."""
        fields = self.fields
        return fields[field] if field < len(fields) else ""

    def get(self, field: int, component: int = 1) -> str:
        """Return `component` of the first repetition of `field`, unescaped and stripped. A null reads as empty."""
        fields = self.fields
        if field >= len(fields) or not (value := fields[field]):
            return ""
        if component == 1:
            return value if value.isalnum() else self.decode_value(value.partition("^")[0].partition("~")[0])
        parts = value.partition("~")[0].split("^", component)
        return self.decode_value(parts[component - 1]) if component <= len(parts) else ""

    def decode_value(self, value: str) -> str:
        value = (unescape(value, self.codec) if "\\" in value else value).strip()
        return "" if value == NULL else value

    def get_text(self, field: int) -> str:
        """Return `field` as free text: each repetition is a line, and `^` and `&` are literal."""
        return unescape(self.get_raw(field).replace("~", "\n"), self.codec)

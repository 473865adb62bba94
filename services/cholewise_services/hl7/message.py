"""Decodes a message: its character set, its header, and the fingerprint that identifies a resend."""

from functools import lru_cache
from hashlib import sha256

from msgspec import Struct

from cholewise_services.hl7 import er7
from cholewise_services.hl7.er7 import Segment, UnreadableError
from cholewise_services.terminology.mapped_message import shorten_key
from cholewise_services.terminology.site_file import Site

# HL7 table 0211. ASCII and 8859/1 are read as their supersets, which is what senders that declare them use.
_CODECS = {
    **{f"{prefix}{part}": f"iso8859-{part}" for prefix in ("8859/", "ISO-8859-") for part in (*range(2, 10), 15)},
    **dict.fromkeys(("8859/1", "ISO-8859-1", "ISO IR100", "LATIN1", "WINDOWS-1252", "CP1252"), "cp1252"),
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc-kr",
    "BIG-5": "big5",
    "ISO IR87": "iso2022-jp",
}


class Message(Struct, frozen=True):
    raw: bytes
    lines: list[str]  # the segments, MSH first
    header: Segment
    application: str
    facility: str
    sender: str  # LAB@GENERAL
    control_id: str
    kind: str  # ORU^R01
    fingerprint: str
    decoding_error: str = ""  # set if some bytes could not be decoded and were replaced by U+FFFD


def parse_message(raw: bytes, site: Site) -> Message:
    """Parse `raw`. Raise `UnreadableError` if it has no readable header or exceeds a limit."""
    if len(raw) > er7.MAX_MESSAGE_BYTES:
        raise UnreadableError(f"the message is larger than {er7.MAX_MESSAGE_BYTES >> 20} MiB")
    codec, codec_source = _select_codec(raw, site)
    decoding_error = ""
    try:
        hashed_lines = lines = er7.split_segments(raw.decode(codec))
    except UnicodeDecodeError as error:
        lines = er7.split_segments(raw.decode(codec, "replace"))
        hashed_lines = [*lines, sha256(bytes(raw).translate(None, bytes(range(128)))).hexdigest()]
        cause = f"byte 0x{raw[error.start]:02X} at position {error.start} is not {codec} ({codec_source})"
        decoding_error = f"{cause}; set this sender's `charset` in the site file"
    if raw.find(b"MSH", 8) > 0 and any(line.startswith("MSH|") for line in lines[1:]):
        raise UnreadableError(f"a frame may hold at most {er7.MAX_MESSAGES:,} messages, each with a readable header")
    header = Segment(lines[0], codec)
    parse_routing = _parse_routing if len(lines[0]) > er7.MAX_FIELD_LENGTH else _parse_routing_cached
    application, facility, sender, kind = parse_routing(header.get_raw(3), header.get_raw(4), header.get_raw(9), codec)
    fields = header.fields
    content = "\r".join(["|".join(fields[:7] + fields[8:]), *hashed_lines[1:]])
    if len(lines[0]) > er7.MAX_FIELD_LENGTH:
        header.truncate_fields()
    control_id = shorten_key(header.decode_value(header.get_raw(10)))
    fingerprint = sha256(content.encode()).hexdigest()
    return Message(raw, lines, header, application, facility, sender, control_id, kind, fingerprint, decoding_error)


def _parse_routing(application: str, facility: str, message_type: str, codec: str) -> tuple[str, str, str, str]:
    """Return the application, facility, sender and kind of a message from MSH-3, MSH-4 and MSH-9 as sent."""
    fields = Segment(f"|{application}|{facility}|{message_type}", codec)
    message_type, trigger = fields.get(3).upper(), fields.get(3, 2).upper()
    if not message_type:
        raise UnreadableError("the header is incomplete: MSH-9 names no message type")
    application, facility = shorten_key(get_designator(fields, 1)), shorten_key(get_designator(fields, 2))
    kind = shorten_key(f"{message_type}^{trigger}" if trigger else message_type)
    return application, facility, f"{application}@{facility}", kind


_parse_routing_cached = lru_cache(maxsize=256)(_parse_routing)


def _select_codec(raw: bytes, site: Site) -> tuple[str, str]:
    """Return the codec for `raw` and its source: the site file, else MSH-18, else the UTF-8 default."""
    if raw.isascii() and b"\\X" not in raw and b"\x1b" not in raw:  # decodes identically in every supported codec
        return "utf-8", "the default"
    header = Segment(er7.split_segments(er7.extract_header(raw).decode("utf-8", "replace"))[0])
    if codec := site.get_sender_settings(get_designator(header, 3), get_designator(header, 4)).charset:
        return codec, "from the site file"
    declared = header.get(18).upper()
    source = f"MSH-18 is {declared[:40]}" if declared else "the default, as MSH-18 is empty"
    return _CODECS.get(declared, "utf-8"), source


def get_designator(segment: Segment, field: int) -> str:
    """Return the namespace id of the HD in `field`, else its universal id."""
    return segment.get(field) or segment.get(field, 2)

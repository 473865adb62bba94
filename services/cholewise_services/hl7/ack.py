"""Acknowledgements (section 2.9 of the standard), always written in the standard delimiters."""

import os
import re
import time
from functools import lru_cache

from cholewise_services.hl7.er7 import NULL, Envelope, Segment, UnreadableError, escape, extract_header, split_segments
from cholewise_services.hl7.message import Message
from cholewise_services.terminology.site_file import Site

_CONTROL = re.compile(r"[\x00-\x0c\x0e-\x1f]")  # if echoed, these could end the reply's frame early
_VERSION = re.compile(r"2\.\d(\.\d)?")
UNFRAMED_CAUSE = "the data is not in an MLLP frame: send 0x0B, the message, then 0x1C 0x0D"
_CONDITIONS = {  # HL7 table 0357
    100: "Segment sequence error",
    101: "Required field missing",
    102: "Data type error",
    104: "Value too long",
}


def build_acceptances(message: Message, site: Site) -> list[bytes]:
    """Return the ACKs for the committed `message`: one, or in enhanced mode as many as MSH-15 and MSH-16 request."""
    header = message.header
    on_commit, on_processing = header.get(15).upper(), header.get(16).upper()
    ack_mode = site.get_sender_settings(message.application, message.facility).ack
    if (on_commit or on_processing) and ack_mode == "enhanced":
        codes = [code for code, condition in (("CA", on_commit), ("AA", on_processing)) if condition in ("AL", "SU")]
    else:
        codes = ["CA" if on_commit == "AL" and on_processing in ("NE", "") else "AA"]
    return [_encode_ack(header, f"MSA|{code}|{header.get_raw(10)}") for code in codes]


def build_rejection(raw_head: bytes, cause: str) -> bytes:
    """Return a rejection that names `cause`, addressed from the header in `raw_head` if that can be parsed.

    It is a CR if MSH-15 requests a commit acknowledgement of errors, and otherwise an AR.
    """
    line = extract_header(raw_head)
    header = _read_header(line)
    condition, field = _classify_rejection(line, header, cause)
    cause = cause.encode("ascii", "replace").decode()
    version = _normalize_version(header.get(12))
    body = f"MSA|{'CR' if header.get(15).upper() in ('AL', 'ER') else 'AR'}|{header.get_raw(10) or NULL}"
    if version < "2.5":  # ERR had one field, and the text belonged in MSA-3
        detail = f"&{escape(cause)}&HL70357" if version > "2.1" else ""
        return _encode_ack(header, f"{body}|{escape(cause[:80])}\rERR|MSH^1^{field}^{condition}{detail}")
    location, code = field and f"MSH^1^{field}", f"{condition}^{_CONDITIONS[condition]}^HL70357"
    return _encode_ack(header, f"{body}\rERR||{location}|{code}|E||||{escape(cause[:250])}")


def _classify_rejection(line: bytes, header: Segment, cause: str) -> tuple[int, str]:
    """Return the error condition and the number of the MSH field at fault, if any."""
    if cause == UNFRAMED_CAUSE or not line.startswith((b"MSH", b"FHS", b"BHS")):
        return 100, ""
    if not line.startswith(b"MSH"):  # a batch is rejected whole only for its size
        return 104, ""
    if header.fields[0] != "MSH":
        return 102, "2"
    return (104, "") if header.get(9) else (101, "9")


def build_replies(envelope: Envelope, acks: list[bytes]) -> list[bytes]:
    """Return the payloads to frame: a batch for a batch, and one payload for several messages in a frame."""
    if not (envelope.file_header or envelope.batch_header):
        return [b"".join(acks)] if acks and len(envelope.messages) > 1 else acks
    batch_header = _encode_batch_header("BHS", envelope.batch_header or envelope.file_header)
    batch = batch_header + b"".join(acks) + b"BTS|%d\r" % len(acks)
    return [_encode_batch_header("FHS", envelope.file_header) + batch + b"FTS|1\r" if envelope.file_header else batch]


def _read_header(line: bytes) -> Segment:
    """Parse `line` as Latin-1, which round-trips any bytes, so that echoed fields keep their character set."""
    try:
        return Segment(split_segments(line.decode("latin-1"))[0], "latin-1")
    except UnreadableError:
        return Segment()


def _normalize_version(declared: str) -> str:
    return declared if _VERSION.fullmatch(declared) else "2.5.1"


def _format_routing_fields(header: Segment) -> str:
    """Return fields 2 to 7 of an MSH, BHS or FHS reply: sender and receiver swapped, and the current time."""
    get_raw, now = header.get_raw, _format_time(int(time.time()))
    return f"^~\\&|{get_raw(5) or 'CHOLEWISE'}|{get_raw(6)}|{get_raw(3)}|{get_raw(4)}|{now}"


@lru_cache(maxsize=1)
def _format_time(second: int) -> str:
    return time.strftime("%Y%m%d%H%M%S+0000", time.gmtime(second))


def _encode_ack(header: Segment, body: str) -> bytes:
    message_type, trailing_fields = _format_echoed_fields(*map(header.get_raw, (9, 11, 12, 18)))
    msh = f"MSH|{_format_routing_fields(header)}||{message_type}|{os.urandom(10).hex()}|{trailing_fields}"
    return _encode_text(f"{msh}\r{body}\r", header.codec)


@lru_cache(maxsize=256)
def _format_echoed_fields(message_type: str, processing_id: str, version: str, charset: str) -> tuple[str, str]:
    """Return the reply's MSH-9, and its fields from MSH-11 on."""
    request_header = Segment(f"|{message_type}|{processing_id}|{version}")
    trigger, version = request_header.get(1, 2), _normalize_version(request_header.get(3))
    trigger = trigger if trigger.isalnum() else ""
    if version >= "2.7":  # the trigger is required
        trigger = trigger or "ACK"
    old_style_type = f"ACK^{trigger}" if trigger and version > "2.1" else "ACK"
    ack_type = f"ACK^{trigger}^ACK" if version >= "2.3.1" else old_style_type
    charset = f"||||||{charset}" if version >= "2.3" and charset else ""
    return ack_type, f"{escape(request_header.get(2)) or 'P'}|{version}{charset}"


def _encode_batch_header(name: str, request_header: bytes) -> bytes:
    header = _read_header(extract_header(b"MSH" + request_header[3:]))
    line = f"{name}|{_format_routing_fields(header)}||||{os.urandom(10).hex()}|{header.get_raw(11)}\r"
    return _encode_text(line, "latin-1")


def _encode_text(text: str, codec: str) -> bytes:
    return _CONTROL.sub(lambda match: escape(match[0]), text).encode(codec, "replace")

"""Sends messages from files to an MLLP receiver and interprets the ACKs."""

from collections.abc import Sequence

from msgspec import Struct

from cholewise_services.hl7.client import MllpClient
from cholewise_services.hl7.er7 import MAX_MESSAGE_BYTES, Segment, UnreadableError, split_segments
from cholewise_services.hl7.framing import END

_ACK_STATUSES = {"AA": "accepted", "CA": "accepted", "AE": "failed", "CE": "failed", "AR": "rejected", "CR": "rejected"}


class Receipt(Struct, frozen=True):
    accepted: bool
    verdict: str
    lines: tuple[str, ...] = ()  # the segments of the replies


class MessageSender:
    def __init__(self, client: MllpClient) -> None:
        self._client, self._last_control_id = client, ""

    def send_message(self, message: bytes) -> Receipt:
        """Send `message` and return the receipt for its ACK. Raise `MllpError` if no ACK arrives."""
        if len(message) > MAX_MESSAGE_BYTES:  # `split_stream` truncated it, and a partial message must not be sent
            return Receipt(False, f"not sent: the message is too large: the limit is {MAX_MESSAGE_BYTES:,} bytes")
        payload = normalize_line_endings(message)
        if END in payload:
            return Receipt(False, "not sent: the message holds the bytes 0x1C 0x0D, which would end its frame early")
        lines = _split_reply(self._client.send(payload))
        msa = _find_segment(lines, "MSA")
        control_id = _find_segment(_try_split_segments(message), "MSH").get(10)
        previous_id, self._last_control_id = self._last_control_id, control_id
        valid_ids = (control_id, "")
        # In enhanced mode a message may have two ACKs, and the second then comes ahead of the next message's.
        if msa.get(2) not in valid_ids and msa.get(2) == previous_id:
            late_receipt, next_lines = _build_receipt(msa, lines), _split_reply(self._client.receive())
            msa, lines = _find_segment(next_lines, "MSA"), lines + next_lines
            if not late_receipt.accepted:
                status = f"{_build_receipt(msa, lines).verdict}, but the one before it: {late_receipt.verdict}"
                return Receipt(False, status, lines)
        receipt = _build_receipt(msa, lines)
        if receipt.accepted and msa.get(2) not in valid_ids:
            return Receipt(False, "the reply acknowledges another message", lines)
        return receipt


def normalize_line_endings(message: bytes) -> bytes:
    """Return `message` with CR line endings, unless that would change how it splits into segments."""
    normalized = message.replace(b"\r\n", b"\r").replace(b"\n", b"\r")
    is_equivalent = normalized == message or _try_split_segments(normalized) == _try_split_segments(message)
    return normalized if is_equivalent else message


def _try_split_segments(message: bytes) -> list[str]:
    try:
        return split_segments(message.decode(errors="surrogateescape"))
    except UnreadableError:
        return []


def _find_segment(lines: Sequence[str], name: str) -> Segment:
    return Segment(next((line for line in lines if line.startswith(f"{name}|")), ""))


def _split_reply(reply: bytes) -> tuple[str, ...]:
    return tuple(_try_split_segments(reply) or [reply[:200].decode(errors="replace")])


def _build_receipt(msa: Segment, lines: tuple[str, ...]) -> Receipt:
    code = msa.get(1)
    status = f"{_ACK_STATUSES[code]} ({code})" if code in _ACK_STATUSES else "the reply is not an acknowledgement"
    return Receipt(code in ("AA", "CA"), status, lines)

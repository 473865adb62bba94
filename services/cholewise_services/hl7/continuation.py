"""Joins the fragments of a message that DSC and MSH-14 continue (section 2.10.2 of the standard)."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from cholewise_services.hl7 import er7
from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.message import Message

_REPEATED_SEGMENTS = ("EVN", "PID", "PD1", "PV1", "PV2", "ORC", "OBR", "TXA")


def get_next_pointer(message: Message) -> str:
    """Return DSC-1 if another message continues `message`. DSC-2 `I` marks a query response, which is complete."""
    if not message.lines[-1].startswith("DSC|"):
        return ""
    dsc = Segment(message.lines[-1])
    return "" if dsc.get(2).upper() == "I" else dsc.get(1)


def is_fragment(message: Message) -> bool:
    return bool(message.header.get_raw(14) or get_next_pointer(message))


def find_chain(messages: Mapping[int, Message], message_id: int) -> list[int]:
    """Return the ids of the fragments that belong with `message_id`, first to last. `messages` are one sender's."""
    successors = _link_fragments(messages)
    predecessors = {successor: predecessor for predecessor, successor in successors.items()}
    chain = [message_id]
    while (previous := predecessors.get(chain[0])) and previous not in chain:
        chain.insert(0, previous)
    while (following := successors.get(chain[-1])) and following not in chain:
        chain.append(following)
    return chain


def join_fragments(fragments: list[Message]) -> Message | None:
    """Return `fragments` as one message with the header of the first, or None if that would exceed a limit."""
    lines = list(fragments[0].lines)
    for fragment in fragments[1:]:
        del lines[-2 if lines[-2] == "ADD" else -1 :]  # DSC, and the ADD that marks a segment as unfinished
        lines[-1] += fragment.lines[0][len(_extract_header_line(fragment)) :]  # the parser appended a first ADD to MSH
        latest = {line[:3]: line for line in lines if line.startswith(_REPEATED_SEGMENTS)}
        start = 1
        while start < len(fragment.lines) and latest.get(fragment.lines[start][:3]) == fragment.lines[start]:
            start += 1
        lines += fragment.lines[start:]
    if len(lines) > er7.MAX_SEGMENTS or sum(len(fragment.raw) for fragment in fragments) > er7.MAX_MESSAGE_BYTES:
        return None
    return replace(fragments[0], lines=lines, decoding_error=max(fragment.decoding_error for fragment in fragments))


def _link_fragments(messages: Mapping[int, Message]) -> dict[int, int]:
    """Return the id of each fragment's successor. A pointer that is reused links only in the order of arrival."""
    waiting: defaultdict[str, list[int]] = defaultdict(list)  # by DSC-1
    unlinked: defaultdict[str, list[int]] = defaultdict(list)  # by MSH-14
    successors = {}
    for message_id, message in sorted(messages.items()):
        if message.header.get_raw(14) and (pointer := Segment(_extract_header_line(message)).get(14)):
            if len(candidates := waiting.pop(pointer, [])) == 1:
                successors[candidates[0]] = message_id
            elif not candidates:
                unlinked[pointer].append(message_id)
        if pointer := get_next_pointer(message):
            waiting[pointer].append(message_id)
    for pointer, (first_id, *other_ids) in waiting.items():  # the continuation overtook its predecessor
        if not other_ids and len(early_ids := unlinked[pointer]) == 1 and early_ids[0] != first_id:
            was_sent_later = messages[early_ids[0]].header.get(7) >= messages[first_id].header.get(7)
            successors |= {first_id: early_ids[0]} if was_sent_later else {}
    return successors


def _extract_header_line(message: Message) -> str:
    return er7.split_segments(er7.extract_header(message.raw).decode(message.header.codec, "replace"))[0]

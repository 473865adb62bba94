"""MLLP framing: splits a byte stream into frames in linear time and bounded memory, without I/O."""

import msgspec

from cholewise_services.hl7.er7 import MAX_MESSAGE_BYTES

START = b"\x0b"
END = b"\x1c\r"
HEAD_BYTES = 4096

# Buffer in blocks: one growing buffer fragments the heap, and a list of reads costs 40 bytes per one-byte read.
_BLOCK_BYTES = 2**16
# Padding that senders put between frames, and a byte order mark.
_FILLER = b"\x00\t\n\r \x1a\x1c\xef\xbb\xbf"
# A start byte alone may be text (word processors use it as a line break); before a header it begins a new frame.
_RESTART = START + b"MSH|^~"


class OversizeFrame(msgspec.Struct, frozen=True):
    """A frame that exceeded the size limit. `head` holds its first bytes."""

    head: bytes


def encode_frame(payload: bytes) -> bytes:
    return START + payload + END


class Framer:
    """Splits one connection's bytes into frames. The result does not depend on the boundaries between reads."""

    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self._limit = limit
        self._blocks: list[bytearray] = []
        self._skipping = False
        self._split_end = False  # the last read ended on what may be half of END
        self.in_frame = False
        self.buffered_bytes = 0  # of the incomplete frame
        self.started_count = 0
        self.abandoned_count = 0  # frames that the sender interrupted by starting another
        self.unframed_bytes = b""  # the first non-padding bytes outside a frame, since the last frame started
        self.preamble = b""  # the unframed bytes before the first frame

    def feed(self, data: bytes) -> list[bytes | OversizeFrame]:
        """Return the frames that `data` completes. Report an oversize frame once, as soon as it exceeds the limit."""
        if self._split_end:
            data, self._split_end = END[:1] + data, False
        frames: list[bytes | OversizeFrame] = []
        position = 0
        while position < len(data):
            if not self.in_frame:
                start = data.find(START, position)
                if start != position:
                    self._record_unframed(data[position:] if start < 0 else data[position:start])
                if start < 0:
                    break
                self.in_frame, self.unframed_bytes, position = True, b"", start + 1
                self.started_count += 1
            end = data.find(END, position)
            if end < 0:
                self._split_end = data.endswith(END[:1])
                self._buffer_part(data[position : len(data) - self._split_end], frames)
                break
            self._complete_frame(data[position:end], frames)
            position = end + len(END)
        return frames

    def discard_frame(self) -> None:
        """Free the buffer of the incomplete frame and skip its remaining bytes."""
        self._blocks, self.buffered_bytes, self._skipping = [], 0, self.in_frame

    def _record_unframed(self, data: bytes) -> None:
        capacity = HEAD_BYTES - len(self.unframed_bytes)
        self.unframed_bytes += (data if self.unframed_bytes else data.lstrip(_FILLER))[:capacity]
        if not self.started_count:
            self.preamble = self.unframed_bytes

    def _buffer_part(self, part: bytes, frames: list[bytes | OversizeFrame]) -> None:
        if self._skipping:
            return
        if not self._blocks or len(self._blocks[-1]) >= _BLOCK_BYTES:
            self._blocks.append(bytearray())
        self._blocks[-1] += part
        self.buffered_bytes += len(part)
        if self.buffered_bytes > self._limit:
            frames.append(OversizeFrame(bytes(self._blocks[0][: min(HEAD_BYTES, self._limit)])))
            self.discard_frame()

    def _complete_frame(self, payload: bytes, frames: list[bytes | OversizeFrame]) -> None:
        if self._blocks or len(payload) > self._limit:  # a frame that comes in one read needs no buffer
            self._buffer_part(payload, frames)
            payload = b"".join(self._blocks)
        skipped, self.in_frame = self._skipping, False
        self.discard_frame()
        if skipped:
            return
        # Drop the interrupted message: joined to the next, it would be stored with another patient's segments.
        if START in payload and (restart := payload.rfind(_RESTART)) >= 0:
            self.abandoned_count += bool(payload[:restart].strip(_FILLER + START))
            payload = payload[restart + 1 :]
        frames.append(payload)

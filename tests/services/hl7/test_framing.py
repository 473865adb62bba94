import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cholewise_services.hl7.framing import HEAD_BYTES, Framer, OversizeFrame, encode_frame


def feed_chunks(framer, *chunks):
    return [received for chunk in chunks for received in framer.feed(chunk)]


@pytest.mark.parametrize(
    ("stream", "frames"),
    [
        (b"\x0ba\x1c\r\x0bb\x1c\r", [b"a", b"b"]),
        (b"\x00\r\n\x0ba\x1c\r\n\x00\x00\x0bb\x1c\r\n", [b"a", b"b"]),
        (b"noise\x0ba\x1c\r", [b"a"]),
        (b"\x0ba\x1cb\x1c\x1c\r", [b"a\x1cb\x1c"]),
        (b"\x0bline\x0bMSH is a hormone\x1c\r", [b"line\x0bMSH is a hormone"]),
        (b"\x0b\x1c\r", [b""]),
        (b"\x0b\x0bMSH|^~\\&|a\x1c\r\x1c\r", [b"MSH|^~\\&|a"]),
        (b"\x0bunfinished\x1c", []),
    ],
)
def test_frames_do_not_depend_on_read_boundaries(stream, frames):
    for offset in range(len(stream) + 1):
        assert feed_chunks(Framer(), stream[:offset], stream[offset:]) == frames
    assert feed_chunks(Framer(), *(bytes([byte]) for byte in stream)) == frames


def test_interrupted_frame_is_not_joined_to_the_next():
    framer = Framer()
    assert feed_chunks(framer, b"\x0bMSH|^~\\&|a\rOBX|1|NM|WBC||1", encode_frame(b"MSH|^~\\&|b")) == [b"MSH|^~\\&|b"]
    assert framer.abandoned_count == 1


def test_oversize_frame_is_reported_once_at_the_exact_limit():
    framer = Framer(limit=4)
    assert feed_chunks(framer, b"\x0b1234\x1c", b"\r") == [b"1234"]
    assert framer.feed(b"\x0b12345") == [OversizeFrame(b"1234")]
    assert feed_chunks(framer, b"678", b"9\x1c", b"\r" + encode_frame(b"ok")) == [b"ok"]


def test_memory_is_bounded_for_framed_and_unframed_input():
    framer, chunk = Framer(limit=2**20), b"x" * 2**16
    tracemalloc.start()
    received = feed_chunks(framer, *[chunk] * 500, b"\x0b", *[chunk] * 500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert received == [OversizeFrame(b"x" * HEAD_BYTES)]
    assert peak < 2 * 2**20


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from([b"\x0b", b"\x1c", b"\r", b"\x1c\r", b"\0", b"a"])).map(b"".join)))
def test_framer_agrees_with_a_regular_expression_on_any_stream(chunks):
    limit, chunks = 6, [*chunks, b"\x1c\r"]
    bodies = re.findall(rb"\x0b(.*?)\x1c\r", b"".join(chunks), re.DOTALL)
    assert feed_chunks(Framer(limit), *chunks) == [
        body if len(body) <= limit else OversizeFrame(body[:limit]) for body in bodies
    ]

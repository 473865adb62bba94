import io
import random

import msgspec
import pytest

from cholewise_services.hl7 import ack, er7
from cholewise_services.hl7.er7 import UnreadableError
from cholewise_services.hl7.message import parse_message
from cholewise_services.terminology.site_file import Site
from tests.services.hl7.builders import (
    DEFAULT_SITE,
    EXAMPLES,
    TEMP,
    WBC,
    build_message,
    build_obr,
    build_obx,
    map_raw,
    map_values,
)

CLEAN = build_message(build_obr(), build_obx(WBC, "12.6", r"10\S\9/L"))
BATCH = b"FHS|^~\\&|LAB\rBHS|^~\\&|LAB\r" + CLEAN * 2 + b"BTS|2\rFTS|1\r"


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.replace(b"\r", end) for end in (b"\n", b"\r\n", b"\r\r\n", b"\n\n", b" \n\n", b"\r  ")),
        CLEAN.replace(b"\r", b"\n", 2),
        b"\xef\xbb\xbf" + CLEAN,
        b"\x0b" + CLEAN + b"\x1c\r\x00",
        b"Exported messages\n\n" + CLEAN,
        CLEAN.replace(b"^~\\&", b"^~\\&#"),
        CLEAN.replace(b"^~\\&", b"^~\\\\&"),
        CLEAN.replace(rb"\S\9", b"E9").translate(bytes.maketrans(b"|^~\\&", b"#$%!@")),
        CLEAN.replace(b"\rOBX", b"\rZZZ|1\rXYZ|2\rOBX"),
        CLEAN.replace(b"12.6", b"12\rADD|.6"),
    ],
)
def test_encoding_variants_map_like_the_standard_message(data):
    [raw] = er7.split_frame(data).messages
    assert map_values(raw) == {"wbc": 12.6}


class ShortReadStream(io.BytesIO):
    def read(self, size):
        return super().read(7)


@pytest.mark.parametrize("data", [BATCH, CLEAN * 2, (b"\x0b" + CLEAN + b"\x1c\r") * 2, (b"\xef\xbb\xbf" + CLEAN) * 2])
def test_split_frame_and_split_stream_return_the_same_messages(data):
    assert er7.split_frame(data).messages == list(er7.split_stream(ShortReadStream(data))) == [CLEAN, CLEAN]


def test_oversized_message_in_a_file_does_not_affect_the_next():
    oversized, following = er7.split_stream(io.BytesIO(CLEAN + b"NTE|" + b"x" * (20 << 20) + b"\r" + CLEAN))
    assert following == CLEAN
    with pytest.raises(UnreadableError, match="16 MiB"):
        parse_message(oversized, DEFAULT_SITE)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        *((junk, "MSH") for junk in (b"hello", b"FHSjunk", b"BTS|1\r")),
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (CLEAN + b"NTE|\r" * er7.MAX_SEGMENTS, "segments"),
        (b"MSH|^~\\&|A||||||ACK\r" * (er7.MAX_MESSAGES + 1), "10,000 messages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_error_names_its_cause(data, cause):
    [raw] = er7.split_frame(data).messages
    with pytest.raises(UnreadableError, match=cause):
        parse_message(raw, DEFAULT_SITE)


def test_unescape_decodes_once_and_keeps_unknown_sequences():
    assert er7.unescape(r"\F\\S\\T\\R\\E\F\E\ \XC2B5\\.br\C:\dir") == "|^&~\\F\\ µ\nC:\\dir"


def test_charset_precedence_is_site_file_then_msh18_then_utf8():
    def build_latin1_message(header_suffix):
        return (
            build_message(build_obr(), build_obx(TEMP, "38.6", "°C"), header_suffix=header_suffix)
            .decode()
            .encode("latin-1")
        )

    assert map_values(build_latin1_message("P|2.5||||||8859/1")) == {"temperature": 38.6}
    site = Site("senders: [{application: LAB, charset: cp1252}]")
    assert map_values(build_latin1_message("P|2.5||||||UNICODE UTF-8"), site=site) == {"temperature": 38.6}
    assert not map_values(build_latin1_message("P|2.5"))
    assert "`charset`" in map_raw(build_latin1_message("P|2.5")).problems[0].text


def test_only_a_resend_has_the_same_fingerprint():
    same = [CLEAN, CLEAN.replace(b"\r", b"\r\n"), CLEAN.replace(b"202603020900", b"202603021000")]
    others = [CLEAN.replace(*change) for change in ((b"12.6", b"9"), (b"ANN", b"\xe9"), (b"ANN", b"\xe8"))]
    assert len({parse_message(raw, DEFAULT_SITE).fingerprint for raw in same}) == 1
    assert len({parse_message(raw, DEFAULT_SITE).fingerprint for raw in same + others}) == 4


def mutate_message(rng, data):
    pieces = [*(bytes([byte]) for byte in b'|^~\\&\r\n\x00\xff\x1c"09-+.,'), b'""', b"\\X00\\", b"\\XEDA080\\", b"MSH|"]
    fields = data.split(b"|")
    for _ in range(rng.randint(1, 6)):
        index = rng.randrange(len(fields))
        offset = rng.randint(0, len(fields[index]))
        spliced = fields[index][:offset] + rng.choice(pieces) + fields[index][offset:]
        fields[index] = rng.choice([b"", spliced, spliced, rng.choice(fields), fields[index] * 40])
    return b"|".join(fields)


def assert_one_safe_reply(data, site):
    envelope, acks = er7.split_frame(data), []
    for raw in envelope.messages:
        try:
            acks += ack.build_acceptances(parse_message(raw, site), site)
        except UnreadableError as error:
            acks.append(ack.build_rejection(raw, str(error)))
        else:
            assert b"\\u0000" not in msgspec.json.encode(map_raw(raw, site)).replace(b"\\\\", b"")
    [payload] = ack.build_replies(envelope, acks)
    assert b"\x1c" not in payload


def test_mutated_messages_get_one_reply_and_yield_no_nul_characters():
    rng, seeds = random.Random(7), [BATCH, *(path.read_bytes() for path in EXAMPLES)]
    for _ in range(4000):
        assert_one_safe_reply(mutate_message(rng, rng.choice(seeds)), DEFAULT_SITE)

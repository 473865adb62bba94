import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.core import Message
from hl7apy.parser import parse_message, parse_segments

from cholewise_services.hl7 import ack, er7
from cholewise_services.hl7.message import parse_message as read
from cholewise_services.terminology.site_file import Site
from tests.services.hl7.builders import DEFAULT_SITE, build_message


def parse_and_validate(raw):
    version = raw.split(b"\r")[0].split(b"|")[11].decode()
    if version < "2.3.1":  # hl7apy needs MSH-9.3 to recognize an ACK, and these versions lack it
        message = Message("ACK", version=version, validation_level=VALIDATION_LEVEL.STRICT)
        message.children = parse_segments(raw.decode(), version, validation_level=VALIDATION_LEVEL.STRICT)
    else:
        message = parse_message(raw.decode(), validation_level=VALIDATION_LEVEL.STRICT)
    assert message.validate()
    return message


@pytest.mark.parametrize("version", ["2.2", "2.3", "2.3.1", "2.4", "2.5", "2.5.1", "2.6", "2.7", "2.8"])
def test_hl7apy_validates_acceptances_and_rejections(version):
    raw = build_message(header_suffix=f"P|{version}")
    accepted = parse_and_validate(ack.build_acceptances(read(raw, DEFAULT_SITE), DEFAULT_SITE)[0])
    assert accepted.msa.to_er7() == "MSA|AA|ID1"
    assert accepted.msh.to_er7().startswith("MSH|^~\\&|CW|HERE|LAB|GENERAL|")
    assert accepted.msh.msh_12.to_er7() == version
    rejected = parse_and_validate(ack.build_rejection(raw[:90], "too | large"))
    assert rejected.msa.to_er7().startswith("MSA|AR|ID1")
    assert r"too \F\ large" in rejected.err.to_er7()


def test_input_without_a_header_gets_a_valid_rejection():
    assert parse_and_validate(ack.build_rejection(b"\xff\x00junk", "no header")).msa.msa_1.to_er7() == "AR"


@pytest.mark.parametrize(
    ("ack_conditions", "single", "enhanced"),
    [
        ("|", "AA", "AA"),
        ("AL|NE", "CA", "CA"),
        ("AL|", "CA", "CA"),
        ("AL|AL", "AA", "CA AA"),
        ("NE|SU", "AA", "AA"),
        ("NE|NE", "AA", ""),
        ("ER|ER", "AA", ""),
    ],
)
def test_one_reply_is_the_default_and_enhanced_mode_is_followed_on_request(ack_conditions, single, enhanced):
    for site, expected in ((DEFAULT_SITE, single), (Site("senders: [{application: LAB, ack: enhanced}]"), enhanced)):
        replies = ack.build_acceptances(read(build_message(header_suffix=f"P|2.5|||{ack_conditions}"), site), site)
        assert [reply.split(b"MSA|")[1][:2].decode() for reply in replies] == expected.split()


@pytest.mark.parametrize("count", [0, 2])
def test_a_batch_gets_one_batch_of_acknowledgements(count):
    envelope = er7.split_frame(b"BHS|^~\\&|LAB||CW||||||B7\r" + build_message() * count + b"BTS|%d\r" % count)
    [payload] = ack.build_replies(
        envelope, [ack.build_acceptances(read(raw, DEFAULT_SITE), DEFAULT_SITE)[0] for raw in envelope.messages]
    )
    assert payload.startswith(b"BHS|^~\\&|CW||LAB|")
    assert payload.split(b"\r")[0].endswith(b"|B7")
    assert payload.count(b"MSA|AA|ID1") == count
    assert payload.endswith(b"BTS|%d\r" % count)


@pytest.mark.parametrize(
    ("head", "cause", "expected"),
    [
        (b"MSH|^~\\&|LAB||||||ORU^R01|1|P|2.5.1", "too large", ("AR", "104")),
        (b"MSH|^~\\&|LAB||||||ORU^R01|1|P|2.5.1|||AL|NE", "too large", ("CR", "104")),
        (b"MSH|^~\\&|LAB|||||||1|P|2.5.1|||ER|AL", "no message type", ("CR", "101")),
        (b"MSH|^~\\&|LAB|||||||1|P|2.5.1|||NE|AL", "no message type", ("AR", "101")),
        (b"MSH|^~\\&|LAB||||||ORU^R01|1|P|2.5.1", ack.UNFRAMED_CAUSE, ("AR", "100")),
        (b"MSH|ab|LAB", "invalid delimiters", ("AR", "102")),
        (b"PID|1", "no header", ("AR", "100")),
    ],
)
def test_rejection_has_the_requested_mode_and_the_fitting_error_code(head, cause, expected):
    rejection = parse_and_validate(ack.build_rejection(head, cause))
    assert (rejection.msa.msa_1.to_er7(), rejection.err.err_3.to_er7()[:3]) == expected

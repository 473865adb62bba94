import pytest
from typer.testing import CliRunner

from cholewise_model.errors import CholewiseError
from cholewise_services.cli import send  # noqa: F401 (adds the command)
from cholewise_services.cli.root import app
from cholewise_services.hl7.client import MllpClient, MllpError
from cholewise_services.hl7.er7 import split_segments
from cholewise_services.hl7.tls import create_server_context
from tests.support.mllp import run_mllp_server, write_certificates


def build_message(control_id):
    return b"MSH|^~\\&|LAB|EXAMPLE|||20260105083000||ORU^R01|%s|P|2.5.1\rPID|1||7\r" % control_id


def build_ack(code, control_id):
    return b"MSH|^~\\&|||||||ACK|1|P|2.5.1\rMSA|%s|%s\r" % (code, control_id)


class Receiver:
    """Replies with the ACK codes in the control id's suffix: `1-CA-AA` gets a CA, then an AA."""

    def __init__(self):
        self.frames = []

    async def __call__(self, frame, peer):
        self.frames.append(frame)
        control_id = frame.split(b"|")[9]
        if control_id == b"crash":
            raise OSError
        if control_id == b"mismatched":
            return [build_ack(b"AA", b"another")]
        return [build_ack(code, control_id) for code in control_id.split(b"-")[1:]]


@pytest.fixture
def run_send(tmp_path):
    def run_send(content, *options, **server_options):
        (path := tmp_path / "in.hl7").write_bytes(content)
        with run_mllp_server(receiver := Receiver(), **server_options) as server:
            arguments = ["send", str(path), *map(str, options)]
            result = CliRunner().invoke(app, arguments, env={"CHOLEWISE_MLLP_PORT": str(server.port)})
        result.frames = receiver.frames
        return result

    return run_send


@pytest.mark.parametrize(
    "encode_file",
    [
        lambda clean: clean,
        lambda clean: clean.replace(b"\r", b"\n"),
        lambda clean: b"\xef\xbb\xbf" + clean.replace(b"\r", b"\r\n"),
        lambda clean: b"FHS|^~\\&\rBHS|^~\\&\r" + clean + b"BTS|2\rFTS|1\r",
        lambda clean: b"\x0b" + clean.replace(b"\rMSH", b"\r\x1c\r\x0bMSH") + b"\x1c\r",
    ],
    ids=["CR", "LF", "CRLF and BOM", "batch", "framed"],
)
def test_file_is_sent_in_standard_form_for_any_line_ending_or_wrapper(run_send, encode_file):
    messages = [build_message(b"1-AA"), build_message(b"2-CA")]
    result = run_send(encode_file(b"".join(messages)))
    assert (result.exit_code, result.frames) == (0, messages)
    assert "MSA|AA|1-AA" in result.output
    assert "2 accepted, 0 not accepted" in result.output


def test_a_line_feed_in_report_text_does_not_become_a_segment(run_send):
    sent = build_message(b"1-AA") + b"OBX|1|TX|||No stones.\nCBD|4 mm\r"
    assert [split_segments(frame.decode()) for frame in run_send(sent).frames] == [split_segments(sent.decode())]


@pytest.mark.parametrize("code", [b"AR", b"AE", b"CR", b"CE", b"XX"])
def test_rejection_exits_1_and_later_messages_are_sent(run_send, code):
    result = run_send(build_message(b"1-" + code) + build_message(b"2-AA"), "--quiet")
    assert (result.exit_code, len(result.frames)) == (1, 2)
    assert f"MSA|{code.decode()}" in result.output
    assert "MSA|AA" not in result.output


@pytest.mark.parametrize(("first", "second", "status"), [(b"AA", b"AA", 0), (b"AA", b"AR", 1), (b"AE", b"AA", 1)])
def test_second_ack_is_not_attributed_to_next_message(run_send, first, second, status):
    assert run_send(build_message(b"1-CA-" + first) + build_message(b"2-" + second)).exit_code == status


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\n", "holds no message"), (build_message(b"1-AA") + b"NTE|1||x\r\n" * 1_700_000, "too large")],
    ids=["empty", "oversize"],
)
def test_empty_or_oversized_message_is_not_sent(run_send, content, cause):
    result = run_send(content)
    assert (result.exit_code, result.frames) == (1, [])
    assert cause in result.output


@pytest.mark.parametrize(("control_id", "cause"), [(b"crash", "closed the connection"), (b"mute", "within 0.5 s")])
def test_missing_ack_aborts_and_names_the_message(run_send, control_id, cause):
    result = run_send(build_message(b"1-AA") + build_message(control_id) + build_message(b"3-AA"), "--timeout", 0.5)
    assert isinstance(result.exception, CholewiseError)
    assert "message 2" in str(result.exception)
    assert cause in str(result.exception)
    assert len(result.frames) == 2


def test_ack_with_other_control_id_counts_as_not_accepted(run_send):
    result = run_send(build_message(b"mismatched") + build_message(b"2-AA"))
    assert "acknowledges another message" in result.output
    assert "1 accepted, 1 not accepted" in result.output


def test_control_characters_in_ack_are_escaped(run_send):
    assert "MSA|AA|\\x1b]0;x\\x07-AA" in run_send(build_message(b"\x1b]0;x\x07-AA")).output


def test_files_are_sent_over_mutual_tls(run_send, tmp_path):
    pki = write_certificates(tmp_path)
    tls = create_server_context(pki / "server.pem", pki / "server.key", pki / "ca.pem")
    options = "--ca", pki / "ca.pem", "--cert", pki / "client.pem", "--key", pki / "client.key"
    assert run_send(build_message(b"1-AA"), *options, tls=tls).exit_code == 0


def test_client_reconnects_after_failure_and_reports_stopped_server():
    with run_mllp_server(Receiver()) as server, MllpClient("127.0.0.1", server.port) as client:
        with pytest.raises(MllpError, match="closed the connection"):
            client.send(build_message(b"crash"))
        assert client.send(build_message(b"1-AA")) == build_ack(b"AA", b"1-AA")
    with pytest.raises(MllpError, match=f"nothing is listening on 127.0.0.1:{server.port}"):
        client.send(build_message(b"1-AA"))

"""`cholewise send`: sends HL7 files to an MLLP port."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cholewise_model.errors import CholewiseError, InvalidFileError
from cholewise_services.cli.root import FEED, app

if TYPE_CHECKING:
    from cholewise_services.hl7.delivery import MessageSender

_tls_option = partial(typer.Option, rich_help_panel="TLS")


@app.command("send", rich_help_panel=FEED)
def send_files(
    files: Annotated[
        list[Path], typer.Argument(exists=True, dir_okay=False, help="Files of one or more HL7 v2 messages.")
    ],
    host: Annotated[str, typer.Option(help="The receiver's name or address.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", "--mllp-port", envvar="CHOLEWISE_MLLP_PORT", min=1, max=65535, help="Its port.")
    ] = 2575,
    timeout: Annotated[float, typer.Option(min=0.01, max=3600, help="Seconds to wait for each ACK.")] = 30,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show only rejections and the totals.")] = False,
    tls: Annotated[bool, _tls_option("--tls", help="Use TLS; the options below imply it.")] = False,
    ca: Annotated[Path | None, _tls_option(help="Trust this authority (PEM), not the system's.")] = None,
    cert: Annotated[Path | None, _tls_option(help="A client certificate (PEM).")] = None,
    key: Annotated[Path | None, _tls_option(help="That certificate's key (PEM).")] = None,
) -> None:
    """Send HL7 files over MLLP and show the ACKs. Exits 1 unless every message is accepted."""
    from cholewise_services.hl7.client import MllpClient
    from cholewise_services.hl7.delivery import MessageSender
    from cholewise_services.hl7.tls import create_client_context

    context = create_client_context(ca, cert, key) if tls or ca or cert or key else None
    totals: Counter[bool] = Counter()
    with MllpClient(host, port, context, timeout=timeout) as client:
        sender = MessageSender(client)
        try:
            for path in files:
                _send_file(sender, path, totals, quiet)
        finally:
            typer.echo(f"{totals[True]:,} accepted, {totals[False]:,} not accepted")
    if totals[False]:
        raise typer.Exit(1)


def _send_file(sender: MessageSender, path: Path, totals: Counter[bool], quiet: bool) -> None:
    from cholewise_services.hl7.delivery import Receipt
    from cholewise_services.hl7.er7 import split_stream

    def report_result(location: str, receipt: Receipt) -> None:
        totals[receipt.accepted] += 1
        if not (quiet and receipt.accepted):
            color = "green" if receipt.accepted else "red"
            typer.secho(_escape_control_characters(f"{location}: {receipt.verdict}"), fg=color)
            for line in receipt.lines:
                typer.echo(f"  {_escape_control_characters(line)}")

    try:
        file = path.open("rb")
    except OSError as error:
        raise InvalidFileError(f"cannot read {path}: {error.strerror}") from None
    number = 0
    with file:
        for number, message in enumerate(split_stream(file), 1):
            location = f"{path}, message {number}"
            try:
                report_result(location, sender.send_message(message))
            except CholewiseError as error:
                raise CholewiseError(f"stopped at {location}: {error}") from None
    if not number:
        report_result(str(path), Receipt(False, "not sent: the file holds no message"))


def _escape_control_characters(text: str) -> str:
    """Escape control characters in `text`, since an ACK can echo terminal escape sequences from the file."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)

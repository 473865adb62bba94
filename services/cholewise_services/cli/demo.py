"""`cholewise demo`."""

import signal
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from cholewise_model.errors import CholewiseError
from cholewise_services.cli.root import RUN, app


@app.command("demo", rich_help_panel=RUN)
def run_demo(
    serve: Annotated[bool, typer.Option("--serve", help="Then stay up, with a populated console.")] = False,
    http_port: Annotated[int, typer.Option(min=0, max=65535, help="The console's port; 0 takes a free one.")] = 0,
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Where to save the report.", show_default="a temporary file")
    ] = None,
) -> None:
    """Watch two patients and a simulated field test go through a temporary service. Touches none of your data."""
    if report and not report.parent.is_dir():
        raise CholewiseError(f"There is no directory {report.parent} to save the report in.")

    from cholewise_services.cli.walkthrough.presenter import Presenter

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, _handle_interrupt)
    with tempfile.TemporaryDirectory(prefix="cholewise-demo-") as temporary_directory:
        Presenter().run_demo(Path(temporary_directory), report, http_port if serve else None)


def _handle_interrupt(*_: object) -> None:
    """Raise `KeyboardInterrupt`, and ignore further signals so that they cannot abort the cleanup."""
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_IGN)
    raise KeyboardInterrupt

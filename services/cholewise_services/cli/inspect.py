"""`cholewise inspect`: shows how messages are mapped, without storing them."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cholewise_model.errors import CholewiseError
from cholewise_services.cli.output import print_json
from cholewise_services.cli.root import FEED, app

if TYPE_CHECKING:
    from cholewise_services.hl7.mapping.inspection import Inspection, Stated, Subject

# Replaces control characters, so that a message cannot inject terminal escape sequences.
_CONTROL_CHARACTERS = dict.fromkeys((*range(32), *range(127, 160)), " ")
_OMITTED_FIELDS = ("kind", "source", "control_id", "sent_at", "issued_at", "observed_at")


@app.command("inspect", rich_help_panel=FEED, epilog="Example: cholewise inspect examples/03-blood-count.hl7")
def inspect_files(
    files: Annotated[list[Path], typer.Argument(help="Files of one or more HL7 v2 messages.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line for each message.")] = False,
    validate: Annotated[bool, typer.Option("--validate", help="Also check each against the standard.")] = False,
    site: Annotated[
        Path | None, typer.Option(metavar="FILE", envvar="CHOLEWISE_SITE", help="The site file to map with.")
    ] = None,
) -> None:
    """Show how each message would be mapped. Nothing is stored."""
    from cholewise_services.hl7.mapping.inspection import inspect_messages
    from cholewise_services.terminology.site_file import load_site

    sources = ((path, raw) for path in files for raw in _read_messages(path))
    for path, inspection in inspect_messages(sources, load_site(site), validate):
        if as_json:
            print_json(inspection)
        else:
            typer.echo("\n".join(_describe_inspection(path, inspection)) + "\n")


def _read_messages(path: Path) -> Iterator[bytes]:
    from cholewise_services.hl7.er7 import split_stream

    try:
        with path.open("rb") as file:
            if not file.peek(1):
                yield b""  # so that an empty file is reported
            yield from split_stream(file)
    except OSError as error:
        raise CholewiseError(f"Cannot read {path}: {error.strerror}.") from None


def _format_row(label: str, text: str, color: str | None = None) -> str:
    return f"  {typer.style(f'{label:<10}', fg=color, dim=not color)} {text.translate(_CONTROL_CHARACTERS)}"


def _describe_inspection(path: Path, inspection: Inspection) -> Iterator[str]:
    from cholewise_services.hl7.mapping.inspection import get_field_name

    title = f"{inspection.kind} {inspection.control_id} from {inspection.sender}" if inspection.readable else "rejected"
    yield typer.style(f"{path}: {title}".translate(_CONTROL_CHARACTERS), bold=True)
    for problem in inspection.problems:
        yield _format_row("Problem", problem.text, "red")
    for subject in inspection.patients:
        yield from _describe_subject(subject)
    for change in inspection.identity_changes:
        old, new = (" ".join(filter(None, (a.authority, a.mrn, a.visit, a.account))) for a in (change.old, change.new))
        yield _format_row("Identity", f"{old} {'merges into' if change.merge else 'becomes'} {new}")
    for code in inspection.unmapped:
        system = f" ({code.system})" if code.system else ""
        yield _format_row("Unmapped", f"{code.code} {code.name}{system}", "yellow")
    for line in inspection.lines:
        if line.outcome.startswith("ignored"):
            yield _format_row(f"Segment {line.segment}", f"{line.fields.get('OBX-3', '')}: {line.outcome}")
            continue
        yield _format_row(f"Segment {line.segment}", line.outcome)
        for field, text in line.fields.items():
            yield _format_row("", f"  {f'{field} {get_field_name(field)}':<37} {text}")
    if inspection.departures is not None:
        for departure in inspection.departures or ["conforms"]:
            yield _format_row("Standard", departure, "yellow" if inspection.departures else None)


def _describe_subject(subject: Subject) -> Iterator[str]:
    import msgspec

    from cholewise_model.evidence.observations import Result

    address = subject.address
    numbers = {"visit": address.visit, "account": address.account, "born": address.birth_date}
    details = [f"{label} {value}" for label, value in numbers.items() if value]
    patient_label = f"{address.mrn} of {address.authority or 'no named authority'}"
    yield _format_row("Patient", ", ".join(filter(None, (patient_label, *details, address.sex, address.patient_class))))
    for name, finding in subject.findings.items():
        yield _format_row("Finding", f"{name} = {_format_finding(finding)}", "green")
    for observation in subject.observations:
        if isinstance(observation, Result) and observation.status not in ("retracted", "cancelled"):
            continue
        fields = [(key, value) for key, value in msgspec.to_builtins(observation).items() if key not in _OMITTED_FIELDS]
        yield _format_row(type(observation).__name__, ", ".join(f"{key} {_format_value(v)}" for key, v in fields))


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        value = tuple(f"{name} = {_format_value(item)}" for name, item in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return " / ".join(value) if isinstance(value, tuple) else str(value)


def _format_finding(finding: Stated) -> str:
    if not finding.unit:
        return f'{finding.reading or finding.state}: "{finding.text}"'
    limits = {"lower limit": finding.lower_limit, "upper limit": finding.upper_limit}
    details = [finding.state, *(f"{label} {limit:.4g}" for label, limit in limits.items() if limit is not None)]
    number = finding.reading if finding.value is None else f"{finding.value:g}"
    return f"{number} {finding.unit}" + (f" ({', '.join(filter(None, details))})" if any(details) else "")

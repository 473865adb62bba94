"""Commands for the interface analyst, and `cholewise status`."""

import os
from collections import Counter, deque
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from cholewise_model.errors import CholewiseError
from cholewise_services.cli.options import Json, SiteFile, Storage, StoredModel
from cholewise_services.cli.output import format_short_time, print_json, print_table, sanitize_text, show_progress
from cholewise_services.cli.root import FEED, RUN, app

Limit = Annotated[int, typer.Option(min=1, max=10_000, help="The most to show.")]


def _parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone()
    except ValueError, OverflowError:
        raise typer.BadParameter("Write it like 2026-03-14T09:15.") from None


_Time = Annotated[
    datetime | None, typer.Option(parser=_parse_time, metavar="TIME", help="Of receipt; local unless it has an offset.")
]


@app.command("import", rich_help_panel=FEED)
def import_files(
    storage: Storage,
    paths: Annotated[list[Path], typer.Argument(exists=True, help="Files, and directories to search.")],
    site: SiteFile = None,
    model: StoredModel = None,
) -> None:
    """Store the messages in files as if they had been sent. Importing them again changes nothing."""
    from cholewise_services.cli.bootstrap import get_cli_actor
    from cholewise_services.hl7.er7 import split_stream

    files = [file for path in paths for file in _list_files(path)]
    sources: deque[tuple[Path, int]] = deque()

    def read_messages() -> Iterator[bytes]:
        for file in files:
            with file.open("rb") as stream:
                for number, raw in enumerate(split_stream(stream), 1):
                    sources.append((file, number))
                    yield raw

    counts, bytes_done = Counter[str](), 0
    with (
        storage.open_service(create=True, site_file=site, model=model) as service,
        show_progress("Importing", sum(file.stat().st_size for file in files)) as set_progress,
    ):
        for size, result in service.intake.import_messages(read_messages(), get_cli_actor().name):
            file, number = sources.popleft()
            if result not in ("stored", "resent"):
                typer.echo(sanitize_text(f"{file}, message {number}: {result}"), err=True)
                result = "rejected"
            counts[result] += 1
            set_progress(bytes_done := bytes_done + size)
    print(f"{counts['stored']:,} stored, {counts['resent']:,} already there, {counts['rejected']:,} rejected.")
    if counts["rejected"]:
        raise typer.Exit(1)


def _list_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
    return sorted(filter(Path.is_file, visible))


@app.command("fate", rich_help_panel=FEED)
def list_processing_results(
    storage: Storage,
    control_id: Annotated[str | None, typer.Argument(help="MSH-10.")] = None,
    visit: Annotated[str | None, typer.Option(help="A visit or account number.")] = None,
    mrn: Annotated[str | None, typer.Option(help="A medical record number, current or merged.")] = None,
    sender: Annotated[str | None, typer.Option(help="APPLICATION@FACILITY, or either part.")] = None,
    code: Annotated[str | None, typer.Option(help="A code in OBX, OBR, DG1, PR1, PV2 or TXA.")] = None,
    since: _Time = None,
    until: _Time = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """Find messages, and show what became of each."""
    from cholewise_services.usecases.feed import message_search

    filters: dict[str, Any] = {"control_id": control_id, "visit": visit, "mrn": mrn, "sender": sender, "code": code}
    filters |= {"since": since, "until": until}
    if not any(filters.values()):
        raise CholewiseError("Give a control id, or --visit, --mrn, --sender, --code, --since or --until.")
    page = storage.run_use_case(message_search.list_processing_results, **filters, limit=limit)
    if as_json:
        return print_json(page)
    rows = [
        (f.id, format_short_time(f.received_at), f.sender, f.control_id, f.kind, "\n".join(f.format_summary()))
        for f in page.items
    ]
    return print_table(("Id", "Received", "Sender", "Control id", "Type", "Fate"), rows, "No such message is stored.")


@app.command("problems", rich_help_panel=FEED)
def list_problems(storage: Storage, limit: Limit = 50, as_json: Json = False) -> None:
    """List unusable values, rejected frames, held results and parked encounters."""
    from cholewise_services.cli.bootstrap import get_cli_actor
    from cholewise_services.usecases.feed import problem_updates, problems

    with storage.open_service() as service:
        service.intake.filer.file_backlog()
        problem_updates.update_queue(service)
        items = problems.list_open_problems(service, get_cli_actor(), limit=limit).items
        quarantined = problems.list_quarantined_observations(service, get_cli_actor(), limit=limit).items
        dead_lettered = problems.list_dead_lettered_encounters(service, get_cli_actor())
    if as_json:
        return print_json({"problems": items, "held": quarantined, "parked": dead_lettered})
    rows: list[tuple[Any, ...]] = [
        (format_short_time(p.at), p.sender, p.control_id, p.code, p.text + (f" (from {p.peer})" if p.peer else ""))
        for p in items
    ]
    for held in quarantined:
        mismatches = (f"{item.field}: sent {item.sent}, registered {item.registered}" for item in held.mismatches)
        text = "\n".join([f"MRN {held.mrn}: {held.why}", *mismatches])
        rows.append((format_short_time(held.at), held.sender, held.control_id, "held", text))
    rows.sort(key=lambda row: row[0], reverse=True)
    rows[:0] = [("", "", "", "parked", f"Encounter {p.encounter_id}: {p.why}") for p in dead_lettered]
    return print_table(("When", "Sender", "Control id", "Kind", "Problem"), rows, "Nothing needs attention.")


@app.command("unmapped", rich_help_panel=FEED)
def list_unmapped_codes(storage: Storage, limit: Limit = 50, as_json: Json = False) -> None:
    """List the codes that nothing maps, the most frequent first."""
    from cholewise_services.usecases.feed import hl7_messages

    codes = storage.run_use_case(hl7_messages.list_unmapped_codes, limit)
    if as_json:
        return print_json({"items": codes})
    rows = [(f"{c.count:,}", c.sender, c.system, c.code, c.name, format_short_time(c.last_at)) for c in codes]
    headings = "Count", "Sender", "System", "Code", "Name", "Last seen"
    return print_table(headings, rows, "Every code is mapped or ignored.")


@app.command("replay", rich_help_panel=FEED)
def replay_messages(
    storage: Storage,
    message: Annotated[int | None, typer.Option(min=1, max=2**53, help="Only the message with this id.")] = None,
    site: SiteFile = None,
) -> None:
    """Map the stored messages again, after a fix to the site file. History is added to, never rewritten."""
    from cholewise_services.cli.bootstrap import get_cli_actor
    from cholewise_services.usecases.feed import replays, site_mappings, status

    is_typed = site != Path(os.environ.get("CHOLEWISE_SITE", ""))  # only then is an earlier version surely meant
    with (
        storage.open_service(site_file=None if is_typed else site) as service,
        show_progress("Replaying", 1 if message else status.read_status(service.database).messages) as set_progress,
    ):
        service.intake.filer.file_backlog()
        if site and is_typed:
            site_mappings.activate_file(service, get_cli_actor(), site)
        counts = replays.replay_messages(service, get_cli_actor(), message, set_progress)
    changes = f"{counts.added:,} observations added, {counts.withdrawn:,} withdrawn"
    print(f"Replayed {counts.messages:,} messages: {changes}.")
    origin = f"It is from {site}." if site and is_typed else counts.site_file
    print(sanitize_text(f"The active site file is version {counts.site_sha256[:12]}. {origin}"))


@app.command("site", rich_help_panel=FEED)
def show_site_file(storage: Storage) -> None:
    """Print the active site file, with the entries that were added in the console."""
    from cholewise_services.usecases.feed import site_mappings

    typer.echo(storage.run_use_case(site_mappings.get_active_site).text.encode(), nl=False)


@app.command("status", rich_help_panel=RUN)
def show_status(storage: Storage, as_json: Json = False) -> None:
    """Show the backlog, the active configuration and the traffic by sender."""
    from cholewise_services.usecases.feed.status import read_status

    with storage.open_service() as service:
        status = read_status(service.database)
    if as_json:
        return print_json(status)
    print(sanitize_text(f"Model {status.model.name} version {status.model.version}, in {status.mode} mode."))
    backlog = f"{status.pending - status.unfiled:,} encounters awaiting advice, {status.parked:,} parked"
    backlog += f"; {status.unfiled:,} messages unfiled" if status.unfiled else ""
    print(f"{status.messages:,} messages stored; {backlog}.")
    print(f"Site file version {(status.site_sha256 or '')[:12]}.")
    rows = [
        (s.sender, f"{s.messages:,}", format_short_time(s.last_at), s.format_silence() + " (silent)" * s.silent)
        for s in status.senders
    ]
    return print_table(("Sender", "Messages", "Last heard", "Quiet for"), rows, "No sender has been heard.")

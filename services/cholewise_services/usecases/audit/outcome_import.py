"""Import outcomes from a table: validate every row, then store them in short transactions."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import batched
from operator import or_
from typing import Any, get_args

import msgspec
from msgspec import Struct

from cholewise_model.catalog import DISEASES
from cholewise_model.errors import InvalidFileError
from cholewise_model.tabular import cells, tables
from cholewise_model.tabular.tables import Column
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.fieldtest.outcomes import decode_outcome, get_stated_items, list_outranked_items
from cholewise_services.fieldtest.vocabulary import Outcome, OutcomeSource
from cholewise_services.ingest import mrn_groups
from cholewise_services.ingest.encounter_state import decode_state
from cholewise_services.terminology.site_file import Site
from cholewise_services.usecases.audit.outcomes import append_outcome
from cholewise_services.usecases.service import Service
from cholewise_store.database import StoreUnavailableError
from cholewise_store.repositories import outcomes
from cholewise_store.repositories.outcomes import EncounterIdentifiers
from cholewise_store.transaction import Snapshot, Transaction

MAX_BYTES, MAX_ROWS = 16 * 2**20, 100_000
BATCH_ROW_COUNT = 500  # per transaction, which holds up acknowledgements
PAUSE_SECONDS = 0.015  # between transactions, since another process polls for the SQLite write lock
MAX_REPORTED_ERRORS = 20
_FLAGS = (*DISEASES, "complications", "recurrence")
_SOURCES = {name: name for name in get_args(OutcomeSource)} | {
    **dict.fromkeys(("histology", "histopathology"), "pathology"),
    **dict.fromkeys(("chart_review", "chart-review"), "review"),
    **dict.fromkeys(("billing", "billing-code"), "billing_code"),
}
_SPREADSHEET_MARKS = re.compile(r"^'|(?<=\d)\.0$")  # a text prefix, and the decimals of a column of floats
_FORMATTED_NUMBER = re.compile(r"\d{1,3}(?:[,.\s]\d{3})+|\d(?:[.,]\d+)?[eE]\+\d+")  # grouped, or with an exponent
_COLUMNS = (
    Column("visit", ("visit number", "visit no", "visit id")),
    Column("account", ("account number", "account no"), ignored=True),  # `amount` is not a misspelling of it
    Column("mrn", ("medical record number", "patient id"), required=True),
    Column("authority", ("assigning authority", "site")),
    Column("source", ("outcome source",)),
    *(Column(name, (disease.label, *disease.aliases)) for name, disease in DISEASES.items()),
    Column("complications", ("complication",)),
    Column("recurrence"),
    Column("note", ("notes", "comment", "comments")),
)


class Imported(Struct, frozen=True):
    recorded: int
    already_recorded: int
    amended_since: list[int]  # recorded rows that were withdrawn, or that a later entry from their source supersedes
    without_outcome: int
    unused_columns: list[str]
    skipped_rows: list[int]  # not records: totals, comments, footers and repeated headers
    outranked_rows: list[int]  # recorded, but a stronger source contradicts them


class _OutcomeRow(Struct, frozen=True, gc=False):
    number: int
    visit: str | None
    account: str | None
    mrn: str
    authority: str | None
    outcome: Outcome


class _Candidate(Struct, frozen=True, gc=False):
    encounter: EncounterIdentifiers
    numbers: list[str]  # of its visits and accounts
    has_visit_number: bool


RowErrors = list[tuple[int, str]]
_Entries = defaultdict[int, list[Outcome]]  # by encounter id


@require_roles("auditor")
def import_outcomes(service: Service, actor: Actor, content: bytes, source: OutcomeSource | None = None) -> Imported:
    """Store the outcomes in `content`, or none if a row is invalid. `source` is the default for rows without one."""
    if len(content) > MAX_BYTES:
        raise InvalidFileError(f"Nothing was imported: the table is over {MAX_BYTES // 2**20} MB; split it.")
    errors: RowErrors = []
    try:
        table = tables.read_table(content, _COLUMNS, MAX_ROWS)
        rows = list(_parse_rows(table, source, errors))
    except InvalidFileError as error:
        raise InvalidFileError(f"Nothing was imported: {error}.") from None
    with service.database.read() as snapshot:
        matched = list(_match_encounters(snapshot, service.intake.site, rows, errors))
    errors += _find_contradictions(matched)
    if errors:
        listed = [f"row {number}: {text}" for number, text in sorted(errors)[:MAX_REPORTED_ERRORS]]
        more = [f"and {len(errors) - MAX_REPORTED_ERRORS:,} more"] if len(errors) > MAX_REPORTED_ERRORS else []
        raise InvalidFileError("\n".join(["Nothing was imported.", *listed, *more]))
    recorded, amended = _store_in_batches(service, actor, matched)
    outranked = service.read(_list_outranked_rows, matched)
    counts = recorded, len(rows) - recorded, amended, len(table.rows) - len(rows)
    return Imported(*counts, table.unused, table.skipped, outranked)


def _parse_rows(table: tables.Table, source: OutcomeSource | None, errors: RowErrors) -> Iterator[_OutcomeRow]:
    table_columns = table.columns
    if table_columns.keys().isdisjoint(("visit", "account")):
        raise InvalidFileError("the header has no 'visit' column; add it")
    if table_columns.keys().isdisjoint(_FLAGS):
        raise InvalidFileError(f"no column holds an outcome; name columns from: {', '.join(_FLAGS)}")
    if "source" not in table_columns and not source:
        raise InvalidFileError("the table has no source column; add one, or give the source of all its rows (--source)")
    columns: dict[str, Sequence[Any]] = {
        name: cells.parse_flags(column)
        if name in _FLAGS
        else cells.parse_choices(column, _SOURCES, "pathology, review or billing_code")
        if name == "source"
        else cells.parse_texts(column)
        for name, column in table_columns.items()
    }
    for number, values in zip(table.rows, zip(*columns.values(), strict=True), strict=True):
        row = {name: value for name, value in zip(columns, values, strict=True) if value is not None}
        if row.keys().isdisjoint(_FLAGS):
            continue
        row = {"source": source, **row}
        present = {"visit": row.get("account"), **row}
        if missing := [name for name in ("visit", "mrn", "source") if not present.get(name)]:
            errors.append((number, f"there is an outcome but no {' or '.join(missing)}"))
            continue
        identifiers = row.pop("visit", None), row.pop("account", None), row.pop("mrn"), row.pop("authority", None)
        row["diagnoses"] = {name: "present" if row.pop(name) else "absent" for name in DISEASES if name in row}
        try:
            yield _OutcomeRow(number, *identifiers, msgspec.convert(row, Outcome))
        except msgspec.ValidationError:
            errors.append((number, "the note is over 2,000 characters, or is not text"))


def _match_encounters(
    snapshot: Snapshot, site: Site, rows: list[_OutcomeRow], errors: RowErrors
) -> Iterator[tuple[int, _OutcomeRow]]:
    """Yield each row with its encounter id.

    Visit and MRN must both match, so that a typo cannot reach another patient.
    """
    mrns = {mrn for row in rows for mrn in (row.mrn, _SPREADSHEET_MARKS.sub("", row.mrn)) if mrn.isprintable()}
    stored = outcomes.list_encounter_identifiers(snapshot, list(mrns))
    stored += outcomes.list_encounter_identifiers(snapshot, list(_find_other_paddings(snapshot, mrns, stored) - mrns))
    by_mrn: defaultdict[str, list[_Candidate]] = defaultdict(list)
    for encounter in stored:
        state = decode_state(encounter.profile)
        has_visit_number = any(visit.visit for visit in state.list_visits())
        by_mrn[_strip_number(encounter.mrn)].append(_Candidate(encounter, state.list_numbers(), has_visit_number))
    for row in rows:
        requested = row.authority and site.resolve_authority(row.authority)
        candidates = [item for item in by_mrn[_strip_number(row.mrn)] if requested in (None, item.encounter.authority)]
        matches = _select_matches(row, candidates)
        if len(matches) == 1:
            yield next(iter(matches)), row
            continue
        numbers = {"visit": row.visit, "account": row.account, "MRN": row.mrn}
        identifiers = " and ".join(f"{name} {number[:60]!r}" for name, number in numbers.items() if number)
        identifiers += f" at {requested[:60]!r}" if requested else ""
        if not matches:
            is_formatted = any(_FORMATTED_NUMBER.fullmatch(number) for number in numbers.values() if number)
            fix = "a spreadsheet has formatted a number, so save its column as text" if is_formatted else "check each"
            errors.append((row.number, f"no encounter has {identifiers}; {fix}"))
        else:
            fix = "give the authority" if len(set(matches.values())) > 1 else "give the visit number as registered"
            errors.append((row.number, f"{len(matches)} encounters have {identifiers}; {fix}"))


def _find_other_paddings(snapshot: Snapshot, mrns: set[str], stored: list[EncounterIdentifiers]) -> set[str]:
    """Return the MRNs in use that differ only in leading zeros from those of `mrns` that are not in `stored`."""
    unknown = {mrn for mrn in mrns - {encounter.mrn for encounter in stored} if mrn.isdecimal()}
    batches = batched(unknown, BATCH_ROW_COUNT, strict=False)
    return {mrn for batch in batches for mrn in mrn_groups.find_padding_variants(snapshot, set(batch))}


def _strip_number(number: str) -> str:
    """Return `number` without what a spreadsheet adds to it or removes from it."""
    return _SPREADSHEET_MARKS.sub("", number).lstrip("0")


def _select_matches(row: _OutcomeRow, candidates: list[_Candidate]) -> dict[int, str]:
    """Return the authority of each encounter that has the numbers of `row`, by id. Exact matches take precedence."""

    def find_matches(number: str | None) -> list[_Candidate]:
        if not number:
            return []
        exact = [item for item in candidates if item.encounter.mrn == row.mrn and number in item.numbers]
        return exact or [item for item in candidates if _strip_number(number) in map(_strip_number, item.numbers)]

    by_visit, by_account = find_matches(row.visit), find_matches(row.account)
    if not by_visit:  # an account may span visits, so it cannot stand in for a visit number that is wrong
        matches = [item for item in by_account if not (row.visit and item.has_visit_number)]
    else:  # the feed may never have sent the account
        account_ids = {item.encounter.encounter_id for item in by_account}
        matches = [item for item in by_visit if not account_ids or item.encounter.encounter_id in account_ids]
    return {item.encounter.encounter_id: item.encounter.authority for item in matches}


def _find_contradictions(matched: list[tuple[int, _OutcomeRow]]) -> Iterator[tuple[int, str]]:
    """Yield an error for each row that contradicts an earlier row, since row order does not identify an amendment."""
    first_values: dict[tuple[int, str, str], tuple[object, int]] = {}
    for encounter_id, row in matched:
        for name, value in get_stated_items(row.outcome).items():
            first_value, number = first_values.setdefault((encounter_id, row.outcome.source, name), (value, row.number))
            if first_value != value:
                yield row.number, f"{name} contradicts row {number}, of the same encounter and source; keep one"


def _store_in_batches(service: Service, actor: Actor, matched: list[tuple[int, _OutcomeRow]]) -> tuple[int, list[int]]:
    """Call `_store_outcomes` for each batch. It skips stored rows, so a second import resumes an interrupted one."""
    recorded, amended, done_count = 0, [], 0
    try:
        while batch := matched[done_count : done_count + BATCH_ROW_COUNT]:
            time.sleep(PAUSE_SECONDS if done_count else 0)
            new_count, amended_rows = service.writer.write(partial(_store_outcomes, actor=actor, matched=batch))
            recorded, done_count = recorded + new_count, done_count + len(batch)
            amended += amended_rows
        service.record_audit_event(
            actor.name, "outcomes.imported", detail=f"{recorded} of {len(matched)} rows were new"
        )
    except StoreUnavailableError as error:
        progress = f"The import stopped after {done_count:,} of {len(matched):,} rows"
        raise StoreUnavailableError(f"{progress}; import the same file again to finish. {error}") from None
    return recorded, amended


def _store_outcomes(
    transaction: Transaction, actor: Actor, matched: list[tuple[int, _OutcomeRow]]
) -> tuple[int, list[int]]:
    """Append the new outcomes. Return their count, and the numbers of rows that a later entry supersedes."""
    stored, withdrawn = _map_entries(transaction, matched)
    recorded, amended = 0, []
    for encounter_id, row in matched:
        entries = stored[encounter_id]
        if row.outcome not in entries and row.outcome in withdrawn[encounter_id]:
            amended.append(row.number)
            continue
        if row.outcome not in entries:
            append_outcome(transaction, actor, encounter_id, row.outcome)
            entries.append(row.outcome)
            recorded += 1
            continue
        # Importing an old file again must not undo what has been corrected since.
        items = [get_stated_items(entry) for entry in entries if entry.source == row.outcome.source]
        if not get_stated_items(row.outcome).items() <= reduce(or_, items).items():
            amended.append(row.number)
    return recorded, amended


def _map_entries(snapshot: Snapshot, matched: list[tuple[int, _OutcomeRow]]) -> tuple[_Entries, _Entries]:
    """Return the current and the withdrawn entries of the `matched` encounters."""
    current, withdrawn = _Entries(list), _Entries(list)
    for row in outcomes.list_all_entries(snapshot, list({encounter_id for encounter_id, _ in matched})):
        (withdrawn if row.withdrawal else current)[row.encounter_id].append(decode_outcome(row.body))
    return current, withdrawn


def _list_outranked_rows(snapshot: Snapshot, matched: list[tuple[int, _OutcomeRow]]) -> list[int]:
    current, _ = _map_entries(snapshot, matched)
    return [row.number for encounter_id, row in matched if list_outranked_items(row.outcome, current[encounter_id])]

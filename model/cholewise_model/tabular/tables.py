"""Locate the header and data rows of a CSV or xlsx table. `cells` parses the values."""

import csv
import difflib
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NoReturn

from msgspec import Struct

from cholewise_model.errors import InvalidFileError
from cholewise_model.tabular.non_data_rows import has_column_sum, is_non_data_row

MAX_BYTES = 128 * 2**20  # an export of 100,000 encounters takes about 90 MB
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_ROWS = 500_000
MAX_CELLS = 15_000_000
MAX_COLUMNS = 1_000
MAX_SHEETS = 100
MAX_LINE_LENGTH = 100_000
MAX_HEADER_ROW = 50  # rows
SEPARATORS = ",;\t|"

_BRACKETED = re.compile(r"([^(\[]*)[(\[](.*)[)\]]")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_UNCALCULATED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_FILLED_ROW_END = re.compile(rb"</(?:\w+:)?c>(?:\s*<(?:\w+:)?c [^<>]*/>)*\s*</(?:\w+:)?row>")
_TEXT_FORMULA = re.compile(r'="([^"]*)"')  # keeps Excel from dropping leading zeros
_ZERO_PADDED_FORMAT = re.compile(r"0{3,30}")

Row = list[str]


class _UnclosedQuoteError(InvalidFileError):
    pass


class Column(Struct, frozen=True):
    """A requested column. Names and units are matched ignoring case, spacing and punctuation."""

    name: str
    aliases: tuple[str, ...] = ()
    units: tuple[str, ...] = ()  # the spellings of its one unit
    required: bool = False
    ignored: bool = False  # a valid heading that the caller does not read, so similar headings are not misspellings

    def accepts_unit(self, unit: str) -> bool:
        return fold_text(unit) in map(fold_text, self.units)


class Cells(Struct, frozen=True):
    """The cell texts of one column, in row order."""

    column: Column
    texts: Sequence[str]
    rows: Sequence[int]  # numbered as a spreadsheet shows them

    def reject_cell(self, text: str, fix: str) -> NoReturn:
        raise InvalidFileError(f"row {self.rows[self.texts.index(text)]}, {self.column.name}: {text[:60]!r} {fix}")


class Table(Struct, frozen=True):
    columns: dict[str, Cells]  # the requested columns that the file has
    rows: list[int]
    unused: list[str]  # the file's other headings, which the caller must report
    skipped: list[int]  # the rows under the header that are neither empty nor records; also to be reported


def format_row_numbers(numbers: Sequence[int], limit: int = 20) -> str:
    more = f" and {len(numbers) - limit:,} more" if len(numbers) > limit else ""
    return ", ".join(map(str, numbers[:limit])) + more


def fold_text(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def read_table(content: bytes, columns: Sequence[Column], max_rows: int | None = None) -> Table:
    """Return the `columns` that `content` has. Callers need to read at most `MAX_BYTES + 1` bytes of a file."""
    if len(content) > MAX_BYTES:
        raise InvalidFileError(f"the table is over the limit of {MAX_BYTES // 2**20} MB; split it")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InvalidFileError("this is an old or password-protected Excel file; save it as plain xlsx or CSV")
    known = {fold_text(name): column for column in columns for name in (column.name, *column.aliases)}
    max_rows = max_rows or MAX_ROWS
    workbook = content.startswith(b"PK\x03\x04")
    candidates, unclosed = [], None
    for name, rows in _read_sheets(content, max_rows) if workbook else _split_by_each_separator(content):
        try:
            top = list(islice(rows, MAX_HEADER_ROW))
        except _UnclosedQuoteError as error:  # a wrong separator can cause this too
            unclosed = unclosed or error
            continue
        matches = [len({_parse_heading(cell)[0] for cell in row[:MAX_COLUMNS]} & known.keys()) for row in top]
        if any(matches):
            header_index = matches.index(max(matches))
            candidates.append((matches[header_index], name, header_index + 1, chain(top[header_index:], rows)))
    if not candidates:
        requested = ", ".join(column.name for column in columns)
        raise unclosed or InvalidFileError(
            f"no header in the first {MAX_HEADER_ROW} rows; name columns from: {requested}"
        )
    (best, name, first, rows), *others = sorted(candidates, key=lambda candidate: -candidate[0])
    if workbook and others and 2 * others[0][0] > best:
        raise InvalidFileError(f"sheets {name!r} and {others[0][1]!r} both look like the table; keep only one")
    return _build_table(rows, first, known, max_rows, ragged=workbook)


def _split_by_each_separator(content: bytes) -> Iterator[tuple[str, Iterator[Row]]]:
    """Return the CSV rows under each separator. The caller selects the separator that gives the best header."""
    from bs4.dammit import UnicodeDammit  # slow to import, and most processes read no table

    # What Excel writes: a byte order mark decides, and otherwise the first of these encodings that is valid.
    decoded = UnicodeDammit(content or b" ", user_encodings=["utf-8", "cp1252"])
    if decoded.contains_replacement_characters or not (decoded.original_encoding or "").startswith(("utf", "cp1252")):
        raise InvalidFileError("the file is not xlsx, or text in one encoding; save it as CSV (UTF-8) or xlsx")
    text = decoded.unicode_markup or ""
    return ((separator, _read_csv_rows(text, separator)) for separator in SEPARATORS)


def _read_csv_rows(text: str, separator: str) -> Iterator[Row]:
    quote_count = 0  # in the record being read

    def read_lines() -> Iterator[str]:
        nonlocal quote_count
        for line in _LINE.finditer(text):
            if line.end() - line.start() > MAX_LINE_LENGTH:
                raise InvalidFileError(f"a line is over the limit of {MAX_LINE_LENGTH:,} characters")
            quote_count += line[0].count('"')
            yield line[0]

    reader = csv.reader(read_lines(), delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for row in reader:
            if reader.line_num > start and quote_count % 2:
                raise csv.Error  # an unmatched quotation mark has consumed the following rows
            yield row
            start, quote_count = reader.line_num + 1, 0
    except csv.Error:
        raise _UnclosedQuoteError(f"line {start}: a quotation mark is never closed; remove or close it") from None


def _read_sheets(content: bytes, max_rows: int) -> Iterator[tuple[str, Iterator[Row]]]:
    import openpyxl  # slow to import, and most tables are CSV

    with _translate_workbook_errors():
        # zipfile never yields more than the size that an entry declares.
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InvalidFileError(f"the workbook unpacks to over {MAX_UNPACKED_BYTES // 2**20} MB; save it as CSV")
        is_calculated = True
        for xml in map(archive.read, archive.infolist()):
            # Counting rows in the XML is many times faster than parsing them. Titles and totals are not data rows.
            if next(islice(_FILLED_ROW_END.finditer(xml), max_rows + MAX_HEADER_ROW, None), None):
                raise InvalidFileError(f"a sheet is over the limit of {max_rows:,} rows; split it")
            # An uncalculated formula would be read as an empty cell. Reading its source text gets it rejected.
            is_calculated = is_calculated and not _UNCALCULATED.search(xml)
        sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=is_calculated).worksheets
    if len(sheets) > MAX_SHEETS:
        raise InvalidFileError(f"the workbook has over {MAX_SHEETS} sheets; keep only the table's")
    return ((sheet.title, _read_sheet_rows(sheet)) for sheet in sheets)


def _read_sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs declare too few rows, and the rest would be lost
    with _translate_workbook_errors():
        for row in sheet.iter_rows():
            yield ["" if cell.value is None else _format_cell(cell) for cell in row]


def _format_cell(cell: Any) -> str:
    """Return the value of `cell`, with the leading zeros that a format such as 0000000 displays."""
    if type(cell.value) is int and cell.has_style and _ZERO_PADDED_FORMAT.fullmatch(cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value)


@contextmanager
def _translate_workbook_errors() -> Iterator[None]:
    try:
        yield
    except InvalidFileError:
        raise
    except Exception:  # a damaged workbook fails in zip, XML or openpyxl, each with errors of its own
        raise InvalidFileError("the file is not a readable xlsx workbook; save it again as xlsx or CSV") from None


def _parse_heading(cell: str) -> tuple[str, str]:
    """Return the folded name of `cell`, and its bracketed unit if it has one."""
    cell = unicodedata.normalize("NFKC", cell[:200]).strip()
    bracketed = _BRACKETED.fullmatch(cell)
    return (fold_text(bracketed[1]), bracketed[2]) if bracketed else (fold_text(cell), "")


def _locate_columns(header: Row, number: int, known: dict[str, Column]) -> tuple[dict[Column, int], list[str]]:
    if len(header) > MAX_COLUMNS:
        raise InvalidFileError(f"the table is over the limit of {MAX_COLUMNS:,} columns")
    indices: dict[Column, int] = {}
    unused = []
    for index, cell in enumerate(header):
        name, unit = _parse_heading(cell)
        if (column := known.get(name)) is None:
            unused += [cell.strip()] if cell.strip() else []
        elif column in indices:
            raise InvalidFileError(f"row {number}: {header[indices[column]]!r} and {cell!r} are one column; keep one")
        elif unit and column.units and not column.accepts_unit(unit):
            raise InvalidFileError(f"row {number}: {cell!r} must be in {column.units[0]}; convert the column")
        else:
            indices[column] = index
    missing = {name: column for name, column in known.items() if column not in indices and not column.ignored}
    for cell in unused:
        name = _parse_heading(cell)[0]
        swapped = [other for other in missing if sorted(other) == sorted(name)]
        for intended in swapped or difflib.get_close_matches(name, missing, 1, 0.8):
            raise InvalidFileError(
                f"row {number}: column {cell!r} is not known. If it is {missing[intended].name!r}, name it so; "
                "if not, remove it or give it a less similar name"
            )
    for column in missing.values():
        if column.required:
            raise InvalidFileError(f"row {number}: the header has no {column.name!r} column; add it")
    return indices, unused


def _build_table(rows: Iterator[Row], first: int, known: dict[str, Column], max_rows: int, *, ragged: bool) -> Table:
    header = next(rows)
    while not header[-1].strip():
        header = header[:-1]
    indices, unused = _locate_columns(header, first, known)
    width, requested = len(header), list(indices.values())
    texts: list[list[str]] = [[] for _ in indices]
    required = [index for column, index in indices.items() if column.required]
    numbers, skipped, is_last_named_sum = list[int](), list[int](), False
    interned: dict[str, str] = {}  # cell texts repeat, so store each once
    unnamed = {index for index, cell in enumerate(header) if not cell.strip()}
    unheaded_indices: set[int] = set()  # columns with data but no heading
    cell_count = 0
    for number, row in enumerate(rows, first + 1):
        cell_count += max(len(row), width if row else 10)
        if cell_count > MAX_CELLS:
            raise InvalidFileError(f"the table is over the limit of {MAX_CELLS:,} cells; split it")
        cells = [_TEXT_FORMULA.sub(r"\1", cell) if cell.startswith('="') else cell for cell in map(str.strip, row)]
        if not any(cells):
            continue
        padded = cells + [""] * (width - len(row))
        if row[:width] == header or is_non_data_row(padded if ragged else cells, width, requested, required):
            skipped.append(number)
            continue
        if any(cells[width:]) and not ragged:
            raise InvalidFileError(
                f"row {number} has {len(row)} cells and the header {width}; put quotation marks round any value "
                "that holds the separator, such as a decimal comma"
            )
        values = [padded[index] for index in requested]
        for index in chain(unnamed, range(width, len(row))):
            if padded[index]:
                unheaded_indices.add(index)
        if not any(values) or (not numbers and _is_unit_row(values, indices, number)):
            skipped.append(number)
            continue
        if len(row) < width and not ragged:
            raise InvalidFileError(
                f"row {number} has {len(row)} cells and the header {width}; leave unknown cells empty, not out"
            )
        if len(numbers) == max_rows:
            raise InvalidFileError(f"the table is over the limit of {max_rows:,} rows; split it")
        numbers.append(number)
        is_last_named_sum = next(filter(None, cells)).casefold() == "sum" and not any(padded[i] for i in required)
        for column_texts, value in zip(texts, values, strict=True):
            column_texts.append(interned.setdefault(value, value))
    if is_last_named_sum and has_column_sum(texts):  # Sum is also a surname
        skipped.append(numbers.pop())
        texts = [column_texts[:-1] for column_texts in texts]
    if not numbers:
        raise InvalidFileError(f"there are no rows under the header in row {first}")
    columns = {column.name: Cells(column, text, numbers) for column, text in zip(indices, texts, strict=True)}
    unused += [f"column {index + 1} (no heading)" for index in sorted(unheaded_indices)]
    return Table(columns, numbers, unused, sorted(skipped))


def _is_unit_row(values: Row, columns: Iterable[Column], number: int) -> bool:
    """Return whether `values`, the first row under the header, are units. Raise if one is the wrong unit."""
    filled = [(column, value) for column, value in zip(columns, values, strict=True) if value]
    pairs = [(column, value) for column, value in filled if column.units and fold_text(value)]
    if not pairs:
        return all(column.units for column, _ in filled)  # dashes where the units would be
    if not any(column.accepts_unit(value) for column, value in pairs):
        return False
    for column, value in pairs:
        if not column.accepts_unit(value):
            raise InvalidFileError(f"row {number}, {column.name}: {value!r} must be {column.units[0]}; convert it")
    return True

import csv
import io
import zipfile
from datetime import date

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cholewise_model import catalog
from cholewise_model.errors import InvalidFileError
from cholewise_model.inference.network import load_network
from cholewise_model.tabular import cells, tables
from cholewise_model.tabular.case_table import read_cases
from cholewise_model.tabular.tables import Cells, Column, read_table

NETWORK = load_network()
CLEAN = """date,site,sex,temperature,wbc,us_murphy,cholecystitis
2026-03-25,Süd,female,38.6,12.6,present,present
2026-04-02,Süd,male,,7,absent,
"""
ROWS = list(csv.reader(io.StringIO(CLEAN)))
EXPECTED = (
    {
        "sex": ["female", "male"],
        "temperature": [38.6, None],
        "wbc": [12.6, 7.0],
        "us_murphy": ["present", "absent"],
        "cholecystitis": ["present", None],
    },
    [date(2026, 3, 25), date(2026, 4, 2)],
    ["Süd", "Süd"],
)


def parse_table(content, **options):
    return read_cases(content.encode() if isinstance(content, str) else content, NETWORK, **options)


def build_workbook(*sheets):
    workbook = openpyxl.Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def build_cells(*texts):
    return Cells(Column("c"), texts, range(2, 2 + len(texts)))


FILE_VARIANTS = {
    "clean": CLEAN,
    "german excel": ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ",")).replace("\n", "\r\n").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "pipes and old line ends": CLEAN.replace(",", " | ").replace("\n", "\r"),
    "title, gaps and total": "Audit, by site\n\n" + CLEAN.replace("\n", "\n,,,,,,\n") + "Total,,,38.6,19.6,,\n",
    "comment and repeated header": CLEAN + "# exported on Monday\n" + CLEAN.splitlines()[0],
    "headings": CLEAN.replace("sex,temperature,wbc,us_murphy", " Gender,Temp (°C),White count [10^9/L],US Murphy"),
    "units row": CLEAN.replace("\n", "\n,,,°C,K/uL,,\n", 1),
    "dashes for units": CLEAN.replace("\n", "\n,,,-,-,,\n", 1),
    "spellings": CLEAN.replace("present,present", "Y,TRUE").replace("absent,", "0,n/a").replace("female", "F"),
    "units in cells": CLEAN.replace("38.6", "38.6 °C").replace("Süd,male", "SÜD,male"),
    "workbook": build_workbook(
        [["Notes"]],
        [["Audit"], [], ROWS[0], [date(2026, 3, 25), "Süd", "female", 38.6, 12.6, True, 1], ROWS[2][:-1]],
    ),
}


@pytest.mark.parametrize("form", FILE_VARIANTS)
def test_file_variants_parse_to_the_same_table(form):
    table = parse_table(FILE_VARIANTS[form])
    assert (table.values, table.dates, table.sites) == EXPECTED
    assert table.unused == []


@pytest.mark.parametrize(
    "pair",
    [
        ("25/03/2026", "02/04/2026"),
        ("3/25/26", "4/2/26 2:30 PM"),
        ("25.03.2026", "2.4.2026 14:30"),
        ("25-Mar-26", "April 2nd, 2026"),
        ("2026/03/25", "2026-04-02T23:30:00-05:00"),
        ("20260325", "202604021430"),
        ("46106", "46114.6"),
    ],
)
def test_date_order_is_inferred_from_the_column(pair):
    assert cells.parse_dates(build_cells(*pair)) == EXPECTED[1]


def test_ambiguous_date_uses_the_given_order_or_is_skipped():
    assert parse_table("age,date\n41,01/02/2026", date_order="month-first").dates == [date(2026, 1, 2)]
    assert parse_table("age,date\n41,01/02/2026", date_order="unread").values == {"age": [41]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_accented_text_is_decoded_from_each_encoding(encoding):
    assert parse_table(("age,site\n" + "41,xéüéßb\n" * 50).encode(encoding)).sites[0] == "xéüéßb"


def test_dash_is_absent_with_plus_and_unknown_with_no():
    assert parse_table("hida,vomiting\n-,-\n+,no\n").values == {
        "hida": ["absent", "present"],
        "vomiting": [None, "absent"],
    }


INVALID_TABLES = {
    "row 1: column 'vomitting' is not known. If it is 'vomiting'": "age,vomitting\n41,yes",
    "If it is 'wbc'": "age,wcb\n41,12",
    "'sex' and 'Gender' are one column": "sex,Gender\nf,m",
    "must be in years": "Age (months)\n14",
    "row 2, temperature: '°F' must be °C": "age,temperature\nyears,°F\n41,99",
    "row 3, temperature: '101.3' cannot be used": "temperature\n37\n101.3",
    "row 2, age: '8 months' is not understood": "age\n8 months",
    "row 2, wbc: '12,600' could be decimals or thousands": "age;wbc\n41;12,600",
    "row 2, sex: '1' is not understood; write male or female": "sex\n1",
    "cholecystitis: 'probable' is not understood": "cholecystitis\nprobable",
    "row 3, vomiting: '-' could mean absent or unknown": "vomiting\nyes\n-",
    "row 2, date: '01/02/2026' could be day-first or month-first": "age,date\n41,01/02/2026",
    "other way round": "age,date\n41,13/02/2026\n41,02/13/2026",
    "is not a date": "age,date\n41,2026-02-30",
    "row 2 has 3 cells and the header 2": "temperature,wbc\n38,6,12",
    "row 2 has 2 cells and the header 3": "age,temperature,wbc\n41,38",
    "line 2: a quotation mark is never closed": 'age,notes\n41,"tender\n52,\n63,\n',
    "no header": "",
    "no rows under the header": "age,sex\n",
    "both look like the table": build_workbook(ROWS, ROWS),
    "row 2, age: '=40.1' is not understood": build_workbook([["age", "sex"], ["=40+1", "f"]]),
    "not a readable xlsx": build_workbook(ROWS)[:500],
    "old or password-protected": b"\xd0\xcf\x11\xe0" + bytes(100),
    "a line is over the limit": "age," * 30_000,
}


@pytest.mark.parametrize("message", INVALID_TABLES)
def test_invalid_table_error_names_the_cause(message):
    with pytest.raises(InvalidFileError, match=message):
        parse_table(INVALID_TABLES[message])


def test_every_column_that_is_not_read_is_listed():
    assert parse_table("Case,,age,murphy_sign\n# 1,x,41,yes\n").unused == [
        "Case",
        "column 2 (no heading)",
        "murphy_sign",
    ]


def test_custom_columns_are_parsed_and_identifiers_remain_text():
    columns = [Column("visit", ("visit number",), required=True), Column("source")]
    assert cells.parse_texts(read_table(b"Visit Number\n007\n", columns).columns["visit"]) == ["007"]
    with pytest.raises(InvalidFileError, match="no 'visit' column"):
        read_table(b"source\nreview\n", columns)


def test_workbook_over_the_unpacked_size_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(tables, "MAX_UNPACKED_BYTES", 2**20)
    with zipfile.ZipFile(packed := io.BytesIO(build_workbook(ROWS)), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2**21))
    with pytest.raises(InvalidFileError, match="unpacks to over 1 MB"):
        parse_table(packed.getvalue())


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_CELLS", "MAX_COLUMNS"])
def test_table_over_a_limit_is_rejected(limit, monkeypatch):
    monkeypatch.setattr(tables, limit, 1)
    with pytest.raises(InvalidFileError, match="over the limit"):
        parse_table(CLEAN)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(0, len(CLEAN)), st.integers(0, 8), st.text(',;"\n\r\0-./:01e٣²Süd ', max_size=6))
def test_corrupted_table_is_parsed_completely_or_rejected(position, cut, inserted):
    try:
        table = parse_table(CLEAN[:position] + inserted + CLEAN[position + cut :])
    except InvalidFileError:
        return
    assert table.encode_states(NETWORK).shape == (len(table.rows), len(NETWORK.nodes))


def test_every_catalog_label_and_alias_is_a_valid_heading():
    entries = {**catalog.FINDINGS, **catalog.DISEASES}
    for name, node in NETWORK.nodes.items():
        for heading in (entries[name].label, *entries[name].aliases):
            assert parse_table(f"{heading}\n{node.states[0]}\n").values == {name: [node.states[0]]}


def test_heading_similar_to_a_finding_outside_the_network_is_only_listed_as_unused():
    assert parse_table("age,pregnancy\n41,no\n").unused == ["pregnancy"]


def test_workbook_over_the_row_limit_is_rejected_before_it_is_parsed(monkeypatch):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for row in [["visit"], *([number] for number in range(100))]:
        workbook.active.append(row)
    for number in range(1, 400):  # formatted cells with no value, beside and below the data
        workbook.active.cell(number, 2).number_format = "0.0"
    workbook.save(content)
    assert len(read_table(content.getvalue(), [Column("visit")], max_rows=100).rows) == 100
    monkeypatch.delattr(openpyxl, "load_workbook")
    with pytest.raises(InvalidFileError, match="over the limit of 10 rows"):
        read_table(content.getvalue(), [Column("visit")], max_rows=10)


@pytest.mark.parametrize("text", ["≥4 mm", "µ", "½ × 3 cm", "—", "é"])
def test_valid_utf_8_is_never_read_as_another_encoding(text):
    assert parse_table(f"age,site\n41,{text} x\n").sites == [f"{text} x"]


def test_sum_is_a_total_only_if_it_adds_up():
    table = "name,age,vomiting\nSum,41,1\nLee,30,0\nSum,{},1\nPrinted on 2 March\n"
    assert parse_table(table.format(52)).values["age"] == [41, 30, 52]
    assert parse_table(table.format(71)).statements[1:] == ["Rows skipped, as they hold no case: 4, 5."]


def test_thousands_separator_is_read_only_where_it_cannot_be_a_decimal_mark():
    assert cells.parse_numbers(build_cells("1\xa0200", "1,234.5", "1'200", "1.250")) == [1200, 1234.5, 1200, 1.25]
    assert cells.parse_numbers(build_cells("1.234,5", "7")) == [1234.5, 7]
    with pytest.raises(InvalidFileError, match="could be decimals or thousands"):
        cells.parse_numbers(build_cells("1.200", "35"))

"""Tests on third-party HL7 files, which are not part of the project."""

import csv

import pytest
from hl7apy.parser import parse_segment

from cholewise_services.hl7.er7 import Segment, split_frame
from cholewise_services.hl7.mapping.inspection import inspect_message
from cholewise_services.hl7.message import parse_message
from cholewise_services.terminology.site_file import Site
from tests.services.hl7.builders import PUBLIC

pytestmark = pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public HL7 files are not here")
SITE = Site("""
test_traffic: use
codes:
  - {code: tt-0002-07, means: wbc}
  - {code: tt-0005-09, means: temperature}
""")


def read_messages(path):
    return split_frame(path.read_bytes()).messages


def test_expected_values_are_mapped_and_similar_codes_are_ignored():
    with (PUBLIC / "expected.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for path in sorted(PUBLIC.glob("*/*")):
        file_rows = [row for row in rows if PUBLIC / row["file"] == path]
        inspections = [inspect_message(raw, SITE) for raw in read_messages(path)]
        assert all(inspection.readable for inspection in inspections), path
        expected = {
            row["kind"]: float(row["normalised"]) for row in file_rows if row["normalised"] != "must be ignored"
        }
        if path.name == "LAB-ORU-2.hl7":  # a count under the code for morphology
            assert "11156-7" in [code.code for code in inspections[0].unmapped]
            expected = {}
        assert {
            name: finding.value
            for inspection in inspections
            for name, finding in inspection.findings.items()
            if finding.value and name in ("wbc", "temperature")  # the quantities in expected.tsv
        } == expected, path


def test_parser_agrees_with_hl7apy_on_segments_that_hl7apy_round_trips():
    comparison_count, seen = 0, set()
    for path in sorted(PUBLIC.glob("*/*")):
        for line in (line for raw in read_messages(path)[:1] for line in parse_message(raw, SITE).lines[1:]):
            if line[:3] not in ("PID", "PV1", "OBR", "OBX", "MRG") or (path, line[:3]) in seen or "\\" in line:
                continue
            seen.add((path, line[:3]))
            try:
                reference = parse_segment(line, version="2.6")
            except Exception:
                continue
            if reference.to_er7() != line.rstrip("|"):
                continue
            segment, first_repetitions = Segment(line), {field.name: field for field in reversed(reference.children)}
            for name, field in first_repetitions.items():
                if not name:
                    continue
                number = int(name[4:])
                assert (
                    segment.get_raw(number).partition("~")[0] == field.to_er7() or segment.get_raw(number)[:1] == "~"
                ), (
                    path,
                    name,
                )
                for component in field.children if segment.get_raw(number)[:1] != "~" else ():
                    position = int(component.name.rpartition("_")[2]) if "_" in (component.name or "") else 1
                    if len(field.children) == 1 or "_" in (component.name or ""):
                        assert segment.get(number, position) == segment.decode_value(component.to_er7()), (
                            path,
                            name,
                            position,
                        )
                        comparison_count += 1
    assert comparison_count > 3000

"""The mapping derives from the catalog: every declared code and unit works, and so does an added finding."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cholewise_model
from cholewise_model import catalog
from cholewise_services.terminology.concepts import resolve_concept
from cholewise_services.terminology.site_file import Site
from tests.services.hl7.builders import DEFAULT_SITE, build_message, build_obr, build_obx, map_values

SYSTEM_IDS = {"loinc": "LN", "snomed": "SCT", "icd10": "I10", "icd10pcs": "I10P", "cpt": "C4", "mdc": "MDC"}
NEW_ENTRY = """
[creatine_kinase]
label = "Creatine kinase"
kind = "lab"
measure = { unit = "U/L", plausible = [0, 500000] }
units = { "U/L" = 1, "ukat/L" = 60 }
codes.loinc = "2157-6"
codes.common = "CK"
"""
SITE_FILE = "codes: [{code: '0456', means: creatine_kinase, unit: ukat/L}]\nunits: {E/L: U/L}"


@pytest.mark.parametrize("entry", catalog.CODED_ENTRIES, ids=lambda entry: entry.name)
def test_every_catalog_code_resolves_to_its_entry(entry):
    for system, codes in entry.codes.items():
        for code in codes:
            assert entry.name in resolve_concept([(code, SYSTEM_IDS.get(system, "L"))], "", DEFAULT_SITE).names, code


@pytest.mark.parametrize("name", [name for name, entry in catalog.QUANTITIES.items() if not entry.proxy_for])
def test_every_catalog_unit_converts_under_a_site_code(name):
    entry, site = catalog.QUANTITIES[name], Site(f"codes: [{{code: LOCAL, means: {name}}}]")
    expected = sum(entry.measure.plausible) / 2
    for unit, conversion in entry.units.items():
        obx = build_obx("LOCAL", f"{expected / conversion.scale - conversion.offset:.6f}", unit)
        assert map_values(build_message(build_obr(), obx), site=site)[name] == pytest.approx(expected), unit


def test_added_laboratory_finding_is_mapped_and_shares_a_unit_with_hcg(tmp_path):
    package = shutil.copytree(Path(cholewise_model.__file__).parent, tmp_path / "cholewise_model")
    with (package / "catalog/findings.toml").open("a", encoding="utf-8") as file:
        file.write(NEW_ENTRY)
    cases = [
        ("CHEM", "2157-6^CK^LN", "4,800", "U/L", "creatine_kinase = 4800 (final)"),
        ("CHEM", "2157-6^CK^LN", "<2", "ukat/L", "creatine_kinase = <120 (final)"),
        ("CHEM", "2157-6^CK^LN", "90", "Cel", "is not a unit of creatine_kinase"),
        ("CHEM", "CK", "90", "IU/L", "creatine_kinase = 90 (final)"),
        ("X^Pleural fluid", "CK", "90", "U/L", "ignored: not measured in blood"),
        ("CHEM", "0456", "3", "", "creatine_kinase = 180 (final)"),
        ("CHEM", "0456", "75", "E/L", "creatine_kinase = 75 (final)"),
        ("CHEM", "19080-1^hCG^LN", "1,250", "U/L", "pregnant = present (final)"),
    ]
    messages = [build_message(build_obr(panel), build_obx(*result)) for panel, *result, _ in cases]
    (tmp_path / "feed.hl7").write_bytes(b"".join(messages))
    (tmp_path / "site.yaml").write_text(SITE_FILE)

    command = [Path(sys.executable).with_name("cholewise"), "inspect", "--json", "--site", "site.yaml", "feed.hl7"]
    process = subprocess.run(command, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)

    outcomes = [json.loads(line)["lines"][0]["outcome"] for line in process.stdout.splitlines()]
    assert len(outcomes) == len(cases), process.stderr
    for outcome, (*_, expected) in zip(outcomes, cases, strict=True):
        assert outcome.endswith(expected)

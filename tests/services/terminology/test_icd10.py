"""The ICD-10 table and the catalog's codes agree with the libraries that publish the classification."""

import pytest

from cholewise_services.terminology.icd10 import find_icd10_names, is_other_diagnosis
from cholewise_services.terminology.vocabulary import CODES


@pytest.fixture(scope="module")
def build_icd10_module():
    from tools import build_icd10  # imported here, since it takes seconds

    return build_icd10


@pytest.fixture(scope="module")
def descriptions(build_icd10_module):
    return build_icd10_module.load_descriptions()


def test_table_is_current(build_icd10_module):
    assert build_icd10_module.OUTPUT_PATH.read_text("utf-8") == build_icd10_module.build_table()


def test_every_listed_code_exists_and_every_billable_code_is_recognized(build_icd10_module, descriptions):
    assert CODES["icd10"].keys() <= descriptions.keys()
    billable = (
        code
        for code in build_icd10_module.cm.get_all_codes(False)
        if code in descriptions and build_icd10_module.cm.is_leaf(code)
    )
    assert not [code for code in billable if not (find_icd10_names(code) or is_other_diagnosis(code))]


def test_obstetric_code_with_a_trimester_is_a_pregnancy_and_a_postpartum_code_is_not(descriptions):
    obstetric = {code: text for code, text in descriptions.items() if code.startswith("O")}
    pregnant = {code for code in obstetric if find_icd10_names(code) == ("pregnant",)}
    assert {code for code, text in obstetric.items() if "trimester" in text} <= pregnant
    assert pregnant.isdisjoint(code for code, text in obstetric.items() if text.endswith("complicating the puerperium"))


def test_gallstone_codes_give_the_diseases_in_their_descriptions(descriptions):
    for code in (code for code in descriptions if code.startswith("K80") and len(code) == 5):
        stated = descriptions[code].partition(" without")[0]
        names = find_icd10_names(code)
        is_acute = "acute" in stated or "unspecified" in stated
        assert ("cholecystitis" in names) == ("cholecystitis" in stated and is_acute), code
        assert ("cholangitis" in names) == ("cholangitis" in stated and is_acute), code
        assert ("choledocholithiasis" in names) == ("bile duct" in stated), code

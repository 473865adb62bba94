"""Messages that DSC and MSH-14 continue."""

import itertools

import pytest

from cholewise_services.usecases.feed import problems, replays
from tests.support.messages import Patient

REQUEST = "OBR|1||F1|24532-4^US abdomen RUQ^LN|||20260302100000"
FIRST_LINE = "OBX|1|TX|&GDT||The gallbladder wall is thickened.||||||F"
SECOND_LINE = "OBX|2|TX|&GDT||There are gallstones.||||||F"
WHOLE = {"us_thick_wall": "present", "us_gallstones": "present"}


def build_continuation(pointer, *segments, control_id="NEXT"):
    header = f"MSH|^~\\&|LAB|GENERAL|CHOLEWISE||20260302100000||ORU^R01|{control_id}|P|2.5.1||{pointer}"
    return "\r".join([header, *segments, ""]).encode()


def list_problem_codes(service):
    return [problem.code for problem in service.call(problems.list_open_problems).items]


def is_flagged(service, patient):
    return any(alert.code == "unread_result" for alert in service.get_recommendation(patient).warnings)


@pytest.mark.parametrize("layout", ["segments", "repeated header segments", "inside a field", "three fragments"])
def test_fragments_are_joined_in_any_order(service, layout):
    for arrival in itertools.permutations(range(3 if layout == "three fragments" else 2)):
        patient = Patient.create()
        pointer = patient.mrn
        first = ["OBX|2|TX|&GDT||There are gall", "ADD"] if layout == "inside a field" else []
        fragments = [patient.build_message("ORU^R01", REQUEST, FIRST_LINE, *first, f"DSC|{pointer}", sent="1000")]
        segments = {
            "segments": [[SECOND_LINE]],
            "repeated header segments": [[*fragments[0].decode().split("\r")[1:4], SECOND_LINE]],
            "inside a field": [["ADD|stones.||||||F"]],
            "three fragments": [["OBX|2|TX|&GDT||Normal liver.||||||F", f"DSC|{pointer}+"], [SECOND_LINE]],
        }[layout]
        fragments += [build_continuation(pointer + "+" * index, *lines) for index, lines in enumerate(segments)]
        service.send(patient.build_registration(), *(fragments[index] for index in arrival))
        assert service.get_evidence(patient) == WHOLE
        assert not is_flagged(service, patient)
    assert list_problem_codes(service) == []
    replayed = service.call(replays.replay_messages)
    assert (replayed.added, replayed.withdrawn) == (0, 0)


def test_half_a_report_is_flagged_until_its_own_continuation_arrives(each_service):
    service, patients = each_service, [Patient.create(), Patient.create()]
    first, second = (
        patient.build_message("ORU^R01", REQUEST, FIRST_LINE, "DSC|1", sent="1000") for patient in patients
    )
    service.send(*(patient.build_registration() for patient in patients))
    service.send(first, build_continuation("1", SECOND_LINE), second, together=True)
    assert [service.get_evidence(patient) for patient in patients] == [WHOLE, {}]
    assert is_flagged(service, patients[1])
    assert list_problem_codes(service) == ["missing_fragment"]
    service.send(build_continuation("1", "OBX|2|TX|&GDT||No gallstones.||||||F", control_id="LAST"))
    assert [service.get_evidence(patient) for patient in patients] == [WHOLE, WHOLE | {"us_gallstones": "absent"}]

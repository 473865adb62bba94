"""The analyst's problem queue, message search, site file pages and sender status."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from cholewise_model import yaml_io
from cholewise_model.clock import format_timestamp
from cholewise_services.terminology.site_edits import SiteEntry, add_entry
from cholewise_services.terminology.site_file import Site
from cholewise_services.usecases.feed import (
    hl7_messages,
    message_search,
    problem_updates,
    problems,
    replays,
    site_mappings,
    status,
)
from cholewise_store import schema
from tests.services.console.client import ConsoleClient, extract_text, get_hidden_field, select_rows
from tests.support.deployment import ROOT
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient, get_control_id

START = datetime(2026, 3, 3, tzinfo=UTC)
LOCAL_CODE = SiteEntry("code", "LK7", "wbc")


@pytest.fixture
def timed_service(tmp_path, migrated_database_url):
    """Yield a service whose clock moves only by `advance_clock`."""
    state = {"now": START}
    with open_in_process_service(
        tmp_path, migrated_database_url, clock=lambda: format_timestamp(state["now"])
    ) as service:
        service.advance_clock = lambda **duration: state.update(now=state["now"] + timedelta(**duration))
        yield service


def count_groups(service):
    return {group.code: group.count for group in service.call(problems.list_problem_groups)}


def build_local_result(patient):
    return patient.build_result("LK7^Local count^L", 14, "10*3/uL", at="0900")


def find_control_ids(service, **filters):
    return [result.control_id for result in service.call(message_search.list_processing_results, **filters).items]


def test_correction_clears_only_the_problem_that_it_corrects(each_service):
    service, patient = each_service, Patient.create()
    service.send(
        patient.build_registration(),
        patient.build_wbc("lots", order="A"),
        patient.build_wbc("many", at="0930", order="B"),
        patient.copy_with(born="19500101").build_temperature(39, order="C"),
        patient.copy_with(visit="").build_wbc(7, at="20250101090000", order="D"),
    )
    assert count_groups(service) == {"bad_value": 2, "held": 2}
    page = extract_text(ConsoleClient(service, "admin").get("/problems/3"))
    assert "Birth date: sent 1950-01-01 , registered 1984-06-12" in page

    service.send(patient.build_wbc(9, at="1100"), patient.build_temperature(37, at="1100"))
    assert count_groups(service) == {"bad_value": 2, "held": 2}
    service.send(
        patient.build_wbc(12, order="A", status="C", issued="1200"),
        patient.build_temperature(39, order="C", issued="1200"),
        patient.build_wbc(7, at="20250101090000", order="D"),
    )
    assert count_groups(service) == {"bad_value": 1}
    service.call(replays.replay_messages)
    assert ["many" in problem.text for problem in service.call(problems.list_open_problems).items] == [True]


@pytest.mark.parametrize("step_position_count", [1, 2, 7])
def test_periodic_update_clears_a_backlog_in_steps(each_service, monkeypatch, step_position_count):
    service, patient = each_service, Patient.create()
    service.send(
        patient.build_registration(),
        patient.build_wbc("lots", order="A"),
        patient.build_wbc("many", at="0930", order="B"),
        patient.copy_with(born="19500101").build_temperature(39, order="C"),
        patient.copy_with(born="19500101").build_temperature(40, at="0840", order="D"),
        patient.build_wbc(12, order="A", status="C", issued="1200"),
        patient.build_temperature(39, order="C", issued="1200"),
    )
    with monkeypatch.context() as patch:
        patch.setattr(problem_updates, "STEP_POSITION_COUNT", step_position_count)
        page = extract_text(ConsoleClient(service, "admin").get("/problems"))
        assert "this list is incomplete" in page
        assert count_groups(service) == {}
        problem_updates.update_queue(service.context)
        assert not problem_updates.has_backlog(service.context)
        assert count_groups(service) == {"bad_value": 1, "held": 1}
    assert "incomplete" not in extract_text(ConsoleClient(service, "admin").get("/problems"))


def test_rejected_frame_shows_its_origin_until_it_is_resent(each_service):
    service, message = each_service, Patient.create().build_wbc(12)
    asyncio.run(service.context.intake.receive_frame(message.replace(b"ORU^R01", b""), "test", "192.0.2.7"))
    service.context.intake.reject_frame(b"\x00\xff junk", "no header", "test", "192.0.2.8")
    unreadable, incomplete = service.call(problems.list_open_problems).items
    assert (unreadable.sender, incomplete.sender, incomplete.peer) == (None, "LAB@GENERAL", "192.0.2.7")
    service.send(message)
    assert service.call(problems.list_open_problems).items == [unreadable]
    assert "Sent from 192.0.2.8" in extract_text(ConsoleClient(service, "admin").get(f"/problems/{unreadable.id}"))


def test_dismissal_is_audited_once_spares_newer_problems_and_survives_a_replay(service):
    service.send(*(Patient.create().build_wbc("lots") for _ in range(3)))
    (group,) = service.call(problems.list_problem_groups)
    service.send(Patient.create().build_wbc("lots"))
    admin = ConsoleClient(service, "admin")
    for _ in range(2):
        assert admin.post(f"/problems/{group.latest.id}", reason="not_relevant", whole_group="true").status_code == 200
    service.call(replays.replay_messages)
    assert count_groups(service) == {"bad_value": 1}
    events = [row[1:] for row in select_rows(service, schema.audit, "action", "actor", "detail") if "dismiss" in row[0]]
    assert events == [("test admin", "3 up to problem 3 (bad_value): not_relevant")]


def test_unmatched_correction_is_listed_for_the_analyst(service):
    patient = Patient.create()
    correction = patient.build_wbc(6, at="0930", status="C", issued="1000")
    service.send(patient.build_registration(), patient.build_wbc(16), patient.build_wbc(15, at="0945"), correction)
    service.compute_pending_advice()
    assert "does not say which result it is for" in extract_text(ConsoleClient(service, "admin").get("/problems"))


def test_messages_are_found_by_mrn_time_sender_and_code(timed_service):
    service, patient, other = timed_service, Patient.create(), Patient.create()
    survivor = patient.copy_with(mrn="SURVIVOR")
    sent = [
        patient.build_registration(),
        patient.build_wbc(7, order="A"),
        build_local_result(patient.copy_with(visit="")),
        other.build_wbc(14),
        patient.build_wbc(8, order="A", status="C", issued="1000"),
        survivor.build_identity_change("A40", patient),
        survivor.build_discharge(),
    ]
    for message in sent:
        service.send(message)
        service.advance_clock(hours=1)
    for filters, indexes in [
        ({"mrn": patient.mrn}, [6, 5, 4, 2, 1, 0]),
        ({"mrn": "SURVIVOR"}, [6, 5, 4, 2, 1, 0]),
        ({"mrn": "nobody"}, []),
        ({"sender": "adt"}, [6, 5, 0]),
        ({"sender": "nobody"}, []),
        ({"code": "lk7"}, [2]),
        ({"code": "14"}, []),
        ({"code": "6690-2", "mrn": other.mrn}, [3]),
        ({"since": START + timedelta(hours=2), "until": START + timedelta(hours=3)}, [3, 2]),
    ]:
        assert find_control_ids(service, **filters) == [get_control_id(sent[index]) for index in indexes], filters

    found, cursor = [], None
    while not found or cursor:
        page = service.call(message_search.list_processing_results, code="6690-2", max_scanned=2, cursor=cursor)
        found, cursor = found + [result.control_id for result in page.items], page.next and int(page.next)
    assert found == [get_control_id(sent[index]) for index in (4, 3, 1)]

    results = ConsoleClient(service, "admin").post("/messages", mrn=patient.mrn, until="2026-03-03T06:00")
    assert (results.request.method, f"={patient.mrn}" in str(results.url)) == ("GET", False)
    assert all(text in extract_text(results) for text in ("discharge:", "unmapped: LK7", "(replaced by message"))
    service.call(replays.replay_messages)
    (code,) = service.call(hl7_messages.list_unmapped_codes)
    assert code.last_at == format_timestamp(START + timedelta(hours=2))


def test_sender_is_silent_relative_to_its_own_rate(timed_service):
    service, patient = timed_service, Patient.create()

    def list_silent_senders():
        return [sender.sender for sender in service.call(status.get_status).senders if sender.silent]

    for _ in range(3):
        service.send(patient.build_order(number="1"))
        service.advance_clock(days=1)
    for _ in range(12):
        service.send(patient.build_wbc(7))
        service.advance_clock(minutes=2)
    assert list_silent_senders() == []
    service.advance_clock(minutes=28)
    assert list_silent_senders() == ["LAB@GENERAL"]
    assert "LAB@GENERAL has been silent for 30 min" in extract_text(ConsoleClient(service, "admin").get("/feed"))
    service.advance_clock(days=5)
    assert list_silent_senders() == ["LAB@GENERAL", "CPOE@GENERAL"]


@pytest.mark.parametrize(
    ("fields", "expected_preview"),
    [
        ({"kind": "code", "sent": "LK7", "means": "wbc"}, "unmapped: LK7 wbc 14.0 (final)"),
        ({"kind": "unit", "sent": "tsd", "means": "10*3/uL"}, "wbc 14.0 (final)"),
        ({"kind": "authority", "sent": "LAB", "means": "GENERAL"}, "of GENERAL"),
    ],
)
def test_entry_is_previewed_saved_and_replayed_once(service, fields, expected_preview):
    patient = Patient.create()
    results = {
        "code": build_local_result(patient),
        "unit": patient.build_wbc(14, unit="tsd"),
        "authority": patient.copy_with(authority="LAB").build_wbc(14),
    }
    service.send(patient.build_registration(), results[fields["kind"]])
    admin = ConsoleClient(service, "admin")
    assert f"sent={fields['sent']}" in admin.get("/unmapped").text + admin.get("/problems").text
    assert expected_preview in extract_text(admin.get("/site/entry", params=fields))
    assert (service.count_rows(schema.sites), service.get_evidence(patient)) == (1, {})

    position = [get_hidden_field(admin.post("/site/entry", fields), "position") for _ in range(2)][-1]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: admin.post("/replay", sure="on", position=position), range(2))
    assert (first.url, "Observations added: 1." in first.text) == (second.url, True)
    assert "No file was read" in first.text
    assert (service.count_rows(schema.sites), service.get_evidence(patient)) == (2, {"wbc": 14})
    assert count_groups(service) == {}


def test_earlier_site_file_is_restored_neither_by_replay_nor_by_restart(tmp_path):
    (file := tmp_path / "site.yaml").write_text("ignore: [X]\n")
    patient = Patient.create()
    with open_in_process_service(tmp_path, site_file=file) as service:
        service.call(site_mappings.save_entry, LOCAL_CODE)
        service.send(patient.build_registration(), build_local_result(patient))
        assert "not activated, because it is an earlier version" in service.call(replays.replay_messages).site_file
    with open_in_process_service(tmp_path, site_file=file) as service:
        admin = ConsoleClient(service, "admin")
        assert "is not in use, because it is an earlier version" in extract_text(admin.get("/feed"))
        file.write_text("ignore: [X, Y]\n")
        assert "lacks 1 of the entries" in service.call(replays.replay_messages).site_file
        file.write_text(admin.get("/site/site.yaml").text + "test_traffic: use\n")
        assert "was activated" in service.call(replays.replay_messages).site_file
        assert service.get_evidence(patient) == {"wbc": 14}

        active, console_version, first = service.call(site_mappings.get_active_site).versions
        assert admin.post(f"/site/versions/{first.id}", active=console_version.id).status_code == 409
        assert [admin.post(f"/site/versions/{first.id}", active=active.id).status_code for _ in range(2)] == [200, 200]
        assert service.call(site_mappings.get_active_site).text == "ignore: [X]\n"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# kept\ncodes:\nunits:\nauthorities:\n",
        "# kept é\ncodes:\n- {code: A, means: wbc}\nauthorities: {GENERAL: []}",
        "{ignore: [A]}  # kept",
        (ROOT / "examples/site.yaml").read_text(),
    ],
    ids=["empty", "empty sections", "mixed styles", "flow", "example"],
)
def test_added_text_stays_text_and_comments_are_kept(text):
    rng, site = random.Random(1), Site(text)
    pieces = [
        "NO",
        "0123",
        ": ",
        " #",
        "'",
        '"',
        "\n",
        "- ",
        "[",
        "}",
        ",",
        "&a",
        "*a",
        "!!",
        "µ",
        "\\",
        "\u2028",
        "? ",
    ]
    for index in range(8):
        sent = "".join(rng.choices(pieces, k=3)).strip() + str(index)
        for kind, means in (("code", "wbc"), ("unit", "Cel"), ("authority", "GENERAL")):
            site = add_entry(site, SiteEntry(kind, sent, means))
        document = yaml_io.parse_mapping(site.text, "site file")
        assert (site.find_code(sent, "", "").means, document["units"][sent]) == ("wbc", "Cel")
        assert site.resolve_authority(sent) == "GENERAL"
    assert all(line[line.index("#") :] in site.text for line in text.splitlines() if "#" in line)

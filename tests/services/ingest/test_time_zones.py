"""Inferred time zones, future times, the repeated hour of daylight saving, and a host clock that steps back."""

import asyncio
import itertools
import random
from datetime import UTC, datetime, timedelta

import pytest

from cholewise_model.clock import format_timestamp
from cholewise_services.hl7.sender_clocks import SenderClock, add_receipt
from cholewise_services.usecases.feed import message_search, problems, replays
from tests.services.radiology.test_hl7_reports import build_pdf, encode_base64
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient

START = datetime(2026, 3, 2, 15, tzinfo=UTC)
DAYLIGHT_SAVING_END = datetime(2026, 11, 1, 7, tzinfo=UTC)  # 02:00 at -0500 becomes 01:00 at -0600
CHICAGO = "time_zone: America/Chicago"


class TimedFeed:
    """A service whose clock the test sets."""

    def __init__(self):
        self.now, self.service = START, None

    def format_time(self, hours, minutes_ago=0, suffix=""):
        return (self.now + timedelta(hours=hours, minutes=-minutes_ago)).strftime("%Y%m%d%H%M%S") + suffix

    def advance_clock(self, minutes):
        self.now += timedelta(minutes=minutes)

    def send_live(self, message):
        asyncio.run(self.service.context.intake.receive_frame(message, "test"))

    def register_patient(self, **changes):
        patient = Patient.create(**changes)
        self.send_live(patient.build_registration(at=self.format_time(0, 120, "+0000")))
        return patient

    def send_live_counts(self, hours, count=3, minutes_apart=1):
        other = Patient.create()
        for _ in range(count):
            self.advance_clock(minutes_apart)
            self.send_live(other.build_wbc(7, at=self.format_time(hours)))

    def get_wbc(self, patient):
        """Return the count in use, and whether the advice warns of an unread result."""
        recommendation = self.service.get_recommendation(patient)
        evidence = recommendation.evidence.get("wbc")
        return evidence and evidence.value, any(alert.code == "unread_result" for alert in recommendation.warnings)

    def assert_replay_changes_nothing(self):
        replayed = self.service.call(replays.replay_messages)
        assert (replayed.added, replayed.withdrawn) == (0, 0)
        assert self.service.verify_audit_log().broken is None


@pytest.fixture
def timed_feed(tmp_path, request):
    instance, site_file = TimedFeed(), tmp_path / "site.yaml"
    site_file.write_text(getattr(request, "param", "") or "test_traffic: ignore")
    settings = {"site_file": site_file, "clock": lambda: format_timestamp(instance.now)}
    with open_in_process_service(tmp_path, **settings) as instance.service:
        yield instance


def send_counts_from_two_clocks(timed_feed, hours, first=8, second=18):
    patient = timed_feed.register_patient()
    timed_feed.send_live(patient.build_wbc(first, at=timed_feed.format_time(0, 0, "+0000")))
    timed_feed.advance_clock(30)
    timed_feed.send_live(patient.build_wbc(second, at=timed_feed.format_time(hours)))
    return patient


@pytest.mark.parametrize("hours", [-6, -3.5, 0, 5.75, 13])
def test_unknown_zone_is_flagged_until_live_receipts_correct_the_stored_times(timed_feed, hours):
    patient = send_counts_from_two_clocks(timed_feed, hours)
    assert timed_feed.get_wbc(patient)[1]
    timed_feed.send_live_counts(hours, count=2)
    assert timed_feed.get_wbc(patient) == (18, False)
    timed_feed.advance_clock(100_000)
    timed_feed.assert_replay_changes_nothing()


def test_inferred_zone_is_applied_to_an_earlier_pdf_report(timed_feed):
    patient, sent_at = timed_feed.register_patient(), format_timestamp(timed_feed.now)
    document = f"^AP^PDF^Base64^{encode_base64(build_pdf(['FINDINGS:', 'Gallstones are present.']))}"
    options = {"kind": "ED", "at": timed_feed.format_time(-6), "study": "24532-4^US abdomen RUQ^LN"}
    timed_feed.send_live(patient.build_result("R^Report", document, **options))
    timed_feed.send_live_counts(-6, count=2)
    assert timed_feed.service.get_recommendation(patient).evidence["us_gallstones"].observed_at == sent_at


def test_inferred_zone_is_stored_in_each_database(each_service):
    patient, now = Patient.create(), datetime.now(UTC)
    for value in (7, 8, 9):
        message = patient.build_wbc(value, at=(now - timedelta(hours=6)).strftime("%Y%m%d%H%M%S"))
        asyncio.run(each_service.context.intake.receive_frame(message, "test"))
    results = each_service.call(message_search.list_processing_results).items
    times = {filed.observation.sent_at for result in results for filed in result.observations}
    assert times == {format_timestamp(now.replace(microsecond=0))}


def test_unknown_zone_is_not_flagged_if_it_cannot_change_the_evidence(timed_feed):
    assert timed_feed.get_wbc(send_counts_from_two_clocks(timed_feed, -6, first=18, second=18)) == (18, False)
    patient = timed_feed.register_patient()
    timed_feed.service.send(*(patient.build_wbc(value, at=at) for value, at in ((8, "0700"), (18, "0800"))))
    assert timed_feed.get_wbc(patient) == (18, False)


@pytest.mark.parametrize("channel", ["import", "batch", "resend"])
def test_only_new_live_messages_are_samples(timed_feed, channel):
    patient, other = send_counts_from_two_clocks(timed_feed, -6), Patient.create()
    messages = [other.build_wbc(7, at=timed_feed.format_time(-6)) for _ in range(5)]
    if channel == "import":
        timed_feed.service.send(*messages)
    for frame in {"import": [], "batch": [b"".join(messages)], "resend": messages[:1] * 5}[channel]:
        timed_feed.send_live(frame)
    assert timed_feed.get_wbc(patient) == (8, True)


@pytest.mark.parametrize("timed_feed", ["time_zone: UTC"], indirect=True)
def test_site_file_zone_wins(timed_feed):
    patient = send_counts_from_two_clocks(timed_feed, -6)
    timed_feed.send_live_counts(-6)
    assert timed_feed.get_wbc(patient) == (8, False)


def test_first_live_message_of_a_sender_takes_an_offset_known_at_its_facility(timed_feed):
    timed_feed.send_live_counts(-6)
    patient = timed_feed.register_patient()
    timed_feed.send_live(patient.build_wbc(8, at=timed_feed.format_time(-6, 30)))
    timed_feed.send_live(patient.build_wbc(18, at=timed_feed.format_time(-6)).replace(b"|LAB|", b"|POC|"))
    assert timed_feed.get_wbc(patient) == (18, False)


def infer_offsets(*receipts):
    """Return the offsets inferred from `receipts` of (seconds after `START`, MSH-7 minus the receipt in seconds)."""
    clock = SenderClock()
    for elapsed, difference in receipts:
        now = START + timedelta(seconds=elapsed)
        clock = add_receipt(clock, now.timestamp() + difference, format_timestamp(now))
    return [period.offset_minutes for period in clock.periods]


@pytest.mark.parametrize("spacing", [1, 10, 60, 300])
def test_draining_queue_gives_no_offset(spacing):
    ages = range(4 * 3600 + 400, 400, -spacing)
    assert infer_offsets(*((index / 20, -6 * 3600 - age) for index, age in enumerate(ages))) == []


def test_offset_from_live_messages_takes_precedence_over_queued_messages():
    live, queued = [(index, -6 * 3600) for index in range(3)], [(index, -8 * 3600) for index in range(5)]
    assert infer_offsets(*live, *queued) == infer_offsets(*queued, *live) == [-360]


@pytest.mark.parametrize("timed_feed", ["", CHICAGO], indirect=True)
def test_repeated_hour_keeps_the_order_of_live_results(timed_feed):
    timed_feed.now = DAYLIGHT_SAVING_END - timedelta(minutes=40)
    patient = timed_feed.register_patient()
    timed_feed.send_live_counts(-5, minutes_apart=10)
    timed_feed.send_live(patient.build_wbc(8, at=timed_feed.format_time(-5)))
    timed_feed.advance_clock(20)
    timed_feed.send_live(patient.build_wbc(18, at=timed_feed.format_time(-6)))
    assert timed_feed.get_wbc(patient) in ((18, False), (8, True))
    timed_feed.send_live_counts(-6, count=2, minutes_apart=6)
    assert timed_feed.get_wbc(patient) == (18, False)
    timed_feed.assert_replay_changes_nothing()


@pytest.mark.parametrize("timed_feed", ["", CHICAGO], indirect=True)
def test_repeated_hour_is_flagged_in_imported_results(timed_feed):
    timed_feed.now = DAYLIGHT_SAVING_END + timedelta(hours=8)
    patient = timed_feed.register_patient()
    timed_feed.service.send(patient.build_wbc(8, at="20261101015000"), patient.build_wbc(18, at="20261101011000"))
    assert timed_feed.get_wbc(patient)[1]


@pytest.mark.parametrize("timed_feed", [CHICAGO], indirect=True)
def test_time_in_the_repeated_hour_precedes_its_message(timed_feed):
    timed_feed.now = DAYLIGHT_SAVING_END + timedelta(hours=8)
    patient = timed_feed.register_patient()
    for value, at in ((8, "20261101015000"), (18, "20261101011000")):
        timed_feed.send_live(patient.build_wbc(value, at=at, issued="20261101012000-0600"))
    assert timed_feed.get_wbc(patient) == (18, False)


@pytest.mark.parametrize("is_sent_in_future", [False, True])
@pytest.mark.parametrize("hours", [6, 24 * 365])
@pytest.mark.parametrize("status", ["W", "cancelled"])
def test_future_result_is_outranked_flagged_and_retractable(timed_feed, is_sent_in_future, hours, status):
    patient, now, future = timed_feed.register_patient(), *(timed_feed.format_time(h, 0, "+0000") for h in (0, hours))
    issued = timed_feed.format_time(hours, -10, "+0000")
    message = patient.build_wbc(25, at=future, issued=issued, order="A")
    timed_feed.send_live(message if is_sent_in_future else message.replace(issued.encode(), now.encode(), 1))
    assert timed_feed.get_wbc(patient) == (25, False)
    assert [item.code for item in timed_feed.service.call(problems.list_open_problems).items] == ["future_time"]
    timed_feed.send_live(patient.build_wbc(8, at=timed_feed.format_time(0, 30, "+0000")))
    assert timed_feed.get_wbc(patient) == (8, True)
    later = timed_feed.format_time(0, -1, "+0000")
    cancellation = patient.build_message("ORU^R01", "OBR|1||A|6690-2^WBC^LN" + "|" * 21 + "X", sent=later)
    retraction = patient.build_wbc("", at=future, issued=later, order="A", status="W")
    timed_feed.send_live(retraction if status == "W" else cancellation)
    assert timed_feed.get_wbc(patient) == (8, False)


def test_bedside_entries_count_after_the_host_clock_steps_back(timed_feed):
    patient, service = timed_feed.register_patient(), timed_feed.service
    guarding = patient.build_result("guarding^^99CHOLEWISE", "N", kind="CWE", at=timed_feed.format_time(0, 0, "+0000"))
    timed_feed.send_live(guarding)
    for value in ("present", "absent", None, "present"):
        timed_feed.advance_clock(-60)
        service.enter_findings(patient, {"guarding": value, "wbc": 9 if value else None})
        assert service.get_evidence(patient) == ({"guarding": value, "wbc": 9} if value else {"guarding": "absent"})


@pytest.mark.parametrize("seed", range(3))
def test_evidence_is_independent_of_when_the_offset_is_inferred(timed_feed, seed):
    rng, outcomes = random.Random(seed), set()
    versions = [
        (rng.choice([4, 9, 18, 25]), rng.choice("PFFCWXB"), rng.choice("ABC"), rng.random() < 0.5) for _ in range(6)
    ]
    for attempt in range(8):
        patient = timed_feed.register_patient(authority=f"FACILITY{attempt}")
        other, messages = patient.copy_with(mrn=f"OTHER{attempt}"), []
        for index, (value, status, order, has_offset) in enumerate(versions):
            at, issued = (
                timed_feed.format_time(0, minutes, "+0000") if has_offset else timed_feed.format_time(-6, minutes)
                for minutes in (100 - 5 * "ABC".index(order), 55 - 8 * index)
            )
            messages.append(patient.build_wbc(value, at=at, issued=issued, order=order, status=status))
        messages += [other.build_wbc(7, at=timed_feed.format_time(-6)) for _ in range(3)]
        for message in itertools.chain(rng.sample(messages, len(messages)), rng.sample(messages, 2)):
            timed_feed.send_live(message)
            timed_feed.service.compute_pending_advice()
        outcomes.add(timed_feed.get_wbc(patient))
    assert len(outcomes) == 1
    timed_feed.assert_replay_changes_nothing()

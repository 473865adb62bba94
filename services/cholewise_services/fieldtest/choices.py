"""Compare every test and treatment choice of an encounter with the advice served before it."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Final

from msgspec import structs

from cholewise_model.clock import add_duration
from cholewise_model.evaluation.trial import SERVED_STATUSES, Link
from cholewise_services.fieldtest.timeline import Cutoff, DecisionEvent, EncounterTimeline
from cholewise_services.fieldtest.vocabulary import DecisionKind, follows_advice
from cholewise_store.repositories.encounter_history import AdviceRow

_MIN_TIME_TO_REPEAT = timedelta(hours=2)  # reports dated closer than this describe one examination
_BRIDGES_TO_SURGERY = ("ercp", "drainage")
ComparedEvent = tuple[DecisionEvent, Link]


def compare_events(timeline: EncounterTimeline, kind: DecisionKind) -> list[ComparedEvent]:
    """Return each recorded decision of `kind`, and each feed event that is a new choice, in order of arrival."""
    if kind == "test":
        return [(event, _link_choice(kind, event, timeline)) for event in _select_tests(timeline.list_test_events())]
    compared: list[ComparedEvent] = []
    for event in _select_treatments(timeline.treatments):
        link = _link_choice(kind, event, timeline)
        is_second_stage = link.advised in _BRIDGES_TO_SURGERY and any(
            earlier.chosen == link.advised for _, earlier in compared
        )
        if event.decision or not is_second_stage:  # advice for an ERCP is not advice against the surgery after it
            compared.append((event, link))
    return compared


def list_choices(timeline: EncounterTimeline, kind: DecisionKind) -> list[Link]:
    """Return the links of `compare_events`, with two accounts of the same choice combined."""
    links: list[Link] = []
    unexplained: list[int] = []  # indices of the feed's choices that no later decision has given a reason for
    for event, link in compare_events(timeline, kind):
        if links and links[-1].chosen is None and (link.standing, link.advised) == ("overridden", links[-1].advised):
            links[-1] = structs.replace(links[-1], chosen=link.chosen)  # a dismissed card, and what was chosen instead
            continue
        if event.decision is None:
            unexplained.append(len(links))
        elif matching := [index for index in unexplained if _matches_advice(links[index].chosen, link.chosen or "")]:
            unexplained.remove(index := matching[-1])
            links[index] = structs.replace(
                links[index], chosen=link.chosen, reason_code=link.reason_code, reason=link.reason
            )
            if links[index].standing == link.standing:
                continue
        links.append(link)
    return links


def summarize_choices(links: Sequence[Link]) -> Link | None:
    """Return the first override; or else the first choice after served advice; or else the first choice."""
    return min(
        links, key=lambda link: (link.standing != "overridden", link.standing not in SERVED_STATUSES), default=None
    )


def link_without_choice(kind: DecisionKind, timeline: EncounterTimeline, end: Cutoff) -> Link:
    """Link advice to no choice. A feed may omit orders and procedures, so their absence is not a choice to observe."""
    served_advice = timeline.find_served_advice(end)
    last, in_time = (served_advice, True) if served_advice else timeline.find_last_advice(timeline.advice, end)
    advice_id, advised = _get_advised_action(last, kind)
    if served_advice:
        return Link("served_no_decision", advised, advice_id=advice_id)
    return Link("never_served" if in_time or end.is_unbounded else "computed_too_late", advised, advice_id=advice_id)


def _select_tests(events: list[DecisionEvent]) -> Iterator[DecisionEvent]:
    """Omit the orders and reports that only carry out an earlier choice, and later versions of a report."""
    pending: set[str | None] = set()  # chosen, and not yet reported
    reported_at: dict[str | None, str] = {}
    known_orders: set[tuple[str | None, str]] = set()
    for event in events:
        study, orders = event.choice, {(event.choice, number) for number in event.order_numbers}
        is_new = bool(event.decision) or (study not in pending and known_orders.isdisjoint(orders))
        if is_new and not event.decision and (previous := reported_at.get(study)):
            earliest = add_duration(previous, _MIN_TIME_TO_REPEAT) if event.is_done else previous
            is_new = event.at > earliest and not event.is_correction
        known_orders |= orders
        if event.is_done:
            pending.discard(study)
            reported_at[study] = max(event.at, reported_at.get(study, ""))
        elif is_new:
            pending.add(study)
        if is_new:
            yield event


def _select_treatments(events: list[DecisionEvent]) -> Iterator[DecisionEvent]:
    """Omit the feed events that repeat an earlier one, or carry out a decision that has not been reversed."""
    from_feed: set[str | None] = set()
    decided: list[str] = []
    for event in events:
        if event.decision:
            if event.choice:
                decided = [] if event.choice == "observe" else [*decided, event.choice]
            yield event
        elif event.choice not in from_feed:
            from_feed.add(event.choice)
            if not any(_matches_advice(event.choice, choice) for choice in decided):
                yield event


def _link_choice(kind: DecisionKind, event: DecisionEvent, timeline: EncounterTimeline) -> Link:
    decision, chosen = event.decision, event.choice
    source: Final = "clinician" if decision else "feed"
    reasons = (decision.reason_code, decision.reason) if decision else (None, None)
    advice_id, advised = (decision.advice_id, decision.advised) if decision else (None, None)
    if not advised:
        cutoff = timeline.compute_cutoff([event, *timeline.discharges] if kind == "treatment" else [event])
    if not decision:
        advice_id, advised = _get_advised_action(timeline.find_served_advice(cutoff), kind)
    if advised:
        followed = _matches_advice(chosen, advised)
        return Link("followed" if followed else "overridden", advised, chosen, followed, advice_id, source, *reasons)
    unserved, in_time = timeline.find_last_advice(timeline.advice, cutoff)
    if kind == "test" and unserved and unserved.id > event.position:
        unserved = None  # the order for this test is one of its inputs
    advice_id, advised = _get_advised_action(unserved, kind)
    agrees = _matches_advice(chosen, advised) if advised and chosen else None
    status: Final = "never_served" if in_time else "computed_too_late"
    return Link(status, advised, chosen, agrees, advice_id, source, *reasons)


def _get_advised_action(advice: AdviceRow | None, kind: DecisionKind) -> tuple[int | None, str | None]:
    return (advice.id, getattr(advice, kind)) if advice else (None, None)


def _matches_advice(chosen: str | None, advised: str) -> bool:
    return follows_advice(chosen, advised) or (chosen == "cholecystectomy" and advised.endswith(chosen))

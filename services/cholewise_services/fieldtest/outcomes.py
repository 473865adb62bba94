"""Combine an encounter's outcome entries, and find those whose author had read the advice."""

from collections.abc import Iterable, Sequence

from msgspec import json

from cholewise_model.evaluation.trial import OUTCOME_SOURCES, Outcomes, OutcomeSource
from cholewise_model.evidence.observations import Diagnosis
from cholewise_services.fieldtest.vocabulary import Outcome
from cholewise_store.repositories import outcomes
from cholewise_store.repositories.outcomes import OutcomeRow
from cholewise_store.transaction import Snapshot

UNKNOWN_OUTCOMES = Outcomes()
decode_outcome = json.Decoder(Outcome).decode


def get_stated_items(outcome: Outcome) -> dict[str, bool]:
    """Return each diagnosis, `complications` and `recurrence` that `outcome` states."""
    course = ("complications", outcome.complications), ("recurrence", outcome.recurrence)
    diagnoses = {name: state == "present" for name, state in outcome.diagnoses.items()}
    return diagnoses | {name: value for name, value in course if value is not None}


def merge_outcomes(entries: Iterable[Outcome], coded: Diagnosis | None = None) -> Outcomes:
    """Take each item from its strongest source, and from the latest entry of that source. `coded` is the weakest."""
    values = dict(coded.diseases) if coded else {}
    source: OutcomeSource | None = "feed" if coded else None
    sources: dict[str, OutcomeSource] = dict.fromkeys(values, "feed")
    for entry in sorted(entries, key=lambda entry: OUTCOME_SOURCES.index(entry.source)):
        items, source = get_stated_items(entry), entry.source
        values |= items
        sources |= dict.fromkeys(items, entry.source)
    complications, recurrence = values.pop("complications", None), values.pop("recurrence", None)
    return Outcomes(values, complications, recurrence, source, sources) if source else UNKNOWN_OUTCOMES


def list_outranked_items(outcome: Outcome, entries: Iterable[Outcome]) -> list[str]:
    """Return the items of `outcome` that have no effect, because a stronger source in `entries` contradicts them."""
    rank = OUTCOME_SOURCES.index(outcome.source)
    stronger = merge_outcomes(entry for entry in entries if OUTCOME_SOURCES.index(entry.source) > rank).get_items()
    return [name for name, value in get_stated_items(outcome).items() if stronger.get(name, value) != value]


def find_unblinded_ids(snapshot: Snapshot, rows: Sequence[OutcomeRow]) -> set[int]:
    """Return the ids of the `rows` whose author had been shown that encounter's advice before recording them."""
    first_reads = outcomes.map_first_advice_reads(snapshot, list({row.encounter_id for row in rows}))
    return {row.id for row in rows if first_reads.get((row.encounter_id, row.actor), row.id) < row.id}

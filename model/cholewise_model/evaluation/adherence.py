"""Agreement between advice and choices, and the outcomes of each adherence group."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import asdict

from cholewise_model.evaluation.intervals import estimate_kappa, estimate_proportion
from cholewise_model.evaluation.results import Rate
from cholewise_model.evaluation.trial import (
    ADHERENCE_STATUSES,
    SERVED_STATUSES,
    Adherence,
    AdherenceGroup,
    AdherenceStatus,
    Agreement,
    DecisionAdherence,
    GroupOutcomes,
    Link,
    Outcomes,
)

# Actions that the feed cannot distinguish share one category in the contingency table.
_CATEGORIES = dict.fromkeys(("examine", "await_result", "no_further_imaging"), "no_new_test")
_CATEGORIES |= dict.fromkeys(("early_cholecystectomy", "delayed_cholecystectomy"), "cholecystectomy")

_LinkKey = tuple[AdherenceStatus, str | None, str | None, bool | None]


def compute_rate(values: Iterable[bool | None]) -> Rate:
    """Return the proportion of true values among those that are not None."""
    counts = Counter(values)
    return build_rate(counts[True], counts[True] + counts[False])


def build_rate(count: int, n: int) -> Rate:
    return Rate(count, n, estimate_proportion(count, n))


def compute_adherence(
    links: Sequence[Link], outcomes: Sequence[Outcomes], subgroups: Mapping[str, Sequence[str]], choices: Sequence[Link]
) -> Adherence:
    """Return adherence overall and by subgroup. `choices` has every choice, and the others one entry per encounter."""
    keys = list(map(_get_key, links))
    by_dimension = {}
    for dimension, labels in subgroups.items():
        groups: dict[str, dict[_LinkKey, int]] = {label: {} for label in sorted(set(labels))}
        for (label, key), count in Counter(zip(labels, keys, strict=True)).items():
            groups[label][key] = count
        by_dimension[dimension] = {label: _summarize_group(counts) for label, counts in groups.items()}
    outcomes_by_status: dict[AdherenceStatus, list[Outcomes]] = {status: [] for status in ADHERENCE_STATUSES}
    for link, outcome in zip(links, outcomes, strict=True):
        outcomes_by_status[link.standing].append(outcome)
    by_decision = asdict(_summarize_group(Counter(map(_get_key, choices))))
    return Adherence(
        **asdict(_summarize_group(Counter(keys))),
        decisions=DecisionAdherence(**by_decision, reasons=_count_reasons(choices)),
        reasons=_count_reasons(links),
        outcomes={status: _summarize_outcomes(group) for status, group in outcomes_by_status.items()},
        subgroups=by_dimension,
    )


def _get_key(link: Link) -> _LinkKey:
    return link.standing, link.advised, link.chosen, link.agrees


def _count_reasons(links: Sequence[Link]) -> dict[str, int]:
    reasons = Counter(link.reason_code or "not_given" for link in links if link.standing == "overridden")
    return dict(reasons.most_common())


def _summarize_group(keys: Mapping[_LinkKey, int]) -> AdherenceGroup:
    counts = {status: sum(n for key, n in keys.items() if key[0] == status) for status in ADHERENCE_STATUSES}
    return AdherenceGroup(
        counts=counts,
        seen=_compute_agreement({key: n for key, n in keys.items() if key[0] in SERVED_STATUSES}),
        unseen=_compute_agreement({key: n for key, n in keys.items() if key[0] not in SERVED_STATUSES}),
        override_rate=estimate_proportion(counts["overridden"], counts["overridden"] + counts["followed"]),
    )


def _compute_agreement(keys: Mapping[_LinkKey, int]) -> Agreement:
    agreed: Counter[bool | None] = Counter()
    pairs: Counter[tuple[str, str]] = Counter()
    for (_, advised, chosen, agrees), count in keys.items():
        agreed[agrees] += count
        if advised and chosen:
            pairs[_CATEGORIES.get(advised, advised), _CATEGORIES.get(chosen, chosen)] += count
    names = sorted({name for pair in pairs for name in pair})
    table = {advised: {chosen: pairs[advised, chosen] for chosen in names} for advised in names}
    both_vary = all(len(set(side)) > 1 for side in zip(*pairs, strict=True))  # otherwise kappa is always 0
    kappa = estimate_kappa([list(row.values()) for row in table.values()]) if table and both_vary else None
    return Agreement(build_rate(agreed[True], agreed[True] + agreed[False]), kappa, table)


def _summarize_outcomes(group: Sequence[Outcomes]) -> GroupOutcomes:
    return GroupOutcomes(
        len(group),
        compute_rate([outcomes.diagnoses.get("cholecystitis") for outcomes in group]),
        compute_rate([outcomes.complications for outcomes in group]),
        compute_rate([outcomes.recurrence for outcomes in group]),
    )

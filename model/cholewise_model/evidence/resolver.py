"""Resolution of an encounter's observations into a case.

The result is independent of insertion order, so a resolver can be cached and extended.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter

from msgspec.structs import replace

from cholewise_model.catalog import Examination, Treatment
from cholewise_model.evidence.aggregation import (
    add_trend,
    derive_findings,
    find_window_end,
    get_comparison_key,
    get_magnitude_rank,
    infer_mental_status,
    uses_latest_result,
)
from cholewise_model.evidence.amendments import find_amended_keys, may_amend
from cholewise_model.evidence.cancellations import UNMATCHED_CANCELLATION, CancellationIndex
from cholewise_model.evidence.candidates import (
    Candidates,
    RankedFinding,
    build_overruled,
    collect_candidates,
    list_order_doubts,
)
from cholewise_model.evidence.case import Case, Conflict, Finding
from cholewise_model.evidence.observations import Observation, Order, Overruled, Procedure, Result
from cholewise_model.evidence.orders import list_active_orders
from cholewise_model.evidence.result_versions import (
    UNMATCHED_CORRECTION,
    get_issue_sort_key,
    get_order_number,
    get_series,
    group_versions,
    has_original,
    is_addendum,
    is_amendment,
    may_belong_to_other_key,
    select_current_version,
)

_QUARANTINE_PREFIX = "held "  # separates the versions of a quarantined result from usable ones
MAX_UNREAD = 10
_get_finding = attrgetter("finding")


class EvidenceResolver:
    def __init__(self, observations: Iterable[Observation] = ()) -> None:
        self.observation_count = 0
        self._versions: defaultdict[str, dict[str, list[Result]]] = defaultdict(dict)  # by series, then by key
        self._unmatched_series: set[str] = set()  # series whose keys must be resolved together
        self._ambiguous_series: set[str] = set()
        self._keys_by_order: defaultdict[str, set[str]] = defaultdict(set)  # by order number
        self._cancellations = CancellationIndex()
        self._orphans: dict[str, Result] = {}  # by key: amendments with no original under that key
        self._amended_keys: set[str] = set()  # of the results that those replace
        self._unmatched_amendments: list[Result] = []
        self._changed_keys: set[str] = set()
        self._changed_orders: set[str] = set()
        self._current_results: dict[str, Result] = {}
        self._feed: defaultdict[str, dict[str, RankedFinding]] = defaultdict(dict)  # by finding, then by key
        self._bedside: defaultdict[str, dict[str, RankedFinding]] = defaultdict(dict)
        self._quarantined_amendments: list[Result] = []
        self._studies: dict[str, Examination] = {}
        self._unread_reasons: dict[str, str] = {}
        self._orders: list[Order] = []
        self._treatments: set[tuple[Treatment, str]] = set()  # each with the key of its report, if any
        self._removal: Finding | None = None
        for observation in observations:
            self.add_observation(observation)

    def add_observation(self, observation: Observation, quarantine_reason: str | None = None) -> None:
        """Add `observation`. One with a `quarantine_reason` may be another patient's, so it is only flagged."""
        self.observation_count += 1
        if isinstance(observation, Result):
            self._add_result(_quarantine_result(observation, quarantine_reason) if quarantine_reason else observation)
            if quarantine_reason and is_amendment(observation):
                self._quarantined_amendments.append(replace(observation, problem=quarantine_reason))
        elif quarantine_reason:
            return
        elif isinstance(observation, Order):
            self._orders.append(observation)
        elif isinstance(observation, Procedure):
            self._treatments.add((observation.treatment, observation.report_key))
            if removes_gallbladder(observation):
                removal = Finding("present", "Cholecystectomy", observation.source, observation.observed_at)
                self._removal = min(removal, self._removal or removal, key=attrgetter("observed_at", "source"))

    def build_case(self, background: Mapping[str, Finding]) -> Case:
        """Return the current case. `background` holds defaults that observations override, such as age and sex."""
        self._resolve_changed_keys()
        findings, conflicts = dict(background), []
        window_end = find_window_end(self._current_results.values())
        doubts: set[str] = set()
        for name in sorted(self._feed.keys() | self._bedside.keys()):
            candidates = self._collect_candidates(name, window_end)
            used, other = candidates.select_entries()
            if not used:
                continue
            doubts.update(self._list_doubts(name, used, candidates))
            findings[name] = add_trend(name, used.finding, map(_get_finding, candidates.history))
            findings |= derive_findings(name, used.finding, map(_get_finding, candidates.unexpired))
            if other and get_comparison_key(name, used.finding.value) != get_comparison_key(name, other.finding.value):
                conflicts.append(Conflict(name, used.finding, other.finding))
        findings |= infer_mental_status(findings)
        if self._removal:
            findings["gallbladder_absent"] = self._removal
        done = set(self._drop_amended(self._studies).values())
        # A quarantined result that was resent with the right identifiers is not unread.
        unread = {
            text for key, text in self._drop_amended(self._unread_reasons).items() if not self._is_superseded(key)
        }
        unread.update(result.problem for result in self._quarantined_amendments if self._amends_current_result(result))
        unread |= doubts
        if self._ambiguous_series:
            unread.add(UNMATCHED_CORRECTION)
        if any(map(self._has_unmatched_cancellation, self._cancellations.list_order_numbers())):
            unread.add(UNMATCHED_CANCELLATION)
        orders = self._list_open_orders()
        treatments = {treatment for treatment, key in self._treatments if not key or key in self._current_results}
        return Case(
            findings,
            done=tuple(sorted(done)),
            ordered=tuple(sorted({order.study for order in orders if order.study} - done)),
            unread=tuple(sorted(unread)[:MAX_UNREAD]),
            conflicts=tuple(conflicts),
            real=True,
            treatments_done=tuple(sorted(treatments)),
            treatments_ordered=tuple(sorted({order.treatment for order in orders if order.treatment} - treatments)),
        )

    def find_result_to_overrule(self, name: str) -> Overruled | None:
        """Return the top-ranked feed result for the finding `name`. An overruled one ranks by its new value."""
        candidates = self._collect_current_candidates(name)
        feed = {entry.result.key: entry for entry in candidates.unexpired_feed}
        keys = (
            item.result.overrules.key if item.result.overrules else item.result.key for item in candidates.unexpired
        )
        return next((build_overruled(feed[key]) for key in keys if key in feed), None)

    def list_history(self, name: str) -> list[Finding]:
        """Return every result of the finding `name` that is neither retracted nor overruled, oldest first."""
        feed = self._feed[name]
        history = []
        for entry in self._collect_current_candidates(name).history:
            finding, overrules = entry.finding, entry.result.overrules
            overruled = overrules and feed[overrules.key].finding
            history.append(replace(finding, observed_at=overruled.observed_at) if overruled else finding)
        return sorted(history, key=attrgetter("observed_at"))

    def get_current_version(self, key: str) -> Result | None:
        """Return the current version of the result with `key`, or None if it is retracted."""
        self._resolve_changed_keys()
        return self._current_results.get(key)

    def _collect_current_candidates(self, name: str) -> Candidates:
        self._resolve_changed_keys()
        return self._collect_candidates(name, find_window_end(self._current_results.values()))

    def _add_result(self, result: Result) -> None:
        if result.status == "cancelled" and result.order:
            self._cancellations.add_cancellation(result)
            self._changed_orders.add(get_order_number(result.order))
        self._versions[get_series(result.key)].setdefault(result.key, []).append(result)
        if result.order and result.status != "cancelled":
            self._keys_by_order[get_order_number(result.order)].add(result.key)
        self._changed_keys.add(result.key)

    def _resolve_changed_keys(self) -> None:
        """Resolve the keys changed since the last call, so that a result with many versions is ranked once."""
        series_to_regroup = set()
        for key in self._changed_keys.union(*(self._keys_by_order[order] for order in self._changed_orders)):
            series = get_series(key)
            versions = self._versions[series][key]
            if series in self._unmatched_series or may_belong_to_other_key(key, versions):
                series_to_regroup.add(series)
            else:
                self._resolve_key(key, versions)
        for series in series_to_regroup:
            results, ambiguous = group_versions(self._versions[series])
            (self._ambiguous_series.add if ambiguous else self._ambiguous_series.discard)(series)
            for key in self._versions[series]:
                self._resolve_key(key, results.get(key, []))
        self._unmatched_series |= series_to_regroup
        self._changed_keys, self._changed_orders = set(), set()
        self._amended_keys, self._unmatched_amendments = (
            find_amended_keys(self._orphans.values(), self._current_results) if self._orphans else (set(), [])
        )

    def _resolve_key(self, key: str, versions: list[Result]) -> None:
        if previous := self._current_results.pop(key, None):
            self._studies.pop(key, None)
            self._unread_reasons.pop(key, None)
            for name in previous.findings:
                del (self._bedside if previous.bedside else self._feed)[name][key]
        self._orphans.pop(key, None)
        if not has_original(key, versions) and (amendments := [version for version in versions if version.subjects]):
            latest = max(amendments, key=lambda version: (get_issue_sort_key(version), version.status))
            if latest.status not in ("cancelled", "finalized") and not is_addendum(latest):
                self._orphans[key] = replace(latest, key=key)
        result = select_current_version(versions)
        if result and not self._cancellations.is_retracted(result):
            if result.key != key:
                result = replace(result, key=key)
            self._current_results[key] = result
            if result.study:
                self._studies[key] = result.study
            if result.problem:
                self._unread_reasons[key] = result.problem
            issued_at, sent_at, *tiebreak = get_issue_sort_key(result)
            # Within one second, an addendum follows its report.
            observed = not result.future_field, result.observed_at
            time_rank = (observed, issued_at, sent_at, is_addendum(result), *tiebreak, key)
            for name, reported in result.findings.items():
                finding = replace(reported, source=result.source, observed_at=result.observed_at)
                rank = (*get_magnitude_rank(name, finding.value), *time_rank)
                (self._bedside if result.bedside else self._feed)[name][key] = RankedFinding(rank, finding, result)

    def _drop_amended[T](self, by_key: dict[str, T]) -> dict[str, T]:
        if not self._amended_keys:
            return by_key
        return {key: item for key, item in by_key.items() if key not in self._amended_keys}

    def _collect_candidates(self, name: str, window_end: str) -> Candidates:
        return collect_candidates(name, self._drop_amended(self._feed[name]), self._bedside[name].values(), window_end)

    def _list_doubts(self, name: str, used: RankedFinding, candidates: Candidates) -> Iterator[str]:
        """Yield each reason that a result other than `used` may be the right one for the finding `name`."""
        if used.result.overrules:
            return
        if not used.result.bedside and any(may_amend(item, used.result) for item in self._unmatched_amendments):
            yield UNMATCHED_CORRECTION
        if len(candidates.unexpired) > 1 and uses_latest_result(name):
            yield from list_order_doubts(name, used, candidates.unexpired)

    def _has_unmatched_cancellation(self, number: str) -> bool:
        keys = self._keys_by_order[number]
        versions = [version for key in keys for version in self._versions[get_series(key)][key]]
        current = [self._current_results[key] for key in keys if key in self._current_results]
        return self._cancellations.has_unmatched_cancellation(number, versions, [r for r in current if r.findings])

    def _is_superseded(self, key: str) -> bool:
        return key.startswith(_QUARANTINE_PREFIX) and key.removeprefix(_QUARANTINE_PREFIX) in self._current_results

    def _amends_current_result(self, amendment: Result) -> bool:
        """Return whether the quarantined `amendment` targets a current result that has no later correction."""
        current = self._current_results.get(amendment.key)
        return current is not None and not (is_amendment(current) and current.sent_at >= amendment.sent_at)

    def _list_open_orders(self) -> list[Order]:
        orders = list_active_orders(self._orders)
        return [order for order in orders if not self._cancellations.is_cancelled(order)]


def removes_gallbladder(observation: Observation) -> bool:
    if isinstance(observation, Procedure):
        return observation.treatment.endswith("cholecystectomy")
    return isinstance(observation, Result) and "gallbladder_absent" in observation.findings


def _quarantine_result(result: Result, reason: str) -> Result:
    order = result.order and f"{_QUARANTINE_PREFIX}|{result.order}"  # shares no order number with usable results
    key = _QUARANTINE_PREFIX + result.key
    return replace(result, key=key, order=order, findings={}, study=None, subjects=(), problem=reason)

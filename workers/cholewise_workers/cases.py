"""Builds cases from the stored observations of encounters."""

from cachetools import LRUCache

from cholewise_model.evidence.case import Case, Finding
from cholewise_model.evidence.resolver import EvidenceResolver
from cholewise_store.repositories import encounters, observations
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.transaction import Snapshot

MIN_LONG_OBSERVATIONS = 48  # per encounter; fewer are quicker to read again with the batch than in their own query
MAX_CACHED_OBSERVATIONS = 5_000  # in the whole cache


class CaseLoader:
    """Caches the resolvers of recent encounters, so that each observation is decoded and resolved once."""

    def __init__(self) -> None:
        # By encounter id: its generation, the id of its last observation, and the resolver.
        self._cache: LRUCache[int, tuple[int, int, EvidenceResolver]] = LRUCache(
            MAX_CACHED_OBSERVATIONS, lambda entry: min(entry[2].observation_count + 1, MAX_CACHED_OBSERVATIONS)
        )

    def load_cases(self, snapshot: Snapshot, batch: list[Encounter]) -> list[Case]:
        removals = self._find_earlier_removals(snapshot, batch)
        return [
            resolver.build_case(_build_background_findings(encounter, removals.get(encounter.id)))
            for encounter, resolver in zip(batch, self.load_resolvers(snapshot, batch), strict=True)
        ]

    def load_resolvers(self, snapshot: Snapshot, batch: list[Encounter]) -> list[EvidenceResolver]:
        resolvers, cached_ids, rows, short_ids = {}, {}, [], []
        for encounter in batch:
            generation, last_id, resolver = self._cache.pop(encounter.id, (0, 0, None))
            if not resolver or generation != encounter.generation:
                resolver, last_id = EvidenceResolver(), 0
            if resolver.observation_count >= MIN_LONG_OBSERVATIONS:
                rows += observations.list_evidence_after(snapshot, encounter.id, last_id)
            else:
                short_ids.append(encounter.id)
            resolvers[encounter.id], cached_ids[encounter.id] = resolver, last_id
        rows += observations.list_evidence(snapshot, short_ids) if short_ids else []
        last_ids = dict(cached_ids)
        for encounter_id, row_id, quarantine_reason, body in rows:
            if row_id > cached_ids[encounter_id]:
                resolvers[encounter_id].add_observation(observations.decode_observation(body), quarantine_reason)
                last_ids[encounter_id] = max(last_ids[encounter_id], row_id)
        for encounter in batch:
            self._cache[encounter.id] = encounter.generation, last_ids[encounter.id], resolvers[encounter.id]
        return [resolvers[encounter.id] for encounter in batch]

    def _find_earlier_removals(self, snapshot: Snapshot, batch: list[Encounter]) -> dict[int, Finding]:
        """Return, by encounter id, the `gallbladder_absent` finding from an earlier visit of the same patient."""
        with_removal = encounters.list_with_gallbladder_removal(snapshot, [encounter.mrn for encounter in batch])
        with_removal = [
            earlier for earlier in with_removal if any(later.is_later_visit_than(earlier) for later in batch)
        ]
        removals: dict[int, Finding] = {}
        for earlier, resolver in zip(with_removal, self.load_resolvers(snapshot, with_removal), strict=True):
            finding = resolver.build_case({}).findings.get("gallbladder_absent")
            if finding and finding.value == "present":
                removals |= {later.id: finding for later in batch if later.is_later_visit_than(earlier)}
        return removals


def _build_background_findings(encounter: Encounter, removal: Finding | None) -> dict[str, Finding]:
    findings = {}
    if encounter.age is not None:
        findings["age"] = Finding(float(encounter.age), source="registration")
    if encounter.sex:
        findings["sex"] = Finding(encounter.sex, source="registration")
    if removal:
        findings["gallbladder_absent"] = removal
    return findings

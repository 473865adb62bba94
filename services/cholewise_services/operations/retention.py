"""Assigns every message and encounter to a group of patients, and decides which groups must be retained.

Patients are identified by medical record number (MRN) under any authority. MRNs that a merge, a move or a shared
message ever connected form one group, which is retained or purged as a unit.
"""

from collections.abc import Callable
from enum import Enum

from msgspec import Struct

from cholewise_model.evidence.observations import Enrollment
from cholewise_services.hl7.mapping.mapper import map_message
from cholewise_services.hl7.mapping.segment_groups import group_segments
from cholewise_services.hl7.message import parse_message
from cholewise_services.ingest import encounter_state, mrn_groups
from cholewise_services.terminology.mapped_message import Address
from cholewise_services.terminology.site_file import Site
from cholewise_store.errors import get_driver_errors
from cholewise_store.repositories import observations, retention
from cholewise_store.transaction import Snapshot

Owner = str | int
"""An MRN, or the id of a message that identifies no patient."""


class RetentionReason(Enum):
    """Why a group is retained, in order of precedence."""

    ENROLLED = "enrolled at some time"
    RECORDED = "a decision or an outcome is recorded"
    REMOVAL = "a removed gallbladder is noted, which later advice depends on"
    UNREADABLE = "a message cannot be mapped, so what it says is unknown"
    RECENT = "recent activity"


class PatientGroup(Struct):
    owner: Owner
    patient_count: int = 0
    message_ids: list[int] = []
    encounter_ids: list[int] = []


_RANK: dict[RetentionReason | None, int] = {reason: rank for rank, reason in enumerate([*RetentionReason, None])}
_REASON_BY_TABLE = {
    "advice": RetentionReason.ENROLLED,
    "decisions": RetentionReason.RECORDED,
    "outcomes": RetentionReason.RECORDED,
    "servings": None,  # an EHR may request advice for every patient, and receive `not_enrolled`
}


class RetentionIndex:
    """A disjoint-set forest of owners, with the highest-ranking retention reason of each set."""

    def __init__(self, site: Site, cutoff: str) -> None:
        self._site, self._cutoff = site, cutoff
        self._position = 0  # of the last audit event read; no row read so far has a higher id
        self._parent: dict[Owner, Owner] = {}
        self._reasons: dict[Owner, RetentionReason] = {}
        self._message_owners: dict[int, Owner] = {}
        self._encounter_mrns: dict[int, str] = {}

    def read_new_rows(self, snapshot: Snapshot, progress: Callable[[int], None] = lambda position: None) -> None:
        """Index the rows written since the previous call. After the first call, every new row counts as recent."""
        head_position = snapshot.get_chain_head()[0]
        if head_position != self._position:
            self._read_encounters(snapshot)
            self._read_links(snapshot)
            self._read_messages(snapshot, progress)
            self._position, self._cutoff = head_position, ""

    def get_retention_reason(self, owner: Owner) -> RetentionReason | None:
        return self._reasons.get(self._find_root(owner))

    def list_groups(self) -> list[PatientGroup]:
        groups = {root: PatientGroup(root) for root in map(self._find_root, self._parent)}
        for owner in self._parent:
            groups[self._find_root(owner)].patient_count += isinstance(owner, str)
        for message_id, owner in self._message_owners.items():
            groups[self._find_root(owner)].message_ids.append(message_id)
        for encounter_id, mrn in self._encounter_mrns.items():
            groups[self._find_root(mrn)].encounter_ids.append(encounter_id)
        return list(groups.values())

    def _check_recency(self, timestamp: str) -> RetentionReason | None:
        return RetentionReason.RECENT if timestamp >= self._cutoff else None

    def _read_encounters(self, snapshot: Snapshot) -> None:
        for row in retention.iter_encounters(snapshot, self._position):
            self._encounter_mrns[row.id] = row.mrn
            # A planned admission can start after its last message was received.
            self._merge_groups(row.mrn, reason=self._check_recency(max(row.created_at, row.ended_at or row.started_at)))
            if row.removal_noted:
                self._merge_groups(row.mrn, reason=RetentionReason.REMOVAL)
            if row.enrolled or _was_enrolled(encounter_state.decode_state(row.profile)):
                self._merge_groups(row.mrn, reason=RetentionReason.ENROLLED)

    def _read_links(self, snapshot: Snapshot) -> None:
        """Index observations, identity changes and the rows that refer to an encounter."""
        for row in retention.iter_observations(snapshot, self._position):
            enrolls = row.body and _is_enrolling_row(row.body, row.address)
            reason = RetentionReason.ENROLLED if enrolls else self._check_recency(row.created_at)
            owner = self._message_owners.setdefault(row.message_id, row.mrn) if row.message_id else row.mrn
            encounter_mrn = self._encounter_mrns.get(row.encounter_id or 0, row.mrn)
            self._merge_groups(row.mrn, owner, encounter_mrn, reason=reason)
        for change in retention.iter_identity_changes(snapshot, self._position):
            owner = self._message_owners.setdefault(change.message_id, change.old_mrn)
            self._merge_groups(change.old_mrn, change.new_mrn, owner, reason=self._check_recency(change.created_at))
        for table_name, table_reason in _REASON_BY_TABLE.items():
            for link in retention.iter_encounter_links(snapshot, table_name, self._position):
                reason = table_reason or self._check_recency(link.created_at)
                self._merge_groups(self._encounter_mrns[link.encounter_id], reason=reason)

    def _read_messages(self, snapshot: Snapshot, progress: Callable[[int], None]) -> None:
        for count, row in enumerate(retention.iter_messages(snapshot, self._position)):
            reason = RetentionReason.RECENT if row.is_unfiled else self._check_recency(row.created_at)
            owners = [self._message_owners[row.id]] if row.id in self._message_owners else []
            # A single-patient message mapped under this site file is already linked through its observations.
            if not owners or row.site_sha256 != self._site.sha256 or row.raw.count(b"PID") > 1 or b"MRG" in row.raw:
                try:
                    mrns, enrolls = self._extract_mrns(snapshot, row.raw, row.received_at)
                    owners, reason = [*owners, *mrns], RetentionReason.ENROLLED if enrolls else reason
                except get_driver_errors():
                    raise
                except Exception:
                    reason = RetentionReason.UNREADABLE
            self._message_owners[row.id] = owners[0] if owners else row.id
            self._merge_groups(self._message_owners[row.id], *owners, reason=reason)
            if count % 1000 == 0:
                progress(row.id)

    def _extract_mrns(self, snapshot: Snapshot, raw: bytes, received_at: str) -> tuple[list[str], bool]:
        """Return every MRN that `raw` may refer to, and whether a replay would enroll one of them."""
        message = parse_message(raw, self._site)
        mapped, (_, patients) = map_message(message, self._site, received_at), group_segments(message)
        mrns = [address.mrn for address in mapped.addresses]
        mrns += [change.old.mrn for change in mapped.identity_changes]
        mrns += [mrg.get(1) for patient in patients for mrg, _ in patient.merges]  # including rejected merges
        if len(mapped.addresses) < len(patients):  # without a usable patient id, match by visit or account number
            known = {number for address in mapped.addresses for number in (address.visit, address.account)}
            for number in {n for patient in patients for n in (patient.pv1.get(19), patient.pid.get(18)) if n} - known:
                mrns += retention.list_mrns_by_visit_or_account(snapshot, number)
        enrolls = any(_causes_enrollment(observation, address) for address, observation in mapped.observations)
        return [mrn for mrn in mrns if mrn], enrolls

    def _merge_groups(self, first: Owner, *others: Owner, reason: RetentionReason | None) -> None:
        root = self._find_root(first)
        self._record_reason(root, reason)
        for other in others:
            if other != first and (other := self._find_root(other)) != root:
                self._parent[other] = root
                self._record_reason(root, self._reasons.pop(other, None))

    def _record_reason(self, root: Owner, reason: RetentionReason | None) -> None:
        if reason and _RANK[reason] < _RANK[self._reasons.get(root)]:
            self._reasons[root] = reason

    def _find_root(self, owner: Owner) -> Owner:
        parent = self._parent
        while (next_owner := parent.setdefault(owner, owner)) != owner:
            parent[owner] = owner = parent[next_owner]
        return owner


def _was_enrolled(state: encounter_state.EncounterState) -> bool:
    """Return whether the encounter was ever enrolled, even if it was cancelled before any advice was computed."""
    return bool(state.enrolled_by) and state.classes != ["outpatient"]


def _is_enrolling_row(body: str, address: str) -> bool:
    return _causes_enrollment(observations.decode_observation(body), mrn_groups.decode_address(address))


def _causes_enrollment(observation: object, address: Address) -> bool:
    """Return whether `observation` is an enrollment other than an outpatient's complaint."""
    is_outpatient = address.patient_class == "outpatient"
    return isinstance(observation, Enrollment) and not (observation.by == "complaint" and is_outpatient)

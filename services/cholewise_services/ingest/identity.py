"""Resolves an observation's identifiers through merges, moves and identifier changes."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from cholewise_model.evidence.observations import Observation
from cholewise_model.evidence.time_doubts import may_be_reversed
from cholewise_services.ingest.encounter_state import Demographics, merge_latest, rank_survivor_demographics
from cholewise_services.terminology.mapped_message import UNMERGE_EVENT, Address, IdentityChange

SendOrder = tuple[str, int]
"""(MSH-7, message id). The id, which follows arrival order, breaks ties within one second."""
AFTER_ALL_CHANGES: SendOrder = ("9999", 0)
"""At this send order a merged number is still an alias, and a replaced one is not."""


class Resolution(NamedTuple):
    address: Address
    demographics: Demographics  # from the changes that were applied


class UndoneMerge(NamedTuple):
    retired: Address
    survivors: set[Address]
    merged_at: SendOrder
    undone_at: SendOrder


class _Step(NamedTuple):
    order: SendOrder
    change: IdentityChange
    demographics: Demographics


class IdentityResolver:
    """Applies each change once, in send order, so that no set of merges can loop."""

    def __init__(self, changes: Iterable[tuple[int, IdentityChange]] = ()) -> None:
        """Take `changes` as (message id, change) pairs."""
        self.undone_merges: list[UndoneMerge] = []
        self._steps: list[_Step] = []
        self._indexes: dict[tuple[str, str], list[int]] = {}  # of `_steps`, by prior authority and MRN
        self._cache: dict[tuple[int, Address], Resolution] = {}  # by step index and the address that it matched
        self._survivors: dict[tuple[str, str], Demographics] = {}  # from the merges into each authority and MRN
        self._last_move: SendOrder = ("", 0)
        if changes:
            ordered = sorted((((change.sent_at, id), change) for id, change in changes), key=lambda pair: pair[0])
            for order, change in self._drop_undone_merges(ordered):
                self._add_step(order, change)

    def resolve_identifiers(self, address: Address, send_order: SendOrder) -> Address:
        return self.resolve_patient(address, send_order).address

    def resolve_patient(self, address: Address, send_order: SendOrder) -> Resolution:
        path: list[tuple[int, Address]] = []
        demographics: Demographics = {}
        index = self._find_step(address, send_order, -1)
        while index is not None:
            if cached := self._cache.get((index, address)):
                address, demographics = cached
                break
            path.append((index, address))
            order, change, _ = self._steps[index]
            address = _apply_change(address, change)
            index = self._find_step(address, order, index)  # the survivor's later changes apply to the alias too
        for key in reversed(path):
            demographics = merge_latest(demographics, self._steps[key[0]].demographics)
            self._cache[key] = Resolution(address, demographics)
        if merged := self._survivors.get((address.authority, address.mrn)):
            demographics = merge_latest(demographics, merged)
        return Resolution(address, demographics)

    def find_other_patient(
        self, address: Address, observation: Observation, send_order: SendOrder
    ) -> Resolution | None:
        """Return the other patient that `address` may mean, if a time zone leaves its order with a move in doubt."""
        for index in self._indexes.get((address.authority, address.mrn), ()):
            order, change, _ = self._steps[index]
            times = observation.sent_at, observation.time_doubt, change.sent_at, change.time_doubt
            if not change.merge and may_be_reversed(*times):
                stored = self.resolve_identifiers(address, send_order)
                other = self.resolve_patient(address, order if send_order > order else (order[0], order[1] + 1))
                if (other.address.authority, other.address.mrn) != (stored.authority, stored.mrn):
                    return other
        return None

    def has_move_after(self, send_order: SendOrder) -> bool:
        """Return whether a visit move or an unmerge was sent at or after `send_order`."""
        return send_order <= self._last_move

    def _find_step(self, address: Address, send_order: SendOrder, after_index: int) -> int | None:
        if indexes := self._indexes.get((address.authority, address.mrn)):
            for index in indexes[bisect_right(indexes, after_index) :]:
                order, change, _ = self._steps[index]
                if (change.merge or send_order <= order) and _matches_identifiers(address, change.old):
                    return index
        return None

    def _add_step(self, order: SendOrder, change: IdentityChange) -> None:
        demographics = rank_survivor_demographics(change)
        # The survivor may be an alias. If it resolves to `change.old`, this reverses a merge: keep it as sent.
        survivor = self.resolve_patient(change.new, order)
        if not _matches_identifiers(survivor.address, change.old):
            change = structs.replace(change, new=survivor.address)
            demographics = merge_latest(demographics, survivor.demographics)
        if not (change.old.visit or change.old.account):  # the old number may be reused, so it keeps no demographics
            demographics = merge_latest(demographics, self._survivors.pop((change.old.authority, change.old.mrn), {}))
        if is_patient_merge(change):
            key = change.new.authority, change.new.mrn
            self._survivors[key] = merge_latest(self._survivors.get(key, {}), rank_survivor_demographics(change))
        if is_visit_move(change):
            self._last_move = max(self._last_move, order)
        self._indexes.setdefault((change.old.authority, change.old.mrn), []).append(len(self._steps))
        self._steps.append(_Step(order, change, demographics))
        self._cache.clear()

    def _drop_undone_merges(
        self, changes: list[tuple[SendOrder, IdentityChange]]
    ) -> list[tuple[SendOrder, IdentityChange]]:
        """Return `changes` without the unmerges, and without the merges that those undo."""
        merged_into: dict[Address, Address] = {}
        unmerges_by_patient: dict[Address, list[tuple[SendOrder, set[Address]]]] = {}
        for order, change in changes:
            if is_patient_merge(change):
                merged_into[change.old] = change.new
            elif change.event == UNMERGE_EVENT:
                self._last_move = order
                survivors, patient = set[Address](), change.old
                while patient in merged_into and merged_into[patient] not in survivors:
                    survivors.add(patient := merged_into[patient])
                if change.new in survivors:
                    del merged_into[change.old]
                    unmerges_by_patient.setdefault(change.old, []).append((order, survivors - {change.old}))
        remaining = []
        for order, change in changes:
            retired = Address(change.old.authority, change.old.mrn)
            unmerges = unmerges_by_patient.get(retired, []) if change.merge else []
            survivor = Address(change.new.authority, change.new.mrn)
            if unmerge := next((pair for pair in unmerges if order <= pair[0] and survivor in pair[1]), None):
                self.undone_merges.append(UndoneMerge(retired, unmerge[1], order, unmerge[0]))
            elif change.event != UNMERGE_EVENT:
                remaining.append((order, change))
        return remaining


def is_visit_move(change: IdentityChange) -> bool:
    return not change.merge and bool(change.old.visit or change.old.account)


def is_patient_merge(change: IdentityChange) -> bool:
    return change.merge and not (change.old.visit or change.old.account)


def _matches_identifiers(address: Address, old: Address) -> bool:
    if (address.authority, address.mrn) != (old.authority, old.mrn):
        return False
    return address.visit == old.visit if old.visit else old.account in ("", address.account)


def _apply_change(address: Address, change: IdentityChange) -> Address:
    new = change.new
    # A visit merged into another keeps its account, under which its results may still be sent.
    keeps_account = change.merge and change.old.visit
    return structs.replace(
        address,
        authority=new.authority,
        mrn=new.mrn,
        visit=new.visit or address.visit,
        account=address.account if keeps_account else new.account or address.account,
    )

"""Loads the identity changes and encounters that are needed to assign a batch of observations."""

import msgspec
from msgspec import Struct

from cholewise_services.ingest.identity import AFTER_ALL_CHANGES, IdentityResolver
from cholewise_services.ingest.matching import ObservationRecord
from cholewise_services.terminology.mapped_message import Address, IdentityChange
from cholewise_store.compressed_values import decompress_text
from cholewise_store.repositories import encounters, identities, observations
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.transaction import Snapshot

MAX_PADDED_LENGTH = 16

decode_change = msgspec.json.Decoder(IdentityChange).decode
_decode_address = msgspec.json.Decoder(Address).decode


class MrnGroup(Struct, eq=False):
    """Medical record numbers connected by identity changes, under any authority. Usually there is only one."""

    mrns: list[str]
    changes: list[tuple[int, IdentityChange]] = []
    encounters: list[Encounter] = []
    new_records: list[ObservationRecord] = []


def load_groups(snapshot: Snapshot, records: list[ObservationRecord], extra_mrns: set[str]) -> list[MrnGroup]:
    """Return groups with the MRNs of `records` and `extra_mrns` and their successors, but not their aliases."""
    mrns = extra_mrns.union(record.address.mrn for record in records)
    return _build_groups(snapshot, records, mrns, identities.list_changes_from(snapshot, mrns), [])


def load_complete_groups(snapshot: Snapshot, mrns: set[str]) -> list[MrnGroup]:
    """Return groups with every MRN that identity changes or zero padding connect to `mrns`."""
    while True:
        changes = identities.list_connected_changes(snapshot, mrns)
        mrns = mrns.union(mrn for row in changes for mrn in row[2:4])
        variants = find_padding_variants(snapshot, mrns)
        if variants <= mrns:
            by_digits = {mrn.lstrip("0"): mrn for mrn in mrns}
            return _build_groups(snapshot, [], mrns, changes, [(mrn, by_digits[mrn.lstrip("0")]) for mrn in mrns])
        mrns |= variants


def find_padding_variants(snapshot: Snapshot, mrns: set[str]) -> set[str]:
    """Return the MRNs in use that differ from one of `mrns` only in leading zeros."""
    variants = [
        variant
        for mrn in mrns
        if (digits := mrn.lstrip("0"))
        for width in range(len(digits), max(len(digits), MAX_PADDED_LENGTH) + 1)
        if (variant := digits.rjust(width, "0")) != mrn
    ]
    return identities.find_used_mrns(snapshot, variants) if variants else set()


def list_survivors(snapshot: Snapshot, mrn: str, authority: str | None) -> list[tuple[str, str]]:
    """Return the (authority, MRN) of each patient that `mrn` was merged into, under `authority` or else under any."""
    changes = [(row[1], decode_change(row[4])) for row in identities.list_changes_from(snapshot, {mrn})]
    resolver = IdentityResolver(changes)
    retired = {Address(authority or change.old.authority, mrn) for _, change in changes if change.old.mrn == mrn}
    survivors = {resolver.resolve_identifiers(address, AFTER_ALL_CHANGES) for address in retired}
    return sorted((address.authority, address.mrn) for address in survivors)


def _build_groups(
    snapshot: Snapshot,
    records: list[ObservationRecord],
    mrns: set[str],
    changes: list[identities.IdentityChangeRow],
    extra_links: list[tuple[str, str]],
) -> list[MrnGroup]:
    groups = {mrn: MrnGroup([mrn]) for mrn in sorted(mrns)}
    for link in [*(row[2:4] for row in changes), *extra_links]:
        pair = [groups.setdefault(mrn, MrnGroup([mrn])) for mrn in link]
        other, group = sorted(pair, key=lambda group: len(group.mrns))
        if other is not group:
            group.mrns += other.mrns
            groups.update(dict.fromkeys(other.mrns, group))
    for _, message_id, old_mrn, _, body in changes:
        groups[old_mrn].changes.append((message_id, decode_change(body)))
    for encounter in encounters.list_by_mrns(snapshot, list(groups)):
        groups[encounter.mrn].encounters.append(encounter)
    for record in records:
        groups[record.address.mrn].new_records.append(record)
    return list(dict.fromkeys(groups.values()))


def decode_address(identifiers: str) -> Address:
    return _decode_address(decompress_text(identifiers))


def decode_records(rows: list[observations.ObservationRow]) -> list[ObservationRecord]:
    records = []
    addresses = {identifiers: decode_address(identifiers) for identifiers in {row[5] for row in rows}}
    for row_id, message_id, encounter_id, reason, site_sha256, identifiers, body in rows:
        content = addresses[identifiers], observations.decode_observation(body)
        records.append(ObservationRecord(message_id, *content, site_sha256, "", row_id, encounter_id, reason))
    return records

"""Stores the mappings of a batch of messages of any format."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Protocol

import msgspec
from msgspec import Struct, structs

from cholewise_services.ingest.matching import ObservationRecord
from cholewise_services.ingest.merge_writer import apply_simple_merge
from cholewise_services.ingest.observation_writer import ObservationWriter
from cholewise_services.terminology.mapped_message import IdentityChange, MappedMessage
from cholewise_store.repositories import identities, messages, observations, traffic
from cholewise_store.transaction import Transaction


class RawMessage(Protocol):
    """The attributes that a parsed message needs in order to be filed."""

    @property
    def sender(self) -> str: ...


class ReceivedMessage[M: RawMessage = RawMessage](Struct, frozen=True):
    message: M
    mapped: MappedMessage
    site_sha256: str
    received_at: str
    actor: str
    columns: tuple[tuple[str, str], ...] = ()  # see `encode_observations`


def encode_observations[M: RawMessage](received: ReceivedMessage[M]) -> ReceivedMessage[M]:
    """Return `received` with the stored form of each address and observation, so that no lock is held meanwhile."""
    pairs, encode = received.mapped.observations, observations.encode_column
    addresses = {address: encode(address) for address in {address for address, _ in pairs}}
    return structs.replace(received, columns=tuple([(addresses[address], encode(item)) for address, item in pairs]))


def store_mappings(transaction: Transaction, by_id: Mapping[int, ReceivedMessage]) -> None:
    """Store the observations, identity changes and problems of the messages `by_id`, which have none yet."""
    for message_id, received in by_id.items():
        if (addresses := received.mapped.addresses) and (number := addresses[0].visit or addresses[0].account):
            messages.insert_visit(transaction, message_id, number)
    transaction.flush()  # before the first append, which may take the write lock
    records: list[ObservationRecord] = []
    affected_mrns: set[str] = set()
    for message_id, received in by_id.items():
        records += build_records(message_id, received, received.received_at)
        for change in received.mapped.identity_changes:
            transaction.lock_all_patients()
            is_applied = apply_simple_merge(transaction, change)
            changed_mrns = append_identity_change(transaction, received.actor, message_id, change)
            affected_mrns |= set() if is_applied else changed_mrns
            transaction.flush()
    if records or affected_mrns:
        ObservationWriter(transaction).store_observations(records, affected_mrns)
    count_unmapped_codes(transaction, by_id)
    save_mrns(transaction, by_id)
    traffic.insert_problems(transaction, list_problem_rows(by_id))


def build_records(message_id: int, received: ReceivedMessage, received_at: str = "") -> list[ObservationRecord]:
    origin = received.site_sha256, received.actor
    return [
        ObservationRecord(message_id, address, observation, *origin, received_at=received_at, columns=columns)
        for (address, observation), columns in zip_longest(received.mapped.observations, received.columns)
    ]


def append_identity_change(transaction: Transaction, actor: str, message_id: int, change: IdentityChange) -> set[str]:
    """Store `change` and return the medical record numbers that it affects."""
    body = msgspec.json.encode(change).decode()
    identities.append_change(transaction, actor, message_id, change.old.mrn, change.new.mrn, body)
    return {change.old.mrn, change.new.mrn}


def count_unmapped_codes(transaction: Transaction, by_id: Mapping[int, ReceivedMessage]) -> None:
    occurrences = (
        (received.message.sender, code.system, code.code, code.name, received.received_at)
        for received in by_id.values()
        for code in received.mapped.unmapped
    )
    traffic.increment_unmapped_counts(transaction, occurrences)


def save_mrns(transaction: Transaction, by_id: Mapping[int, ReceivedMessage]) -> None:
    """Store the MRN of each message that no observation links to its patient, so that a search finds it."""
    unlinked = {id: item.mapped.addresses for id, item in by_id.items() if not item.mapped.observations}
    traffic.save_message_mrns(transaction, {id: addresses[0].mrn for id, addresses in unlinked.items() if addresses})


def list_problem_rows(by_id: Mapping[int, ReceivedMessage]) -> list[traffic.ProblemRow]:
    return [(id, problem.code, problem.text) for id, received in by_id.items() for problem in received.mapped.problems]

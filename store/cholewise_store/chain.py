"""Row digests and the audit hash chain. Stored audit logs depend on this exact encoding."""

from collections.abc import Sequence
from hashlib import sha256

import msgspec

GENESIS_HASH = "0" * 64
_encode = msgspec.json.Encoder().encode


def hash_row(row: Sequence[object]) -> str:
    """Return the SHA-256 of `row` as a compact JSON array in column order, with bytes in Base64."""
    return sha256(_encode(row)).hexdigest()


def hash_event(previous_hash: str, event: Sequence[object]) -> str:
    return hash_row((previous_hash, *event))

"""The result of mapping one message, in any format."""

from hashlib import sha256

from msgspec import Struct

from cholewise_model.evidence.observations import Observation, TimeDoubt

MAX_ID_LENGTH = 200  # characters; HL7 v2's longest identifier has 199
UNKNOWN_SEX = "unknown"
UNMERGE_EVENT = "A37"


class Address(Struct, frozen=True, omit_defaults=True):
    """The patient and visit identifiers in a message. A field that was not sent is empty."""

    authority: str
    mrn: str
    visit: str = ""
    account: str = ""
    birth_date: str = ""  # 1985-03-14, 1985-03 or 1985
    sex: str = ""  # male, female or `UNKNOWN_SEX`
    name: str = ""
    patient_class: str = ""  # emergency, inpatient or outpatient


class IdentityChange(Struct, frozen=True, omit_defaults=True):
    """Reassigns observations sent under `old` to `new`.

    Only the authority, mrn, visit and account are compared. An empty visit or account in `old` matches any value,
    and in `new` leaves it unchanged. A merge makes `old` a permanent alias; a move or change applies only to earlier
    messages. An `UNMERGE_EVENT` undoes an earlier merge of `old` into `new`.
    """

    old: Address
    new: Address
    merge: bool
    event: str
    sent_at: str
    survivor: Address | None = None  # the PID of a change of patient, whose demographics replace the prior ones
    time_doubt: TimeDoubt | None = None  # of `sent_at`; set only for a move, since a merge applies at any time


class Problem(Struct, frozen=True):
    code: str
    text: str  # names the field and the cause; may quote the value


class UnmappedCode(Struct, frozen=True):
    system: str
    code: str
    name: str


class MappedMessage(Struct, frozen=True):
    observations: list[tuple[Address, Observation]] = []
    identity_changes: list[IdentityChange] = []
    problems: list[Problem] = []
    unmapped: list[UnmappedCode] = []
    addresses: list[Address] = []  # every patient in the message, with or without observations


class UnusableValueError(Exception):
    """A relevant value cannot be used. The mapper catches this and records a `Problem`."""

    def __init__(self, code: str, text: str) -> None:
        self.code, self.text = code, text


def quote_value(text: str) -> str:
    return f"`{text[:60]}…`" if len(text) > 60 else f"`{text}`"


def shorten_key(text: str) -> str:
    """Return `text`, or if it exceeds `MAX_ID_LENGTH` a prefix with a hash suffix that keeps it unique."""
    if len(text) <= MAX_ID_LENGTH:
        return text
    return f"{text[: MAX_ID_LENGTH - 33]}…{sha256(text.encode()).hexdigest()[:32]}"

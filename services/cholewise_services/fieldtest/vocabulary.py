"""Decision and outcome types shared by the use cases and the field test."""

from typing import Literal

from msgspec import Struct

from cholewise_model.catalog import Disease
from cholewise_services.values import Note

DecisionKind = Literal["test", "treatment"]
Presence = Literal["present", "absent"]
OutcomeSource = Literal["pathology", "review", "billing_code"]


class Outcome(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An omitted field stays unknown, or keeps its value from an earlier entry."""

    source: OutcomeSource
    diagnoses: dict[Disease, Presence] = {}
    complications: bool | None = None
    recurrence: bool | None = None
    note: Note = ""


def follows_advice(choice: str | None, advised: str) -> bool:
    """Return whether `choice` matches `advised`. No further imaging also matches `examine` and `await_result`."""
    return choice == advised or (choice == "no_further_imaging" and advised in ("examine", "await_result"))

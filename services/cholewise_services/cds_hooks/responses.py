"""The CDS Hooks response types. Empty fields are omitted, because the specification forbids null and empty values."""

from typing import Any, Literal

from msgspec import Struct

Indicator = Literal["info", "warning", "critical"]


class _ResponseStruct(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class CardCoding(_ResponseStruct, frozen=True):
    code: str
    system: str
    display: str


class CardSource(_ResponseStruct, frozen=True):
    label: str
    topic: CardCoding


class CardLink(_ResponseStruct, frozen=True):
    label: str
    url: str
    type: Literal["absolute", "smart"]


class CardAction(_ResponseStruct, frozen=True):
    type: Literal["create", "delete"]
    description: str
    resource: dict[str, Any] | None = None
    resource_id: str | None = None


class CardSuggestion(_ResponseStruct, frozen=True):
    label: str
    uuid: str
    is_recommended: bool
    actions: tuple[CardAction]  # Epic supports one action in a suggestion


class Card(_ResponseStruct, frozen=True):
    uuid: str
    summary: str
    detail: str
    indicator: Indicator
    source: CardSource
    override_reasons: tuple[CardCoding, ...]
    links: tuple[CardLink, ...]
    suggestions: tuple[CardSuggestion, ...] = ()
    selection_behavior: Literal["any", "at-most-one"] | None = None  # always `any`, the only value that Epic supports

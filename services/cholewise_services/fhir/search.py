"""FHIR search parameters. An unsupported filter is an error, because ignoring it would widen the result."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from msgspec import Struct

from cholewise_model.clock import format_timestamp
from cholewise_model.errors import CholewiseError
from cholewise_services.terminology.site_file import Site
from cholewise_services.values import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE

PATIENT = "patient.identifier"
MAX_PARAMETERS, MAX_VALUE_LENGTH = 20, 300
_PATIENT_ALIAS = re.compile(r"(patient|subject)(:identifier|(:Patient)?\.identifier)")
_PRESENTATION_PARAMETERS = frozenset(("_format", "_pretty", "_total", "_totalMethod", "_elements", "_summary"))
_TOKEN = re.compile(r"(?:((?:\\.|[^\\|,])*)\|)?((?:\\.|[^\\|,])+)")
_ESCAPE = re.compile(r"\\(.)")
_DATE = re.compile(r"(eq|ge|gt|le|lt)?(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d{1,6})?)?(?:Z|[+ -]\d\d:\d\d)?)?", re.A)


class Token(Struct, frozen=True):
    system: str | None  # None if the token has no `|`
    value: str


class SearchQuery:
    def __init__(self, pairs: Iterable[tuple[str, str]], supported: Collection[str]) -> None:
        """Validate `pairs`, the decoded parameters of a request, against the `supported` filter names."""
        self._pairs: list[tuple[str, str]] = []
        for given_name, value in pairs:
            name = PATIENT if _PATIENT_ALIAS.fullmatch(given_name) else given_name.removesuffix(":exact")
            if name in _PRESENTATION_PARAMETERS or (name, value) == ("_sort", "-date"):
                continue
            if name not in (*supported, "_count", "_cursor"):
                raise CholewiseError(f"`{name[:50]}` is not a supported parameter. Use {', '.join(supported)}.")
            if not 0 < len(value) <= MAX_VALUE_LENGTH or "\x00" in value:
                raise CholewiseError(f"`{name}` must have 1 to {MAX_VALUE_LENGTH} characters, and no NUL.")
            self._pairs.append((name, value))
            if len(self._pairs) > MAX_PARAMETERS:
                raise CholewiseError(f"A search may have {MAX_PARAMETERS} parameters.")
        count = self._get_integer("_count")
        self.page_size = DEFAULT_PAGE_SIZE if count is None else min(count, MAX_PAGE_SIZE)
        self.cursor = self._get_integer("_cursor")

    def get_text(self, name: str) -> str | None:
        values = {value for key, value in self._pairs if key == name}
        if len(values) > 1:
            raise CholewiseError(f"Give `{name}` once.")
        return next(iter(values), None)

    def get_token(self, name: str) -> Token | None:
        if (text := self.get_text(name)) is None:
            return None
        if not (match := _TOKEN.fullmatch(text)):
            raise CholewiseError(f"`{name}` must be one `system|value` or one value. Escape a comma as `\\,`.")
        return Token(match[1] and _ESCAPE.sub(r"\1", match[1]), _ESCAPE.sub(r"\1", match[2]))

    def get_patient(self, site: Site) -> tuple[str, str] | None:
        """Return the assigning authority and the MRN. The `system` is in the site file, or is a name or an OID."""
        if not (token := self.get_token(PATIENT)):
            return None
        if not token.system:
            raise CholewiseError(
                f"`{PATIENT}` must be `system|value`: another assigning authority may use the same record number."
            )
        name = token.system.removeprefix("urn:oid:") or token.system
        return site.fhir_systems.get(token.system) or site.resolve_authority(name), token.value

    def get_period(self, name: str) -> tuple[str | None, str | None]:
        """Return the inclusive start and the exclusive end, in UTC, that every value of the date `name` allows."""
        bounds = [_parse_date_bounds(value) for key, value in self._pairs if key == name]
        starts, ends = [start for start, _ in bounds if start], [end for _, end in bounds if end]
        return max(starts, default=None), min(ends, default=None)

    def build_links(self, url: str, next_cursor: str | None) -> dict[str, str]:
        """Return the `self` link, with the parameters that were used, and the `next` link if a page follows."""
        pages = {"self": self._pairs}
        if next_cursor:
            pages["next"] = [*(pair for pair in self._pairs if pair[0] != "_cursor"), ("_cursor", next_cursor)]
        return {relation: f"{url}?{urlencode(pairs)}".rstrip("?") for relation, pairs in pages.items()}

    def _get_integer(self, name: str) -> int | None:
        text = self.get_text(name)
        if text and not re.fullmatch(r"[0-9]{1,15}", text):
            raise CholewiseError(f"`{name}` must be a non-negative integer of up to 15 digits.")
        return int(text) if text else None


def _parse_date_bounds(text: str) -> tuple[str | None, str | None]:
    """Return the bounds of a value such as `ge2026-03-02`. A value spans its precision, and is UTC without a zone."""
    error = CholewiseError("`date` must be a date or time from 1900, with an optional prefix eq, ge, gt, le or lt.")
    if not (match := _DATE.fullmatch(text)) or not "1900" <= match[2] < "9999":
        raise error
    prefix, date, time, seconds, fraction = match.groups()
    try:
        start = datetime.fromisoformat(date + (time or "").replace(" ", "+"))  # an unencoded + arrives as a space
    except ValueError:
        raise error from None
    start = start if start.tzinfo else start.replace(tzinfo=UTC)
    precision_seconds = 10 ** (1 - len(fraction)) if fraction else 1 if seconds else 60 if time else 86_400
    lower, upper = format_timestamp(start), format_timestamp(start + timedelta(seconds=precision_seconds))
    return {"ge": (lower, None), "gt": (upper, None), "le": (None, upper), "lt": (None, lower)}.get(
        prefix, (lower, upper)
    )

"""The site file: one hospital's local codes, units, senders and assigning authorities."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from hashlib import sha256
from pathlib import Path
from typing import Literal, get_args
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from cholewise_model import yaml_io
from cholewise_model.catalog import EXAMINATIONS, FINDINGS, TREATMENTS
from cholewise_model.errors import InvalidFileError
from cholewise_model.recommendation import CareAction
from cholewise_services.terminology.units import UNIT_KEYS, UNITS, normalize_unit
from cholewise_services.terminology.vocabulary import CONCEPT_NAMES

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
EPIC_PREFERENCE_LIST = "urn:com.epic.cdshooks.action.code.system.preference-list-item"
_LABORATORY_TESTS = {name for name, entry in FINDINGS.items() if entry.kind == "lab"}
_ORDER_NAMES = {*EXAMINATIONS, *TREATMENTS, *get_args(CareAction), *_LABORATORY_TESTS} - {"observe"}

AckMode = Literal["single", "enhanced"]
TestTraffic = Literal["ignore", "use"]
Answer = Literal["present", "absent", "probable", "equivocal"]


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class SenderSettings(_Section, frozen=True):
    """Settings for the senders that match; an empty application or facility matches any."""

    application: str = ""
    facility: str = ""
    charset: str = ""
    ack: AckMode | Literal[""] = ""
    time_zone: str = ""


class LocalCode(_Section, frozen=True):
    code: str
    means: str
    system: str = ""
    application: str = ""
    unit: str = ""  # used when OBX-6 is empty


class OrderCode(_Section, frozen=True):
    """The code under which a card drafts an order."""

    code: str
    system: str = EPIC_PREFERENCE_LIST


class EnrollmentRules(_Section, frozen=True):
    everyone: bool = False
    phrases: tuple[str, ...] = ()


class _SiteFile(_Section, frozen=True):
    time_zone: str = ""
    test_traffic: TestTraffic = "ignore"
    senders: tuple[SenderSettings, ...] = ()
    codes: tuple[LocalCode, ...] = ()
    ignore: tuple[str, ...] = ()
    units: dict[str, str] = {}
    answers: dict[str, Answer] = {}
    enrollment: EnrollmentRules = EnrollmentRules()
    authorities: dict[str, tuple[str, ...]] = {}
    fhir_systems: dict[str, str] = {}
    orders: dict[str, str | OrderCode] = {}


class Site:
    """A validated site file, indexed for the mapper. Codes and names match in any letter case."""

    def __init__(self, text: str = "") -> None:
        self.text = text
        self.sha256 = sha256(text.encode()).hexdigest()
        document = _normalize_values(yaml_io.parse_mapping(text, "site file"))
        file = yaml_io.convert_value(document, _SiteFile, "Site file")
        self.use_test_traffic = file.test_traffic == "use"
        self.enrollment = file.enrollment
        self.time_zone = file.time_zone and validate_zone(file.time_zone)  # if empty, offsets are inferred
        units = ((normalize_unit(spelling), _validate_unit(unit)) for spelling, unit in file.units.items())
        self.units = _build_index("units", units)
        self.answers = _build_index("answers", ((answer.upper(), reading) for answer, reading in file.answers.items()))
        aliases = ((alias.upper(), name) for name, others in file.authorities.items() for alias in (name, *others))
        self._authorities = _build_index("authorities", aliases)
        self.fhir_systems = {system: self.resolve_authority(name) for system, name in file.fhir_systems.items()}
        self.orders = _build_index("orders", (_validate_order(*item) for item in file.orders.items()))
        self._default = SenderSettings(time_zone=self.time_zone)
        senders = map(_validate_sender, file.senders)
        self._senders = _build_index("senders", (((s.application.upper(), s.facility.upper()), s) for s in senders))
        codes = [*map(self._validate_code, file.codes), *(LocalCode(code, "ignore") for code in file.ignore)]
        keys = ((entry.code.upper(), entry.system.upper(), entry.application.upper()) for entry in codes)
        self._codes = _build_index("codes", zip(keys, codes, strict=True))

    def __reduce__(self) -> tuple[type[Site], tuple[str]]:
        return Site, (self.text,)

    def resolve_authority(self, name: str) -> str:
        """Return the canonical name of the assigning authority `name`."""
        return self._authorities.get(name.upper(), name)

    def has_authority(self, name: str) -> bool:
        return name.upper() in self._authorities

    def get_sender_settings(self, application: str, facility: str) -> SenderSettings:
        """Return the settings for a sender, each from the most specific matching entry that sets it."""
        if not self._senders:
            return self._default
        application, facility = application.upper(), facility.upper()
        charset, zone = "", self.time_zone
        ack: AckMode | Literal[""] = ""
        for key in (("", ""), ("", facility), (application, ""), (application, facility)):
            if entry := self._senders.get(key):
                charset, ack, zone = entry.charset or charset, entry.ack or ack, entry.time_zone or zone
        return SenderSettings(application, facility, charset, ack, zone)

    def find_code(self, code: str, system: str, application: str) -> LocalCode | None:
        code, system, application = code.upper(), system.upper(), application.upper()
        keys = (code, system, application), (code, "", application), (code, system, ""), (code, "", "")
        return next(filter(None, map(self._codes.get, keys)), None)

    def find_unit_key(self, spelling: str) -> str | None:
        """Return the key of the built-in unit that `spelling` denotes at this site, if any."""
        key = normalize_unit(spelling)
        return self.units.get(key) or (key if key in UNIT_KEYS else None)

    def _validate_code(self, entry: LocalCode) -> LocalCode:
        means = entry.means.lower()
        if means not in CONCEPT_NAMES:
            raise InvalidFileError(f"code {entry.code} means `{entry.means}`{_format_suggestion(means, CONCEPT_NAMES)}")
        if "^" in entry.code:
            raise InvalidFileError(f"code {entry.code}: give the identifier alone, and its coding system as `system`")
        unit = entry.unit and (self.units.get(normalize_unit(entry.unit)) or _validate_unit(entry.unit))
        if unit and (means, unit) not in UNITS:
            raise InvalidFileError(f"code {entry.code}: {entry.unit} is not a unit of {means}")
        return replace(entry, means=means, unit=unit)


def load_site(path: Path | None) -> Site:
    """Load the site file at `path`, or the defaults if it is None. Raise `InvalidFileError` if it is invalid."""
    text = yaml_io.read_text(path) if path else ""
    try:
        return Site(text)
    except InvalidFileError as error:
        raise InvalidFileError(f"{path}: {error}") from None


def _normalize_values(value: object, key: str = "", section: str = "") -> object:
    """Lower-case keywords and drop empty entries, which YAML yields for a section that is commented out."""
    if isinstance(value, dict):
        return {name: _normalize_values(item, name, key) for name, item in value.items() if item != ""}
    if isinstance(value, list):
        return [_normalize_values(item) for item in value if item != ""]
    text = str(value).strip()
    if key == "everyone":
        return _FLAGS.get(text.lower(), text)
    keywords = get_args(Answer if section == "answers" else {"test_traffic": TestTraffic, "ack": AckMode}.get(key))
    if keywords and text.lower() not in keywords:
        raise InvalidFileError(f"`{key}` is `{text}`{_format_suggestion(text.lower(), keywords)}")
    return text.lower() if keywords else text


def _build_index[K, V](section: str, entries: Iterable[tuple[K, V]]) -> dict[K, V]:
    index: dict[K, V] = {}
    for key, value in entries:
        if index.setdefault(key, value) != value:
            name = " ".join(filter(None, key)) if isinstance(key, tuple) else key
            raise InvalidFileError(f"`{section}` says two different things about {name}")
    return index


def _validate_sender(sender: SenderSettings) -> SenderSettings:
    probe = b"MSH|^~\\&|+A-\\x41\\u0041"  # detects codecs that interpret escapes, such as utf-7
    try:
        is_ascii_based = not sender.charset or probe.decode(sender.charset, "replace") == probe.decode()
    except LookupError, ValueError, DeprecationWarning:
        is_ascii_based = False
    if not is_ascii_based:
        raise InvalidFileError(f"charset `{sender.charset}` is not an ASCII-based codec, such as cp1252 or utf-8")
    return replace(sender, time_zone=sender.time_zone and validate_zone(sender.time_zone))


def _validate_order(name: str, entry: str | OrderCode) -> tuple[str, OrderCode]:
    order = OrderCode(entry) if isinstance(entry, str) else entry
    if name.lower() not in _ORDER_NAMES:
        raise InvalidFileError(f"`orders` has `{name}`{_format_suggestion(name.lower(), _ORDER_NAMES)}")
    if not re.fullmatch(r"[A-Za-z][\w+.-]*:\S+", order.system):
        raise InvalidFileError(f"order {name}: system `{order.system}` is not a URI, such as urn:oid:2.999.2")
    if not re.fullmatch(r"\S+( \S+)*", order.code):
        raise InvalidFileError(f"order {name}: a code must not be empty or hold whitespace other than single spaces")
    return name.lower(), order


def validate_zone(name: str) -> str:
    try:
        return name if name == "UTC" else ZoneInfo(name).key
    except KeyError, ValueError, OSError:
        raise InvalidFileError(f"time zone `{name}` is not an IANA name, such as America/Chicago") from None


def _validate_unit(name: str) -> str:
    if normalize_unit(name) not in UNIT_KEYS:
        codes = ", ".join(dict.fromkeys(unit.code for unit in UNITS.values()))
        raise InvalidFileError(f"unit `{name}` is not known; use one of {codes}")
    return normalize_unit(name)


def _format_suggestion(name: str, known: Iterable[str]) -> str:
    matches = get_close_matches(name, list(known), n=1)
    return f"; did you mean `{matches[0]}`?" if matches else f", which is not one of {', '.join(sorted(known))}"

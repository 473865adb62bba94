"""The parameters of the influence diagram: a site's utilities, availability and priors. Imports no NumPy."""

import hashlib
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from cholewise_model import yaml_io
from cholewise_model.catalog import Examination, Treatment
from cholewise_model.catalog.roles import ACTION_ROLES
from cholewise_model.errors import InvalidFileError

DEFAULT_FILE = yaml_io.DATA_DIRECTORY / "policy.yaml"

Source = Annotated[str, Meta(min_length=1, max_length=500)]


class Amount(Struct, frozen=True, forbid_unknown_fields=True):
    value: Annotated[float, Meta(ge=0, le=1e9)]
    source: Source


class Risk(Struct, frozen=True, forbid_unknown_fields=True):
    value: Annotated[float, Meta(ge=0, le=1)]
    source: Source


class ExchangeRates(Struct, frozen=True):
    dollars_per_qaly: Amount
    qalys_per_msv: Amount
    qalys_per_hour: Amount


class ExaminationCosts(Struct, frozen=True):
    available: bool
    fee_dollars: Amount
    dose_msv: Amount
    delay_hours: Amount


class TreatmentOutcome(Struct, frozen=True):
    qalys_lost: Amount
    complications: Risk
    recurrence: Risk


TreatmentOption = dict[str, bool | TreatmentOutcome]
"""`available`, and an outcome for each condition: `with_<disease>[_and_<disease>]` or `without_<disease>`."""


class Aversions(Struct, frozen=True):
    complication: Amount
    recurrence: Amount


class Cutoffs(Struct, frozen=True):
    childbearing_under_years: Amount
    hypothermia_under_celsius: Amount
    leukopenia_under: Amount
    other_diagnosis_over: Risk


class PolicyParameters(Struct, frozen=True):
    exchange: ExchangeRates
    examinations: dict[Examination, ExaminationCosts]
    treatments: dict[Treatment, TreatmentOption]
    aversions: Aversions
    cutoffs: Cutoffs
    priors: dict[str, Risk]


@dataclass(frozen=True)
class Policy:
    """A complete set of parameters. `text` is their YAML, which is what the store holds."""

    sha256: str
    text: str = field(compare=False, repr=False)
    parameters: PolicyParameters = field(compare=False, repr=False)

    def compute_cost(self, test: Examination) -> float:
        """Return the fee, radiation and delay of the examination `test`, in QALYs."""
        rates, costs = self.parameters.exchange, self.parameters.examinations[test]
        return (
            costs.fee_dollars.value / rates.dollars_per_qaly.value
            + costs.dose_msv.value * rates.qalys_per_msv.value
            + costs.delay_hours.value * rates.qalys_per_hour.value
        )

    def is_available(self, action: Examination | Treatment) -> bool:
        """Return whether the site offers `action`. One that was added after the policy was stored counts as offered."""
        if costs := self.parameters.examinations.get(action):
            return costs.available
        return bool(self.parameters.treatments.get(action, {}).get("available", True))

    def get_outcomes(self, treatment: Treatment) -> dict[str, TreatmentOutcome]:
        """Return the outcomes of `treatment` by condition, in order of precedence."""
        return {key: row for key, row in self.parameters.treatments[treatment].items() if not isinstance(row, bool)}

    def find_condition(self, treatment: Treatment, diseases: Container[str]) -> str:
        """Return the first condition of `treatment` that holds in a patient with exactly `diseases`."""
        for condition in self.get_outcomes(treatment):
            prefix, _, names = condition.partition("_")
            if all(name in diseases for name in names.split("_and_")) == (prefix == "with"):
                return condition
        raise InvalidFileError(f"The policy's treatments.{treatment} does not give an outcome for every patient.")

    def get_outcome(self, treatment: Treatment, diseases: Container[str]) -> TreatmentOutcome:
        return self.get_outcomes(treatment)[self.find_condition(treatment, diseases)]

    def compute_loss(self, treatment: Treatment, diseases: Container[str]) -> float:
        """Return the expected QALYs lost with `treatment`, including aversion to complications and recurrence."""
        return self.compute_outcome_loss(self.get_outcome(treatment, diseases))

    def compute_outcome_loss(self, outcome: TreatmentOutcome) -> float:
        aversions = self.parameters.aversions
        return (
            outcome.qalys_lost.value
            + outcome.complications.value * aversions.complication.value
            + outcome.recurrence.value * aversions.recurrence.value
        )

    def adjusted(self, changes: Mapping[str, Any], source: str = "what-if") -> Policy:
        """Return a copy with `changes`, nested as in the file or by dotted path: `{"aversions.recurrence": 0.2}`."""
        return _build_policy(_merge_overrides(msgspec.to_builtins(self.parameters), changes, "", source))


def load_policy(path: Path | None = None) -> Policy:
    """Load the packaged policy, with the overrides in `path` if it is not None."""
    return _load_default_policy() if path is None else parse_policy(yaml_io.read_text(Path(path)))


def parse_policy(text: str) -> Policy:
    """Merge the overrides in a site's policy `text` into the packaged policy."""
    return _load_default_policy().adjusted(yaml_io.parse_mapping(text, "policy file"), "set by the site")


def parse_stored_policy(text: str) -> Policy:
    """Parse the complete policy `text` without the packaged defaults, so that a later release cannot change it."""
    parameters = yaml_io.convert_value(yaml_io.parse_mapping(text, "stored policy"), PolicyParameters, "The policy")
    return Policy(hashlib.sha256(text.encode()).hexdigest(), text, parameters)


@cache
def _load_default_policy() -> Policy:
    return _build_policy(yaml_io.parse_mapping(yaml_io.read_text(DEFAULT_FILE), "policy file"))


def _merge_overrides(base: Any, change: Any, path: str, source: str) -> Any:
    if isinstance(base, bool):
        booleans = {"true": True, "yes": True, "false": False, "no": False}
        if not isinstance(change, (str, bool)) or str(change).lower() not in booleans:
            raise InvalidFileError(f"The policy's {path} must be true or false.")
        return booleans[str(change).lower()]
    if "source" in base and path != "priors":
        parameter = {"source": source, **(change if isinstance(change, Mapping) else {"value": change})}
        return {**parameter, "value": _parse_number(parameter.get("value"), path)}
    if change == "":  # a heading whose lines are all commented out
        return base
    if not isinstance(change, Mapping):
        raise InvalidFileError(f"The policy's {path or 'changes'} must map names to figures, not {change!r:.60}.")
    merged = dict(base)
    for dotted_path, value in change.items():
        key, _, rest = str(dotted_path).partition(".")
        if path == "priors":
            merged.setdefault(key, {"source": source})
        elif key not in base:
            raise InvalidFileError(
                f"The policy has no {key[:64]!r} in {path or 'its top level'}: use {', '.join(base)}."
            )
        key_path = f"{path}.{key}".lstrip(".")
        merged[key] = _merge_overrides(merged[key], {rest: value} if rest else value, key_path, source)
    return merged


def _parse_number(value: Any, path: str) -> float:
    is_risk = path.startswith("treatments") and path.endswith(("complications", "recurrence"))
    limit = 1 if is_risk or path.startswith("priors") else 1e9
    try:
        if not isinstance(value, bool) and 0 <= float(value) <= limit:
            return float(value)
    except TypeError, ValueError, OverflowError:
        pass
    raise InvalidFileError(
        f"The policy's {path} must be a number from 0 to {limit:,.0f}, written with a decimal point."
    )


def _build_policy(fields: Mapping[str, Any]) -> Policy:
    fields = {**fields, "priors": dict(sorted(fields["priors"].items()))}
    parameters = yaml_io.convert_value(fields, PolicyParameters, "The policy")
    available = [name for name, option in parameters.treatments.items() if option["available"]]
    if "observe" not in available or set(available) <= {"observe", *ACTION_ROLES["duct"]}:
        raise InvalidFileError("The policy must leave `observe` and at least one gallbladder treatment available.")
    if parameters.exchange.dollars_per_qaly.value < 1:
        raise InvalidFileError("The policy's exchange.dollars_per_qaly must be at least 1.")
    text = yaml_io.dump_yaml(parameters)
    return Policy(hashlib.sha256(text.encode()).hexdigest(), text, parameters)

"""Loads the simulator's report sentences, value ranges and weights."""

from importlib.resources import files

import msgspec
from msgspec import Struct

from cholewise_services.usecases.clinical.choices import ReasonCode


class SimulationData(Struct, frozen=True, forbid_unknown_fields=True):
    complaints: list[str]
    complaint_phrases: dict[str, list[str]]
    stable_states: dict[str, list[str]]
    open_conditions: list[dict[str, str]]
    critical_conditions: list[dict[str, str]]
    other_complaints: list[str]
    other_results: list[str]
    names: list[str]
    override_reasons: list[ReasonCode]
    ranges: dict[str, list[tuple[float, float]]]
    unmodeled_ranges: dict[str, list[tuple[float, float]]]
    reporting_examinations: dict[str, str]
    gallbladder_findings: list[str]
    alternative_units: dict[str, str]
    diagnosis_codes: dict[str, str]
    procedures: dict[str, str]
    override_weights: dict[str, int]
    incidental_sentences: dict[str, list[str]]
    sentences: dict[str, dict[str, list[str]]]


DATA = msgspec.toml.decode(files(__package__).joinpath("data.toml").read_bytes(), type=SimulationData)

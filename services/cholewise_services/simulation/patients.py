"""Simulated patients, sampled from the model with a configured shift in the log odds of cholecystitis.

Every other attribute depends on random draws or recorded findings, never on the true diagnosis. The shift therefore
equals the calibration intercept that an evaluation should estimate.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import cycle, islice
from math import exp, inf
from random import Random

from cholewise_model import catalog
from cholewise_model.inference.engine import Engine
from cholewise_model.inference.network import Network, Node
from cholewise_services.simulation.data import DATA

CHILD_RATE = 0.02  # enrolled, but outside the model's scope
BEDSIDE_RECORDING_RATE = 0.8  # the probability that each bedside finding is recorded
RUQ_PAIN_RATES = {"present": 0.65, "absent": 0.35}  # by the recorded state of guarding
PREGNANCY_RATE, UNFIT_RATE = 0.06, 0.15  # of women under 45, and of those over 75
HYPOTENSION_MMHG = 90  # at or below it, the second of the `unmodeled_ranges` applies
MAX_ADULT_AGE = 89
CRITICAL_PERIOD, FIRST_CRITICAL_INDEX = 30, 4  # among the open encounters
_SAMPLE_BATCH_SIZE, _MAX_REJECTIONS = 1024, 5000


@dataclass
class SimulatedPatient:
    number: int
    birth_date: date
    true_states: dict[str, str]  # every node's state
    measurements: dict[str, float]  # in the catalog's units
    bedside: dict[str, str]  # what the examination records
    encounter_id: int = 0
    tests: list[str] = field(default_factory=list)
    treatment: str | None = None
    visit_prefix: str = "V"

    @property
    def mrn(self) -> str:
        return f"SIM{self.number:06}"

    @property
    def diagnoses(self) -> dict[str, bool]:
        """Whether the patient has each disease that is both in the network and coded in the catalog."""
        coded = (name for name, entry in catalog.DISEASES.items() if "icd10" in entry.codes)
        return {name: self.has_condition(name) for name in coded if name in self.true_states}

    def has_condition(self, name: str) -> bool:
        return self.true_states.get(name) == "present"


def sample_true_states(engine: Engine, shift: float, rng: Random) -> Iterator[dict[str, str]]:
    """Yield joint states by rejection sampling, which multiplies the odds of cholecystitis by `exp(shift)`."""
    acceptance_rates = {"present": min(1, exp(shift)), "absent": min(1, exp(-shift))}
    rates = [acceptance_rates[state] for state in engine.network.nodes["cholecystitis"].states]
    while True:
        for row in engine.sample(_SAMPLE_BATCH_SIZE, rng.getrandbits(64)):
            if rng.random() < rates[row[engine.node_indices["cholecystitis"]]]:
                (case,) = engine.decode(row[None])
                yield {"mri_gallstones": case.get("gallstones", "absent")} | case  # if MRI has no node


def sample_open_states(engine: Engine, rng: Random) -> Iterator[dict[str, str]]:
    """Yield joint states that meet each of the `open_conditions` in turn, ignoring nodes that the network lacks.

    One in `CRITICAL_PERIOD` meets one of the `critical_conditions` instead. All others have the `stable_states`.
    """
    true_states, critical_conditions = sample_true_states(engine, 0, rng), cycle(DATA.critical_conditions)
    for index, condition in enumerate(cycle(DATA.open_conditions)):
        is_critical = index % CRITICAL_PERIOD == FIRST_CRITICAL_INDEX
        required = next(critical_conditions) if is_critical else condition
        allowed = ({} if is_critical else DATA.stable_states) | {name: [state] for name, state in required.items()}
        for states in islice(true_states, _MAX_REJECTIONS):
            if all(name not in states or states[name] in options for name, options in allowed.items()):
                break
        yield states


def create_patient(number: int, states: dict[str, str], network: Network, today: date, rng: Random) -> SimulatedPatient:
    """Return a patient whose age, bedside findings and measurements are consistent with the true `states`."""
    age = (
        rng.randint(8, 16) if rng.random() < CHILD_RATE else _sample_adult_age(states["age"], network.nodes["age"], rng)
    )
    birth_date = date(today.year - age, today.month, 1) - timedelta(days=rng.randint(2, 300))
    names = [name for name, node in network.nodes.items() if node.kind == "bedside" and not node.measure]
    bedside = {name: states[name] for name in names if rng.random() < BEDSIDE_RECORDING_RATE}
    if "ruq_pain" not in states:
        bedside["ruq_pain"] = _format_presence(rng.random() < RUQ_PAIN_RATES[bedside.get("guarding", "absent")])
    if "gallbladder_absent" in states:
        bedside["gallbladder_absent"] = states["gallbladder_absent"]
    if states["sex"] == "female" and 18 <= age < 45:
        bedside["pregnant"] = _format_presence(rng.random() < PREGNANCY_RATE)
    if age > 75:
        bedside["unfit_for_surgery"] = _format_presence(rng.random() < UNFIT_RATE)
    values = {name: _sample_measurement(name, states, network, rng) for name in catalog.QUANTITIES if name in states}
    range_index = int(values.get("systolic_bp", inf) <= HYPOTENSION_MMHG)
    unmodeled = {name: _sample_range(ranges[range_index], rng) for name, ranges in DATA.unmodeled_ranges.items()}
    return SimulatedPatient(number, birth_date, states, unmodeled | values, bedside)


def _sample_adult_age(state: str, node: Node, rng: Random) -> int:
    assert node.measure
    index = node.states.index(state)
    return rng.choice([age for age in range(18, MAX_ADULT_AGE + 1) if node.measure.find_band(age) == index] or [18])


def _sample_measurement(name: str, states: dict[str, str], network: Network, rng: Random) -> float:
    """Return a value in the band of `states[name]`: from its range in data.toml, or else the band's middle half."""
    node = network.nodes[name]
    index = node.states.index(states[name])
    if ranges := _find_ranges(name, node):
        return _sample_range(ranges[index], rng)
    assert node.measure
    low, high = (node.measure.plausible[0], *node.measure.edges, node.measure.plausible[1])[index : index + 2]
    return round(low + (high - low) * rng.uniform(0.25, 0.75), 3)


def _find_ranges(name: str, node: Node) -> list[tuple[float, float]] | None:
    """Return the ranges that data.toml gives for `name`, if they lie in the bands of `node`."""
    ranges, measure = DATA.ranges.get(name, []), node.measure
    bands = [(measure.find_band(low), measure.find_band(high)) for low, high in ranges] if measure else []
    return ranges if bands == [(index, index) for index in range(len(node.states))] else None


def _sample_range(bounds: tuple[float, float], rng: Random) -> float:
    """Return a uniform value within `bounds`: a whole number if both are, otherwise with one decimal place."""
    return round(rng.uniform(*bounds), 0 if all(bound.is_integer() for bound in bounds) else 1)


def _format_presence(present: bool) -> str:
    return "present" if present else "absent"

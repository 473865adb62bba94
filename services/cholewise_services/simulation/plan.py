"""The parameters and result counts of a simulation."""

from msgspec import Struct


class SimulationPlan(Struct, frozen=True):
    encounters: int = 2000
    months: int = 6
    seed: int = 1
    override_rate: float = 0.2  # of the choices made with advice in view
    miscalibration: float = 1.0  # the true log odds of cholecystitis minus the model's, for every patient
    missing_outcomes: float = 0.15
    still_open: int = 0  # additional encounters that are open when the simulation ends


class SimulationCounts(Struct):
    encounters: int = 0
    messages: int = 0
    decisions: int = 0
    adjudications: int = 0

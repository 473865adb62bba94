"""Write examples/cases/simulated.csv: cases sampled from the default model with more gallbladder disease."""

import csv
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from cholewise_model.inference.engine import compile_network
from cholewise_model.inference.network import load_network

CASE_COUNT = 600
RECORDING_RATES = {"demographic": 1.0, "disease": 0.92, "bedside": 0.75, "lab": 0.9, "imaging": 0.7}
RARE_TESTS = {"ct_gallstones": 0.2, "hida": 0.1}
RANGES = {
    "age": [(18, 37), (38, 89)],
    "temperature": [(36.2, 37.9), (38.0, 38.9), (39.0, 40.2)],
    "wbc": [(3.0, 5.0), (5.1, 10.0), (10.1, 15.0), (15.1, 24.0)],
}
SHIFT = {
    "gallstones": {"table": [[0.85, 0.15], [0.78, 0.22], [0.68, 0.32], [0.55, 0.45]]},
    "cholecystitis": {"table": [[0.99, 0.01], [0.55, 0.45]]},
}


def generate_rows():
    rng = np.random.default_rng(1994)
    network = load_network().changed(SHIFT)
    engine = compile_network(network)
    for number, case in enumerate(engine.decode(engine.sample(CASE_COUNT, rng))):
        day = date(2026, 1, 1) + timedelta(number * 181 // CASE_COUNT)
        row = {"simulated": "yes", "date": day, "site": rng.choice(["Example North", "Example South"])}
        for name, node in network.nodes.items():
            value = case[name]
            if name in RANGES:
                value = f"{rng.uniform(*RANGES[name][node.states.index(value)]):.{0 if name == 'age' else 1}f}"
            row[name] = value if rng.random() < RARE_TESTS.get(name, RECORDING_RATES[node.kind]) else ""
        yield row


if __name__ == "__main__":
    table = list(generate_rows())
    with (Path(__file__).parents[1] / "examples/cases/simulated.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, table[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(table)

"""Write the challenger: the default model with meta-analytic test accuracies. Run this when either changes."""

import math

from cholewise_model.inference.network import CHALLENGER_MODEL, Network, get_packaged_path, load_network

CHILDS = "Childs 2024, meta-analysis of 22 studies from 2000 to 2021, read as an abstract"
SHEA = "Shea 1994, meta-analysis, adjusted for verification bias, read as an abstract"
SIGNS = ("us_murphy", "us_thick_wall")


def build_accuracy_node(sensitivity, specificity, origin):
    rows = [[specificity, 1 - specificity], [1 - sensitivity, sensitivity]]
    return {"table": [[round(p, 4) for p in row] for row in rows], "origin": origin}


def apportion_probability(product, negatives):
    """Raise the probabilities in `negatives` to the common power that makes their product equal `product`."""
    power = math.log(product) / math.log(math.prod(negatives))
    return [negative**power for negative in negatives]


def build_challenger() -> Network:
    base = load_network()
    changes = {
        "us_gallstones": build_accuracy_node(
            0.84, 0.99, f"{SHEA}: sensitivity 0.84 (0.76-0.92), specificity 0.99 (0.97-1.00)"
        ),
        "hida": build_accuracy_node(
            0.91,
            0.63,
            f"{CHILDS}: sensitivity 0.91 (0.86-0.94), specificity 0.63 (0.51-0.74). Kiewiet 2012 found a specificity "
            "of 0.90",
        ),
    }
    specificities = apportion_probability(0.79, [base.nodes[sign].table[0][0] for sign in SIGNS])
    misses = apportion_probability(1 - 0.69, [base.nodes[sign].table[1][0] for sign in SIGNS])
    for sign, specificity, miss in zip(SIGNS, specificities, misses, strict=True):
        changes[sign] = build_accuracy_node(
            1 - miss,
            specificity,
            "Derived, not measured. The source gives the whole ultrasound only: sensitivity 0.69 (0.62-0.76), "
            f"specificity 0.79 (0.71-0.86) ({CHILDS}). Table II's chances that each of the two signs is negative were "
            "raised to a common power, so that 'either sign' has that accuracy. This assumes that the signs are "
            "independent and keep their relative weight, and that the studies called either sign positive",
        )
    return base.changed(
        changes,
        name=CHALLENGER_MODEL,
        version="1",
        description=f"A challenger to {base.name}: the same network, with meta-analytic accuracies for ultrasound and "
        "HIDA. Every other parameter is unchanged, and Table I and Table II are those of Haddawy, Kahn and Butarbutar "
        "(1994). Not clinically validated.",
    )


if __name__ == "__main__":
    header = "# Written by tools/build_challenger.py. haddawy-1994.yaml explains how to read it.\n"
    get_packaged_path(CHALLENGER_MODEL).write_text(header + build_challenger().text, encoding="utf-8")

"""Read a column that names each case's primary cause, and derive the diseases that the cause implies."""

from collections.abc import Sequence

from cholewise_model.catalog import DISEASES
from cholewise_model.catalog.entries import BINARY
from cholewise_model.inference.engine import compile_network
from cholewise_model.inference.network import Network
from cholewise_model.tabular import cells
from cholewise_model.tabular.tables import Cells, Column

# `ignored` keeps a heading such as `diagnosis date` from being rejected as a misspelling.
COLUMN = Column("diagnosis", ("final diagnosis", "cause", "primary cause"), ignored=True)


def parse_causes(column: Cells, network: Network) -> list[str | None]:
    """Return each cell as a state of the cause node of `network`, or else as a disease that some causes imply."""
    causes = network.nodes[str(network.cause)].states
    implied = _list_implied_states(network)
    names = [*causes, *(name for name in network.diseases if _list_causes(implied, name))]
    spellings = {name: name for name in names} | {
        spelling.casefold(): name
        for name in names
        if (entry := DISEASES.get(name))
        for spelling in (entry.label, *entry.aliases)
    }
    return cells.parse_choices(column, spellings, f"one of {', '.join(causes)}")


def infer_states(diagnoses: Sequence[str | None], network: Network) -> dict[str, list[str | None]]:
    """Return a column for the cause node and for each disease, with None where the diagnosis leaves it open."""
    implied = _list_implied_states(network)
    for name in {*diagnoses} - {None, *implied}:  # a disease with several causes implies what they have in common
        common = set.intersection(*(set(implied[cause].items()) for cause in _list_causes(implied, str(name))))
        implied[str(name)] = dict(common)
    return {
        name: [implied[diagnosis].get(name) if diagnosis else None for diagnosis in diagnoses]
        for name in (str(network.cause), *network.diseases)
    }


def _list_implied_states(network: Network) -> dict[str, dict[str, str]]:
    """Return, for each primary cause, the state of every disease that is certain given that cause."""
    engine, name = compile_network(network), str(network.cause)
    implied = {}
    for cause, indicator in zip(network.nodes[name].states, engine.likelihood[name], strict=True):
        present = engine.present[:, indicator * engine.prior > 0]
        implied[cause] = {name: cause} | {
            disease: BINARY[bool(row.any())]
            for disease, row in zip(engine.diseases, present, strict=True)
            if len(set(row)) == 1
        }
    return implied


def _list_causes(implied: dict[str, dict[str, str]], disease: str) -> list[str]:
    return [cause for cause, states in implied.items() if states.get(disease) == "present"]

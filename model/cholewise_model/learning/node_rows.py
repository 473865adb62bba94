"""Access a node's parameters as an array, whether it has a full table or a noisy-MAX."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from cholewise_model.inference.engine import Engine, Floats, States
from cholewise_model.inference.network import Node


def get_rows(node: Node) -> Floats:
    """Return the parameters as [row, state]: the table, or each cause's effect and then the leak."""
    return np.array(node.table or (*node.noisy_max, *([node.leak] if node.leak else [])), dtype=float)


def replace_rows(node: Node, values: Iterable[Floats]) -> Node:
    rows = tuple(tuple(row.tolist()) for row in values)
    if node.table:
        return replace(node, table=rows, origins={})
    return replace(node, noisy_max=rows[: len(node.parents)], leak=rows[-1] if node.leak else ())


def index_table_rows(engine: Engine, name: str) -> States:
    """Return the row of the node's full table that applies in each joint state."""
    nodes, indices = engine.network.nodes, np.zeros(len(engine.joint_states), np.intp)
    for parent in nodes[name].parents:
        indices = indices * len(nodes[parent].states) + engine.joint_states[:, engine.core.index(parent)]
    return indices

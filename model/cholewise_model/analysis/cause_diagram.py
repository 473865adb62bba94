"""Draw a network with a cause node: the causes, the hidden nodes that they lead to, and the findings of each."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cholewise_model.analysis.canvas import KIND_STYLES, MARGIN_INCHES, create_figure, draw_arrow, draw_box
from cholewise_model.evaluation.plots import MUTED_COLOR, TEXT_COLOR
from cholewise_model.formatting import format_cause, format_list, format_percent, lowercase_label
from cholewise_model.inference.engine import compile_network
from cholewise_model.inference.network import Network

# In inches, which are the drawing's units too. A column is its left edge and its width.
_WIDTH, _HEADER_HEIGHT, _LINE_HEIGHT, _GAP = 11.0, 1.0, 0.165, 0.08
_CAUSES, _HIDDEN, _FINDINGS, _BUS_X = (MARGIN_INCHES, 2.6), (3.45, 2.65), (6.45, 4.25), 3.15
_LINE_CHARACTERS = 70


def group_findings(network: Network) -> dict[str, list[str]]:
    """Return the findings under each hidden node. The cause stands for each disease that has no other parent."""
    cause, hidden = str(network.cause), {*network.core, *network.intermediates}
    groups: dict[str, list[str]] = {
        name: []
        for name, node in network.nodes.items()
        if node.kind in ("cause", "intermediate") or (node.kind == "disease" and node.parents != (cause,))
    }
    for name, node in network.nodes.items():
        if name not in hidden and node.parents:
            groups[next((parent for parent in node.parents if parent in groups), cause)].append(name)
    return groups


def draw_cause_network(network: Network) -> Figure:
    nodes, groups = network.nodes, group_findings(network)
    lines = {
        name: textwrap.wrap("; ".join(lowercase_label(nodes[finding].label) for finding in findings), _LINE_CHARACTERS)
        for name, findings in groups.items()
    }
    heights = {name: max(len(text), 2) * _LINE_HEIGHT + 0.12 for name, text in lines.items()}
    cause_count = len(nodes[str(network.cause)].states)
    top = max(sum(heights.values()) + _GAP * len(heights), 1.6 + 0.27 * cause_count) + 0.15
    size = _WIDTH, top + _HEADER_HEIGHT
    figure = create_figure(
        size,
        f"The network {network.name}",
        "One primary cause leads to accompanying diseases (blue), and to intermediate nodes (violet) that "
        "keep related findings (green) from counting twice.",
    )
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(0, size[1]))
    axes.set_axis_off()
    cause_y, centers = _draw_causes(axes, network, top), []
    for name, height in heights.items():
        centers.append(y := top - height / 2)
        top -= height + _GAP
        if name != network.cause:
            _draw_hidden_node(axes, network, name, y)
        if lines[name]:
            draw_box(axes, (_FINDINGS[0] + _FINDINGS[1] / 2, y), _FINDINGS[1], KIND_STYLES["bedside"][0], height)
            axes.text(_FINDINGS[0] + 0.1, y, "\n".join(lines[name]), va="center", size=8, color=TEXT_COLOR)
            draw_arrow(axes, (_BUS_X if name == network.cause else sum(_HIDDEN), y), (_FINDINGS[0], y))
    axes.plot([_BUS_X] * 2, [centers[0], centers[-1]], color=MUTED_COLOR, linewidth=1)
    axes.plot([sum(_CAUSES), _BUS_X], [cause_y] * 2, color=MUTED_COLOR, linewidth=1)
    return figure


def _draw_causes(axes: Axes, network: Network, top: float) -> float:
    """Draw the cause node with its priors, under its parents, and return the height of its center."""
    name, (left, width) = str(network.cause), _CAUSES
    node, x, (fill, color, _) = network.nodes[name], left + width / 2, KIND_STYLES["disease"]
    draw_box(axes, (x, top - 0.3), width, KIND_STYLES["demographic"][0], 0.6)
    parents = textwrap.fill(", ".join(lowercase_label(network.nodes[parent].label) for parent in node.parents), 32)
    axes.text(x, top - 0.3, parents, ha="center", va="center", size=9, color=TEXT_COLOR)
    draw_arrow(axes, (x, top - 0.6), (x, top - 0.95))
    top, height = top - 0.95, 0.55 + 0.27 * len(node.states)
    draw_box(axes, (x, top - height / 2), width, fill, height)
    axes.text(left + 0.12, top - 0.3, f"{node.label}, with its prior", size=10, weight="bold", color=color)
    for index, (cause, prior) in enumerate(zip(node.states, compile_network(network).marginals[name], strict=True)):
        y = top - 0.62 - 0.27 * index
        axes.text(left + 0.12, y, format_cause(cause), size=9, color=color)
        axes.text(left + width - 0.1, y, format_percent(prior), ha="right", size=9, color=color)
    return top - height / 2


def _draw_hidden_node(axes: Axes, network: Network, name: str, y: float) -> None:
    node, (left, width) = network.nodes[name], _HIDDEN
    fill, color, _ = KIND_STYLES[node.kind]
    others = [lowercase_label(network.nodes[parent].label) for parent in node.parents if parent != network.cause]
    draw_arrow(axes, (_BUS_X, y), (left, y))
    draw_box(axes, (left + width / 2, y), width, fill, 0.45)
    axes.text(left + 0.1, y + 0.09 * bool(others), node.label, va="center", size=9, weight="bold", color=color)
    if others:
        axes.text(left + 0.1, y - 0.11, f"also from {format_list(others)}", va="center", size=6.8, color=color)

"""Draw the paper's network, with its arcs and priors read from the model."""

from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cholewise_model.analysis.canvas import (
    BOX_HEIGHT,
    KIND_STYLES,
    MARGIN_INCHES,
    Point,
    create_figure,
    draw_arrow,
    draw_box,
)
from cholewise_model.analysis.cause_diagram import draw_cause_network
from cholewise_model.evaluation.plots import MUTED_COLOR, TEXT_COLOR
from cholewise_model.formatting import format_percent
from cholewise_model.inference.engine import compile_network
from cholewise_model.inference.network import Network

_SIZE = 11.0, 6.1  # inches, which are the drawing's units too
_WIDTH, _BAR_X = 2.15, 8.17
_TOP, _STEP = 5.0, 0.42
_POSITIONS: dict[str, Point] = {
    "age": (5.65, 5.0),
    "sex": (6.85, 5.0),
    "gallstones": (6.25, 4.15),
    "cholecystitis": (6.25, 3.1),
    "appendicitis": (6.25, 2.3),
    "gastroenteritis": (6.25, 1.66),
    "small_bowel_obstruction": (6.25, 1.02),
    "unknown_cause": (6.25, 0.38),
    "us_gallstones": (2.2, 4.75),
    "ct_gallstones": (2.2, 4.15),
    "us_murphy": (2.2, 3.45),
    "us_thick_wall": (2.2, 2.85),
    "hida": (2.2, 2.25),
}
_WIDTHS = {"age": 0.9, "sex": 0.9} | dict.fromkeys(list(_POSITIONS)[2:], 2.7)


def _draw_edge(axes: Axes, parent: str, child: str) -> None:
    (x0, y0), (x1, y1) = _POSITIONS[parent], _POSITIONS[child]
    if abs(x1 - x0) < _WIDTH:
        draw_arrow(axes, (x0, y0 - BOX_HEIGHT / 2), (x0, y1 + BOX_HEIGHT / 2))
    else:
        draw_arrow(axes, (x0 - _WIDTHS[parent] / 2, y0), (x1 + _WIDTHS[child] / 2, y1))


def draw_network(network: Network) -> Figure:
    """Draw `network`. As in the paper's Figure 1, a bar represents the arcs from every cause to every finding."""
    if network.cause:
        return draw_cause_network(network)
    figure = create_figure(
        _SIZE,
        "The network",
        "After Figure 1 of Haddawy, Kahn and Butarbutar (1994). "
        "Each disease that points to the bar can cause every finding to its right.",
    )
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _SIZE[0]), ylim=(0, _SIZE[1]))
    axes.set_axis_off()
    priors = compile_network(network).probabilities({})
    for name, (x, y) in _POSITIONS.items():
        node, width = network.nodes[name], _WIDTHS[name]
        fill, text_color, _ = KIND_STYLES[node.kind]
        draw_box(axes, (x, y), width, fill)
        write_text = partial(axes.text, y=y, va="center_baseline", size=10, color=text_color)
        if name in priors:
            write_text(x - width / 2 + 0.12, s=node.label, weight="bold")
            write_text(x + width / 2 - 0.1, s=format_percent(priors[name]), ha="right")
        else:
            write_text(x, s=node.label, ha="center")
        for parent in node.parents:
            _draw_edge(axes, parent, name)

    findings = [node for name, node in network.nodes.items() if name not in _POSITIONS]
    left, bottom = _SIZE[0] - MARGIN_INCHES - _WIDTH, _TOP - (len(findings) - 1) * _STEP
    for i, node in enumerate(findings):
        y = _TOP - i * _STEP
        draw_box(axes, (left + _WIDTH / 2, y), _WIDTH, KIND_STYLES["bedside"][0])
        axes.text(left + _WIDTH / 2, y, node.label, ha="center", va="center_baseline", size=10, color=TEXT_COLOR)
        draw_arrow(axes, (_BAR_X, y), (left, y))
    for cause in findings[0].parents:
        x, y = _POSITIONS[cause]
        draw_arrow(axes, (x + _WIDTHS[cause] / 2, y), (_BAR_X - 0.02, y))
    axes.plot([_BAR_X, _BAR_X], [_TOP + 0.08, bottom - 0.08], color=TEXT_COLOR, linewidth=3.5)
    axes.text(_BAR_X - 0.13, _TOP, "noisy-MAX", rotation=90, ha="right", va="top", size=9, color=MUTED_COLOR)

    for i, (fill, _, caption) in enumerate(style for kind, style in KIND_STYLES.items() if kind != "intermediate"):
        y = 1.28 - 0.3 * i
        draw_box(axes, (1.0, y), 0.3, fill, 0.19)
        axes.text(1.25, y, caption, va="center_baseline", size=9, color=MUTED_COLOR)
    return figure

"""Render charts as inline SVG without style sheets, scripts or fonts, to satisfy any content security policy."""

import hashlib
import io
import re
from collections.abc import Sequence
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cholewise_model.evaluation.results import DecisionPoint, Estimate, RiskBand, Roc

TEXT_COLOR, ACCENT_COLOR, MUTED_COLOR, GRID_COLOR = "#1c2733", "#0b5c8a", "#6b7785", "#e1e6eb"


def create_axes(x_label: str, y_label: str, size: tuple[float, float] = (3.2, 3.0)) -> Axes:
    """Return empty axes of `size` inches in the report's style, with a percentage x-axis."""
    width, height = size
    axes = Figure(figsize=size).add_axes((0.62 / width, 0.48 / height, 1 - 0.84 / width, 1 - 0.58 / height))
    axes.set_xlabel(x_label, fontsize=9, color=TEXT_COLOR)
    axes.set_ylabel(y_label, fontsize=9, color=TEXT_COLOR)
    axes.tick_params(labelsize=8, colors=TEXT_COLOR, length=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED_COLOR)
    axes.grid(color=GRID_COLOR, linewidth=0.6)
    axes.set_axisbelow(True)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return axes


def render_inline_svg(axes: Axes, description: str) -> Markup:
    """Return `axes` as SVG markup. `description` is the text alternative, and must be unique within a page."""
    buffer = io.BytesIO()
    axes.get_figure(root=True).savefig(buffer, format="svg", transparent=True)  # type: ignore[union-attr]
    root = ElementTree.fromstring(buffer.getvalue())
    prefix = "c" + hashlib.sha256(description.encode()).hexdigest()[:6]
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element[:] = [child for child in element if not child.tag.endswith(("}style", "}metadata"))]
        # A policy that forbids inline styles still allows the same properties as attributes.
        attributes = dict(re.findall(r"([\w-]+): *([^;]+)", element.attrib.pop("style", "")))
        for name, value in element.attrib.items():
            name = name.rpartition("}")[2]
            if name == "id":
                value = prefix + value
            elif name in ("href", "clip-path"):
                value = value.replace("#", "#" + prefix)
            attributes[name] = " ".join(value.split())
        element.attrib, element.text, element.tail = attributes, None, None
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": description}
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _create_unit_axes(x_label: str, y_label: str) -> Axes:
    axes = create_axes(x_label, y_label)
    axes.plot([0, 1], [0, 1], color=MUTED_COLOR, linewidth=0.9, linestyle="--")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return axes


def get_interval_bounds(estimates: Sequence[Estimate]) -> tuple[list[float], list[float]]:
    intervals = [estimate.ci or (estimate.value, estimate.value) for estimate in estimates]
    return [low for low, _ in intervals], [high for _, high in intervals]


def plot_roc(roc: Roc, name: str) -> Markup:
    axes = _create_unit_axes("1 − specificity", "Recall (sensitivity)")
    rates = roc.false_positive_rate, roc.true_positive_rate
    axes.plot(*rates, color=ACCENT_COLOR, linewidth=1.8, clip_on=False, zorder=3)
    return render_inline_svg(axes, f"ROC curve for {name}")


def plot_calibration(bands: Sequence[RiskBand], name: str) -> Markup:
    axes = _create_unit_axes("Predicted risk", "Observed frequency")
    predicted, observed = [band.predicted for band in bands], [band.observed for band in bands]
    axes.vlines(predicted, *get_interval_bounds(observed), color=ACCENT_COLOR, linewidth=1, alpha=0.5)
    values = [estimate.value for estimate in observed]
    axes.plot(predicted, values, "o", color=ACCENT_COLOR, markersize=4, clip_on=False, zorder=3)
    return render_inline_svg(axes, f"Calibration of {name}")


def plot_decision_curve(points: Sequence[DecisionPoint], name: str) -> Markup:
    axes = create_axes("Threshold for acting", "Net benefit per 100 cases")
    thresholds, benefits = [point.threshold for point in points], [point.net_benefit for point in points]
    lows, highs = get_interval_bounds(benefits)
    axes.fill_between(thresholds, lows, highs, color=ACCENT_COLOR, alpha=0.15, linewidth=0)
    values, treat_all = [estimate.value for estimate in benefits], [point.treat_all for point in points]
    axes.plot(thresholds, values, color=ACCENT_COLOR, linewidth=1.8, label="Model", zorder=3)
    axes.plot(thresholds, treat_all, color=MUTED_COLOR, linewidth=1.1, linestyle="--", label="Treat all")
    axes.axhline(0, color=TEXT_COLOR, linewidth=0.9, label="Treat none")
    top = max(*highs, points[0].treat_all, 0.01)
    axes.set(xlim=(0, thresholds[-1]), ylim=(-0.3 * top, 1.35 * top))
    axes.yaxis.set_major_formatter(lambda value, _: f"{round(100 * value, 6):g}".replace("-", "−"))
    axes.legend(fontsize=8, frameon=False, labelcolor=TEXT_COLOR, loc="upper right")
    return render_inline_svg(axes, f"Decision curve for {name}")

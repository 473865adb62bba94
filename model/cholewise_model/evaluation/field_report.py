"""Render a field test as one HTML file, with its adherence and drift charts."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from cholewise_model.evaluation import formatting, plots
from cholewise_model.evaluation.plots import ACCENT_COLOR, MUTED_COLOR, TEXT_COLOR
from cholewise_model.evaluation.report import render_report
from cholewise_model.evaluation.results import Estimate
from cholewise_model.evaluation.trial import ADHERENCE_STATUSES, Adherence, FieldTest, Period

AMBER = "#b7611f"
WIDE_SIZE = 4.9, 2.5
MAX_TICKS = 6
_LEGEND_STYLE: dict[str, Any] = {"fontsize": 8, "frameon": False, "labelcolor": TEXT_COLOR, "loc": "upper left"}
_COLORS = ACCENT_COLOR, AMBER, "#8fb8d1", "#c3cad2", TEXT_COLOR


def render_field_test(test: FieldTest) -> str:
    charts = {"statuses": plot_adherence_statuses, "adherence": plot_adherence, "drift": plot_drift}
    return render_report(test, "field.html", charts=charts, formatting=formatting)


def plot_adherence_statuses(adherence: Mapping[str, Adherence]) -> Markup:
    axes = plots.create_axes("Share of enrolled encounters", "", WIDE_SIZE)
    kinds, left = [formatting.format_title(kind) for kind in adherence], [0.0] * len(adherence)
    for status, color in zip(ADHERENCE_STATUSES, _COLORS, strict=True):
        shares = [result.counts[status] / sum(result.counts.values()) for result in adherence.values()]
        axes.barh(kinds, shares, 0.7, left, color=color, edgecolor="white", label=formatting.format_title(status))
        left = [start + share for start, share in zip(left, shares, strict=True)]
    axes.set(xlim=(0, 1), ylim=(1.5, -1.3))
    axes.grid(False)
    axes.legend(**_LEGEND_STYLE, ncols=3, columnspacing=1, handlelength=1)
    return plots.render_inline_svg(axes, "What became of test and treatment advice")


def plot_adherence(adherence: Mapping[str, Adherence], periods: Sequence[Period]) -> Markup:
    axes = _create_time_axes("Choice agreed with advice", periods)
    for (kind, result), color, shift in zip(adherence.items(), (ACCENT_COLOR, AMBER), (-0.08, 0.08), strict=True):
        groups = result.subgroups.get("month") or result.subgroups["year"]
        for group_name, fill in (("seen", color), ("unseen", "white")):
            rates = [getattr(groups[period.label], group_name).rate.estimate for period in periods]
            _plot_estimates(axes, rates, color, fill, f"{formatting.format_title(kind)}, {group_name}", shift)
    axes.set(ylim=(0, 1.3), yticks=[0, 0.25, 0.5, 0.75, 1])
    axes.legend(**_LEGEND_STYLE, ncols=2, borderaxespad=0)
    return plots.render_inline_svg(axes, "Adherence over time")


def plot_drift(periods: Sequence[Period]) -> Markup:
    axes = _create_time_axes("Cholecystitis", periods)
    _plot_estimates(axes, [period.observed.estimate for period in periods], ACCENT_COLOR, ACCENT_COLOR, "Observed")
    predicted = [float("nan") if period.predicted is None else period.predicted for period in periods]
    axes.plot(predicted, "_--", color=MUTED_COLOR, linewidth=1.1, markersize=10, label="Predicted")
    axes.set_ylim(0, axes.get_ylim()[1] * 1.2)
    axes.legend(**_LEGEND_STYLE, ncols=2, borderaxespad=0)
    return plots.render_inline_svg(axes, "Observed and predicted cholecystitis over time")


def _create_time_axes(y_label: str, periods: Sequence[Period]) -> Axes:
    axes = plots.create_axes("Admitted in", y_label, WIDE_SIZE)
    step = -(-len(periods) // MAX_TICKS)
    axes.set_xticks(range(0, len(periods), step), [period.label for period in periods[::step]])
    axes.set_xlim(-0.5, len(periods) - 0.5)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _plot_estimates(
    axes: Axes, estimates: Sequence[Estimate | None], color: str, fill: str, label: str, shift: float = 0
) -> None:
    if known := {index + shift: estimate for index, estimate in enumerate(estimates) if estimate}:
        axes.vlines(list(known), *plots.get_interval_bounds(list(known.values())), color=color, linewidth=1, alpha=0.5)
        values = [estimate.value for estimate in known.values()]
        axes.plot(list(known), values, "o", color=color, markerfacecolor=fill, markersize=4, label=label, zorder=3)

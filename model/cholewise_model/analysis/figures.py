"""Plot the paper's Figures 2, 3 and 4."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cholewise_model.analysis.canvas import create_figure
from cholewise_model.analysis.paper import Reproduction
from cholewise_model.catalog import Examination
from cholewise_model.evaluation.plots import ACCENT_COLOR, GRID_COLOR, MUTED_COLOR, TEXT_COLOR
from cholewise_model.formatting import ACTION_LABELS

_ORANGE = "#d1600f"
_DISEASE_COLORS = {
    "gallstones": ACCENT_COLOR,
    "cholecystitis": _ORANGE,
    "appendicitis": "#2f8f6b",
    "small_bowel_obstruction": "#8a5fb0",
    "gastroenteritis": MUTED_COLOR,
}
_STAGE_CAPTIONS = (
    "Acute abdominal\npain",
    "Woman of 41, anorexia;\nno vomiting, diarrhea,\nobstipation or past attacks",
    "Guarding, 38.6 °C; no\nrigidity or rebound; bowel\nsounds probably normal",
    "12,600 per µL",
    "Stones, Murphy sign,\nprobably a thick wall",
)


def _style_axes(axes: Axes) -> None:
    axes.tick_params(labelsize=9, colors=TEXT_COLOR, length=0, pad=5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED_COLOR)
    axes.grid(color=GRID_COLOR, linewidth=0.7)
    axes.set_axisbelow(True)


def _annotate_point(axes: Axes, text: str, point: tuple[float, float], position: tuple[float, float]) -> None:
    axes.plot(*point, "o", color=TEXT_COLOR, markersize=4, zorder=5, clip_on=False)
    line = {"arrowstyle": "-", "color": MUTED_COLOR, "linewidth": 0.7}
    axes.annotate(text, point, position, size=8.5, color=TEXT_COLOR, ha="center", arrowprops=line)


def _plot_test_comparison(
    result: Reproduction, number: int, disease: str, other_test: Examination
) -> tuple[Figure, list[Axes]]:
    colors: dict[Examination, str] = {other_test: _ORANGE, "ultrasound": ACCENT_COLOR}
    figure = create_figure(
        (11, 4.5),
        f"{ACTION_LABELS[other_test]} and ultrasound for {disease}",
        f"Figure {number} of Haddawy, Kahn and Butarbutar (1994), recomputed. "
        f"Each curve runs through all {len(result.curves[other_test, disease].pretest):,} presentations.",
    )
    panels = list(figure.subplots(1, 3, gridspec_kw={"left": 0.055, "right": 0.975, "top": 0.735, "bottom": 0.125}))
    for test, color in colors.items():
        curve = result.curves[test, disease]
        panels[0].plot(curve.pretest, curve.if_negative, color=color, linewidth=2, linestyle=(0, (3, 1.5)))
        for axes, values in zip(panels, (curve.if_positive, curve.informativeness, curve.expected), strict=True):
            axes.plot(curve.pretest, values, color=color, linewidth=2, clip_on=False, zorder=3)
    panels[0].plot([0, 1], [0, 1], color=MUTED_COLOR, linewidth=0.6)
    titles = ("a  Posttest probability", "b  Informativeness", "c  Expected informativeness")
    for axes, title, top in zip(panels, titles, (1, 1, 0.5), strict=True):
        _style_axes(axes)
        axes.set(xlim=(0, 1), ylim=(0, top))
        axes.set_title(title, loc="left", size=10.5, weight="bold", color=TEXT_COLOR, pad=10)
        axes.set_xlabel(f"Pretest probability of {disease}", size=9.5, color=TEXT_COLOR)
    results = [Line2D([], [], color=TEXT_COLOR, linewidth=1.4, linestyle=style) for style in ("-", (0, (3, 1.5)))]
    tests = [Line2D([], [], color=color, linewidth=3) for color in colors.values()]
    labels = [*(ACTION_LABELS[test] for test in colors), "If positive", "If negative"]
    figure.legend(tests + results, labels, loc="upper right", ncols=2, frameon=False, fontsize=9, borderaxespad=1.6)
    return figure, panels


def plot_gallstone_tests(result: Reproduction) -> Figure:
    figure, (posttest, informativeness, _) = _plot_test_comparison(result, 2, "gallstones", "ct")
    curve, crossover = result.curves["ultrasound", "gallstones"], result.crossover
    positive, negative = curve.interpolate_posttest(0.18)
    _annotate_point(posttest, f"0.18 → {positive:.2f}", (0.18, positive), (0.17, 0.75))
    _annotate_point(posttest, f"0.18 → {negative:.2f}", (0.18, negative), (0.42, 0.27))
    point = crossover, curve.interpolate_measure(crossover, curve.informativeness)
    _annotate_point(informativeness, f"They cross at {crossover:.2f}", point, (crossover, 0.52))
    return figure


def plot_cholecystitis_tests(result: Reproduction) -> Figure:
    return _plot_test_comparison(result, 3, "cholecystitis", "hida")[0]


def plot_worked_case(result: Reproduction) -> Figure:
    figure = create_figure(
        (11, 5.2),
        "The paper's patient, stage by stage",
        "Figure 4 of Haddawy, Kahn and Butarbutar (1994), recomputed. "
        "The unpublished parameters were fitted to this case, so agreement is no validation.",
    )
    axes = figure.subplots(gridspec_kw={"left": 0.055, "right": 0.975, "top": 0.82, "bottom": 0.19})
    _style_axes(axes)
    positions = np.arange(len(result.stages))
    for i, (disease, color) in enumerate(_DISEASE_COLORS.items()):
        heights = [stage[disease] for stage in result.stages.values()]
        label = result.network.nodes[disease].label
        bars = axes.bar(positions + (i - 2) * 0.17, heights, 0.155, color=color, label=label)
        captions = [f"{height:.2f}".removeprefix("0") for height in heights]
        axes.bar_label(bars, captions, padding=2, size=9, color=TEXT_COLOR)
    axes.grid(axis="x", visible=False)
    axes.set(xlim=(-0.55, len(positions) - 0.45), ylim=(0, 1))
    axes.set_ylabel("Probability", size=9.5, color=TEXT_COLOR)
    axes.set_xticks(positions, list(result.stages), size=10.5, weight="bold")
    transform = axes.get_xaxis_transform()
    for position, findings in enumerate(_STAGE_CAPTIONS):
        axes.text(position, -0.095, findings, transform=transform, ha="center", va="top", size=8.5, color=MUTED_COLOR)
    axes.legend(loc="upper left", fontsize=10, labelcolor=TEXT_COLOR, edgecolor="white", framealpha=1, borderaxespad=1)
    return figure

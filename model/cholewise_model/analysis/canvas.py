"""Shared layout and shapes of the figures."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from cholewise_model.evaluation.plots import ACCENT_COLOR, MUTED_COLOR, TEXT_COLOR

Point = tuple[float, float]
MARGIN_INCHES = 0.3
BOX_HEIGHT = 0.33
KIND_STYLES = {  # fill, text, legend
    "demographic": ("#eceff2", TEXT_COLOR, "Background"),
    "disease": (ACCENT_COLOR, "white", "Disease, with its prior"),
    "intermediate": ("#e8e3f5", TEXT_COLOR, "Intermediate node"),
    "imaging": ("#fde6d2", TEXT_COLOR, "Imaging result"),
    "bedside": ("#e1f0ea", TEXT_COLOR, "Finding, with reconstructed parameters"),
}


def create_figure(size: tuple[float, float], title: str, subtitle: str) -> Figure:
    """Return a white figure of `size` inches, with `title` and `subtitle` in the top 0.9 inches."""
    figure = Figure(figsize=size, facecolor="white")
    left, height = MARGIN_INCHES / size[0], size[1]
    figure.text(left, 1 - 0.38 / height, title, size=14, weight="bold", color=TEXT_COLOR)
    figure.text(left, 1 - 0.64 / height, subtitle, size=9.5, color=MUTED_COLOR)
    return figure


def draw_box(axes: Axes, center: Point, width: float, fill: str, height: float = BOX_HEIGHT) -> None:
    corner = center[0] - width / 2, center[1] - height / 2
    axes.add_patch(FancyBboxPatch(corner, width, height, boxstyle="round,pad=0,rounding_size=0.07", fc=fill, lw=0))


def draw_arrow(axes: Axes, start: Point, end: Point) -> None:
    arrow = FancyArrowPatch(
        start, end, arrowstyle="-|>", mutation_scale=10, color=MUTED_COLOR, lw=1, shrinkA=0, shrinkB=1
    )
    axes.add_patch(arrow)

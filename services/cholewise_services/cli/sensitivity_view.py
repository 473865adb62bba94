"""Terminal rendering of a sensitivity analysis."""

from rich.console import Console
from rich.text import Text

from cholewise_model.analysis.sensitivity import Analysis, Swing
from cholewise_model.formatting import ACTION_LABELS, format_cause, format_percent, lowercase_label
from cholewise_model.inference.network import Network
from cholewise_services.cli.advice_view import Sections, build_columns, get_label, print_page
from cholewise_services.cli.output import build_text

_MAX_PARAMETERS_SHOWN = 5


def print_sensitivity(console: Console, analysis: Analysis, network: Network) -> None:
    if analysis.sensitivity:
        console.print()
        print_page(console, _build_sections(analysis, network))


def _build_sections(analysis: Analysis, network: Network) -> Sections:
    sensitivity = analysis.sensitivity
    assert sensitivity
    ranges = []
    for name, probability in (analysis.probabilities or {}).items():
        low, high = map(format_percent, (sensitivity.ranges[name].low, sensitivity.ranges[name].high))
        ranges.append((get_label(network, name), format_percent(probability), f"{low} to {high}"))
    yield "Range", build_columns(("Disease", "Stated", "With parameters in doubt"), ranges)
    shares = [
        ("" if index else heading, ACTION_LABELS[action], format_percent(share))
        for heading, actions in (("Next step", sensitivity.next_steps), ("Treatment", sensitivity.treatments))
        for index, (action, share) in enumerate(actions.items())
    ]
    yield "Stability", build_columns(("Advice", "", f"Of {sensitivity.draws:,} draws"), shares, text_column_count=2)
    low, high = map(format_percent, (sensitivity.diagnosis_range.low, sensitivity.diagnosis_range.high))
    subject = lowercase_label(format_cause(sensitivity.diagnosis)) + (" as the primary cause" if network.cause else "")
    yield "Matters most", build_text(f"For {subject}, {low} to {high}:")
    for swing in sensitivity.parameters[:_MAX_PARAMETERS_SHOWN]:
        yield "", _format_swing(analysis, swing, show_range=True)
    if remaining := sensitivity.parameters[_MAX_PARAMETERS_SHOWN:]:
        flip_count = sum(swing.flips for swing in remaining) or "none"
        summary = f"Of {len(remaining)} others, {flip_count} would change the advice. --json lists all."
        yield "", build_text((summary, "dim"))
    for index, swing in enumerate(sensitivity.tipping):
        yield "" if index else "Also tips it", _format_swing(analysis, swing, show_range=False)
    yield "Method", build_text((f"{sensitivity.method} Seed {sensitivity.seed}.", "dim"))


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}"


def _format_swing(analysis: Analysis, swing: Swing, *, show_range: bool) -> Text:
    advised = [part.action for part in (analysis.next_step, analysis.treatment) if part]
    text = build_text((swing.label, "bold"), f"\n  {_format_number(swing.value)}", (f", {swing.origin}", "dim"))
    if show_range:
        values = f"{_format_number(swing.low.value)} to {_format_number(swing.high.value)}"
        probabilities = f"{format_percent(swing.low.probability)} to {format_percent(swing.high.probability)}"
        text += f"\n  {values} gives {probabilities}"
    for bound in (swing.low, swing.high):
        changed = [action for action in (bound.next_step, bound.treatment) if action not in advised]
        if labels := "; ".join(lowercase_label(ACTION_LABELS[action]) for action in changed):
            text += build_text((f"\n  At {_format_number(bound.value)} the advice becomes: {labels}", "yellow"))
    return text

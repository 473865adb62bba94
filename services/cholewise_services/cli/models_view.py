"""Terminal rendering of a comparison of two model versions."""

from rich.console import Console

from cholewise_model.evaluation.formatting import format_metric, format_p_value, format_title
from cholewise_model.evaluation.trial import format_model_label
from cholewise_services.cli.output import build_metrics_table, print_text
from cholewise_services.usecases.models.model_comparison import SHIFT_THRESHOLD, ModelComparison


def print_comparison(comparison: ModelComparison) -> None:
    model_name, baseline_name = format_model_label(comparison.model), format_model_label(comparison.against)
    title = f"{model_name} against {baseline_name}, on the index advice of {comparison.encounters:,} encounters"
    print_text(title, "bold")
    for statement in comparison.statements:
        print_text(statement, "yellow")
    if not comparison.encounters:
        return
    for heading, agreement in (("Next step", comparison.next_step), ("Treatment", comparison.treatment)):
        rows = [("The same", f"{agreement.same:,}", format_metric(agreement.share, ".1%"))]
        for change in agreement.changes:
            label = f"{format_title(change.against)} → {format_title(change.model)}"
            rows.append((label, f"{change.encounters:,}", f"{change.encounters / comparison.encounters:.1%}"))
        Console().print(build_metrics_table((heading, "Encounters", "Share"), rows))
    shift_rows, accuracy_rows, statements = [], [], []
    for name, shift in comparison.shifts.items():
        points = f"{shift.mean * 100:+.1f}", f"{shift.mean_absolute * 100:.1f}", f"{shift.largest * 100:+.0f}"
        shift_rows.append((format_title(name), *points, f"{shift.moved:,}"))
    headings = "Shift, in points", "Mean", "Mean size", "Largest", f"Over {SHIFT_THRESHOLD * 100:g}"
    Console().print(build_metrics_table(headings, shift_rows))
    for name, result in comparison.accuracy.items():
        paired, label = result.paired, format_title(name)
        auc, brier = format_metric(paired.auc_difference, ".3f"), format_metric(paired.brier_difference.value, ".4f")
        accuracy_rows.append((label, f"{result.events:,}/{paired.n:,}", auc, format_p_value(paired.p_value), brier))
        statements += [f"{label}: {statement}" for statement in result.statements]
    if accuracy_rows:
        Console().print(build_metrics_table(("Accuracy", "Events", "AUC gained", "p", "Brier added"), accuracy_rows))
    for statement in statements:
        print_text(statement, "yellow")
    footer = f"Differences are {model_name} less {baseline_name}. Brackets hold 95% intervals."
    print_text(footer, "dim")

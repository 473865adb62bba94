"""Terminal rendering of an evaluation."""

from rich.console import Group, RenderableType
from rich.table import Table

from cholewise_model.evaluation.formatting import (
    format_alert_count,
    format_criteria,
    format_filters,
    format_flow,
    format_metric,
    format_minutes,
    format_p_value,
    format_rate,
    format_title,
)
from cholewise_model.evaluation.results import DiagnosisResult, Evaluation
from cholewise_model.evaluation.safety_results import Safety
from cholewise_model.evaluation.trial import ADHERENCE_STATUSES, SERVED_STATUSES, FieldTest
from cholewise_services.cli.output import build_metrics_table, build_text


def render_evaluation(evaluation: Evaluation) -> RenderableType:
    title = f"{format_title(evaluation.design)}: {evaluation.cases:,} cases"
    parts: list[RenderableType] = [build_text(title, style="bold")]
    if evaluation.simulated:
        parts.append(build_text("Simulated data: these figures say nothing about real patients.", style="bold yellow"))
    for label, model in (("Model", evaluation.model), ("Other model", evaluation.against)):
        if model:
            parts.append(build_text(f"{label}: {model.name}, version {model.version}"))
    parts.append(build_text(evaluation.method))
    parts += [build_text(statement, style="yellow") for statement in evaluation.statements]
    if isinstance(evaluation, FieldTest):
        if not evaluation.cases:
            return Group(*parts)
        parts += _render_field_test(evaluation)
    measured = {format_title(name): result for name, result in evaluation.diagnoses.items() if result.n}
    parts += _build_diagnosis_tables(measured) if measured else []
    names_by_statement: dict[str, list[str]] = {}
    for name, result in evaluation.diagnoses.items():
        for statement in result.statements:
            names_by_statement.setdefault(statement, []).append(format_title(name))
    for statement, names in names_by_statement.items():
        parts.append(build_text(f"{', '.join(names)}: {statement}", style="yellow"))
    parts.append(build_text("Brackets hold 95% intervals. --html FILE adds plots and subgroups.", style="dim"))
    return Group(*parts)


def _render_field_test(test: FieldTest) -> list[RenderableType]:
    adherences = test.adherence.values()
    rows = [(format_title(name), *(f"{item.counts[name]:,}" for item in adherences)) for name in ADHERENCE_STATUSES]
    for label, agreements in (
        ("Adherence", [item.seen for item in adherences]),
        ("Agreement, unseen", [item.unseen for item in adherences]),
    ):
        if any(item.rate.n for item in agreements):
            rows.append((label, *(format_metric(item.rate.estimate, ".1%") for item in agreements)))
            rows.append(("  Kappa", *(format_metric(item.kappa) for item in agreements)))
    kinds, decisions = list(map(format_title, test.adherence)), [item.decisions for item in adherences]
    decision_rows = [
        *((format_title(name), *(f"{item.counts[name]:,}" for item in decisions)) for name in SERVED_STATUSES),
        ("Adherence", *(format_metric(item.seen.rate.estimate, ".1%") for item in decisions)),
    ]
    selected = f" Selected: {format_filters(test.selection)}." if format_filters(test.selection) else ""
    return [
        build_text(f"\nAdmitted from {test.first_day} to {test.last_day} ({test.time_zone}).{selected}"),
        build_text(format_flow(test.flow), style="bold"),
        build_metrics_table(["Advice against choice", *kinds], rows),
        build_metrics_table(["Each decision", *kinds], decision_rows),
        build_text("In the first table, an encounter is overridden if any of its decisions was.", style="dim"),
        *_build_safety_tables(test.safety),
    ]


def _build_safety_tables(safety: Safety) -> list[Table]:
    rows = [("Biliary disease after low-risk advice", format_rate(safety.low_risk_advice.biliary_disease))]
    rows += [
        (f"Returns within {format_title(name)}", format_rate(item.rate)) for name, item in safety.return_visits.items()
    ]
    rows += [
        (f"Median time to {format_title(name).lower()}", format_minutes(item.median))
        for name, item in safety.minutes_from_arrival.items()
    ]
    rows.append(("Warnings served per 100 encounters", format_alert_count(safety.alerts.served.total)))
    criteria_rows = []
    for item in safety.criteria:
        pairs = (item.criteria.sensitivity, item.model.sensitivity), (item.criteria.specificity, item.model.specificity)
        cells = (
            " / ".join(format_metric(rate.estimate and rate.estimate.value, ".0%") for rate in pair) for pair in pairs
        )
        criteria_rows += [(format_criteria(item), f"{item.n:,}", *cells)] if item.n else []
    headings = ["Criteria / the model", "Cases", "Sensitivity", "Specificity"]
    tables = [build_metrics_table(["Safety", ""], rows)]
    return [*tables, build_metrics_table(headings, criteria_rows)] if criteria_rows else tables


def _build_diagnosis_tables(results: dict[str, DiagnosisResult]) -> list[Table]:
    accuracy_rows, calibration_rows, comparison_rows = [], [], []
    for name, result in results.items():
        counts = [f"{count:,}" for count in (result.n, result.events, result.missing_outcomes)]
        auc, brier = format_metric(result.auc, ".2f", result.auc_ci), format_metric(result.brier, ".3f")
        accuracy_rows.append([name, *counts, auc, brier])
        if fit := result.calibration:
            calibration_rows.append([name, format_metric(fit.intercept), format_metric(fit.slope)])
        if paired := result.comparison:
            gain, ratio = (
                format_metric(paired.auc_difference, ".3f"),
                format_metric(paired.log_likelihood_ratio, ",.0f"),
            )
            comparison_rows.append([name, gain, format_p_value(paired.p_value), ratio])
    tables = (
        (["Diagnosis", "Cases", "Events", "No outcome", "AUC", "Brier"], accuracy_rows),
        (["Calibration", "Intercept (ideal 0)", "Slope (ideal 1)"], calibration_rows),
        (["Less the other model", "AUC", "p", "Log-likelihood"], comparison_rows),
    )
    return [build_metrics_table(headings, rows) for headings, rows in tables if rows]

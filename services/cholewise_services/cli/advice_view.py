"""Terminal rendering of a recommendation."""

from collections.abc import Iterable, Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.tree import Tree

from cholewise_model.decision.tree import Branch
from cholewise_model.evidence.findings import FindingInfo, get_display_definition
from cholewise_model.formatting import (
    ACTION_LABELS,
    format_cause,
    format_code,
    format_percent,
    format_value,
    lowercase_label,
    omit_background_cause,
)
from cholewise_model.guidelines.labels import CARE_LABELS, CRITERION_LABELS, SCORE_LABELS, format_score
from cholewise_model.inference.network import Network, load_network
from cholewise_model.recommendation import NextStep, Recommendation, TreatmentAdvice
from cholewise_services.cli.output import build_text

_MAX_PAGE_WIDTH = 100
_GUTTER_WIDTH = 2
_BAR_WIDTH = 24
_MIN_SHOWN_PROBABILITY = 0.01
_URGENCY_STYLES = {"immediate": "bold white on red", "urgent": "bold yellow", "routine": "bold green"}
Sections = Iterator[tuple[str, RenderableType]]  # headings and their bodies


def print_advice(
    console: Console, recommendation: Recommendation, network: Network | None = None, *, brief: bool = False
) -> None:
    """Print urgency, actions, the differential and scores and, unless `brief`, the explanation and options."""
    print_page(console, _build_sections(recommendation, network or load_network(), brief))


def print_page(console: Console, sections: Iterable[tuple[str, RenderableType]]) -> None:
    rows, page_width = list(sections), min(console.width, _MAX_PAGE_WIDTH)
    heading_width = max((console.measure(heading).maximum for heading, _ in rows), default=0)
    page = Table.grid(padding=(0, _GUTTER_WIDTH))
    page.add_column(no_wrap=True, style="bold")
    # With a fixed width, Rich does not measure the nested tables, which takes longer than rendering them.
    page.add_column(overflow="fold", width=max(page_width - heading_width - _GUTTER_WIDTH, 1))
    for index, (heading, body) in enumerate(rows):
        if index and heading:
            page.add_row()
        page.add_row(heading, body)
    console.print(page, width=page_width)


def build_columns(headings: Iterable[str], rows: Iterable[Iterable[str]], text_column_count: int = 1) -> Table:
    """Return a table whose first `text_column_count` columns are left-aligned and the rest right-aligned."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index < text_column_count else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(build_text, row))
    return table


def _build_sections(advice: Recommendation, network: Network, brief: bool) -> Sections:
    step, treatment, explanation = advice.next_step, advice.treatment, advice.explanation
    yield from _build_triage_sections(advice)
    if not (step and treatment and explanation and advice.model):
        yield format_code(advice.status), build_text(advice.reason or "")
        yield from _build_score_sections(advice, brief)
        return
    yield "Next step", _format_action(step)
    if step.labs:
        yield "", build_text(("Draw: ", "bold"), ", ".join(lowercase_label(get_label(network, n)) for n in step.labs))
    yield "Treatment", _format_action(treatment, ", for now" if treatment.provisional else "")
    yield from _build_probability_sections(advice, network, brief)
    yield from _build_score_sections(advice, brief)
    if advice.changes:
        yield "Changed", build_text(" ".join(advice.changes))
    if brief:
        return
    yield "Why", build_text(explanation.summary)
    yield from _build_finding_sections(advice, network)
    yield from _build_option_sections(step, treatment, network)
    if advice.informativeness:
        yield "The paper's\nranking", _build_ranking_table(advice, network)
    footer = f"Model {advice.model.name}, version {advice.model.version}. Not clinically validated."
    yield " ", build_text((footer, "dim"))


def _build_triage_sections(advice: Recommendation) -> Sections:
    if advice.urgency:
        label = advice.urgency.upper(), _URGENCY_STYLES[advice.urgency]
        yield "Urgency", build_text(label, "  ", advice.urgency_reason or "")
    for index, prompt in enumerate(advice.care or ()):
        yield "" if index else "Do now", build_text((f"{CARE_LABELS[prompt.action]}. ", "bold"), prompt.reason)
    for index, warning in enumerate(advice.warnings or ()):
        yield "" if index else "[red]Warning", build_text((f"{format_code(warning.code)}. ", "bold red"), warning.text)


def _build_probability_sections(advice: Recommendation, network: Network, brief: bool) -> Sections:
    """Yield the differential of a network with one primary cause; for any other, each disease's probability."""
    diseases = omit_background_cause(advice.probabilities or {})
    if not (network.cause and advice.differential):
        rows = [(get_label(network, name), value, name == "cholecystitis") for name, value in diseases.items()]
        yield "Probability", _build_probability_bars(rows)
        return
    rows = [
        (format_cause(row.cause), row.probability, index == 0)
        for index, row in enumerate(advice.differential)
        if row.probability >= _MIN_SHOWN_PROBABILITY
    ]
    yield "Differential", _build_probability_bars(rows)
    if not brief:
        items = [
            f"{lowercase_label(get_label(network, name))} {format_percent(probability)}"
            for name, probability in sorted(diseases.items(), key=lambda item: -item[1])
            if probability >= _MIN_SHOWN_PROBABILITY or name == "cholecystitis"
        ]
        yield "", build_text((f"As the cause or with it: {', '.join(items)}.", "dim"))


def _build_score_sections(advice: Recommendation, brief: bool) -> Sections:
    """Yield each applicable score with its met and unknown criteria. If `brief`, only definite or high ones."""
    scores = {
        name: score
        for name, score in (advice.scores or {}).items()
        if score.applicable and (not brief or score.result in ("definite", "high"))
    }
    for index, (name, score) in enumerate(scores.items()):
        table = Table.grid(padding=(0, 1))
        table.add_column(style="dim", no_wrap=True, min_width=9)
        table.add_column(overflow="fold")
        for heading, keys, style in (("  Met", score.met, ""), ("  Unknown", score.unknown, "dim")):
            if keys:
                criteria = "; ".join(lowercase_label(CRITERION_LABELS[key]) for key in keys)
                table.add_row(heading, build_text((criteria, style)))
        yield "" if index else "Scores", build_text((f"{SCORE_LABELS[name]}: ", "bold"), format_score(name, score))
        yield "", table


def _format_action(advice: NextStep | TreatmentAdvice, suffix: str = "") -> RenderableType:
    basis = "expected utility" if advice.chosen_by == "utility" else f"rule: {advice.chosen_by.replace('_', ' ')}"
    return build_text(
        (ACTION_LABELS[advice.action], "bold cyan"), suffix, (f"  by {basis}", "dim"), "\n", advice.reason
    )


def get_label(network: Network, name: str) -> str:
    return get_display_definition(network, name).label


def _build_probability_bars(rows: Iterable[tuple[str, float, bool]]) -> Table:
    """Return a bar for each label, probability and highlight flag in `rows`."""
    bars = Table.grid(padding=(0, 2))
    bars.add_column()
    bars.add_column(justify="right")
    bars.add_column(no_wrap=True, overflow="crop")
    for label, probability, is_highlighted in rows:
        style, filled = "bold cyan" if is_highlighted else "", round(probability * _BAR_WIDTH)
        bar = build_text(("█" * filled, style), ("·" * (_BAR_WIDTH - filled), "dim"))
        cells = label, format_percent(probability)
        bars.add_row(*(build_text((cell, style)) for cell in cells), bar)
    return bars


def _build_finding_sections(advice: Recommendation, network: Network) -> Sections:
    if not (explanation := advice.explanation):
        return
    evidence = advice.evidence or {}
    rows = []
    for name in dict.fromkeys([*explanation.weights, *evidence]):
        node, weight = get_display_definition(network, name), explanation.weights.get(name)
        rows.append((node.label, format_value(node, evidence[name].value), "" if weight is None else f"×{weight:.2f}"))
    if rows:
        yield "Findings", build_columns(("Finding", "Value", "Odds of cholecystitis"), rows, text_column_count=2)
    for conflict in explanation.conflicts:
        node = get_display_definition(network, conflict.name)
        used, other = (f"{format_value(node, f.value)} ({f.source})" for f in (conflict.used, conflict.other))
        yield "Conflict", build_text(f"{node.label}: using {used}, not {other}.")
    if explanation.unknown:
        labels = (lowercase_label(get_label(network, name)) for name in explanation.unknown)
        yield "Unknown", build_text(", ".join(labels))


def _build_option_sections(step: NextStep, treatment: TreatmentAdvice, network: Network) -> Sections:
    rows: list[tuple[str, ...]]
    if step.ask and network.cause:  # its questions also serve the other diseases and the scores
        yield "Worth asking", build_text(", ".join(lowercase_label(get_label(network, q.finding)) for q in step.ask))
    elif step.ask:
        rows = [(get_label(network, q.finding), " to ".join(map(format_percent, (q.low, q.high)))) for q in step.ask]
        yield "Worth asking", build_columns(("Finding", "Cholecystitis after"), rows)
    if options := step.options:
        rows = [(ACTION_LABELS[o.test], (o.barred_by or "").replace("_", " "), f"{o.net_value:+.4f}") for o in options]
        headings = "Examination", "Ruled out by", "Net QALYs gained"
        yield "Examinations", build_columns(headings, rows, text_column_count=2)
    for option in options:
        if option.test == step.action and option.results:
            rows = [(r.result, format_percent(r.chance), format_percent(r.cholecystitis)) for r in option.results]
            yield " ", build_columns((f"{ACTION_LABELS[option.test]} result", "Chance", "Cholecystitis after"), rows)
    rows = [
        (ACTION_LABELS[o.action], f"{o.qalys_lost:.3f}", format_percent(o.complications), format_percent(o.recurrence))
        for o in treatment.options
    ]
    yield "Prognosis", build_columns(("Treatment", "QALYs lost", "Complications", "Recurrence"), rows)
    if treatment.threshold is not None and not network.cause:
        threshold = format_percent(treatment.threshold)
        yield "", build_text((f"Treatment beats observing once cholecystitis passes {threshold}.", "dim"))


def _build_ranking_table(advice: Recommendation, network: Network) -> Table:
    rows = [
        (
            f"{ACTION_LABELS[row.test]} for {lowercase_label(get_label(network, row.disease))}",
            format_percent(row.if_positive),
            format_percent(row.if_negative),
            f"{row.informativeness:.2f}",
            f"{row.expected_informativeness:.2f}",
        )
        for row in advice.informativeness or ()
    ]
    return build_columns(("Informativeness, I", "If +", "If −", "I", "Expected I"), rows)


def print_tree(console: Console, root: Branch) -> None:
    """Print the best strategy in full, with the second-best option at each later decision."""

    def add_branches(parent: Tree, branch: Branch) -> None:
        limit = 2 if branch.kind == "decision" and branch is not root else None
        for index, child in enumerate(branch.branches[:limit]):
            best = branch.kind == "decision" and index == 0
            is_expanded = best or branch.kind == "chance"
            probability_text = "" if child.probability is None else f"{format_percent(child.probability)} "
            style = "bold cyan" if best else "" if is_expanded else "dim"
            node = parent.add(build_text(probability_text, (child.label, style), (f"  {child.utility:+.4f}", "dim")))
            if is_expanded and any(grandchild.branches for grandchild in child.branches):
                add_branches(node, child)

    tree = Tree(
        build_text(("\nDecision tree", "bold"), ("  expected QALYs, before guideline rules are applied", "dim"))
    )
    add_branches(tree, root)
    console.print(tree)


def print_findings(console: Console, findings: Iterable[FindingInfo]) -> None:
    rows = [
        (f.name, f.label, ", ".join(([f"a number in {f.unit}"] if f.unit else []) + list(f.states))) for f in findings
    ]
    console.print(build_columns(("Name", "Finding", "Values"), rows, text_column_count=3))

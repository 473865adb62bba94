"""Render an evaluation as one self-contained HTML file."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cholewise_model.evaluation import plots
from cholewise_model.evaluation.formatting import (
    format_alert_count,
    format_metric,
    format_minutes,
    format_p_value,
    format_rate,
    format_title,
)
from cholewise_model.evaluation.results import Evaluation
from cholewise_model.evaluation.style import CONTENT_SECURITY_POLICY, STYLE


def render_report(evaluation: Evaluation, template: str = "evaluation.html", **context: object) -> str:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters.update(metric=format_metric, p_value=format_p_value, heading=format_title, rate=format_rate)
    environment.filters.update(thousands="{:,}".format, minutes=format_minutes, alerts=format_alert_count)
    environment.globals.update(plots=plots, style=Markup(STYLE), policy=CONTENT_SECURITY_POLICY)
    return environment.get_template(template).render(evaluation=evaluation, **context)

"""Advice as cards, within both CDS Hooks 2.0 and the subset of it that Epic documents."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from msgspec import Struct, structs

from cholewise_model.catalog import EXAMINATIONS
from cholewise_model.catalog.roles import ACTION_ROLES
from cholewise_model.guidelines.alerts import build_radiation_alert
from cholewise_model.guidelines.features import PregnancyStatus
from cholewise_model.recommendation import Recommendation, WarningCode
from cholewise_services.cds_hooks import identifiers, summary
from cholewise_services.cds_hooks.identifiers import Topic
from cholewise_services.cds_hooks.orders import OrderFactory, build_removal
from cholewise_services.cds_hooks.requests import DraftOrder
from cholewise_services.cds_hooks.responses import (
    Card,
    CardAction,
    CardCoding,
    CardLink,
    CardSource,
    CardSuggestion,
    Indicator,
)
from cholewise_services.fhir import advice_text, terms
from cholewise_services.fhir.advice_text import Paragraph
from cholewise_services.fhir.terms import escape_markdown, format_action
from cholewise_store.repositories.encounters import Encounter

_IRRADIATING = ACTION_ROLES["irradiating"]
_REASONS = tuple(CardCoding(code, terms.REASON_SYSTEM, text) for code, text in terms.OVERRIDE_REASONS.items())
_INDICATORS: dict[str | None, Indicator] = {"immediate": "critical", "urgent": "warning"}
_SCOPE = Paragraph("Scope:", "This advice covers biliary disease only. Keep the order if it answers another question.")


class ConsoleUrls(Struct, frozen=True):
    base_url: str
    launch_url: str | None  # set if an EHR may launch the console


class _Proposal(NamedTuple):
    action: CardAction
    is_decision: bool = False  # accepting it is recorded as following the advice
    is_preselected: bool = False


class CardBuilder(Struct, frozen=True):
    encounter: Encounter
    advice: Recommendation  # `ready` or `withheld`
    pregnancy: PregnancyStatus
    orders: OrderFactory
    drafts: list[DraftOrder]  # empty for patient-view
    urls: ConsoleUrls

    def build_cards(self) -> list[Card]:
        """Return the chart's card, or else one for each selected draft that needs one, irradiating orders first."""
        if not self.drafts:
            return [self._build_chart_card()]
        selected = dict.fromkeys(item.action for item in self.drafts if item.selected and not self.encounter.ended_at)
        ordered = sorted(selected, key=lambda action: action not in _IRRADIATING)
        return [card for action in ordered if (card := self._build_order_card(action))]

    def _build_chart_card(self) -> Card:
        advice, step, treatment = self.advice, self.advice.next_step, self.advice.treatment
        if self.encounter.ended_at:
            return self._build_card("chart", advice, summary.format_ended_summary(advice), [])
        proposals = []
        if step and treatment:
            is_treatment_due = identifiers.get_decision_kind("chart", step.action) == "treatment"
            if is_treatment_due or treatment.action == "ercp":
                proposals += self._propose_order(treatment.action, is_decision=is_treatment_due)
            proposals += self._propose_order(step.action, is_decision=True)
        for name in (*(prompt.action for prompt in advice.care or ()), *advice_text.list_labs(advice)):
            proposals += [item for item in self._propose_order(name) if item not in proposals]
        return self._build_card("chart", advice, summary.format_chart_summary(advice), proposals)

    def _build_order_card(self, drafted: Topic) -> Card | None:
        advice, step = self._add_radiation_warning(drafted), self.advice.next_step
        headline = self._describe_departure(drafted)
        codes = {warning.code for warning in advice.warnings or ()}
        is_radiation_risk = drafted in _IRRADIATING and "pregnancy_not_excluded" in codes
        if not (headline or is_radiation_risk or advice.urgency == "immediate"):
            return None
        replacements = []
        if headline and step and all(draft.action != step.action for draft in self.drafts):
            replacements = self._propose_order(step.action, is_decision=True)
        removable = [draft for draft in self.drafts if draft.selected and draft.action == drafted and draft.reference]
        removals = [
            # Beside a replacement, a removal alone does not show which test was chosen.
            _Proposal(build_removal(draft), is_decision=not replacements and index == 0)
            for index, draft in enumerate(removable if headline and self._is_removable(drafted) else ())
        ]
        text = summary.format_order_summary(advice, headline or f"Read this before ordering {format_action(drafted)}.")
        return self._build_card(drafted, advice, text, replacements + removals)

    def _describe_departure(self, drafted: Topic) -> str | None:
        """Return how the `drafted` order departs from the advice, or None if it does not."""
        step, treatment, name = self.advice.next_step, self.advice.treatment, format_action(drafted)
        if not step or not treatment or drafted in (step.action, treatment.action):
            return None
        if any(option.test == drafted and option.barred_by == "on_order" for option in step.options):
            return f"{terms.get_action_label(drafted)} is already on order."
        if drafted in step.indicated or step.action == "examine":  # `examine`: too little is known to object
            return None
        if step.action in EXAMINATIONS:
            return f"{terms.get_action_label(step.action)} is advised rather than {name}."
        if step.action == "await_result":
            return f"Imaging is already on order; {name} may not be needed."
        return f"For biliary disease, {name} is not advised now."

    def _is_removable(self, drafted: Topic) -> bool:
        """Return whether removal may be offered. With a warning, another diagnosis may require the study."""
        advice, step = self.advice, self.advice.next_step
        is_stable = advice.urgency in ("routine", "urgent") and not advice.warnings
        return is_stable and drafted in EXAMINATIONS and step is not None and drafted not in step.indicated

    def _add_radiation_warning(self, drafted: Topic) -> Recommendation:
        radiation = build_radiation_alert(self.pregnancy, drafted) if drafted in _IRRADIATING else None
        if radiation is None:
            return self.advice
        by_code = {warning.code: warning for warning in (*(self.advice.warnings or ()), radiation)}
        warnings = tuple(by_code[code] for code in get_args(WarningCode) if code in by_code)
        return structs.replace(self.advice, warnings=warnings)

    def _propose_order(self, name: str, *, is_decision: bool = False) -> list[_Proposal]:
        # Epic preselects a recommended suggestion. Only ultrasound has no contraindication, but it can delay care.
        is_preselected = name == "ultrasound" and self.advice.urgency != "immediate"
        action = self.orders.build_order(name)
        return [_Proposal(action, is_decision, is_preselected)] if action else []

    def _build_card(self, topic: Topic, advice: Recommendation, text: str, proposals: Sequence[_Proposal]) -> Card:
        uuid = identifiers.generate_card_uuid(topic)
        suggestions = tuple(
            CardSuggestion(
                action.description,
                identifiers.derive_suggestion_uuid(uuid, None if is_decision else index),
                is_preselected,
                (action,),
            )
            for index, (action, is_decision, is_preselected) in enumerate(proposals[: identifiers.MAX_SUGGESTIONS])
        )
        display = "Biliary advice" if topic == "chart" else f"{terms.get_action_label(topic)} order"
        console_url = f"{self.urls.base_url}/console/encounters/{self.encounter.id}"
        launch_url = self.urls.launch_url
        return Card(
            uuid,
            text,
            self._format_detail(topic, advice),
            _INDICATORS.get(advice.urgency, "warning" if advice.warnings else "info"),
            CardSource(
                "Cholewise", CardCoding(identifiers.derive_topic_code(topic, advice), terms.TOPIC_SYSTEM, display)
            ),
            _REASONS,
            (CardLink("Open in Cholewise", launch_url or console_url, "smart" if launch_url else "absolute"),),
            suggestions,
            "any" if suggestions else None,
        )

    def _format_detail(self, topic: Topic, advice: Recommendation) -> str:
        paragraphs = advice_text.describe_alerts(advice) + advice_text.describe_plan(advice)
        paragraphs += ([] if topic == "chart" else [_SCOPE]) + advice_text.describe_grounds(advice)
        blocks = [f"**{escape_markdown(heading)}** {escape_markdown(body)}" for heading, body in paragraphs]
        findings = (terms.format_finding(*item) for item in (advice.evidence or {}).items())
        blocks.append("\n".join(f"- {escape_markdown(finding)}" for finding in findings))
        account = f"Account {self.encounter.account}." if self.encounter.account else "No visit number."
        number = f"Visit {self.encounter.visit}." if self.encounter.visit else account
        blocks.append(escape_markdown(f"{number} {advice_text.format_disclaimer(advice)}"))
        return "\n\n".join(filter(None, blocks))

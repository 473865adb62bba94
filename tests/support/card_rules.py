"""The rules for a card in CDS Hooks 2.0 and in Epic's CDS Hooks tutorial (fhir.epic.com, docId `cds-hooks`)."""

import re
from uuid import UUID

from fhir.resources.R4B.servicerequest import ServiceRequest


def assert_no_empty_values(value):
    assert value not in (None, "", [], {})
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        assert_no_empty_values(item)


def assert_keys(element, required, optional=""):
    assert set(required.split()) <= set(element) <= set(f"{required} {optional}".split())


def assert_follows_specification(card):
    """Assert that `card` follows the tables for Card, Source, Suggestion, Action, Link and Coding."""
    assert_no_empty_values(card)
    assert_keys(card, "summary indicator source", "uuid detail suggestions selectionBehavior overrideReasons links")
    assert_keys(card["source"], "label", "url icon topic")
    assert len(card["summary"]) < 140
    assert card["indicator"] in ("info", "warning", "critical")
    for coding in (*card.get("overrideReasons", ()), *filter(None, [card["source"].get("topic")])):
        assert_keys(coding, "code system display")
    for link in card.get("links", ()):
        assert_keys(link, "label url type", "appContext" if link["type"] == "smart" else "")
        assert link["type"] in ("absolute", "smart")
        assert link["url"].startswith(("https://", "http://"))
    for suggestion in card.get("suggestions", ()):
        assert card["selectionBehavior"] in ("at-most-one", "any")
        assert_keys(suggestion, "label", "uuid isRecommended actions")
        for action in suggestion.get("actions", ()):
            assert_keys(action, "type description " + {"create": "resource", "delete": "resourceId"}[action["type"]])
            if "resource" in action:
                ServiceRequest.model_validate(action["resource"])


def assert_within_epic_subset(card):
    suggestions = card.get("suggestions", ())
    assert card.get("selectionBehavior", "any") == "any"
    assert re.fullmatch(r"[A-Za-z0-9]{1,100}", card["source"]["topic"]["code"])
    uuids = [UUID(element["uuid"]) for element in (card, *suggestions)]  # Epic sends no feedback without them
    assert len(set(uuids)) == len(uuids)
    for suggestion in suggestions:
        (action,) = suggestion["actions"]
        if action["type"] == "create":
            assert (action["resource"]["status"], action["resource"]["intent"]) == ("draft", "proposal")
        if suggestion.get("isRecommended"):  # Epic preselects it
            assert (action["type"], action["description"]) == ("create", "Order ultrasound")


def assert_valid_card(card):
    assert_follows_specification(card)
    assert_within_epic_subset(card)

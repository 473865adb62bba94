from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from cholewise_services.radiology import normalizer, read_report


@pytest.mark.parametrize("rule", normalizer.RULES, ids=lambda rule: rule.name)
def test_rule_rewrites_its_example_and_the_findings_are_as_documented(rule, monkeypatch):
    spy = Mock(wraps=rule.pattern)
    rules = [replace(rule, pattern=spy) if other is rule else other for other in normalizer.RULES]
    monkeypatch.setattr(normalizer, "RULES", rules)
    study, text, expected = rule.example

    findings = read_report(study, text)

    assert spy.sub.called
    assert {f"{name}={finding.value}" for name, finding in findings.items()} == set(expected.split())

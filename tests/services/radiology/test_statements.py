from cholewise_services.radiology.statements import StatementList, parse_statements
from cholewise_services.radiology.tokenizer.terms import compile_pattern

STATEMENTS = StatementList(
    parse_statements("ultrasound", "Normal gallbladder. Wall 2 mm. Gallbladder wall thickening.")
)


def list_mentions(source):
    return [(statement.index, index) for statement, index in STATEMENTS.list_mentions(compile_pattern(source))]


def test_mention_is_indexed_within_its_statement():
    assert list_mentions("GALLBLADDER") == [(0, 1), (2, 0)]


def test_mention_does_not_span_two_statements():
    assert list_mentions("GALLBLADDER WALL") == [(2, 1)]

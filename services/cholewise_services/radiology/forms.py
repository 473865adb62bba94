"""Separate the entries of a form or a note whose line breaks are lost, as in `Gallstones no Sludge yes`."""

import re

from .tokenizer.terms import MAX_SPAN, NO_TERMS, TERM, compile_pattern, get_term_codes

_NOUN = "[STONES SLUDGE FLUID MURPHY CHOLECYSTITIS DUCT_STONE THICKENING BILIARY_DILATATION]"
_MODIFIERS = "[PERICHOLECYSTIC PROBE ACUTE GALLBLADDER WALL COMMON_DUCT BILE_DUCT BOWEL]{0,3}"
_ANSWER = "[NO NOT NEGATIVE POSITIVE SEEN DASH MINUS]"
_LABEL = compile_pattern(f"({_MODIFIERS} {_NOUN})")
_ADJACENT_LABELS = compile_pattern(f"{_NOUN} {_ANSWER}{{0,3}}+ {_MODIFIERS} {_NOUN}")
_RUN = compile_pattern(f"{_ANSWER}{{0,2}} (?:{_MODIFIERS} {_NOUN} {_ANSWER}{{0,3}}){{2,}}+")
_GOVERNING_CUE = compile_pattern("[PRIOR PRELIMINARY HISTORY REQUEST EXCLUDE IF FOR]")
_PROSE_CONTINUATION = compile_pattern("[^STOP VERB NO]* OR | [VERB IN COLON]")
_CLAUSE_END = compile_pattern("$ | [COMMA BREAK BAR]")
_STARTS_STATEMENT = compile_pattern("[FLUID THICKENING MURPHY CHOLECYSTITIS] GALLSTONE")  # as in `scope`

_NO, _DASH, _MINUS, _BREAK, _COLON = get_term_codes("NO DASH MINUS BREAK COLON")
_POSITIVE, _NEGATIVE, _SEEN, _UNASSESSED = get_term_codes("POSITIVE NEGATIVE SEEN UNASSESSED")
_NOT_SEEN = TERM["NOT"] + _SEEN
_NEGATIONS = {_NO, _NEGATIVE, _MINUS, _DASH + _NO, _NOT_SEEN}
# A form uses one set of answers throughout, either after its labels or before them.
_SUFFIX_SETS = ({_POSITIVE, _NO}, {_POSITIVE, _DASH}, {_POSITIVE, _NEGATIVE, _SEEN, _NOT_SEEN})
_PREFIX_SETS = ({_POSITIVE, _NEGATIVE, _NO, _MINUS}, {_DASH, _DASH + _NO})


def _parse_answers(gaps: list[str], ends_clause: bool) -> list[str] | None:
    """Return an answer for each label, given the terms before, between and after the labels, or None if not a form."""
    suffixes, prefixes = gaps[1:], gaps[:-1]
    ambiguous = [_UNASSESSED] * len(suffixes)
    if any(answers.issuperset(gaps if gaps[0] else suffixes) for answers in _SUFFIX_SETS):
        if ends_clause or {_NO, _DASH}.isdisjoint(suffixes):
            return [_NEGATIVE if gap in _NEGATIONS or gap == _DASH else gap for gap in suffixes]
        # The last answer may belong to the text after the run.
        return None if set(gaps) == {_NO} or set(suffixes) == {_DASH} else ambiguous
    if not gaps[-1] and any(answers.issuperset(prefixes) for answers in _PREFIX_SETS):
        is_plain_list = set(prefixes) in ({_NO}, {_DASH})
        return None if is_plain_list else [_NEGATIVE if gap in _NEGATIONS else _POSITIVE for gap in prefixes]
    return ambiguous if gaps[0] == _DASH and set(gaps[1:-1]) == {_MINUS} else None  # bullets, or minus signs


def _mask_ambiguous_labels(gaps: list[str], labels: list[str]) -> str:
    """Mark a label that directly follows a negated one as UNASSESSED: it is either a list item or a new entry."""
    terms, is_negated = gaps[0], False
    for before, label, after in zip(gaps, labels, gaps[1:], strict=False):
        is_settled = before or after in (_POSITIVE, _NEGATIVE) or _STARTS_STATEMENT.match(terms[-1:] + label)
        if is_negated and not is_settled:
            terms += _BREAK + label + _COLON + _UNASSESSED + _BREAK + (_NO if after.endswith(NO_TERMS) else "")
        else:
            terms += label + after
            is_negated = before.endswith(NO_TERMS)
    return terms


def _separate_run(run: re.Match[str]) -> str:
    terms, (start, end) = run.string, run.span()
    if _PROSE_CONTINUATION.match(terms, end) or _GOVERNING_CUE.search(terms, max(0, start - MAX_SPAN), start):
        return run[0]
    parts = _LABEL.split(run[0])
    gaps, labels = parts[::2], parts[1::2]
    answers = _parse_answers(gaps, ends_clause=bool(_CLAUSE_END.match(terms, end)))
    if answers is None:
        return _mask_ambiguous_labels(gaps, labels)
    previous_answer = gaps[0] + _BREAK if gaps[0] and gaps[-1] else ""
    entries = "".join(
        label + ("" if answer == _SEEN else _COLON) + answer + _BREAK  # `no mobile stones seen` remains negated
        for label, answer in zip(labels, answers, strict=True)
    )
    is_negation_open = answers[-1] == _UNASSESSED and gaps[-1] == _NO  # it may negate the next phrase
    return previous_answer + entries + (_UNASSESSED if is_negation_open else "")


def separate_form_entries(terms: str) -> str:
    """Return `terms` with a clause for each entry in a run of findings that has no punctuation or conjunction."""
    return _RUN.sub(_separate_run, terms) if _ADJACENT_LABELS.search(terms) else terms

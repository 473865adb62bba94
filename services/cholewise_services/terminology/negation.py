"""Decides whether a mention in a lower-case complaint is asserted, denied or unclear."""

import re
from typing import Literal

SYMPTOM = (
    r"(?:fevers?|chills|rigou?rs|sweats|nausea|vomit\w*|emesis|diarrho?ea|constipation|jaundice|dysuria|cough|sob|cp"
    r"|headache|ha?ematuria|melena|confusion|anorexia|[nvdfc]|ruq|epigastric|(?:(?:chest|abd\w*|back|flank) )?pain)"
)
_MAX_SCOPE_LENGTH = 150

# A negation's scope starts at the beginning of its sentence, or after the last contrast word.
_SCOPE_BOUNDARY = re.compile(
    r"[;\n]|(?<!abd)(?<!neg)\.(?!\d)|(?<!\b[nvd])\+|\b(?:but|however|now|c/o|complains?|complaining|reports?|endorses"
    r"|presents?|admits|has(?! no)|only|positive for)\b(?<!not report)(?<!not complain)(?<!no c/o)(?<!not complaining)"
)
_DENIES = re.compile(r"\b(?:den(?:ies|ied|y|ying)|neg(?:ative)?\.? for)\b")
_NO = re.compile(
    r"\b(?:no|not|non(?=[ -]?$)|nil|without|w/o|neg|negative|resolved"
    r"|never)\b(?! (?:relie|improv|better|eating|appetite|(?:been )?able|stop))"
    r"|\(-\) ?$|(?:^|(?<=[ /]))-$"
)
# A negation that certainly governs the mention: only other symptoms lie between them.
_DIRECT_NEGATION = re.compile(
    r"(?:\b(?:den(?:ies|ied|y|ying)|neg(?:ative)?\.? for|no|not|nil|without|w/o|neg)\b:? ?|\(-\) ?|\bnon[ -])"
    rf"(?:(?:any|c/o|associated|reported|report) )*(?P<others>(?:{SYMPTOM}(?:,? (?:n?or|and|&) |, ?| ?/ ?))*)$"
)
_DENIED_AFTER = re.compile(
    r"\s*[:=(-]?\s*(?:(?:is |has |now )*(?:denied|(?P<resolved>resolved))"
    r"|(?:no|none|absent|neg(?:ative)?)\s*(?:$|[.,;)]))|\s?\(-\)"
)
# "No vomiting since noon" and "denies vomiting blood" deny only part, and "vomiting x3" is a new statement.
_QUALIFIED_AFTER = re.compile(r" ?(?:x ?\d|\d|(?:since|today|now|currently|at|for|in|after|blood|of|until|this)\b)")
_PAST = re.compile(
    r"(?<!day )(?<!days )(?<!hour )(?<!hours )(?<!week )(?<!hr )\b(?:h/o|hx|history|pmh|fhx?)\b:?(?: of)? $"
)
_PAST_AFTER = re.compile(r" (?:as an? |at birth|last (?:month|year)|in (?:19|20)\d\d|(?:\w+ )?(?:months?|years?) ago)")
_UNCERTAINTY = re.compile(r"\?|\b(?:r/o|rule out|possibl[ey]|poss|may|might|maybe|query|thinks|if)\b")
_OTHER_SUBJECT = re.compile(r"\b(?:family|wife|partner|mother|father|sister|brother|planned|scheduled)\b")
_NOT_THE_PATIENTS = re.compile(
    r"\b(?:family|wife|husband|partner|mother|father|sister|brother|son|daughter|child|kids?|contacts?)"
    r" (?:also |is |has |had |with |w/ ?|sick )*$"
)
_NOT_YET = re.compile(r"\b(?:like|urge to|wants? to|about to|going to|need to|almost|nearly|fear of) $")
_CHRONIC = re.compile(r"baseline|chronic|dementia")
_DISEASE = "abdominal_pain"  # includes the diseases that enroll, for which a suspicion is enough


def classify_mention(
    text: str, mention: re.Match[str], concept_name: str, is_pain: bool
) -> Literal["present", "absent"] | None:
    """Return the reading of `mention` in `text`, or None if it is unclear, uncertain, past or of another person."""
    preceding, after = text[max(0, mention.start() - _MAX_SCOPE_LENGTH) : mention.start()], text[mention.end() :]
    before = _SCOPE_BOUNDARY.split(preceding)[-1]
    clause = before.rpartition(",")[2]
    # "No fever, abd pain" lists two facts; "no fever, vomiting or abd pain" denies a list.
    in_list = bool(re.search(r"\bn?or\b", clause) or re.match(r"[^.;]{0,60}\bn?or\b", after))
    if denial := _DENIED_AFTER.match(after):
        return None if denial["resolved"] else "absent"
    if "+" in text and re.search(r"(?:^|[ /,])-$", preceding):  # as in "+nausea -vomiting"
        return "absent"
    negation = _DIRECT_NEGATION.search(before)
    if _DENIES.search(before) or _NO.search(before if in_list else clause):
        is_certain = negation and not _QUALIFIED_AFTER.match(after)
        # "Denies fever, RUQ pain" may be two statements.
        return "absent" if negation and is_certain and not (is_pain and "," in negation["others"]) else None
    is_uncertain = _UNCERTAINTY.search(clause) or after.lstrip().startswith("?")
    if concept_name in ("pregnant", "gallbladder_absent"):
        return None if is_uncertain or _OTHER_SUBJECT.search(clause) else "present"
    if is_pain:  # "history of" a pain describes the current complaint
        return "present"
    is_unclear = (
        _PAST.search(clause)
        or (
            concept_name != _DISEASE
            and (
                is_uncertain
                or (negation and not _QUALIFIED_AFTER.match(after))  # "no fever, vomiting" can be read both ways
                or _PAST_AFTER.match(after)
                or _NOT_THE_PATIENTS.search(preceding)
                or _NOT_YET.search(clause)
                or (concept_name == "altered_mental_status" and _CHRONIC.search(clause + after[:30]))
            )
        )
    )
    return None if is_unclear else "present"

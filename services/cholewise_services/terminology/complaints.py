"""Reads the symptoms, diseases and duration in a short free-text complaint. What is unclear yields no value."""

import re
from functools import lru_cache
from itertools import islice

from cholewise_model.evidence.case import Value
from cholewise_services.terminology.durations import find_duration
from cholewise_services.terminology.negation import classify_mention

MAX_TEXT_LENGTH = 2000  # a complaint is a line or two
_MAX_MENTIONS = 20  # of one concept

_PAIN = r"(?:pains?|pn|px|aches?|cramp(?:s|ing)?|discomfort|colic)\b"
_QUADRANT = r"(?: (?:abd\w*\.? )?quad(?:rant)?| abd\w*)"
_RIGHT, _LEFT = r"(?:right|rt?)\.?[ -]?", r"(?:left|lt?)\.?[ -]?"
_SITES = {
    "ruq_pain": rf"ruq|{_RIGHT}upper{_QUADRANT}|upper right{_QUADRANT}|{_RIGHT}(?:hypochondri\w+|subcostal)"
    rf"|{_RIGHT}sided? upper{_QUADRANT}",
    "epigastric_pain": r"(?:mid-?)?epigastri\w+|epigast|epi(?= ?/| pain)",
    "rlq_pain": rf"rlq|rif|{_RIGHT}lower{_QUADRANT}|lower right{_QUADRANT}|{_RIGHT}iliac fossa",
    "llq_pain": rf"llq|lif|{_LEFT}lower{_QUADRANT}|lower left{_QUADRANT}|{_LEFT}iliac fossa",
    "flank_pain": r"flank|loin",
}
_ABDOMEN = (
    r"(?:ab|abd|abdo|abdom\w*|belly|stomach|tummy|epigastri\w+|peri-?umbilical|[rl][ul]q"
    r"|[rl]if|iliac fossa|(?:upper|lower) quad(?:rant)?)"
)
_FILLER = (
    r"(?:(?:the|his|her|right|left|upper|lower|mid|area|region|severe|sharp|acute|colicky|burning"
    r"|\w+ (?:and|&)|(?:and|&) \w+) ){0,3}"
)
# "Pain, abdominal" is an index entry, but "chest pain, abdomen soft" is two facts.
_IN = r"(?: in| of| to| over|:| -|,(?![^,;.]*\b(?:soft|non|nt|benign|normal|neg\w*|clear)\b))?[ -]\(?"
_OTHER_SITES = r"(?: ?/ ?\w+| or \w+){0,2}"
_PATTERNS = {
    "abdominal_pain": rf"{_ABDOMEN}\.?(?:/\w+)?[ _-]?{_FILLER}(?:{_PAIN}|tenderness)|{_PAIN}{_IN}"
    rf"{_FILLER}{_ABDOMEN}\b|acute abdomen|(?:biliary|gall ?bladder) (?:colic|pain|attack)|cholecystitis|appendicitis"
    r"|gall ?stones?|cholelithiasis|gastroenteritis|(?:bowel|intestinal) obstruction|sbo\b|diverticulitis"
    r"|cholangitis|choledocholith\w+|pancreatitis|(?:cbd|bile duct|biliary) (?:stones?|calcul\w+|obstruction|sepsis)"
    r"|obstruction of (?:the )?bile duct",
    **{
        name: rf"(?:{site})\b\.?{_OTHER_SITES}[ _-]?(?:{_ABDOMEN}\.? )?{_FILLER}{_PAIN}"
        rf"|{_PAIN}{_IN}{_FILLER}(?:\w+/)?(?:{site})\b"
        for name, site in _SITES.items()
    },
    "vomiting": r"vomit\w*|(?:ha?emat|hyper)?emesis|(?:throwing|threw|thrown) up|[nd] ?(?:[/&+]|and) ?v\b|nvd?\b"
    r"|v ?[/&+] ?d\b|(?<=nausea/)v\b",
    "diarrhea": r"diarrho?ea|(?:n ?[/&+] ?)?v ?[/&+] ?d\b|d ?(?:[/&+]|and) ?v\b|nvd\b",
    "jaundice": r"(?<!neonatal )(?<!newborn )jaundiced?\b|icter(?:us|ic)\b"
    r"|yellow(?:ing|ish)? (?:of )?(?:the |his |her )?(?:skin|eyes|sclerae?)"
    r"|(?:skin|eyes) (?:is |are |look\w* |turn\w* )?yellow",
    "chills": r"chills|rigou?rs\b|f/c\b",
    "altered_mental_status": r"ams\b|aloc\b|altered (?:mental|mentation|level of consc|loc\b)\w*(?: status)?"
    r"|confus(?:ed|ion)\b(?! (?:about|over|re)\b)|obtunded|delirium",
    "pregnant": r"(?<!be )(?<!get )(?<!getting )(?<!become )(?<!if )pregnant\b"
    r"|\d\d?(?:\+\d)? ?(?:weeks?|wks?|w|/40) (?:gest(?:ation)?|preg|iup|e?ga)\b"
    r"|g\d\d? ?p\d{1,4},? (?:at|@) ?\d\d?(?:\+\d)? ?(?:weeks?|wks?|w(?:\dd)?)\b(?! post)",
    "gallbladder_absent": r"(?:s/p|status post|post|prior|previous|h/o|hx(?: of)?|history of)[ -]"
    r"(?:lap(?:aroscopic)? |open )?chole(?:cystectomy)?\b",
}
_MENTIONS = {concept_name: re.compile(rf"\b(?:{pattern})") for concept_name, pattern in _PATTERNS.items()}
_PAINS = ("abdominal_pain", *_SITES)
# A patient's word does not exclude a pregnancy, and one complaint does not exclude an operation.
_NEVER_ABSENT = ("abdominal_pain", "pregnant", "gallbladder_absent")


def parse_complaint(text: str, phrases: tuple[str, ...] = ()) -> tuple[tuple[str, Value], ...]:
    """Return each concept name in `text` with its value. `phrases` are the site's synonyms for abdominal pain."""
    if len(text) > MAX_TEXT_LENGTH:  # end at a whole sentence, since the rest of one may deny its start
        text = text[: max(text.rfind(end, 0, MAX_TEXT_LENGTH) for end in ".;\n") + 1 or MAX_TEXT_LENGTH]
    return _parse_complaint(text, phrases)


@lru_cache(maxsize=2048)
def _parse_complaint(text: str, phrases: tuple[str, ...]) -> tuple[tuple[str, Value], ...]:
    text = re.sub(r"[^\S\n]+", " ", text.lower())
    synonyms = (re.compile(rf"(?<!\w){re.escape(' '.join(phrase.lower().split()))}(?!\w)") for phrase in phrases)
    values: dict[str, Value] = {}
    spans: dict[str, list[tuple[int, int]]] = {}  # of the asserted mentions
    for name, pattern in (*_MENTIONS.items(), *(("abdominal_pain", synonym) for synonym in synonyms)):
        for mention in islice(pattern.finditer(text), _MAX_MENTIONS):
            is_pain = name in _PAINS and bool(re.search(_PAIN, mention[0]))
            reading = classify_mention(text, mention, name, is_pain)
            if reading == "present":
                values[name] = reading
                if is_pain or name in ("jaundice", "vomiting"):
                    spans.setdefault("pain" if is_pain else "other", []).append(mention.span())
            elif reading == "absent" and name not in _NEVER_ABSENT:
                values.setdefault(name, reading)
    if hours := find_duration(text, spans.get("pain") or spans.get("other", [])):
        values["symptom_hours"] = hours
    return tuple(values.items())

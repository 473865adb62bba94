"""Describes an invalid request in JSON's terms and the catalog's labels, rather than in Python's."""

import re

import msgspec

from cholewise_model.catalog import FINDINGS
from cholewise_model.errors import InvalidFindingError

_LOCATED_MESSAGE = re.compile(r"(.*?)(?: - at `(?:key` in `)?\$\.?(.*)`)?", re.DOTALL)
_TYPE_MISMATCH = re.compile(r"Expected `([\w |]+)`(?:, got `(\w+)`| (.+))")
_FIELD_ERROR = re.compile(r"Object (missing required|contains unknown) field (`.*)", re.DOTALL)
_TYPE_NAMES = {
    "str": "a string",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "an array",
    "object": "an object",
    "date": "a date",
    "datetime": "a date and time",
}


def describe_body_error(error: msgspec.ValidationError) -> str:
    """Return a sentence that names the JSON member that raised `error`."""
    match = _LOCATED_MESSAGE.fullmatch(str(error))
    assert match
    message, subject = match[1][:200].rstrip("."), f"`{match[2][:100]}`" if match[2] else "The body"
    if mismatch := _TYPE_MISMATCH.fullmatch(message):
        expected = " or ".join(_TYPE_NAMES.get(name, name) for name in mismatch[1].split(" | "))
        detail = f", not {_TYPE_NAMES.get(mismatch[2], mismatch[2])}" if mismatch[2] else f" {mismatch[3]}"
        return f"{subject} must be {expected}{detail}."
    if field := _FIELD_ERROR.fullmatch(message):
        fault = "lacks the required" if field[1] == "missing required" else "has the unknown"
        return f"{subject} {fault} field {field[2]}."
    if message.startswith("Invalid enum value "):
        return f"{subject} cannot be {message.removeprefix('Invalid enum value ')}."
    return f"{subject}: {message}." if match[2] else f"{message}."


def describe_finding_error(error: InvalidFindingError) -> str:
    """Return the message of `error`, with the label of the finding whose name begins it."""
    name, _, rest = str(error).partition(" ")
    return f"{FINDINGS[name].label} (`{name}`) {rest}" if name in FINDINGS else str(error)

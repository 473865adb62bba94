"""Describes in plain words what an invalid form field accepts."""

import re

import msgspec
from msgspec import inspect

_FIELD_NAME = re.compile(r"missing required field `(\w+)`$|- at `(?:key` in `)?\$\.(\w+)")


def describe_validation_error(error: msgspec.ValidationError, struct_type: type[msgspec.Struct]) -> str:
    """Return a message that names the field of `struct_type` that raised `error`, without type names or its value."""
    fields = {field.encode_name: field.type for field in msgspec.structs.fields(struct_type)}
    match = _FIELD_NAME.search(str(error))
    name = match and (match[1] or match[2])
    if not match or name not in fields:
        # A struct's own check raises a complete sentence.
        return str(error.__cause__) if error.__cause__ else "The form could not be used. Reload the page."
    label = name.replace("_", " ").capitalize()
    if match[1]:
        return f"{label} is required."
    return f"{label} must be {_describe_type(inspect.type_info(fields[name]))}."


def _describe_type(info: inspect.Type) -> str:
    match info:
        case inspect.Metadata():
            return _describe_type(info.type)
        case inspect.UnionType():
            return _describe_type(info.types[0])
        case inspect.IntType() | inspect.FloatType():
            noun = "a whole number" if isinstance(info, inspect.IntType) else "a number"
            return noun if info.ge is None or info.le is None else f"{noun} from {info.ge:,} to {info.le:,}"
        case inspect.DateType():
            return "a date, such as 2026-03-14"
        case inspect.DateTimeType():
            return "a date and time, such as 2026-03-14T09:15:00Z"
        case inspect.StrType() if info.max_length:
            return f"text of at most {info.max_length:,} characters"
    return "one of the choices on the form"

"""Reading and writing the YAML of model and policy files, within stated limits."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml

from cholewise_model.errors import InvalidFileError

DATA_DIRECTORY = Path(__file__).parent / "data"
MAX_BYTES = 2_000_000
MAX_VALUES = 200_000  # counted with aliases expanded
MAX_DEPTH = 16


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InvalidFileError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
        if not content.strip():
            raise InvalidFileError(f"{path} is empty.")
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InvalidFileError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidFileError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None


class _EventReader:
    """A builder of values from parser events that leaves every scalar as text for the schema to convert.

    YAML's implicit typing would read the state `6_10` as 610, and would accept a duplicate key.
    """

    def __init__(self, events: Iterator[Any]) -> None:
        self.events = events
        self.value_count = 0
        self.anchors: dict[str, tuple[Any, int]] = {}

    def read_value(self, event: Any, depth: int) -> Any:
        line, initial_count = event.start_mark.line + 1, self.value_count
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise ValueError(f"line {line} refers to the unknown anchor {event.anchor}")
            value, size = self.anchors[str(event.anchor)]
            self.value_count += size
            return value
        self.value_count += 1
        if depth > MAX_DEPTH:
            raise ValueError(f"line {line} is nested deeper than the limit of {MAX_DEPTH}")
        value = event.value if isinstance(event, yaml.ScalarEvent) else self.read_collection(event, depth)
        if isinstance(value, str) and "\x00" in value:  # PostgreSQL could neither store nor search it
            raise ValueError(f"line {line} holds a NUL character")
        if event.anchor:
            self.anchors[event.anchor] = value, self.value_count - initial_count
        return value

    def read_collection(self, start: Any, depth: int) -> Any:
        items, lines = [], []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            items.append(self.read_value(event, depth + 1))
            lines.append(event.start_mark.line + 1)
            if self.value_count > MAX_VALUES:
                raise ValueError(f"it holds more than the limit of {MAX_VALUES:,} values")
        if isinstance(start, yaml.SequenceStartEvent):
            return items
        mapping = {}
        for key, value, line in zip(items[::2], items[1::2], lines[::2], strict=True):
            if not isinstance(key, str) or key in mapping:
                raise ValueError(f"the key on line {line} is repeated or is not a name")
            mapping[key] = value
        return mapping


def parse_mapping(text: str, file_kind: str) -> dict[str, Any]:
    """Parse `text` as a single YAML mapping. `file_kind` names the file in error messages."""
    if len(text) > MAX_BYTES:
        raise InvalidFileError(f"The {file_kind} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        events = yaml.parse(text, Loader=yaml.CBaseLoader)
        reader = _EventReader(events)
        documents = [
            reader.read_value(next(events), 0) for event in events if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.MarkedYAMLError as error:
        line_index = error.problem_mark.line if error.problem_mark else 0
        lines, cause = text.split("\n"), error.problem
        # Such a line parses as plain text, so the parser reports a later one.
        if suspects := [index for index, line in enumerate(lines[: line_index + 1]) if ":\xa0" in line]:
            line_index, cause = suspects[-1], "replace the no-break space after the colon with a space"
        line = "".join(lines[line_index : line_index + 1])[:60]  # quoted, so that tabs and odd spaces show
        raise InvalidFileError(
            f"The {file_kind} is not usable YAML at line {line_index + 1}, {line!r}: {cause}."
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        detail = str(error).partition("\n")[0]
        raise InvalidFileError(f"The {file_kind} is not usable YAML: {detail}.") from None
    match [document for document in documents if document != ""]:
        case []:
            return {}
        case [dict() as mapping]:
            return mapping
    raise InvalidFileError(f"The {file_kind} must be one YAML mapping of names to values.")


def convert_value[T](value: Any, schema: type[T], location: str) -> T:
    try:
        return msgspec.convert(value, schema, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidFileError(f"{location}: {str(error).replace('`$.', '`')}.") from None


def dump_yaml(value: Any) -> str:
    # Through JSON, so that tuples become lists and nothing is shared, which YAML would write as an alias.
    json_value = msgspec.json.decode(msgspec.json.encode(value, enc_hook=float))
    return yaml.dump(
        json_value, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=118
    )

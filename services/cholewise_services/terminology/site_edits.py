"""Adds an entry to the text of a site file, keeping its comments and layout."""

import math
from typing import Annotated, Any, Literal

import yaml
from msgspec import Meta, Struct

from cholewise_model import yaml_io
from cholewise_model.errors import CholewiseError, InvalidFileError
from cholewise_services.terminology.mapped_message import MAX_ID_LENGTH
from cholewise_services.terminology.site_file import Site

_Name = Annotated[str, Meta(max_length=MAX_ID_LENGTH)]
EntryKind = Literal["code", "unit", "authority"]


class SiteEntry(Struct, frozen=True):
    """A local code, unit or assigning authority, `sent`, and what it `means`."""

    kind: EntryKind
    sent: _Name
    means: _Name
    system: _Name = ""  # this field and the following ones apply only to a code
    application: _Name = ""
    unit: _Name = ""


def add_entry(site: Site, entry: SiteEntry) -> Site:
    """Return `site` with `entry`, or `site` itself if it has it. Raise if `entry` is invalid or contradicts it."""
    document = yaml_io.parse_mapping(site.text, "site file")
    path: list[str]
    addition: Any
    if entry.kind == "code":
        fields = {"code": entry.sent, "means": entry.means, "system": entry.system, "application": entry.application}
        path, addition = ["codes"], [{name: text for name, text in (fields | {"unit": entry.unit}).items() if text}]
    elif entry.kind == "unit":
        path, addition = ["units"], {entry.sent: entry.means}
    else:
        path, addition = ["authorities", site.resolve_authority(entry.means)], [entry.sent]
    expected = _merge_values(document, _nest_value(path, addition))
    if expected == document:
        return site
    rewritten = Site(yaml_io.dump_yaml(expected))
    text = _insert_text(site.text, path, addition)
    try:
        return Site(text) if yaml_io.parse_mapping(text, "site file") == expected else rewritten
    except InvalidFileError:  # a layout that cannot be edited in place, such as an alias
        return rewritten


def list_entry_keys(text: str) -> set[tuple[str, str]]:
    """Return the kind and sent name of each code, unit and authority in the valid site file `text`."""
    document = yaml_io.parse_mapping(text, "site file")
    sections = {name: document.get(name) or {} for name in ("codes", "ignore", "units", "authorities")}
    names = {
        "code": [*(entry["code"] for entry in sections["codes"] if entry), *sections["ignore"]],
        "unit": sections["units"],
        "authority": [alias for name, aliases in sections["authorities"].items() for alias in (name, *aliases)],
    }
    return {(kind, name.strip().upper()) for kind, items in names.items() for name in items}


def _nest_value(path: list[str], value: Any) -> Any:
    return {path[0]: _nest_value(path[1:], value)} if path else value


def _merge_values(old: Any, new: Any) -> Any:
    if not old or old == new:
        return new
    if isinstance(new, dict):
        return old | {key: _merge_values(old.get(key), value) for key, value in new.items()}
    if isinstance(new, list):
        return old if new[0] in old else new + old
    raise CholewiseError(f"The site file already maps that to {old}. Change it in the file.")


def _insert_text(text: str, path: list[str], addition: Any) -> str:
    """Insert `addition` at the start of the deepest collection on `path`, or append a new section."""
    node, depth = yaml.compose(text, yaml.BaseLoader), 0
    while depth < len(path) and isinstance(node, yaml.MappingNode):
        if not (children := [value for key, value in node.value if key.value == path[depth]]):
            break
        node, depth = children[0], depth + 1
    value = _nest_value(path[depth:], addition)
    if node is None or (depth == 0 and not getattr(node, "flow_style", False)):
        item = _format_block_item(value[path[0]])
        return f"{text.rstrip()}\n\n{path[0]}:\n  {item}\n".lstrip("\n")
    index = node.start_mark.index
    if not isinstance(node, yaml.CollectionNode):  # an empty section
        return f"{text[:index]} {_format_flow(value)}{text[index:]}"
    if node.flow_style:
        return f"{text[: index + 1]}{_format_flow(value)[1:-1]}, {text[index + 1 :]}"
    return f"{text[:index]}{_format_block_item(value)}\n{' ' * node.start_mark.column}{text[index:]}"


def _format_flow(value: Any) -> str:
    """Return `value` on one line, quoted wherever YAML would not read it as the same text."""
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf).rstrip()


def _format_block_item(collection: Any) -> str:
    return "- " * isinstance(collection, list) + _format_flow(collection)[1:-1]

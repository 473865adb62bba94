"""Lets a command take related options as one dataclass parameter, which Typer does not support."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache, wraps
from inspect import Parameter, Signature, signature
from typing import Any

import typer

_get_signature = cache(signature)


class CommandGroup(typer.Typer):
    def command(self, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        register = super().command(*args, **kwargs)
        return lambda function: register(_expand_option_groups(function))


def _expand_option_groups(function: Callable[..., None]) -> Callable[..., None]:
    """Return a wrapper of `function` whose signature has each dataclass parameter replaced by that class's fields."""
    declared = signature(function).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in declared.items() if is_dataclass(p.annotation)}
    fields = {name: _get_signature(group).parameters for name, group in groups.items()}

    @wraps(function)
    def call_with_groups(**values: Any) -> None:
        instances = {name: groups[name](**{field: values.pop(field) for field in fields[name]}) for name in groups}
        function(**values, **instances)

    expanded = [field for name in declared for field in fields.get(name, {name: declared[name]}).values()]
    vars(call_with_groups)["__signature__"] = Signature([p.replace(kind=Parameter.KEYWORD_ONLY) for p in expanded])
    return call_with_groups

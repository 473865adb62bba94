"""Actors, roles, and the role check on use cases."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, Concatenate, Literal, get_args

from msgspec import Struct

from cholewise_model.errors import CholewiseError

Role = Literal["ehr", "clinician", "auditor", "admin", "metrics"]
ROLES: tuple[Role, ...] = get_args(Role)


class UnauthenticatedError(CholewiseError):
    pass


class ForbiddenError(CholewiseError):
    def __init__(self, actor: Actor, message: str) -> None:
        super().__init__(message)
        self.actor = actor


class Actor(Struct, frozen=True):
    name: str
    roles: frozenset[Role]
    encounter_id: int | None = None  # the only encounter that a console session launched from an EHR may open


class UseCase[**P, R]:
    """A function of a service and an actor that requires one of `roles`. No role includes another."""

    def __init__(self, roles: tuple[Role, ...], function: Callable[Concatenate[Any, Actor, P], R]) -> None:
        self.roles, self._function = roles, function
        update_wrapper(self, function)

    def check_roles(self, actor: Actor) -> None:
        if actor.roles.isdisjoint(self.roles):
            raise ForbiddenError(actor, f"This needs the {' or '.join(self.roles)} role.")

    def __call__(self, service: object, actor: Actor, /, *args: P.args, **kwargs: P.kwargs) -> R:
        self.check_roles(actor)
        return self._function(service, actor, *args, **kwargs)


def require_roles[**P, R](*roles: Role) -> Callable[[Callable[Concatenate[Any, Actor, P], R]], UseCase[P, R]]:
    return lambda function: UseCase(roles, function)

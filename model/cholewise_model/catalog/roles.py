"""The roles declared in `roles.toml`, which the rules and the influence diagram read instead of a network's arcs."""

from collections.abc import Mapping

from cholewise_model.catalog import read_catalog_file

_roles = read_catalog_file("roles")
_ROLE_BY_FINDING: Mapping[str, str] = {name: role for role, names in _roles["findings"].items() for name in names}

FINDING_ROLES: Mapping[str, tuple[str, ...]] = {role: tuple(names) for role, names in _roles["findings"].items()}
DISEASE_ROLES: Mapping[str, tuple[str, ...]] = {role: tuple(names) for role, names in _roles["diseases"].items()}
ACTION_ROLES: Mapping[str, tuple[str, ...]] = {role: tuple(names) for role, names in _roles["actions"].items()}
(TARGET_DISEASE,) = DISEASE_ROLES["target"]


def get_finding_role(name: str) -> str:
    """Return the role of the imaging finding `name`."""
    return _ROLE_BY_FINDING.get(name, "unclassified")

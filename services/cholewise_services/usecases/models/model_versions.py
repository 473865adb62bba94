"""Register, shadow, compare, promote and roll back model versions.

The stages are those of Tan (2016), section 5.4. They record what a site declares, and are not verified.
"""

import re
from itertools import pairwise
from typing import Literal

from msgspec import structs

from cholewise_model.clock import add_duration
from cholewise_model.decision.policy import parse_stored_policy
from cholewise_model.errors import CholewiseError
from cholewise_model.inference.network import Network, parse_network
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import ConflictError, NotFoundError
from cholewise_services.usecases.models.model_checks import validate_network
from cholewise_services.usecases.models.model_comparison import ModelComparison, compare_models
from cholewise_services.usecases.service import Service, run_in_transaction
from cholewise_services.values import RETRY_WINDOW
from cholewise_store.repositories import audit_events, configuration, model_registry
from cholewise_store.repositories.model_registry import Stage, StageChange
from cholewise_store.transaction import Snapshot, Transaction

ModelUse = Literal["active", "shadow", "idle"]
ModelReference = int | str
"""A version's id, its name if only one version has it, or NAME:VERSION."""

PRODUCTION_STAGES: tuple[Stage, ...] = ("field_test", "implementation")
PROMOTED, ROLLED_BACK = "model.promoted", "model.rolled_back"
_NOTE_PREFIXES = {PROMOTED: "Promoted in place of", ROLLED_BACK: "Restored in place of"}
_LABEL = re.compile(r"\w[\w .+-]{0,63}")


class ModelVersion(model_registry.ModelRecord, frozen=True):
    use: ModelUse
    stage: Stage
    previous: bool  # a roll-back would return to it
    history: list[StageChange]  # oldest first

    @property
    def label(self) -> str:
        return f"{self.name}:{self.version}"


@require_roles("auditor", "admin")
def list_versions(service: Service, actor: Actor) -> list[ModelVersion]:
    return service.read(_load_versions)


@require_roles("admin")
@run_in_transaction
def register_model(transaction: Transaction, actor: Actor, network: Network, note: str = "") -> ModelVersion:
    return store_version(transaction, actor, network, note)


def store_version(transaction: Transaction, actor: Actor, network: Network, note: str) -> ModelVersion:
    """Store `network` in the `design` stage. Storing the same file again changes nothing."""
    if not (_LABEL.fullmatch(network.name) and _LABEL.fullmatch(network.version)) or network.name.isdecimal():
        raise CholewiseError(
            "Write a model's name and version in at most 64 letters, digits, spaces and . + - _ each. "
            "The name cannot be a number."
        )
    last_event_id = transaction.position
    model_id = configuration.register_model(transaction, actor.name, network)
    if model_id > last_event_id:
        model_registry.append_stage(transaction, actor.name, model_id, "design", note)
    return _resolve_version(transaction, model_id)


@require_roles("admin")
def set_shadow_model(service: Service, actor: Actor, reference: ModelReference | None) -> ModelVersion | None:
    """Make workers also compute this model's advice, which is never served. None stops shadowing."""
    model_id = None if reference is None else _validate_version(service, reference)
    return service.write(activate_shadow, actor, model_id)


@require_roles("admin")
@run_in_transaction
def stop_shadow_model(transaction: Transaction, actor: Actor, reference: ModelReference | None = None) -> None:
    """Stop the shadow model. Raise if `reference` is given and another model is in shadow."""
    shadow_id = configuration.get_active_configuration(transaction).shadow_model_id
    if shadow_id and reference is not None and _resolve_version(transaction, reference).id != shadow_id:
        raise ConflictError(
            f"The shadow model is now {_resolve_version(transaction, shadow_id).label}. It keeps running."
        )
    activate_shadow(transaction, actor, None)


def activate_shadow(transaction: Transaction, actor: Actor, model_id: int | None) -> ModelVersion | None:
    active = configuration.get_active_configuration(transaction)
    if model_id == active.model_id:
        label = _resolve_version(transaction, model_id).label
        raise ConflictError(f"{label} is the active model, so it cannot shadow it.")
    if affected_id := model_id != active.shadow_model_id and (model_id or active.shadow_model_id):
        action = "model.shadowed" if model_id else "model.shadow_stopped"
        label = _require_unretired(transaction, affected_id).label
        transaction.append_audit_event(actor.name, action, detail=label)
        _configure_models(transaction, actor, active.model_id, model_id)
    return _resolve_version(transaction, model_id) if model_id else None


@require_roles("admin")
def promote_model(
    service: Service, actor: Actor, reference: ModelReference, note: str = "", replaced_id: int | None = None
) -> ModelVersion:
    """Activate the model and requeue every open encounter. Repeating a promotion changes nothing.

    Raise if `replaced_id` is given and is no longer the active model.
    """
    model_id = _validate_version(service, reference)

    def promote_once(transaction: Transaction) -> ModelVersion:
        active = _get_active_version(transaction)
        if active.id == model_id and _get_last_activation(active) == PROMOTED:
            return active
        if replaced_id and replaced_id != active.id:
            raise ConflictError(f"The active model is now {active.label}. Look at the list again.")
        return activate_model(transaction, actor, model_id, PROMOTED, note)

    return service.write(promote_once)


@require_roles("admin")
def roll_back_model(
    service: Service, actor: Actor, note: str = "", target: ModelReference | None = None
) -> ModelVersion:
    """Undo the latest promotion that has not been undone. With `target`, a repeated call undoes no second one."""
    with service.database.read() as snapshot:
        model_id = _get_rollback_target(snapshot) if target is None else _resolve_version(snapshot, target).id
    if model_id is None:
        raise ConflictError("There is no promotion to roll back.")
    _validate_version(service, model_id)  # the policy may have changed since

    def restore_model(transaction: Transaction) -> ModelVersion:
        active = _get_active_version(transaction)
        if active.id == model_id and _get_last_activation(active) == ROLLED_BACK:
            return active
        if _get_rollback_target(transaction) != model_id:
            raise ConflictError(f"The active model is now {active.label}. Look at the list before rolling back.")
        return activate_model(transaction, actor, model_id, ROLLED_BACK, note)

    return service.write(restore_model)


@require_roles("admin")
def roll_back_once(
    service: Service, actor: Actor, note: str = "", target: ModelReference | None = None
) -> ModelVersion:
    """Call `roll_back_model`, unless `actor` rolled back with the same `note` within `RETRY_WINDOW`."""
    with service.database.read() as snapshot:
        active = _get_active_version(snapshot)
        target = target or (active.id if _is_rollback_retry(active, actor, note, service.database.clock()) else None)
        target = target or _get_rollback_target(snapshot)  # in this snapshot, so concurrent calls name one version
    return roll_back_model(service, actor, note, target)


def _is_rollback_retry(active: ModelVersion, actor: Actor, note: str, now: str) -> bool:
    if _get_last_activation(active) != ROLLED_BACK:
        return False
    last = next(change for change in reversed(active.history) if change.note.startswith(_NOTE_PREFIXES[ROLLED_BACK]))
    has_same_note = last.note.endswith(f". {note}".strip())
    return last.actor == actor.name and has_same_note and now <= add_duration(last.at, RETRY_WINDOW)


def _get_active_version(snapshot: Snapshot) -> ModelVersion:
    return _resolve_version(snapshot, configuration.get_active_configuration(snapshot).model_id)


def get_activation_note(snapshot: Snapshot) -> str:
    return _find_activation_note(_get_active_version(snapshot))


def _find_activation_note(version: ModelVersion) -> str:
    """Return the note of the promotion or rollback that last activated `version`, or "" for an initial model."""
    notes = (change.note for change in reversed(version.history))
    return next((note for note in notes if note.startswith(tuple(_NOTE_PREFIXES.values()))), "")


def _get_last_activation(version: ModelVersion) -> str | None:
    note = _find_activation_note(version)
    return next((action for action, prefix in _NOTE_PREFIXES.items() if note.startswith(prefix)), None)


@require_roles("admin")
@run_in_transaction
def set_stage(
    transaction: Transaction, actor: Actor, reference: ModelReference, stage: Stage, note: str = ""
) -> ModelVersion:
    model = _resolve_version(transaction, reference)
    if model.use == "active" and stage not in PRODUCTION_STAGES:
        raise ConflictError(f"{model.label} advises on real patients, so it is in field_test or implementation.")
    if model.use == "shadow" and stage == "retired":
        raise ConflictError(f"{model.label} is running in shadow. Stop that before retiring it.")
    model_registry.append_stage(transaction, actor.name, model.id, stage, note)
    return _resolve_version(transaction, model.id)


@require_roles("auditor", "admin")
def compare_versions(
    service: Service, actor: Actor, reference: ModelReference | None = None, against: ModelReference | None = None
) -> ModelComparison:
    """Compare `reference` (default: the shadow model) with `against` (default: the active model)."""
    with service.database.read() as snapshot:
        active = configuration.get_active_configuration(snapshot)
        if (reference := reference or active.shadow_model_id) is None:
            raise ConflictError("No model is running in shadow. Name one that has, or start one.")
        model, other = _resolve_version(snapshot, reference), _resolve_version(snapshot, against or active.model_id)
        if model.id == other.id:
            raise ConflictError(f"{model.label} cannot be compared with itself. Name the other version.")
        comparison = compare_models(snapshot, model.id, other.id)
    service.record_audit_event(actor.name, "models.compared", detail=f"{model.label} against {other.label}")
    return comparison


def _load_versions(snapshot: Snapshot) -> list[ModelVersion]:
    active, previous = configuration.get_active_configuration(snapshot), _get_rollback_target(snapshot)
    uses: dict[int | None, ModelUse] = {active.shadow_model_id: "shadow", active.model_id: "active"}
    histories, versions = model_registry.get_stage_histories(snapshot), []
    for model in model_registry.list_models(snapshot):
        history = histories.get(model.id, [])
        stage: Stage = history[-1].stage if history else "field_test"  # a database's initial model has no history
        fields = structs.asdict(model)
        fields.update(use=uses.get(model.id, "idle"), previous=model.id == previous)
        versions.append(ModelVersion(**fields, stage=stage, history=history))
    return versions


def _resolve_version(snapshot: Snapshot, reference: ModelReference) -> ModelVersion:
    versions = _load_versions(snapshot)
    match [version for version in versions if str(reference) in (str(version.id), version.name, version.label)]:
        case [version]:
            return version
        case []:
            labels = ", ".join(version.label for version in versions[-10:])
            raise NotFoundError(f"No such model is registered. The latest are {labels}.")
        case matches:
            raise CholewiseError(f"Say which version: {', '.join(version.label for version in matches)}.")


def _require_unretired(snapshot: Snapshot, reference: ModelReference) -> ModelVersion:
    model = _resolve_version(snapshot, reference)
    if model.stage == "retired":
        raise ConflictError(f"{model.label} is retired. Give it another stage first.")
    return model


def _validate_version(service: Service, reference: ModelReference) -> int:
    """Validate the version and return its id. This compiles the model, so it runs outside the write lock."""
    with service.database.read() as snapshot:
        model = _require_unretired(snapshot, reference)
        text = configuration.get_model_text(snapshot, model.id)
        policy = configuration.get_policy_text(snapshot, configuration.get_active_configuration(snapshot).id)
    validate_network(parse_network(text), parse_stored_policy(policy))
    return model.id


def _get_rollback_target(snapshot: Snapshot) -> int | None:
    """Return the id of the model that a rollback would restore. A promotion pushes a model and a rollback pops one."""
    configurations = model_registry.list_configurations(snapshot)
    stack = [configurations[0].model_id]
    for old, new in pairwise(configurations):
        if new.model_id == old.model_id:
            continue
        if stack[-2:-1] == [new.model_id] and _has_rollback_event(snapshot, range(old.id, new.id)):
            stack.pop()
        else:
            stack.append(new.model_id)
    return stack[-2] if len(stack) > 1 else None


def _has_rollback_event(snapshot: Snapshot, id_range: range) -> bool:
    """Return whether the last model change in `id_range` is a rollback. Matching both actions ends the scan early."""
    events = audit_events.list_events(snapshot, id_range, [], None, [PROMOTED, ROLLED_BACK], limit=1)
    return any(event.action == ROLLED_BACK for event in events)


def activate_model(transaction: Transaction, actor: Actor, model_id: int, action: str, note: str) -> ModelVersion:
    active = configuration.get_active_configuration(transaction)
    new, old = _require_unretired(transaction, model_id), _resolve_version(transaction, active.model_id)
    if new.id == old.id:
        raise ConflictError(f"{new.label} is the active model already.")
    transaction.append_audit_event(actor.name, action, detail=f"{new.label} replaces {old.label}")
    shadow_id = active.shadow_model_id
    _configure_models(transaction, actor, new.id, None if shadow_id == new.id else shadow_id)
    prefix = _NOTE_PREFIXES[action]
    stage = new.stage if new.stage in PRODUCTION_STAGES else "field_test"
    model_registry.append_stage(transaction, actor.name, new.id, stage, f"{prefix} {old.label}. {note}")
    return _resolve_version(transaction, new.id)


def _configure_models(transaction: Transaction, actor: Actor, model_id: int, shadow_model_id: int | None) -> None:
    old = configuration.get_active_configuration(transaction)
    requested = structs.replace(old, model_id=model_id, shadow_model_id=shadow_model_id)
    policy_text = configuration.get_policy_text(transaction, old.id)
    configuration.activate_configuration(transaction, actor.name, requested, policy_text)

"""Record a process's model, policy and mode in the store, and upgrade a configuration from an earlier release."""

import structlog
from msgspec import Struct, structs

from cholewise_model.decision.policy import Policy, load_policy, parse_policy, parse_stored_policy
from cholewise_model.errors import CholewiseError
from cholewise_model.guidelines.version import RULES_VERSION
from cholewise_model.inference.network import DEFAULT_MODEL, PACKAGED_MODELS, Network, load_network
from cholewise_services.auth.roles import Actor
from cholewise_services.usecases.models import model_versions
from cholewise_services.usecases.models.model_checks import validate_network
from cholewise_store.repositories import configuration, derived_rows, model_registry
from cholewise_store.repositories.configuration import Configuration, Mode
from cholewise_store.transaction import Transaction

log = structlog.get_logger()
_MODE_RECORDED = "mode.recorded"
_STARTUP_NOTE = "Set at start-up."


class Settings(Struct, frozen=True):
    """A field that is None stays as stored."""

    network: Network | None = None
    policy: Policy | None = None
    mode: Mode | None = None
    initial_model: str | None = None  # the packaged name or file for a new store, if `network` is None
    initial_mode: Mode | None = None  # for a store that has no recorded mode, if `mode` is None


def apply_settings(transaction: Transaction, actor: Actor, settings: Settings) -> None:
    active = configuration.find_active_configuration(transaction)
    mode = settings.mode or settings.initial_mode
    if mode and not (active and _has_recorded_mode(transaction, active)):
        settings = structs.replace(settings, mode=mode)
        transaction.append_audit_event(actor.name, _MODE_RECORDED, detail=mode)
    if active is None:
        _configure_new_store(transaction, actor, settings)
        return
    stored_version = configuration.get_rules_version(transaction, active.id)
    policy_text = configuration.get_policy_text(transaction, active.id)
    if stored_version < RULES_VERSION:
        detail = f"version {RULES_VERSION} replaces version {stored_version}"
        transaction.append_audit_event(actor.name, "rules.changed", detail=detail)
        policy_text = parse_policy(policy_text).text  # keeps the stored figures and adds those of new actions
    policy_text = settings.policy.text if settings.policy else policy_text
    requested = structs.replace(active, mode=settings.mode or active.mode)
    configuration.activate_configuration(transaction, actor.name, requested, policy_text)
    if settings.network:
        _promote_named_model(transaction, actor, settings.network, parse_stored_policy(policy_text))
    if stored_version == 1 < RULES_VERSION:
        _shadow_default_model(transaction, actor, parse_stored_policy(policy_text))


def _promote_named_model(transaction: Transaction, actor: Actor, network: Network, policy: Policy) -> None:
    """Promote `network`, unless that would undo an operator's promotion or rollback, as a restart must not."""
    model = model_versions.store_version(transaction, actor, network, "")
    if model.use == "active":
        return
    was_active = any(row.model_id == model.id for row in model_registry.list_configurations(transaction))
    if was_active and not model_versions.get_activation_note(transaction).endswith(_STARTUP_NOTE):
        log.warning("model.setting_ignored", model=model.label, why="`cholewise model` replaced it")
        return
    validate_network(network, policy)
    model_versions.activate_model(transaction, actor, model.id, model_versions.PROMOTED, _STARTUP_NOTE)


def _has_recorded_mode(transaction: Transaction, active: Configuration) -> bool:
    """Return False if the store is live only as a placeholder, because a command other than `serve` created it."""
    if active.mode == "silent" or configuration.is_from_first_release(transaction):
        return True
    return derived_rows.has_event(transaction, _MODE_RECORDED)


def _configure_new_store(transaction: Transaction, actor: Actor, settings: Settings) -> None:
    network = settings.network or load_network(settings.initial_model or DEFAULT_MODEL)
    policy = settings.policy or load_policy()
    is_packaged = network.name in PACKAGED_MODELS and network == load_network(network.name)
    if not is_packaged or policy.parameters.priors:
        validate_network(network, policy)
    requested = Configuration(
        0, configuration.register_model(transaction, actor.name, network), None, settings.mode or "live"
    )
    configuration.activate_configuration(transaction, actor.name, requested, policy.text)


def _shadow_default_model(transaction: Transaction, actor: Actor, policy: Policy) -> None:
    """Register the default model and run it in shadow. If that is not possible, audit why: the upgrade must succeed."""
    network = load_network(DEFAULT_MODEL)
    try:
        model = model_versions.store_version(transaction, actor, network, "Registered by the upgrade from 0.1.0.")
        if model.use != "idle":
            return
        if configuration.get_active_configuration(transaction).shadow_model_id:
            raise CholewiseError(f"Another model is in shadow. `cholewise model shadow {model.name}` replaces it.")
        validate_network(network, policy)
        model_versions.activate_shadow(transaction, actor, model.id)
    except CholewiseError as error:
        transaction.append_audit_event(actor.name, "model.shadow_skipped", detail=f"{network.name}: {error}")
        log.warning("model.shadow_skipped", model=network.name, why=str(error))

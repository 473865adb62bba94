"""Service status: backlog, traffic and active configuration. It contains no patient data."""

from msgspec import Struct

from cholewise_model.clock import compute_elapsed_seconds
from cholewise_model.recommendation import ModelId
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.usecases.feed.senders import Sender, assess_sender
from cholewise_services.usecases.service import Service
from cholewise_store.database import Database
from cholewise_store.repositories import configuration, encounters, feed_diagnostics, inbox, model_registry, outbox
from cholewise_store.repositories.configuration import Mode

MAX_SENDERS = 200  # by each ranking; it bounds the number of metric labels
LATE_SECONDS = 30  # advice that has been pending this long is late


class Status(Struct, frozen=True):
    pending: int  # encounters that await advice, and `unfiled`
    oldest_pending_seconds: float
    parked: int
    messages: int
    audit_events: int
    mode: Mode
    model: ModelId
    site_sha256: str | None
    senders: list[Sender]  # the busiest, the most recently heard and the longest silent
    unfiled: int  # messages that are acknowledged but not filed
    outbound_pending: int = 0  # advice that the HL7 receiver has not acknowledged
    oldest_outbound_seconds: float = 0


def read_status(database: Database) -> Status:
    with database.read() as snapshot:
        pending, pending_since, dead_lettered = encounters.get_backlog(snapshot)
        unfiled, unfiled_since = inbox.get_backlog(snapshot)
        pending_since = min(filter(None, (pending_since, unfiled_since)), default=None)
        active = configuration.get_active_configuration(snapshot)
        senders = feed_diagnostics.list_notable_senders(snapshot, MAX_SENDERS)
        (unsent, unsent_since), now = outbox.get_backlog(snapshot), database.clock()
        return Status(
            pending + unfiled,
            max(0, compute_elapsed_seconds(pending_since, database.clock())) if pending_since else 0,
            dead_lettered,
            feed_diagnostics.count_messages(snapshot),
            snapshot.get_chain_head()[0],
            active.mode,
            model_registry.get_identity(snapshot, active.model_id),
            configuration.get_site_sha256(snapshot),
            [assess_sender(sender, database.clock()) for sender in senders],
            unfiled,
            outbound_pending=unsent,
            oldest_outbound_seconds=max(0, compute_elapsed_seconds(unsent_since or now, now)),
        )


@require_roles("admin")
def get_status(service: Service, actor: Actor) -> Status:
    return read_status(service.database)


@require_roles("metrics", "admin")
def authorize_metrics(service: Service, actor: Actor) -> None:
    """Do nothing beyond the role check: the metrics belong to the server process."""

"""Receive, inspect and read HL7 messages, and list their unmapped codes."""

from collections.abc import Awaitable

from cholewise_model.errors import CholewiseError
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import NotFoundError
from cholewise_services.hl7 import er7
from cholewise_services.hl7.mapping.inspection import Inspection, inspect_message
from cholewise_services.usecases.clinical.encounters import audit_reads
from cholewise_services.usecases.service import Service
from cholewise_services.values import MAX_PAGE_SIZE
from cholewise_store.repositories import feed_diagnostics, observations
from cholewise_store.repositories.feed_diagnostics import Unmapped

MAX_INSPECTED_MESSAGES = 20  # hl7apy's validation is slow enough to delay the feed


@require_roles("ehr")
def receive_frame(service: Service, actor: Actor, frame: bytes, peer: str) -> Awaitable[list[bytes]]:
    return service.intake.receive_frame(frame, actor.name, peer)


@require_roles("admin")
def inspect_messages(service: Service, actor: Actor, content: bytes, validate: bool) -> list[Inspection]:
    raw_messages = er7.split_frame(content).messages
    if len(raw_messages) > MAX_INSPECTED_MESSAGES:
        raise CholewiseError(f"Send at most {MAX_INSPECTED_MESSAGES} messages at a time, or use `cholewise inspect`.")
    site = service.read(service.intake.get_active_site)
    return [inspect_message(raw, site, validate) for raw in raw_messages]


@require_roles("admin")
def get_raw_message(service: Service, actor: Actor, message_id: int) -> bytes:
    with service.database.read() as snapshot:
        raw = feed_diagnostics.find_raw_message(snapshot, message_id)
        encounter_ids = [row[2] for row in observations.list_by_message_ids(snapshot, [message_id])]
    if raw is None:
        raise NotFoundError(f"There is no message {message_id}.")
    audit_reads(service, actor, "message.read", encounter_ids, f"message {message_id}")
    return bytes(raw)


@require_roles("admin")
def list_unmapped_codes(service: Service, actor: Actor, limit: int = MAX_PAGE_SIZE) -> list[Unmapped]:
    return service.read(feed_diagnostics.list_unmapped_codes, limit)

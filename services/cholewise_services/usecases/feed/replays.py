"""Replay stored messages under the active site file."""

from collections.abc import Callable

import msgspec
from msgspec import structs

from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import ConflictError, NotFoundError
from cholewise_services.ingest import replay
from cholewise_services.terminology.site_file import load_site
from cholewise_services.usecases.feed import site_versions
from cholewise_services.usecases.service import Service
from cholewise_store.repositories import audit_events, configuration, encounters
from cholewise_store.transaction import Snapshot, Transaction

_REPORTED = "replay.reported"


class Replayed(replay.Replayed):
    message_id: int | None = None  # null if every message was replayed
    site_sha256: str = ""  # of the site file that was used
    site_file: str = ""  # what became of the file that the process was started with


@require_roles("admin")
def replay_messages(
    service: Service, actor: Actor, message_id: int | None = None, progress: Callable[[int], None] = lambda count: None
) -> Replayed:
    """Reload the process's site file if it has one, map stored messages again, and requeue dead-lettered encounters."""
    if not service.replay_lock.acquire(blocking=False):
        raise ConflictError("A replay is already running.")
    try:
        return _run_replay(service, actor, message_id, _reload_site_file(service, actor), progress)
    finally:
        service.replay_lock.release()


@require_roles("admin")
def replay_once(service: Service, actor: Actor, message_id: int | None, after_id: int | None) -> int:
    """Replay as `replay_messages` does, after any running replay, and return the id of the report.

    If `actor` has made the same replay since the audit position `after_id`, return that report instead.
    """
    with service.replay_lock:
        file_outcome = _reload_site_file(service, actor)
        if after_id and (report_id := service.read(_find_report_id, actor, message_id, after_id)):
            return report_id
        report = msgspec.json.encode(_run_replay(service, actor, message_id, file_outcome, lambda count: None))
        return service.write(Transaction.append_audit_event, actor.name, _REPORTED, None, report.decode())


@require_roles("admin")
def get_report(service: Service, actor: Actor, report_id: int) -> Replayed:
    if reports := service.read(_load_reports, range(report_id, report_id + 1), None):
        return reports[report_id]
    raise NotFoundError("There is no such replay.")


@require_roles("admin")
def get_audit_position(service: Service, actor: Actor) -> int:
    return service.read(Snapshot.get_chain_head)[0]


def _load_reports(snapshot: Snapshot, id_range: range, actor_name: str | None) -> dict[int, Replayed]:
    events = audit_events.list_events(snapshot, id_range, [], actor_name, [_REPORTED], limit=1)
    return {event.id: msgspec.json.decode(event.detail or "", type=Replayed) for event in events}


def _find_report_id(snapshot: Snapshot, actor: Actor, message_id: int | None, after_id: int) -> int | None:
    reports = _load_reports(snapshot, range(after_id + 1, snapshot.get_chain_head()[0] + 1), actor.name)
    request = message_id, configuration.get_site_sha256(snapshot)
    return next((id for id, report in reports.items() if (report.message_id, report.site_sha256) == request), None)


def _reload_site_file(service: Service, actor: Actor) -> str:
    if not (source := service.site_source):
        return "No file was read, because --site was not given."
    site = load_site(source.path)
    was_edited = site.sha256 != source.sha256
    outcome = service.write(site_versions.apply_file, actor.name, source.path, site, was_edited=was_edited)
    source.sha256 = site.sha256
    return outcome


def _run_replay(
    service: Service, actor: Actor, message_id: int | None, file_outcome: str, progress: Callable[[int], None]
) -> Replayed:
    site = service.read(service.intake.get_active_site)
    counts = replay.replay_stored_messages(service.database, service.writer, site, actor.name, message_id, progress)
    if message_id and not counts.messages:
        raise NotFoundError(f"There is no message {message_id}.")
    service.write(encounters.requeue_dead_lettered)
    return Replayed(**structs.asdict(counts), message_id=message_id, site_sha256=site.sha256, site_file=file_outcome)

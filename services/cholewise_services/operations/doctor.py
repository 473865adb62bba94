"""Read-only health checks of a deployment. A check's `ok` results are dropped if it also reports a problem."""

import shlex
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import Literal

from cryptography import x509
from msgspec import Struct

from cholewise_model.clock import compute_elapsed_seconds
from cholewise_model.errors import CholewiseError
from cholewise_services.checkpoints.atomic_files import TEMPORARY_PREFIX
from cholewise_services.checkpoints.storage import CheckpointStore
from cholewise_services.usecases.audit.verification import verify_snapshot
from cholewise_services.usecases.feed.status import LATE_SECONDS, read_status
from cholewise_store.database import Database
from cholewise_store.errors import translate_errors
from cholewise_store.repositories import credentials, diagnostics
from cholewise_store.repositories.checkpoints import find_event_timestamp

Level = Literal["ok", "warning", "failure"]
SECONDS_PER_DAY = 86400
NOTICE_DAYS = 30
MAX_UNSIGNED_SECONDS = 900
MAX_LOCK_SECONDS = 1
DISK_FAILURE_BYTES, DISK_WARNING_BYTES = 256 * 2**20, 2 * 2**30
_Diagnostic = tuple[Level, str, str | None]  # the level, text and remedy of a `CheckResult`


class Deployment(Struct, frozen=True):
    data_dir: Path
    broker_url: str | None = None
    certificates: tuple[Path, ...] = ()
    keys: tuple[Path, ...] = ()
    silent_hours: float = 6


class CheckResult(Struct, frozen=True):
    check: str
    level: Level
    text: str
    remedy: str | None = None


def check_deployment(
    open_store: Callable[[], AbstractContextManager[CheckpointStore]], deployment: Deployment
) -> list[CheckResult]:
    """Run every check and return the results. A check that raises is reported as a failure, and the rest still run."""
    results: list[CheckResult] = []

    def run_check(name: str, check: Iterator[_Diagnostic]) -> None:
        rows: list[_Diagnostic] = []
        try:
            with translate_errors("The database failed"):
                rows += check
        except (CholewiseError, OSError) as error:
            rows.append(("failure", str(error), "Check that this user has the settings and rights of `serve`."))
        results.extend(CheckResult(name, *row) for row in [row for row in rows if row[0] != "ok"] or rows)

    with ExitStack() as stack:
        try:
            checkpoints = stack.enter_context(open_store())
        except CholewiseError as error:
            results.append(CheckResult("database", "failure", str(error), "The checks that need it were skipped."))
            run_check("disk", _check_disk_space([deployment.data_dir]))
        else:
            database = checkpoints.database
            location = database.file or checkpoints.database_id
            results.append(CheckResult("database", "ok", f"{location} has the current schema."))
            run_check("lock", _check_write_lock(database))
            run_check("triggers", _check_triggers(database))
            run_check("durability", _check_durability(database))
            run_check("permissions", _check_permissions(checkpoints, deployment))
            run_check("disk", _check_disk_space([deployment.data_dir, checkpoints.directory, database.file]))
            run_check("backlog", _check_backlog(database))
            run_check("parked", _check_dead_letters(database))
            run_check("senders", _check_senders(database, deployment.silent_hours))
            run_check("tokens", _check_tokens(database))
            run_check("checkpoints", _check_checkpoints(checkpoints))
            run_check("records", _check_records(checkpoints))
    run_check("workers", _check_workers(deployment.broker_url))
    run_check("certificates", _check_certificates(deployment.certificates))
    return results


def _get_setting(database: Database, name: str) -> str:
    with database.read() as snapshot:
        return diagnostics.get_postgresql_setting(snapshot, name)


def _check_write_lock(database: Database) -> Iterator[_Diagnostic]:
    def sample_lock() -> tuple[str | None, int]:
        with database.read() as snapshot:
            position = snapshot.get_chain_head()[0]
        return database.find_lock_holder(), position

    holder, position = sample_lock()
    if holder:
        time.sleep(MAX_LOCK_SECONDS)
        if sample_lock() == (holder, position):
            text = f"The write lock has been held for over {MAX_LOCK_SECONDS} s by {holder}."
            yield "failure", text, "Unless it is a migration or a compaction, end that process. Senders wait for it."
    yield "ok", "No process is blocking writes.", None


def _check_triggers(database: Database) -> Iterator[_Diagnostic]:
    with database.read() as snapshot:
        missing = diagnostics.list_missing_audit_triggers(snapshot)
    if missing:
        remedy = "Run `cholewise audit verify` and find out who did this. A backup, restored, has them again."
        yield "failure", f"The trail is not protected: {', '.join(missing)} dropped or disabled.", remedy
    yield "ok", "The database refuses to change the trail.", None


def _check_durability(database: Database) -> Iterator[_Diagnostic]:
    if database.file:
        yield "ok", "SQLite syncs each commit; every writer sets this itself.", None
        return
    for name in ("fsync", "synchronous_commit", "full_page_writes"):
        if _get_setting(database, name) == "off":
            text = f"{name} is off, so a crash can lose acknowledged messages."
            yield "failure", text, f"Set {name} = on in postgresql.conf, and for this role and database."
    yield "ok", "PostgreSQL syncs each commit.", None


def _check_permissions(checkpoints: CheckpointStore, deployment: Deployment) -> Iterator[_Diagnostic]:
    database = checkpoints.database
    secrets = [checkpoints.key_file, *deployment.keys]
    secrets += [Path(f"{database.file}{suffix}") for suffix in ("", "-wal")] if database.file else []
    for path in filter(Path.exists, secrets):
        if path.stat().st_mode & (stat.S_IRWXO | stat.S_IWGRP):
            yield "failure", f"Other users can read or change {path}.", f"chmod 600 {shlex.quote(str(path))}"
    for path in filter(Path.exists, (deployment.data_dir, checkpoints.directory)):
        if path.stat().st_mode & stat.S_IWOTH:
            yield "failure", f"Anyone can replace the files in {path}.", f"chmod 700 {shlex.quote(str(path))}"
    for path in deployment.data_dir.glob(f"{TEMPORARY_PREFIX}*"):
        yield "warning", f"{path} may hold patient data.", "Unless a restore or backup is running, delete it."
    if not database.file:
        if _get_setting(database, "is_superuser") == "on":
            yield "warning", "This role is a superuser.", "Use a role that only reads and writes the tables."
        if _get_setting(database, "log_error_verbosity") != "terse":
            yield "warning", "PostgreSQL's log can quote patients' rows.", "Set log_error_verbosity = terse."
    yield "ok", "The data and the keys are private.", None


def _check_disk_space(paths: list[Path | None]) -> Iterator[_Diagnostic]:
    existing = (next(filter(Path.exists, (path.absolute(), *path.absolute().parents))) for path in paths if path)
    for path in {path.stat().st_dev: path for path in existing}.values():
        free = shutil.disk_usage(path).free
        text = f"{free / 2**30:,.1f} GiB is free for {path}."
        if free >= DISK_WARNING_BYTES:
            yield "ok", text, None
        else:
            yield "failure" if free < DISK_FAILURE_BYTES else "warning", text, "Add space: a full disk stops the feed."


def _check_backlog(database: Database) -> Iterator[_Diagnostic]:
    status = read_status(database)
    if status.oldest_pending_seconds > LATE_SECONDS:
        text = f"Advice is {status.oldest_pending_seconds:,.0f} s late, with {status.pending:,} waiting."
        yield "failure", text, "Check that `serve` and any workers are running. They catch up by themselves."
    yield "ok", f"No advice is late, with {status.pending:,} waiting.", None


def _check_dead_letters(database: Database) -> Iterator[_Diagnostic]:
    remedy = "Find `{}` in the log, fix the cause, then run `cholewise replay`."
    if parked := read_status(database).parked:
        yield "failure", f"Parked encounters, which have no advice: {parked:,}.", remedy.format("encounter.parked")
    with database.read() as snapshot:
        if parked := diagnostics.count_dead_lettered_messages(snapshot):
            yield "failure", f"Parked messages, which were not filed: {parked:,}.", remedy.format("message.parked")
    yield "ok", "Nothing is parked.", None


def _check_senders(database: Database, silent_hours: float) -> Iterator[_Diagnostic]:
    senders, now = read_status(database).senders, database.clock()
    for sender in senders:
        if (hours := compute_elapsed_seconds(sender.last_at, now) / 3600) > silent_hours:
            remedy = "Check its channel in the interface engine. Advice lacks whatever it has not sent."
            yield "warning", f"{sender.sender} has been silent for {hours:,.1f} hours.", remedy
    yield "ok", "No sender is silent." if senders else "No message has arrived yet.", None


def _check_tokens(database: Database) -> Iterator[_Diagnostic]:
    with database.read() as snapshot:
        now, unrevoked = database.clock(), [token for token in credentials.list_tokens(snapshot) if not token.revoked]
    # Only the last token to expire matters for each name and role.
    latest = {(token.name, token.role): token for token in sorted(unrevoked, key=lambda token: token.expires_at)}
    for token in latest.values():
        if (days := compute_elapsed_seconds(now, token.expires_at) / SECONDS_PER_DAY) < NOTICE_DAYS:
            text = f"Token {token.id} ({token.name}, {token.role}) {_format_expiry(days)}."
            yield "warning", text, f"Create another, or run `cholewise token revoke {token.id}`."
    yield "ok", f"Nobody's access ends within {NOTICE_DAYS} days.", None


def _format_expiry(days: float) -> str:
    return "has expired" if days <= 0 else f"expires in {days:.0f} days"


def _check_checkpoints(checkpoints: CheckpointStore) -> Iterator[_Diagnostic]:
    with checkpoints.open_snapshot() as (snapshot, existing):
        mismatch, latest = existing.find_mismatch(snapshot), existing.latest
        since = find_event_timestamp(snapshot, (latest.position if latest else 0) + 1)
    remedy = "Run `cholewise audit checkpoint`. If `serve` is running, find `checkpoint.failed` in its log."
    if mismatch:
        yield "failure", f"The trail is broken: {mismatch}.", "Run `cholewise audit verify`; see the runbook."
    elif not latest:
        yield "warning", f"{checkpoints.directory} holds no trusted checkpoint of this database.", remedy
    elif since and (seconds := compute_elapsed_seconds(since, checkpoints.database.clock())) > MAX_UNSIGNED_SECONDS:
        yield "warning", f"Audit events have gone unsigned for {seconds / 60:,.0f} minutes.", remedy
    else:
        yield "ok", f"The last was signed at {latest.at[:19]}Z, and the trail holds it.", None


def _check_records(checkpoints: CheckpointStore) -> Iterator[_Diagnostic]:
    with checkpoints.open_snapshot() as (snapshot, existing):
        broken = verify_snapshot(snapshot, existing, up_to=0).broken  # `_check_checkpoints` reports the checkpoints
    if broken:
        yield "failure", f"The trail is broken: {broken}.", "Run `cholewise audit verify`; see the runbook."
    yield "ok", "Every record matches the trail.", None


def _check_workers(broker_url: str | None) -> Iterator[_Diagnostic]:
    if not broker_url:
        yield "ok", "No broker is set, so `serve` computes the advice.", None
        return
    from kombu.exceptions import OperationalError
    from redis import RedisError

    from cholewise_workers.celery_app import Publisher, create_worker_app

    try:
        with closing(Publisher(broker_url)) as publisher:
            publisher.ping()
        with create_worker_app(broker_url, "", {}, lambda: None) as celery:
            worker_count = len(celery.control.ping(timeout=2) or ())
    except (RedisError, OperationalError, ValueError) as error:
        remedy = "Start Redis, or correct --broker-url. Messages are still stored, and advice will catch up."
        yield "failure", f"The broker does not answer ({type(error).__name__}).", remedy
        return
    if not worker_count:
        yield "failure", "The broker answers, but no worker does.", "Start `cholewise worker`."
    yield "ok", f"The broker and {worker_count} worker(s) answer.", None


def _check_certificates(files: tuple[Path, ...]) -> Iterator[_Diagnostic]:
    for file in dict.fromkeys(files):
        try:
            expiry = min(cert.not_valid_after_utc for cert in x509.load_pem_x509_certificates(file.read_bytes()))
        except ValueError, OSError:
            yield "failure", f"{file} cannot be read as a PEM certificate.", "Correct the path or the file."
            continue
        days = (expiry - datetime.now(expiry.tzinfo)).total_seconds() / SECONDS_PER_DAY
        level: Level = "failure" if days <= 0 else "warning" if days < NOTICE_DAYS else "ok"
        yield level, f"{file} {_format_expiry(days)}.", None if level == "ok" else "Renew it, then restart `serve`."
    if not files:
        yield "ok", "None is set.", None

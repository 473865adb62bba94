"""Run evaluations, reports and exports in this process or in a subprocess.

The service uses a subprocess. Otherwise the statistics libraries would stay in its memory, and the job would hold
the GIL while messages wait for their acknowledgements.
"""

import gc
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Literal

import msgspec
import structlog
from msgspec import Struct

from cholewise_model.evaluation.trial import FieldTest, Selection
from cholewise_services import logs
from cholewise_services.errors import ConflictError
from cholewise_services.fieldtest import export
from cholewise_services.fieldtest.records import ProgressCallback, read_record_batches, resolve_scope
from cholewise_store.database import Database, StoreUnavailableError

OutputFormat = Literal["json", "html", "csv"]
MAX_CONCURRENT_JOBS, QUEUE_TIMEOUT_SECONDS, JOB_TIMEOUT_SECONDS, CHUNK_BYTES = 2, 60, 1800, 256 * 1024
_OUTAGE_EXIT_CODE = 75  # EX_TEMPFAIL
_job_slots = threading.BoundedSemaphore(MAX_CONCURRENT_JOBS)


class _Job(Struct, frozen=True):
    location: str
    is_file: bool
    output_format: OutputFormat
    selection: Selection


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector. A job's rows form no cycles, and each collection would traverse them."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_pause_garbage_collection()
def evaluate_store(database: Database, selection: Selection, progress: ProgressCallback | None = None) -> FieldTest:
    """Evaluate `selection` on one snapshot, so that an encounter that is merged concurrently counts once."""
    from cholewise_model.evaluation.field import evaluate_field_test

    with database.read() as snapshot:
        scope = resolve_scope(snapshot, selection)
        batches = [[record for record, _, _ in batch] for batch in read_record_batches(snapshot, scope, progress)]
    records = list(chain.from_iterable(reversed(batches)))
    return evaluate_field_test(records, scope.selection, scope.simulated_left_out)


def run_in_process(
    database: Database, output_format: OutputFormat, selection: Selection, progress: ProgressCallback | None = None
) -> Iterator[bytes]:
    if output_format == "csv":
        with _pause_garbage_collection(), database.read() as snapshot:
            yield from map(str.encode, export.generate_csv_chunks(snapshot, selection, progress))
    elif output_format == "json":
        yield msgspec.json.encode(evaluate_store(database, selection, progress))
    else:
        from cholewise_model.evaluation.field_report import render_field_test

        yield render_field_test(evaluate_store(database, selection, progress)).encode()


def run_in_subprocess(database: Database, output_format: OutputFormat, selection: Selection) -> Iterator[bytes]:
    """Return the output after the subprocess exits, so that a slow download holds no job slot or snapshot."""
    if not _job_slots.acquire(timeout=QUEUE_TIMEOUT_SECONDS):
        raise ConflictError("Other evaluations are still running. Try again in a minute.")
    try:
        job = _Job(str(database.location), isinstance(database.location, Path), output_format, selection)
        chunks = _spool_job_output(job)
        next(chunks)  # runs the job; the generator now closes the spool file when it is discarded
        return chunks
    finally:
        _job_slots.release()


def _spool_job_output(job: _Job) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as spool:
        exit_code = subprocess.run(
            [sys.executable, "-P", "-c", f"from {__name__} import _run_job; _run_job()"],
            input=msgspec.json.encode(job),  # not an argument, since the URL may hold a password
            stdout=spool,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            timeout=JOB_TIMEOUT_SECONDS,
        ).returncode
        if exit_code == _OUTAGE_EXIT_CODE:
            raise StoreUnavailableError("The evaluation could not read the database.")
        if exit_code:
            raise RuntimeError(f"the evaluation ended with code {exit_code}")
        yield b""
        spool.seek(0)
        yield from iter(lambda: spool.read(CHUNK_BYTES), b"")


def _run_job() -> None:
    os.nice(3)  # favor ingestion; a much lower priority would starve the job on a busy machine
    logs.configure_logging()
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=_Job)
    try:
        with closing(Database(Path(job.location) if job.is_file else job.location)) as database:
            sys.stdout.buffer.writelines(run_in_process(database, job.output_format, job.selection))
    except StoreUnavailableError:
        sys.exit(_OUTAGE_EXIT_CODE)
    except Exception:  # a traceback might quote a patient's data
        structlog.get_logger().exception("evaluation.failed")
        sys.exit(1)

"""Structured logs that cannot hold patient data.

An exception's text, and the arguments of a library's log call, may quote a message or a URL. Neither is ever written:
an exception is logged as its type and stack frames.
"""

import logging
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import structlog
from structlog.typing import EventDict, Processor

_SAFE_LOGGERS = ("celery", "kombu")  # they receive only encounter ids


def configure_logging() -> None:
    """Write one JSON object per line to standard error, including warnings and uncaught exceptions."""
    structlog.configure(
        processors=_PROCESSORS,
        logger_factory=lambda *_: _StderrLogger(),
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_LibraryLogHandler()], level=logging.WARNING, force=True)
    log = structlog.get_logger()
    warnings.showwarning = lambda message, category, filename, lineno, file=None, line=None: log.warning(
        "python.warning", category=category.__name__, at=f"{Path(filename).name}:{lineno}"
    )
    sys.excepthook = lambda _, error, __: log.critical("process.crashed", exc_info=error)
    sys.unraisablehook = lambda arguments: log.error("error.unraisable", exc_info=arguments.exc_value)
    threading.excepthook = lambda arguments: log.critical("thread.crashed", exc_info=arguments.exc_value)


def format_trace(error: BaseException) -> list[str]:
    """Return the type and stack frames of `error` and its causes, without their messages."""
    lines = []
    for cause in _walk_causes(error):
        frames = traceback.walk_tb(cause.__traceback__)
        locations = [f"{Path(frame.f_code.co_filename).name}:{line} {frame.f_code.co_name}" for frame, line in frames]
        lines += [type(cause).__name__, *locations[-12:]]
    return lines


def _walk_causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(4):
        if error is None:
            return
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _redact_exception(_: object, __: str, event: EventDict) -> EventDict:
    exc_info = event.pop("exc_info", None)
    error = sys.exception() if exc_info is True else exc_info[1] if isinstance(exc_info, tuple) else exc_info
    if error:
        event["trace"] = format_trace(error)
    return event


# One list for every `configure_logging`, since cached loggers keep theirs and structlog's `capture_logs` edits it.
_PROCESSORS: list[Processor] = [
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper("iso", key="time"),
    _redact_exception,
    structlog.processors.JSONRenderer(),
]


class _StderrLogger:
    def msg(self, line: str) -> None:
        # A full disk must not crash the service through its log.
        with suppress(OSError, ValueError):
            os.write(2, f"{line}\n".encode())

    debug = info = warning = error = critical = exception = msg


class _LibraryLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        library = record.name.partition(".")[0]
        # asyncio puts values into the template itself.
        template = str(record.msg) if library == "uvicorn" else f"{record.filename}:{record.lineno}"
        text = record.getMessage() if library in _SAFE_LOGGERS else template
        level = logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING
        structlog.get_logger().log(
            level, "library", logger=record.name, text=text.partition("\n")[0], exc_info=record.exc_info
        )

"""The `cholewise` entry point."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module

from cholewise_model.errors import CholewiseError
from cholewise_services.startup_gc import defer_collection

# Importing a module adds its commands, and `--help` lists them in this order.
_COMMAND_MODULES = (
    *("demo", "serve", "tokens", "operations"),
    *("send", "inspect", "feed"),
    *("assess", "paper", "models", "learn"),
    *("evaluate", "simulate", "outcomes", "verify", "audit"),
)
# Start-up time matters most for these commands, so only their own module is imported. Those that run for long call
# `resume_collection` once they have started.
_MODULE_BY_COMMAND = {"assess": "assess", "inspect": "inspect", "token": "tokens", "serve": "serve", "worker": "serve"}


def _reduce_startup_cost() -> None:
    defer_collection()
    atexit.register(gc.freeze)  # the collections at exit would traverse every imported module
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # importing NumPy would start a thread for each core


def _import_structlog_without_rich() -> None:
    """structlog imports Rich, if it can, for tracebacks that `logs` never renders. That costs 5 MB in each process."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        import_module("structlog")
        del sys.modules["rich"]


def _run_command(arguments: list[str]) -> None:
    own_module = _MODULE_BY_COMMAND.get(arguments[0]) if arguments else None
    if own_module:
        _reduce_startup_cost()
    if own_module == "serve":
        _import_structlog_without_rich()
    from cholewise_services.cli.root import app

    for name in [own_module] if own_module else _COMMAND_MODULES:
        import_module(f"cholewise_services.cli.{name}")
    app()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks a symbol still gets the rest
    try:
        _run_command(sys.argv[1:])
    except CholewiseError as error:
        sys.exit(f"cholewise: {error}")
    except OSError as error:
        sys.exit(f"cholewise: {error.filename}: {error.strerror}" if error.filename else f"cholewise: {error.strerror}")

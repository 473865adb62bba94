"""Options that several commands share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Concatenate

import typer

from cholewise_model.errors import CholewiseError

if TYPE_CHECKING:
    from cholewise_model.inference.network import Network
    from cholewise_services.auth.roles import Actor
    from cholewise_services.checkpoints.storage import CheckpointStore
    from cholewise_services.usecases.service import Service


def define_setting(panel: str | None, name: str, description: str, **options: Any) -> Any:
    """Return an option that the environment variable `CHOLEWISE_<name>` also sets, listed under `panel` in the help."""
    return typer.Option(envvar=f"CHOLEWISE_{name}", help=description, rich_help_panel=panel, **options)


define_storage, define_checkpoint = (partial(define_setting, p) for p in ("Where the data is", "Audit checkpoints"))
BrokerUrl = Annotated[str | None, define_storage("BROKER_URL", "Redis, for Celery workers.")]
SiteFile = Annotated[Path | None, define_setting(None, "SITE", "A site file, to activate in all processes.")]
MODEL_HELP = "A model file, or a packaged model: biliary, haddawy-1994 or meta-analytic-2024."
define_model = partial(define_setting, None, "MODEL", metavar="MODEL")
Model = Annotated[str | None, define_model(MODEL_HELP, show_default="biliary")]
StoredModel = Annotated[
    str | None, define_model(f"{MODEL_HELP} Activated in all processes.", show_default="as stored; biliary at first")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_DATA_DIR_HELP = "Holds the SQLite database and the audit checkpoints."


@dataclass
class Storage:
    data_dir: Annotated[
        Path | None, define_storage("DATA_DIR", _DATA_DIR_HELP, show_default="~/.local/share/cholewise")
    ] = None
    database_url: Annotated[str | None, define_storage("DATABASE_URL", "PostgreSQL, instead of SQLite.")] = None

    def open_service(self, **settings: Any) -> AbstractContextManager[Service]:
        from cholewise_services.cli.bootstrap import open_service

        return open_service(self.data_dir, self.database_url, **settings)

    def run_use_case[**P, R](
        self, use_case: Callable[Concatenate[Service, Actor, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Open the service, file any backlog, and return the result of `use_case` for the operating system user."""
        from cholewise_services.cli.bootstrap import get_cli_actor

        with self.open_service() as service:
            service.intake.filer.file_backlog()
            return use_case(service, get_cli_actor(), *args, **kwargs)


@dataclass
class CheckpointStorage(Storage):
    checkpoint_dir: Annotated[
        Path | None, define_checkpoint("CHECKPOINT_DIR", "Their directory.", show_default="DATA_DIR/checkpoints")
    ] = None
    checkpoint_key: Annotated[
        Path | None,
        define_checkpoint("CHECKPOINT_KEY", "Signs them; made on first use.", show_default="DATA_DIR/checkpoint.key"),
    ] = None
    public_keys: Annotated[Path | None, define_checkpoint("PUBLIC_KEYS", "A PEM file of other keys to trust.")] = None

    def open_checkpoints(
        self, *, allow_empty: bool = False, check_schema: bool = True
    ) -> AbstractContextManager[CheckpointStore]:
        from cholewise_services.cli.bootstrap import open_checkpoints

        paths = self.checkpoint_dir, self.checkpoint_key, self.public_keys
        return open_checkpoints(
            self.data_dir, self.database_url, *paths, allow_empty=allow_empty, check_schema=check_schema
        )


@dataclass
class TlsFiles:
    http_cert: Annotated[Path | None, define_setting("HTTP", "HTTP_CERT", "A PEM certificate, for HTTPS.")] = None
    http_key: Annotated[Path | None, define_setting("HTTP", "HTTP_KEY", "Its key.")] = None
    mllp_cert: Annotated[Path | None, define_setting("MLLP", "MLLP_CERT", "A PEM certificate, for TLS.")] = None
    mllp_key: Annotated[Path | None, define_setting("MLLP", "MLLP_KEY", "Its key.")] = None
    mllp_client_ca: Annotated[Path | None, define_setting("MLLP", "MLLP_CLIENT_CA", "Signs senders' certificates.")] = (
        None
    )


def load_model(reference: str | None) -> Network:
    """Load the packaged model or file `reference`, or the default model if it is None."""
    from cholewise_model.inference.network import DEFAULT_MODEL, load_network

    return load_network(reference or DEFAULT_MODEL)


def validate_broker_url(url: str) -> str:
    if not url.startswith(("redis://", "rediss://")):
        raise CholewiseError("The broker URL should look like redis://:password@host:6379/0.")
    return url


def define_reason_option(description: str) -> Any:
    def validate_reason(text: str | None) -> str | None:
        if text is not None and not (text.strip() and text.isprintable() and len(text) <= 500):
            raise typer.BadParameter("Say why, in one line of up to 500 characters, with nothing about any patient.")
        return text

    return typer.Option(metavar="REASON", callback=validate_reason, help=description)

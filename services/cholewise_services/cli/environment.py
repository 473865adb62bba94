"""Process-wide settings and the location of the data. Unlike `bootstrap`, this imports neither store nor model."""

import os
from pathlib import Path

from cholewise_services import logs


def configure_process() -> None:
    os.umask(0o077)  # files that this process creates are private to their owner
    logs.configure_logging()


def resolve_data_directory(data_dir: Path | None) -> Path:
    return (data_dir or Path("~/.local/share/cholewise")).expanduser().absolute()


def resolve_database_location(data_dir: Path | None, database_url: str | None) -> str | Path:
    return database_url or resolve_data_directory(data_dir) / "cholewise.db"

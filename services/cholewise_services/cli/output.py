"""Tables, JSON and progress bars. Stored text is never interpreted as markup or terminal escape sequences."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text


def sanitize_text(value: object) -> str:
    return "" if value is None else "".join(c if c.isprintable() or c == "\n" else " " for c in str(value))


def build_text(*parts: str | tuple[str, str], style: str = "") -> Text:
    """Return sanitized Rich text from `parts`, each a string or a `(string, style)` pair."""
    from rich.text import Text

    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*((sanitize_text(text), part_style) for text, part_style in styled), style=style)


def print_text(text: str, style: str = "") -> None:
    from rich.console import Console

    Console().print(build_text(text, style=style))


def print_json(value: object) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty_message: str) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*(Text(sanitize_text(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 240)  # avoids wrapping in a pipe
    console.print(table if table.rows else empty_message)


def build_metrics_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(build_text(heading), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(build_text, row))
    return table


def format_short_time(timestamp: str) -> str:
    return f"{timestamp[:10]} {timestamp[11:19]}Z"


@contextmanager
def show_progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes the amount completed. The bar is drawn on stderr if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(description, total=total)
        yield lambda completed: progress.update(task, completed=completed)


@contextmanager
def show_fraction_progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that takes the amount completed and the total, for work whose total is not known in advance."""
    with show_progress(description, 1) as set_progress:
        yield lambda completed, total: set_progress(completed / (total or 1))

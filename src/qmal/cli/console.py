"""What every command shares: results on standard output, messages and progress on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from qmal import progress
from qmal.text import printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def tell(kind: str, message: object) -> None:
    """Print one `note`, `warning` or `error` line to standard error."""
    print(f"{kind}: {printable(message)}", file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show the block's `progress.task`s, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    with Progress(*columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False) as bars:
        token = progress.display.set(bars)
        try:
            yield
        finally:
            progress.display.reset(token)

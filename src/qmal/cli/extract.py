"""`qmal extract`: executables to a feature table."""

import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from qmal.cli.console import tell
from qmal.progress import progress_bars
from qmal.text import printable

PathsArgument = Annotated[list[str], typer.Argument(metavar="PATH...", help="Folders, or single files.")]
DamagedFlag = Annotated[
    bool, typer.Option("--damaged", help="Also read files that are cut short or have wiped signatures.")
]
TimeLimit = Annotated[float, typer.Option(metavar="SECONDS", help="The longest that one file may take.")]


@contextmanager
def stopping_as_on_ctrl_c() -> Iterator[None]:
    """Let a run keep its finished rows when it is told to stop, or loses its terminal outside `nohup`."""
    stops = (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))
    with ExitStack() as restore:
        for stop in stops:
            if signal.getsignal(stop) == signal.SIG_DFL:
                restore.callback(signal.signal, stop, signal.signal(stop, signal.default_int_handler))
        yield


def extract(
    paths: PathsArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The table to write: .parquet or .csv.")],
    features: Annotated[str, typer.Option(metavar="SET", help="pe, or clamp for ClaMP's columns.")] = "pe",
    damaged: DamagedFlag = False,
    time_limit: TimeLimit = 60,
) -> None:
    """Turn Windows executables into a table to train on. Each folder's name is its label."""
    from qmal.features.extraction import extracted
    from qmal.features.records import OK

    run = extracted(paths, out=out, features=features, damaged=damaged, time_limit=time_limit)
    with stopping_as_on_ctrl_c(), progress_bars(), run as table:
        labels = Counter(entry.label for entry in table.entries if entry.status == OK)
    parts = [f"{count:,} {label}" for label, count in labels.items()]
    if unusable := len(table.entries) - labels.total():
        parts.append(f"{unusable:,} without features")
    repeats = f" Repeated files dropped: {table.repeats:,}." if table.repeats else ""
    print(printable(f"Wrote {out}: {', '.join(parts)}.{repeats}"))
    if len(labels) == 1:
        tell("note", "all rows have one label. To train on them, name one folder for each class.")

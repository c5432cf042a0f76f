"""`qmal scan`: a verdict for each file."""

import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qmal import progress
from qmal.cli.console import tell
from qmal.cli.extract import DamagedFlag, PathsArgument, TimeLimit, stopping_as_on_ctrl_c
from qmal.cli.model_options import FprOption, ModelArgument
from qmal.data.task import Label
from qmal.errors import UsageError
from qmal.text import printable

if TYPE_CHECKING:
    from qmal.models.classifier import Classifier

MATCHED = 3


def scan(
    model: ModelArgument,
    paths: PathsArgument,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here: .csv or .jsonl.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines, for programs.")] = False,
    fpr: FprOption = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Exit with status 3 if a file is malware, unscored, or of this class."),
    ] = None,
    damaged: DamagedFlag = False,
    time_limit: TimeLimit = 60,
) -> None:
    """Give each Windows executable a verdict, or the reason why it has none."""
    from qmal.evaluate.verdicts import Scanner
    from qmal.models.file import load
    from qmal.report import scanning, verdicts

    layout = scanning.layout_of(out, as_json) if out else verdicts.JSON_LINES if as_json else verdicts.CSV
    files = scanning.files_to_scan(paths, out, [model])
    estimator = load(model)
    scanner = Scanner(estimator, fpr)
    failing = _failing(fail_on or [], estimator)
    if as_table := not out and not as_json and sys.stdout.isatty():
        layout = verdicts.table(files, estimator.classes_)
    for note in estimator.notes_:
        tell("note", note)

    batches = scanner.batches(files, damaged=damaged, time_limit=time_limit)
    batches = scanning.saving(batches, out, layout) if out else batches
    counts: Counter[Label | None] = Counter()
    with stopping_as_on_ctrl_c(), progress.progress_bars(), closing(batches):
        for batch in batches:
            if not out:
                with progress.hidden(erase=True):
                    print(("" if counts else layout.header) + layout.rows(batch), end="", flush=True)
            counts.update(verdict.prediction for verdict in batch)

    parts = [f"{count:,} {'without a verdict' if label is None else _named(label)}" for label, count in counts.items()]
    summary = printable(", ".join(parts) or "no files")
    if out and out.is_file():
        print(f"Wrote {printable(out)}: {summary}.")
    elif as_table:
        print(f"\n{summary}.")
    if failing.intersection(counts):
        raise typer.Exit(MATCHED)


def _named(label: Label) -> str:
    return label if isinstance(label, str) else f"of class {label}"


def _failing(entries: list[str], model: "Classifier") -> set[Label | None]:
    """Return the predictions that --fail-on names. None stands for a file without one."""
    from qmal.data.labels import benign_class, label_key

    classes, benign = model.classes_.tolist(), benign_class(model.stored_task())
    meanings: dict[str, list[Label | None]] = {
        "malware": [label for label in classes if label != benign],
        "unscored": [None],
    }
    meanings |= {label_key(label): [label] for label in classes}
    failing: set[Label | None] = set()
    for entry in entries:
        for word in [entry] if label_key(entry) in meanings else entry.split(","):
            if label_key(word) not in meanings:
                raise UsageError(f"--fail-on takes {', '.join(list(meanings)[:12])}; got {word!r}.")
            failing.update(meanings[label_key(word)])
    return failing

"""`qmal predict`: a class and probabilities for each row."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from qmal.cli.console import JsonFlag, tell
from qmal.cli.data_options import DataArgument, with_data_options
from qmal.cli.model_options import FprOption, ModelArgument, read_for
from qmal.data.task import Task
from qmal.files import atomic_write, check_writable
from qmal.progress import progress_bars


@with_data_options
def predict(
    model: ModelArgument,
    data: DataArgument,
    *,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")] = None,
    fpr: FprOption = None,
    as_json: JsonFlag = False,
    task: Task,
) -> None:
    """Write CSV with the prediction and each class's probability, one row for each of DATA's, in order."""
    from qmal.data.reading import files_of
    from qmal.evaluate.unscorable import new_category_notes, unscorable_rows
    from qmal.models.file import load
    from qmal.report.predictions import prediction_csv
    from qmal.wording import counted

    if out:
        check_writable(out, inputs=[model, *files_of(data)])
    estimator = load(model)
    threshold = None if fpr is None else estimator.threshold(fpr)
    with progress_bars():
        rows = read_for(estimator, data, task, labelled=False)
        probabilities = estimator.predict_proba(rows.X)
    labels = estimator.decide(probabilities, threshold)
    for note in (*rows.notes, *estimator.notes_, *new_category_notes(estimator, rows.X)):
        tell("note", note)
    withheld: set[int] = set()
    for reason, applies in unscorable_rows(estimator, rows.X).items():
        if found := applies.nonzero()[0].tolist():
            tell("note", f"No prediction for {counted(len(found), 'row')}, from row {found[0] + 1:,}: {reason}.")
            withheld.update(found)
    stated = {"threshold": threshold, "synthetic": rows.synthetic or estimator.synthetic_ or None}
    constants = {name: value for name, value in stated.items() if value is not None}
    if as_json:
        results = {
            name: [None if row in withheld else value for row, value in enumerate(array.tolist())]
            for name, array in {"predictions": labels, "probabilities": probabilities}.items()
        }
        pieces = iter([json.dumps({"classes": estimator.classes_.tolist()} | results | constants), "\n"])
    else:
        pieces = prediction_csv(estimator.classes_, labels, probabilities, constants, withheld)
    if out is None:
        sys.stdout.writelines(pieces)
        return
    with atomic_write(out) as file:
        file.writelines(piece.encode() for piece in pieces)

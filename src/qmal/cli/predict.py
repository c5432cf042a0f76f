"""`qmal predict`: a class and probabilities for each row."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from qmal.cli.console import JsonFlag, progress_bars, tell
from qmal.cli.data_options import DataArgument, with_data_options
from qmal.cli.model_options import FprOption, ModelArgument, read_for
from qmal.data.task import Task
from qmal.files import atomic_write, check_writable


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
    from qmal.models.file import load
    from qmal.report.predictions import prediction_csv

    if out:
        check_writable(out, inputs=[model, data])
    estimator = load(model)
    threshold = None if fpr is None else estimator.threshold(fpr)
    with progress_bars():
        rows = read_for(estimator, data, task, labelled=False)
        probabilities = estimator.predict_proba(rows.X)
    labels = estimator.decide(probabilities, threshold)
    for note in rows.notes + estimator.notes_:
        tell("note", note)
    stated = {"threshold": threshold, "synthetic": rows.synthetic or estimator.synthetic_ or None}
    constants = {name: value for name, value in stated.items() if value is not None}
    if as_json:
        arrays = {"classes": estimator.classes_, "predictions": labels, "probabilities": probabilities}
        pieces = iter([json.dumps({name: array.tolist() for name, array in arrays.items()} | constants), "\n"])
    else:
        pieces = prediction_csv(estimator.classes_, labels, probabilities, constants)
    if out is None:
        sys.stdout.writelines(pieces)
        return
    with atomic_write(out) as file:
        file.writelines(piece.encode() for piece in pieces)

"""`qmal train`: one model, to a file."""

import json
from pathlib import Path
from typing import Annotated

import typer

from qmal.cli.console import JsonFlag, tell
from qmal.cli.data_options import DataArgument, with_data_options
from qmal.cli.model_options import SeedOption, parse_setting
from qmal.data.task import Task
from qmal.files import check_writable
from qmal.models.presets import PRESETS, make_model
from qmal.progress import progress_bars


@with_data_options
def train(
    data: DataArgument,
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model file to write.")],
    model: Annotated[str, typer.Option(metavar="NAME", help=f"A .qasm file, or {', '.join(PRESETS)}.")] = "qmlp",
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as epochs=5.")
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
    task: Task,
) -> None:
    """Train one model on all of a file, or on a named set's training part."""
    from qmal.data.reading import files_of, read_training
    from qmal.models.file import save
    from qmal.report.model_summary import model_summary, model_text

    check_writable(out, inputs=[model, *files_of(data)])
    estimator = make_model(model, **{"random_state": seed, **dict(map(parse_setting, settings or []))})
    with progress_bars():
        rows = read_training(data, task)
        for note in rows.notes:
            tell("note", note)
        estimator.fit_data(rows)
    save(estimator, out)
    print(json.dumps(model_summary(estimator), indent=2) if as_json else model_text(estimator))

"""The arguments that several commands about models share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qmal.data.task import Task

if TYPE_CHECKING:
    from qmal.data import Dataset
    from qmal.models.classifier import Classifier

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file from `qmal train`.")]
FprOption = Annotated[
    float | None,
    typer.Option(metavar="RATE", help="Flag malware at this false-alarm rate, such as 0.01, and not when likelier."),
]
SeedOption = Annotated[int, typer.Option(min=0, metavar="N", help="The seed. It never changes the split.")]


def read_for(model: "Classifier", data: str, task: Task, *, labelled: bool) -> "Dataset":
    """Read DATA in the model's columns, under its stored task options and those given now."""
    from qmal.data import read_scoring

    return read_scoring(data, model.stored_task().merged(task), feature_names=model.columns_.names, labelled=labelled)

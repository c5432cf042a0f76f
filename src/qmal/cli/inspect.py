"""`qmal inspect`: what a model file or a data set holds."""

import json
import zipfile
from pathlib import Path
from typing import Annotated

import typer

from qmal.cli.console import JsonFlag
from qmal.cli.data import summary_text
from qmal.cli.data_options import with_data_options
from qmal.data.task import Task
from qmal.progress import progress_bars


@with_data_options
def inspect(
    source: Annotated[str, typer.Argument(metavar="MODEL|DATA", help="A model file, or DATA as for compare.")],
    *,
    as_json: JsonFlag = False,
    task: Task,
    test: str | None,
) -> None:
    """Describe a model, or a data set and the split that compare would use."""
    if _is_model(Path(source)):
        from qmal.models.file import load
        from qmal.report.model_summary import model_summary, model_text

        model = load(source)
        print(json.dumps(model_summary(model), indent=2) if as_json else model_text(model))
        return
    from qmal.data import describe, read_split

    with progress_bars():
        summary = describe(read_split(source, task, test))
    print(json.dumps(summary.to_dict(), indent=2) if as_json else summary_text(summary))


def _is_model(path: Path) -> bool:
    if path.suffix.lower() == ".qmal":
        return True
    return path.is_file() and zipfile.is_zipfile(path) and zipfile.Path(path, "manifest.json").exists()

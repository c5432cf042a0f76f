"""`qmal compare`: the main job."""

from pathlib import Path
from typing import Annotated

import typer

from qmal.cli.console import JsonFlag, progress_bars
from qmal.cli.data_options import DataArgument, with_data_options
from qmal.cli.model_options import SeedOption
from qmal.data.task import Task
from qmal.files import atomic_write, check_writable
from qmal.models.presets import DEFAULT_MODELS, PRESETS


@with_data_options
def compare(
    data: DataArgument,
    *,
    models: Annotated[
        str, typer.Option(metavar="A,B", help=f"The models to train: .qasm files, or {', '.join(PRESETS)}.")
    ] = ",".join(DEFAULT_MODELS),
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="How many times to train each.")] = 3,
    seed: SeedOption = 0,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write DIR/results.json.")] = None,
    as_json: JsonFlag = False,
    task: Task,
    test: str | None,
) -> None:
    """Train models on one part of DATA and score them on the other, beside the baselines."""
    from qmal.data import read_split
    from qmal.evaluate import comparison
    from qmal.report.terminal import result_text

    estimators = comparison.choose_models(models)
    if out:
        out.mkdir(parents=True, exist_ok=True)
        check_writable(out / "results.json")
    with progress_bars():
        result = comparison.compare(read_split(data, task, test), estimators, seeds=seeds, seed=seed)
    document = result.model_dump_json(indent=2)
    if out:
        with atomic_write(out / "results.json") as file:
            file.write(f"{document}\n".encode())
    print(document if as_json else result_text(result))

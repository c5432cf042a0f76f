"""`qmal reproduce`: a paper's experiment, beside its published figures."""

from typing import Annotated

import typer

from qmal.cli.completion import one_of
from qmal.cli.console import JsonFlag, working
from qmal.cli.model_options import SeedOption
from qmal.cli.result_options import OutOption, SchedulerOption, SeedsOption, deliver, prepare

_PAPERS = "qmlp-qcnn", "ensemble", "noise"


def reproduce(
    paper: Annotated[
        str, typer.Argument(metavar="PAPER", help=f"One of {', '.join(_PAPERS)}.", autocompletion=one_of(*_PAPERS))
    ],
    *,
    seeds: SeedsOption = 3,
    seed: SeedOption = 0,
    out: OutOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a paper's experiment, beside its published figures.

    It uses the data sets that are present, and says what to fetch for the rest.

    $ qmal reproduce noise --seeds 1 --out paper/
    """
    from qmal.evaluate.reproduction import papers

    prepare(out)
    with working():
        done = papers.reproduce(paper, seeds=seeds, seed=seed, out=out, scheduler=scheduler)
    ran = any(cell.ran for cell in done.cells)
    deliver(done, out, as_json, None if ran else "none of the paper's tasks ran. The table says what each needs.")

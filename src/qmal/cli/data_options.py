"""The DATA argument and its options, declared once for every command that reads data."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from qmal.cli.completion import data_names, one_of
from qmal.data.task import SPLIT_RULES, Task

DataArgument = Annotated[
    str,
    typer.Argument(metavar="DATA", help="A file, a folder or a name from `qmal data list`.", autocompletion=data_names),
]

_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "label": (str, "COLUMN", "The column to predict. By default it is found by its name."),
    "positive": (str, "LABEL", "The label that means malware."),
    "time": (str, "COLUMN", "The column of dates to split by."),
    "group": (str, "COLUMN", "Keep the rows that share a value here on one side of the split."),
    "drop": (list[str], "COLUMNS", "Leave these columns out. Repeat it, or separate them by commas."),
    "keep": (list[str], "COLUMNS", "Use these columns as features, though they look like ids or labels."),
    "test": (str, "DATA", "Test on this second file instead of splitting DATA."),
    "split": (str, "RULE", "paper, time, group, stratified, or a column that says train or test."),
    "train_until": (str, "PERIOD", "The last year, month or day to train on, such as 2013-12."),
    "test_until": (str, "PERIOD", "The last year, month or day to test on."),
    "top_classes": (int, "N", "Tell the N commonest training classes apart, and leave out the rest."),
}
_OFFERS = {"test": data_names, "split": one_of(*SPLIT_RULES)}
GROUP = "DATA options"


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `task: Task` parameter by the DATA options, and `test`, if it has one, by --test."""
    own = inspect.signature(command, eval_str=True).parameters
    options = [_parameter(name) for name in _OPTIONS if name != "test" or name in own]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _OPTIONS if name != "test"}
        command(**arguments, task=Task(**{name: value for name, value in given.items() if value is not None}))

    parameters = [parameter for name, parameter in own.items() if name not in ("task", "test")] + options
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameter(name: str) -> inspect.Parameter:
    kind, metavar, text = _OPTIONS[name]
    flag = f"--{name.replace('_', '-')}"
    option = typer.Option(flag, metavar=metavar, help=text, rich_help_panel=GROUP, autocompletion=_OFFERS.get(name))
    annotation: Any = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

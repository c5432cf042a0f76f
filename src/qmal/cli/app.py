"""The entry point: lists the commands and turns errors into messages and exit statuses.

Command files import the library inside their functions, which keeps `--help` quick.
"""

import sys
import warnings
from typing import Annotated, NoReturn

import typer

from qmal.cli.compare import compare
from qmal.cli.console import tell
from qmal.cli.data import app as data_app
from qmal.cli.evaluate import evaluate
from qmal.cli.export import export
from qmal.cli.extract import extract
from qmal.cli.inspect import inspect
from qmal.cli.predict import predict
from qmal.cli.reproduce import reproduce
from qmal.cli.robustness import robustness
from qmal.cli.scan import scan
from qmal.cli.study import study
from qmal.cli.train import train
from qmal.errors import QmalError, UsageError

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"qmal {version('qmal')}")
        raise typer.Exit


@app.callback()
def _qmal(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train quantum classifiers on malware features, and compare them with classical ones."""


for _command in compare, study, reproduce, train, predict, evaluate, robustness, inspect, export, extract, scan:
    app.command()(_command)
app.add_typer(data_app, name="data")


def _fail(message: object, status: int) -> NoReturn:
    tell("error", message)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    """Run one command. Always ends in `SystemExit`."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: tell("warning", message)
        try:
            app(arguments, prog_name="qmal")
        except UsageError as error:
            _fail(error, 2)
        except QmalError as error:
            _fail(error, 1)
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}." if error.filename else error, 1)
        except MemoryError as error:
            _fail(f"out of memory. {error}", 1)

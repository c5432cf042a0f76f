"""What every command shares: results on standard output, messages and progress on standard error."""

import sys
from typing import Annotated

import typer

from qmal.text import printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def tell(kind: str, message: object) -> None:
    """Print one `note`, `warning` or `error` line to standard error."""
    print(f"{kind}: {printable(message)}", file=sys.stderr)

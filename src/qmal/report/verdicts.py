"""Verdicts as CSV, JSON Lines or a table, a batch at a time. File names stay text in all three."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from qmal.evaluate.verdicts import Verdict
from qmal.text import printable, spreadsheet_cell

_WIDEST_PATH, _HASH_DIGITS = 60, 12


class Layout(NamedTuple):
    header: str
    rows: Callable[[Sequence[Verdict]], str]


def _csv_rows(verdicts: Sequence[Verdict]) -> str:
    text = io.StringIO()
    cells = ([spreadsheet_cell(cell) if isinstance(cell, str) else cell for cell in verdict] for verdict in verdicts)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def _json_rows(verdicts: Sequence[Verdict]) -> str:
    # An undecodable byte would be half of a surrogate pair, which strict readers of JSON refuse.
    return "".join(json.dumps(verdict._asdict() | {"path": printable(verdict.path)}) + "\n" for verdict in verdicts)


CSV = Layout(",".join(Verdict._fields) + "\n", _csv_rows)
JSON_LINES = Layout("", _json_rows)


def table(files: Iterable[str], classes: Iterable[object]) -> Layout:
    """Size the columns before the first verdict. The status, whose length is unknown, goes last."""
    path_width = min(max(len(printable(path)) for path in ["path", *files]), _WIDEST_PATH)
    class_width = max(len(printable(label)) for label in ["prediction", *classes])
    line = f"{{:{path_width}}}  {{:{_HASH_DIGITS}}}  {{:{class_width}}}  {{:6}}  {{:9}}  {{}}\n".format

    def row(verdict: Verdict) -> str:
        return line(
            printable(verdict.path),
            (verdict.sha256 or "-")[:_HASH_DIGITS],
            "-" if verdict.prediction is None else printable(verdict.prediction),
            *("-" if number is None else f"{number:.4f}" for number in (verdict.score, verdict.threshold)),
            printable(verdict.status),
        )

    header = line("path", "sha256", "prediction", "score", "threshold", "status")
    return Layout(header, lambda verdicts: "".join(map(row, verdicts)))

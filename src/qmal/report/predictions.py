"""Predictions as CSV, one row for each input row."""

import csv
import io
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmal.text import printable, spreadsheet_cell
from qmal.threads import spans


def prediction_csv(
    classes: NDArray[Any],
    labels: NDArray[Any],
    probabilities: NDArray[np.float64],
    constants: dict[str, Any],
    withheld: Container[int],
) -> Iterator[str]:
    """Yield the text in pieces. `constants` are further columns, the same in every row. `withheld` rows are blank."""
    cells = {label: spreadsheet_cell(label) for label in classes.tolist()}
    header = ["prediction", *(f"p_{printable(label)}" for label in cells), *constants]
    blank = [""] * len(header)
    yield _as_csv([header])
    for rows in spans(len(labels), 10_000):
        pairs = zip(labels[rows].tolist(), probabilities[rows].tolist(), strict=True)
        lines = ([cells[label], *row, *constants.values()] for label, row in pairs)
        yield _as_csv([blank if number in withheld else line for number, line in enumerate(lines, rows.start)])


def _as_csv(rows: list[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()

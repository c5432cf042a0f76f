"""Reads one column's cells as numbers, words, labels or dates, and says where a cell is none of them."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qmal.data.sheets.dates import parse_dates
from qmal.data.sheets.numbers import MISSING_MARKS, MISSING_NUMBERS, is_missing, is_number, read_number
from qmal.errors import QmalError

SAMPLE_CELLS = 1000


@dataclass(frozen=True)
class Column:
    name: str
    array: pa.ChunkedArray
    locate: Callable[[int], str]
    decimal_mark: str | None

    def where(self, row: int) -> str:
        return f'{self.locate(int(row))}, column "{self.name}"'

    @cached_property
    def distinct(self) -> tuple[list[str], NDArray[np.int32]]:
        """The distinct cells as trimmed text, in order of appearance, and each row's place among them."""
        written = pc.fill_null(as_text(self.array), "").dictionary_encode().combine_chunks()
        trimmed = pc.utf8_trim_whitespace(written.dictionary).dictionary_encode()
        return trimmed.dictionary.to_pylist(), np.asarray(trimmed.indices)[np.asarray(written.indices)]

    @cached_property
    def looks_numeric(self) -> bool:
        """Whether at least half of the filled cells are numbers."""
        if is_number_type(self.array.type):
            return True
        return 2 * sum(count for cell, count in Counter(self.sample).items() if is_number(cell)) >= len(self.sample)

    @cached_property
    def sample(self) -> list[str]:
        """Filled cells from all over the column, as text."""
        rows = np.unique(np.linspace(0, len(self.array) - 1, SAMPLE_CELLS).astype(np.int64))
        cells = [cell.strip() for cell in as_text(self.array.take(rows)).drop_null().to_pylist()]
        filled = [cell for cell in cells if not is_missing(cell)]
        return filled or [cell for cell in self.distinct[0] if not is_missing(cell)][:SAMPLE_CELLS]


@cache
def is_number_type(kind: pa.DataType) -> bool:
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null
    return any(check(kind) for check in checks)


def is_time_type(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def as_text(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return strings. Bytes that are not UTF-8 are spelled as escapes, so different cells stay different."""
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_nan(array), None, array)
    try:
        return array.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        cells = (c.decode(errors="backslashreplace") if isinstance(c, bytes) else c for c in array.to_pylist())
        return pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.large_string())


def numbers(column: Column, fix: str = "Correct the cell.") -> NDArray[Any]:
    """Return the numbers, with NaN for missing cells."""
    array = column.array
    if is_number_type(array.type):
        exact = not array.null_count and not pa.types.is_decimal(array.type)
        values = (array if exact or array.type == pa.float32() else array.cast(pa.float64(), safe=False)).to_numpy()
    else:
        values = _parse_numbers(column, fix)
    if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise QmalError(f"{column.where(infinite.argmax())}: the number is infinite. {fix}")
    return values


def words(column: Column) -> pa.Array:
    """Return the cells as text, with null for missing ones."""
    cells, positions = column.distinct
    tidy = [None if cell in MISSING_MARKS else normalize("NFC", cell) for cell in cells]
    return pa.array(tidy, pa.large_string()).take(positions)


def labels(column: Column) -> NDArray[Any]:
    """Return booleans or numbers (NaN: no label) if all labels are such, else words ("": no label)."""
    if is_number_type(column.array.type):
        return numbers(column)
    cells, positions = column.distinct
    if {cell.lower() for cell in cells} <= {"true", "false"}:
        return np.array([cell.lower() == "true" for cell in cells])[positions]
    if all(is_number(cell) or is_missing(cell) for cell in cells):
        return numbers(column)
    if len(cells) * max(map(len, cells)) > 1 << 24 or max(map(len, cells)) > 1000:
        raise QmalError(f"{column.where(-1)} holds free text, not classes. Check --label.")
    return np.array(["" if cell in MISSING_MARKS else cell for cell in cells])[positions]


def dates(column: Column, fix: str = "") -> NDArray[np.datetime64]:
    if is_time_type(column.array.type):
        return column.array.to_numpy().astype("datetime64[s]")
    if is_number_type(column.array.type):
        return parse_dates(numbers(column), column.where, fix)
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):  # ISO 8601, without and with a time zone
        with suppress(pa.ArrowInvalid):
            return _without_missing(column.array).cast(kind).to_numpy().astype("datetime64[s]")
    cells, positions = column.distinct
    return parse_dates(np.array(cells, object), lambda i: column.where((positions == i).argmax()), fix)[positions]


def _without_missing(array: pa.ChunkedArray) -> pa.ChunkedArray:
    text = as_text(array)
    return pc.if_else(pc.is_in(text, pa.array(MISSING_NUMBERS)), None, text)


def _parse_numbers(column: Column, fix: str) -> NDArray[np.float64]:
    if column.decimal_mark != ",":
        with suppress(pa.ArrowInvalid):
            return _without_missing(column.array).cast(pa.float64()).to_numpy()
    cells, positions = column.distinct
    own = column.decimal_mark or "."
    readings = {own: [read_number(cell, own) for cell in cells]}
    if None in readings[own] or not column.decimal_mark:
        readings = {mark: readings.get(mark) or [read_number(cell, mark) for cell in cells] for mark in ".,"}
    whole = {mark: np.array(reading) for mark, reading in readings.items() if None not in reading}
    if not whole:
        counts = np.bincount(positions)
        strays = min(
            ([i for i, n in enumerate(r) if n is None] for r in readings.values()), key=lambda s: counts[s].sum()
        )
        where = column.where((positions == strays[0]).argmax())
        raise QmalError(f'{where}: "{cells[strays[0]][:80]}" is not a number like the others. {fix}')
    mark = column.decimal_mark if column.decimal_mark in whole else next(iter(whole))
    if mark != column.decimal_mark and (len(whole) == 2 or column.decimal_mark):
        # Nothing settles what "1,234" is, or the column's other cells and the file disagree on it.
        for at, (cell, point, comma) in enumerate(zip(cells, *readings.values(), strict=True)):
            if point and comma and abs(point - comma) > 0 and (column.decimal_mark or "") in cell:
                raise QmalError(
                    f'{column.where((positions == at).argmax())}: "{cell}" could be {point:g} or {comma:g}. '
                    "Save the file with decimal points and no thousands separators."
                )
    return whole[mark][positions]

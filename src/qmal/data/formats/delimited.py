"""CSV and its kin. The first rows give the layout, and Arrow reads the rest on all cores."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from qmal.data.column_names import folded
from qmal.data.formats.limits import MAX_COLUMNS, MAX_LINE_BYTES, MAX_ROWS, check_limit
from qmal.data.formats.source import Source
from qmal.data.sheets.cells import as_text
from qmal.data.sheets.header import find_header, is_blank
from qmal.data.sheets.numbers import MISSING_NUMBERS, is_number, shown_decimal_mark
from qmal.data.sheets.sheet import Sheet, blank_cells, make_sheet
from qmal.data.task import Task
from qmal.errors import QmalError
from qmal.threads import thread_count

_SAMPLE_LINES, _SAMPLE_BYTES = 200, 1 << 18
_TEXT, _NUMBER, _FLAG = pa.large_binary(), pa.float64(), pa.uint8()
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"

Record = tuple[int, list[str]]  # the line on which a row ends, and its cells


@dataclass(frozen=True)
class Layout:
    names: list[str]
    start_line: int  # the number of lines before the first row
    delimiter: str = ","
    quote: str = '"'
    escape: str | None = None
    comment: str = "#"
    decimal_mark: str | None = "."

    @cached_property
    def repeated_header(self) -> list[str]:
        """How a second header reads after its first cell, which may hold a byte-order mark. Numbers could be a row."""
        return [] if all(map(is_number, self.names[1:])) or len(self.names) < 3 else self.names[1:]


def read_delimited(source: Source, task: Task) -> Sheet:
    lines = first_lines(source)
    if not any(line.strip() for line in lines):
        raise QmalError(f"{source} is empty.")
    delimiter = max(";\t|, ", key=lambda delimiter: _fit(lines, delimiter))
    delimiter = delimiter if _fit(lines, delimiter)[0] else ","
    records = _sample(lines, Layout([], 0, delimiter))
    if not records:
        raise QmalError(f"{source} has no rows.")
    rows = [row for _, row in records]
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    check_limit(source, width, MAX_COLUMNS, "columns")
    names, start = find_header(rows, width)
    shown = shown_decimal_mark(cell for row in rows[start:] for cell in row)
    start_line = records[start - 1][0] if start else 0
    return read_rows(
        source, Layout(names, start_line, delimiter, decimal_mark=shown or ("." if delimiter == "," else None)), task
    )


def first_lines(source: Source, skip: int = 0) -> list[str]:
    """Return the lines to judge a file by, not yet decoded."""
    lines: list[str] = []
    size = 0
    with source.open_lines() as text:
        while len(lines) < skip + _SAMPLE_LINES and (size < _SAMPLE_BYTES or len(lines) < skip + 12):
            if not (line := text.readline(MAX_LINE_BYTES + 1)):
                break
            if "\0" in line:
                raise QmalError(
                    f"{source} is not UTF-8 text. If it is a table in UTF-16, save it again: in Excel as "
                    '"CSV UTF-8", in PowerShell with `Get-Content OLD | Set-Content -Encoding utf8 NEW`.'
                )
            check_limit(f"{source}, line {len(lines) + 1:,},", len(line), MAX_LINE_BYTES, "or more bytes")
            size += len(line) if len(lines) >= skip else 0
            lines.append(line)
    return lines


def decoded(line: str) -> str:
    return line.encode("latin-1").removeprefix(_BYTE_ORDER_MARK).decode(errors="backslashreplace")


def read_rows(source: Source, layout: Layout, task: Task) -> Sheet:
    lines = first_lines(source, layout.start_line)
    offset, lines = sum(map(len, lines[: layout.start_line])), lines[layout.start_line :]
    if len(lines) < _SAMPLE_LINES and not "".join(lines).strip():
        raise QmalError(f"{source} has no rows.")
    # Arrow knows neither padding before a quote, nor columns aligned by spaces, nor ARFF's comments.
    by_hand = f"{re.escape(layout.delimiter)} +{layout.quote}" if layout.delimiter != " " else "  |^ "
    if re.search(by_hand + "|^%" * (layout.comment == "%"), "".join(lines), re.MULTILINE):
        _check_rows(source, layout)
        columns = zip(*(row for _, row in _scan(source, layout)), strict=True)
        arrays = [pa.chunked_array([column], pa.large_string()) for column in columns]
        if not arrays:
            raise QmalError(f"{source} has no rows.")
    else:
        sample = [row for _, row in _sample(lines, layout) if len(row) == len(layout.names)]
        table = _parse_widening(source, offset, layout, _guess_types(sample, layout, task), max(map(len, lines)))
        check_limit(source, table.num_rows, MAX_ROWS, "rows")
        arrays = [as_text(array) if array.type == _TEXT else array for array in table.columns]
        text = (array for array in arrays if array.type == pa.large_string())
        if any(pc.any(pc.match_substring_regex(array, "[\r\n]")).as_py() for array in text):
            _check_rows(source, layout)
    blank = blank_cells(arrays[0])
    for array in arrays[1:]:
        blank = blank & blank_cells(array) if blank.any() else blank
    blank = blank | _repeated_headers(arrays, layout)
    if blank.any():
        filled = pa.array(np.logical_not(blank))
        arrays = [array.filter(filled) for array in arrays]
    return make_sheet(str(source), layout.names, arrays, _locator(source, layout), layout.decimal_mark)


def _repeated_headers(arrays: list[pa.ChunkedArray], layout: Layout) -> np.ndarray:
    """Mark the headers that `cat` leaves among the rows."""
    named = bool(layout.repeated_header) and all(array.type == pa.large_string() for array in arrays)
    found = np.full(len(arrays[0]), named)
    for name, array in zip(layout.repeated_header, arrays[1:], strict=False):
        found = found & np.asarray(pc.equal(pc.utf8_ltrim(array, " "), name)) if found.any() else found
    return found


def _parse_widening(source: Source, offset: int, layout: Layout, types: list[pa.DataType], row_bytes: int) -> pa.Table:
    """Where a late cell belies the sample, widen its column; if that keeps happening, all of them."""
    for attempt in count():
        try:
            return _parse(source, offset, layout, types, row_bytes)
        except pa.ArrowInvalid as error:
            if not (fault := re.search(r"column #(\d+).*conversion error", str(error))):
                _check_rows(source, layout)
                raise QmalError(f"{source} cannot be read as a table: {str(error)[:200]}") from None
            types[int(fault[1])] = _TEXT
            if attempt:
                types = [_TEXT if attempt > 2 else _NUMBER if kind == _FLAG else kind for kind in types]
    raise AssertionError("unreachable: any cell is text")


def _parse(source: Source, offset: int, layout: Layout, types: list[pa.DataType], row_bytes: int) -> pa.Table:
    def judge(row: arrow_csv.InvalidRow) -> str:
        empty = not row.text.strip(f'{layout.delimiter} \t"\x1a')
        return "skip" if empty or row.text.startswith(layout.comment) else "error"

    keys = [str(position) for position in range(len(types))]
    # Each block costs a call for every column, so wide tables need large blocks.
    block_size = int(np.clip(4000 * row_bytes, 1 << 21, 4 * MAX_LINE_BYTES))
    with source.open() as file:
        file.seek(offset)
        return arrow_csv.read_csv(
            file,
            arrow_csv.ReadOptions(column_names=keys, block_size=block_size, use_threads=thread_count() > 1),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                quote_char=layout.quote,
                escape_char=layout.escape or False,
                newlines_in_values=True,
                invalid_row_handler=judge,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict(zip(keys, types, strict=True)),
                null_values=MISSING_NUMBERS,
                decimal_point=layout.decimal_mark or ".",
            ),
        )


def _guess_types(sample: list[list[str]], layout: Layout, task: Task) -> list[pa.DataType]:
    verbatim = {folded(name) for name in (*task.text_columns, task.group) if name}
    plain = re.compile(rf" *[+-]?\d*[{layout.decimal_mark or '.'}]?\d+([eE][+-]?\d+)? *")

    def guess(position: int) -> pa.DataType:
        cells = {row[position] for row in sample}.difference(MISSING_NUMBERS)
        if folded(layout.names[position]) in verbatim or not cells or not all(map(plain.fullmatch, cells)):
            return _TEXT
        return _FLAG if cells <= {"0", "1"} else _NUMBER

    # Only text keeps the "?" that tells a row of missing cells from an empty row.
    return [_TEXT, *map(guess, range(1, len(layout.names)))]


def _records(lines: Iterable[str], layout: Layout) -> Iterator[Record]:
    """Yield the rows that are not blank, comments or the header again."""
    reader = csv.reader(
        map(decoded, lines),
        delimiter=layout.delimiter,
        quotechar=layout.quote,
        escapechar=layout.escape,
        skipinitialspace=True,
    )
    for row in reader:
        commented = bool(row and layout.names) and row[0].startswith(layout.comment)
        if layout.repeated_header and row[1:] == layout.repeated_header:
            continue
        # In CSV, which has no comments of its own, a full row that starts with # is a row.
        if not is_blank(row) and not (commented and (layout.comment == "%" or len(row) != len(layout.names))):
            yield reader.line_num, row


def _sample(lines: list[str], layout: Layout) -> list[Record]:
    records: list[Record] = []
    try:
        records.extend(_records(lines, layout))
    except csv.Error:  # One enormous cell: under the wrong delimiter, a whole line is one.
        return records
    return records


def _fit(lines: list[str], delimiter: str) -> tuple[float, int]:
    """Score a delimiter by the share of lines that it cuts into the same number of cells."""
    if not any(delimiter in line for line in lines):
        return 0, 0
    widths = [len(row) for _, row in _sample(lines, Layout([], 0, delimiter))]
    width, n_alike = max(Counter(widths).items(), key=lambda pair: (pair[0] > 1, pair[1], pair[0]), default=(1, 0))
    if width == 1 or n_alike <= len(widths) / 4:
        return 0, 0
    # Spaces and commas also occur inside cells, so they yield to a delimiter that fits as well.
    return n_alike / len(widths) / (2 if delimiter == " " else 1), 0 if delimiter in ", " else width


def _scan(source: Source, layout: Layout) -> Iterator[Record]:
    """Go through the whole file slowly, to find a line number for a message."""
    with source.open_lines() as text:
        lines = islice(text, layout.start_line, None)
        line = layout.start_line
        try:
            for end, row in _records(lines, layout):
                line = layout.start_line + end
                yield line, row
        except csv.Error:
            raise _open_quote(source, line + 1) from None


def _locator(source: Source, layout: Layout) -> Callable[[int], str]:
    def locate(row: int) -> str:
        found = (layout.start_line,) if row < 0 else next(islice(_scan(source, layout), row, None), None)
        return f"{source}, line {max(1, found[0]):,}" if found else f"{source}, row {row + 1:,}"

    return locate


def _check_rows(source: Source, layout: Layout) -> None:
    width = len(layout.names)
    for line, row in _scan(source, layout):
        # A quote that is never closed swallows whole rows, and may yet leave the right number of cells.
        if any(("\n" in cell or "\r" in cell) and cell.count(layout.delimiter) >= width - 1 for cell in row):
            raise _open_quote(source, line - len("".join(row).splitlines()) + 1)
        if len(row) != width:
            raise QmalError(
                f"{source}, line {line:,} has {len(row):,} cells, but the header has {width:,}. "
                "Correct or remove that line."
            )


def _open_quote(source: Source, line: int) -> QmalError:
    return QmalError(f"{source}, line {line:,}: a quote opens a cell and does not close it. Remove the quote.")

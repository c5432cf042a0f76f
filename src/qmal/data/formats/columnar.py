"""Parquet files and DataFrames, whose columns come with their types."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from qmal.data.formats.limits import MAX_BYTES, MAX_COLUMNS, MAX_ROWS, check_limit
from qmal.data.formats.source import Source
from qmal.data.sheets.cells import as_text, is_number_type, is_time_type
from qmal.data.sheets.sheet import Sheet, make_sheet
from qmal.errors import QmalError

if TYPE_CHECKING:
    import pandas as pd


def read_parquet(source: Source) -> Sheet:
    from pyarrow import parquet

    with source.open() as file, source.reporting_damage("Parquet", pa.ArrowException, OSError):
        stored = parquet.ParquetFile(file)
        n_rows, width = stored.metadata.num_rows, stored.metadata.num_columns
        check_limit(source, n_rows, MAX_ROWS, "rows")
        check_limit(source, width, MAX_COLUMNS, "columns")
        check_limit(source, 4 * n_rows * width, MAX_BYTES, "bytes unpacked")
        table = stored.read()
    described = (table.schema.pandas_metadata or {}).get("columns", ())
    dtypes = {column.get("field_name"): column.get("numpy_type") for column in described}
    arrays = map(_periods_as_dates, table.columns, map(dtypes.get, table.column_names))
    return _sheet(str(source), table.column_names, list(arrays))


def read_frame(frame: "pd.DataFrame") -> Sheet:
    """Read the columns, and not the index."""

    def convert(column: "pd.Series") -> pa.ChunkedArray:
        if column.dtype == "category" and column.cat.categories.dtype == "interval":  # The bins of `pd.cut`.
            column = column.cat.rename_categories(str)
        try:
            array = pa.array(column)
        except (pa.ArrowException, OverflowError):  # Cells of several types, such as numbers and "?".
            array = pa.array(column.astype(object).astype("str"))
        array = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
        return _periods_as_dates(array, column.dtype)

    return _sheet("the DataFrame", [str(name) for name in frame.columns], [convert(c) for _, c in frame.items()])


def _periods_as_dates(array: pa.ChunkedArray, pandas_dtype: object) -> pa.ChunkedArray:
    """Arrow holds pandas' periods as counts, which would pass for a feature."""
    if not str(pandas_dtype).startswith("period["):
        return array
    import pandas as pd

    counts = array.cast(pa.int64()).fill_null(np.iinfo(np.int64).min).to_numpy()  # pandas' count for none
    return pa.chunked_array([pd.arrays.PeriodArray(counts, dtype=pandas_dtype).to_timestamp()])


def _sheet(name: str, titles: Sequence[str], arrays: Sequence[pa.ChunkedArray]) -> Sheet:
    def plain(title: str, array: pa.ChunkedArray) -> pa.ChunkedArray:
        array = array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array
        if pa.types.is_float16(array.type):  # Few of Arrow's functions take it.
            return array.cast(pa.float32())
        if is_number_type(array.type) or is_time_type(array.type):
            return array
        if pa.types.is_nested(array.type):
            raise QmalError(f'{name}, column "{title}" holds lists or records. Give each value its own column.')
        return as_text(array)

    def locate(row: int) -> str:
        return f"{name}, row {row + 1:,}" if row >= 0 else name

    return make_sheet(name, titles, list(map(plain, titles, arrays)), locate)

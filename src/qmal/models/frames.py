"""Turns a DataFrame into numbers: each text column becomes one flag for each of its common categories."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmal.errors import QmalError

Categories = tuple[tuple[int, tuple[str, ...]], ...]
"""Each text column's position, with its categories. A missing cell is the category ""."""

MAX_CATEGORIES = 64


def find_categories(frame: Any) -> Categories:
    found = []
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "mMc":
            raise QmalError(f'column "{frame.columns[position]}" holds {dtype}, which is no feature. Drop it.')
        if dtype.kind not in "biuf" and _numbers(frame.iloc[:, position]) is None:
            words, counts = np.unique(_words(frame.iloc[:, position]), return_counts=True)
            found.append((position, tuple(words[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]].tolist())))
    return tuple(found)


def frame_to_numbers(frame: Any, categories: Categories) -> NDArray[Any]:
    """Return the number columns, then the flags. A category that training did not keep sets no flag."""
    dtypes = set(frame.dtypes.tolist())
    if not categories and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    text = dict(categories)
    numbers, flags = [], []
    for position, (name, column) in enumerate(frame.items()):
        if position in text:
            flags.append(_words(column)[:, None] == np.array(text[position], object))
        elif (values := _numbers(column)) is not None:
            numbers.append(values)
        else:
            raise QmalError(f'column "{name}" held numbers in training, but has other values here.')
    return np.column_stack(numbers + flags)


def _numbers(column: Any) -> NDArray[Any] | None:
    if column.dtype.kind in "mMc":
        return None
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    try:
        return column.to_numpy(object, na_value=np.nan).astype(np.float64)
    except (TypeError, ValueError):
        return None


def _words(column: Any) -> NDArray[np.object_]:
    positions, distinct = column.factorize()
    # A number in a text column reads "7" in one file and 7.0 in another, where the column has no word.
    words = [f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip() for cell in distinct]
    return np.array([*words, ""], object)[positions]

"""Evaluates piecewise linear functions of single columns, and writes the non-zero results as CSR."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmal.jit import kernel


class Curves(NamedTuple):
    """A `Transform`'s arrays. Row `c` of `starts` says where column c's knots, features and values begin."""

    columns: NDArray[np.int64]
    n_outputs: NDArray[np.int64]
    median: NDArray[np.float64]
    starts: NDArray[np.int64]
    knots: NDArray[np.float64]
    values: NDArray[np.float32]


@kernel
def dense_features(block: NDArray[np.float64], curves: Curves) -> tuple[NDArray, NDArray, NDArray]:
    """Return the data, indices and row starts of the features' CSR array."""
    columns, n_outputs, median, starts, knots, values = curves
    room = 0
    for row in range(len(block)):
        for c in range(len(columns)):
            room += n_outputs[c] * (block[row, columns[c]] != median[c])
    data, indices, indptr = np.empty(room, np.float32), np.empty(room, np.int32), np.zeros(len(block) + 1, np.int32)
    end = 0
    for row in range(len(block)):
        for c in range(len(columns)):
            if block[row, columns[c]] != median[c]:
                end = _emit(block[row, columns[c]], c, starts, knots, values, data, indices, end)
        indptr[row + 1] = end
    return data[:end], indices[:end], indptr


@kernel
def sparse_features(
    row_starts: NDArray[np.int64],
    cells: NDArray[np.int64],
    numbers: NDArray[np.float64],
    n_columns: int,
    curves: Curves,
) -> tuple[NDArray, NDArray, NDArray]:
    """As `dense_features`, visiting only stored cells and the columns in which a zero is not the median."""
    columns, n_outputs, median, starts, knots, values = curves
    position = np.full(n_columns, -1, np.int32)
    for c in range(len(columns)):
        position[columns[c]] = c
    always, n_rows, room = np.flatnonzero(median), len(row_starts) - 1, 0
    room += n_rows * n_outputs[always].sum()
    for cell in cells:
        room += n_outputs[position[cell]] if position[cell] >= 0 else 0
    data, indices, indptr = np.empty(room, np.float32), np.empty(room, np.int32), np.zeros(n_rows + 1, np.int32)
    end = 0
    for row in range(n_rows):
        stored, due = row_starts[row], 0
        while stored < row_starts[row + 1] or due < len(always):
            c = position[cells[stored]] if stored < row_starts[row + 1] else len(columns)
            if due < len(always) and always[due] < c:
                c, x = int(always[due]), 0.0
            else:
                x = numbers[stored]
                stored += 1
            due += due < len(always) and always[due] == c
            if c >= 0 and x != median[c]:
                end = _emit(x, c, starts, knots, values, data, indices, end)
        indptr[row + 1] = end
    return data[:end], indices[:end], indptr


@kernel
def pull_back(block: NDArray[np.float64], curves: Curves, d_features: NDArray[np.float64]) -> NDArray[np.float64]:
    """Turn a gradient by the features into one by the columns. At a knot the slope is the one to its right, if any."""
    columns, n_outputs, _, starts, knots, values = curves
    gradient = np.zeros(block.shape)
    for c in range(len(columns)):
        own, width = knots[starts[c, 0] : starts[c + 1, 0]], n_outputs[c]
        for row in range(len(block)):
            x = block[row, columns[c]]
            if own[0] <= x <= own[-1]:
                below = _segment(x, own, 0, len(own) - 1)
                first, rise = starts[c, 2] + below * width, 0.0
                for k in range(width):
                    rise += d_features[row, starts[c, 1] + k] * (values[first + width + k] - values[first + k])
                gradient[row, columns[c]] = rise / (own[below + 1] - own[below])
    return gradient


@kernel
def _segment(x: float, knots: NDArray[np.float64], below: int, length: int) -> int:
    """Return the last of the `length` knots from `below` on that is not above `x`, or else the first."""
    while length > 1:
        below += length // 2 * (knots[below + length // 2] <= x)
        length -= length // 2
    return below


@kernel
def _emit(
    x: float,
    c: int,
    starts: NDArray[np.int64],
    knots: NDArray[np.float64],
    values: NDArray[np.float32],
    data: NDArray[np.float32],
    indices: NDArray[np.int32],
    end: int,
) -> int:
    """Append the non-zero features of value `x` in column `c`, and return the new end."""
    below = _segment(x, knots, starts[c, 0], starts[c + 1, 0] - starts[c, 0] - 1)
    share = min(max((x - knots[below]) / (knots[below + 1] - knots[below]), 0.0), 1.0)
    width = starts[c + 1, 1] - starts[c, 1]
    first = starts[c, 2] + (below - starts[c, 0]) * width
    for k in range(width):
        data[end] = (1 - share) * values[first + k] + share * values[first + width + k]
        indices[end] = starts[c, 1] + k
        end += data[end] != 0
    return end

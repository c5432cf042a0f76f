"""Takes a table through a compiled stepper, a block of rows at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmal.jit import kernel
from qmal.simulate.engine import Floats
from qmal.simulate.lanes import LANES, TILE, transpose_tile
from qmal.simulate.processor import flush_denormals, restore_denormals


@kernel
def expectations_of_blocks(stepper: Any, X: Floats, weights: NDArray[np.float64], values: Floats) -> None:
    mode = flush_denormals()
    stepper.set_weights(weights)
    for first in range(0, len(X), LANES):
        to_lanes(X[first : first + LANES], stepper.inputs)
        stepper.forward()
        from_lanes(stepper.values, values[first : first + LANES])
    restore_denormals(mode)


@kernel
def gradients_of_blocks(
    stepper: Any, X: Floats, weights: NDArray[np.float64], cotangent: Floats, d_inputs: Floats
) -> NDArray[np.float64]:
    """Write `d_inputs`, and return the gradient by the weights."""
    d_weights = np.empty(len(weights))
    mode = flush_denormals()
    stepper.set_weights(weights)
    for first in range(0, len(X), LANES):
        to_lanes(X[first : first + LANES], stepper.inputs)
        to_lanes(cotangent[first : first + LANES], stepper.cotangent)
        stepper.forward()
        stepper.backward()
        from_lanes(stepper.d_inputs, d_inputs[first : first + LANES])
    stepper.weight_gradient(d_weights)
    restore_denormals(mode)
    return d_weights


@kernel
def to_lanes(rows: Floats, lanes: Floats) -> None:
    """Put row k in lane k, and zeros in the lanes that are left."""
    if len(rows) < LANES:
        clear(lanes.ravel())
    _transpose(rows, lanes, len(rows), len(lanes))


@kernel
def from_lanes(lanes: Floats, rows: Floats) -> None:
    _transpose(lanes, rows, len(lanes), len(rows))


@kernel
def clear(cells: Floats) -> None:
    """As `cells[:] = 0`, which takes Numba far longer to compile."""
    for cell in range(len(cells)):
        cells[cell] = 0


@kernel
def _transpose(source: Floats, target: Floats, n_rows: int, n_columns: int) -> None:
    """Transpose the first `n_rows` and `n_columns` of one C-contiguous array into another."""
    tiled_rows, tiled_columns = n_rows - n_rows % TILE, n_columns - n_columns % TILE
    for row in range(0, tiled_rows, TILE):
        for column in range(0, tiled_columns, TILE):
            transpose_tile(source, target, row, column)
    for row in range(n_rows):
        for column in range(np.uint64(tiled_columns if row < tiled_rows else 0), np.uint64(n_columns)):
            target[column, row] = source[row, column]

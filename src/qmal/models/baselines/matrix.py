"""Turns examples into the one matrix that a library's `fit` takes, within a memory limit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qmal.data.tables import dense
from qmal.models.classifier import Job
from qmal.models.examples import Examples
from qmal.models.part import Block

MAX_BYTES = 2**31
_SPARSE_BELOW = 0.2
_SAMPLE_ROWS = 256


def training_matrix(
    job: Job, learner: str, convert: Callable[[Block], Block] = lambda block: block
) -> tuple[Examples, Any]:
    """Return the training rows that fit in `MAX_BYTES`, and `convert` of them: float32, and CSR if mostly zero."""
    sample = convert(job.training.rows.sample(_SAMPLE_ROWS).block())
    width, per_row = sample.shape[1], (sample != 0).sum() / sample.shape[0]
    is_sparse = per_row < _SPARSE_BELOW * width
    examples = job.at_most(int(MAX_BYTES / (16 * per_row + 8 if is_sparse else 4 * width)), learner)
    if is_sparse:
        matrix = sparse.vstack(
            list(examples.rows.map(lambda block: sparse.csr_array(convert(block), dtype=np.float32)))
        )
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)  # Scikit-learn's trees need 32 bits.
        return examples, matrix
    matrix, start = np.empty((len(examples), width), np.float32), 0
    for block in examples.rows.map(lambda block: dense(convert(block))):
        matrix[start : start + len(block)] = block
        start += len(block)
    return examples, matrix


def distinct_rows(examples: Examples) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the first of each set of equal rows of one class, and the set's summed weight."""
    keys = examples.hashes + examples.codes.astype(np.uint64)
    _, first, sets = np.unique(keys, return_index=True, return_inverse=True)
    return first, np.bincount(sets) * examples.row_weights[first]


def library_seed(job: Job) -> int:
    return int(job.random.integers(2**31))

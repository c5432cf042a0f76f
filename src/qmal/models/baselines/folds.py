"""Resampling inside the training rows: folds and bags."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Fold = tuple[NDArray[np.intp], NDArray[np.intp]]
"""The rows to fit on, and the rows held out."""


def make_folds(hashes: NDArray[np.uint64], codes: NDArray[np.int64], n_folds: int) -> Iterator[Fold]:
    """Deal each class's distinct rows to the folds in turn, so that equal rows share a fold.

    A class with fewer distinct rows than folds is in fewer folds. With one distinct row in all there is no fold.
    """
    _, first, units, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    turn = np.empty(len(first), np.intp)
    turn[np.lexsort((-sizes, codes[first]))] = np.arange(len(first))
    fold = turn[units] % n_folds
    for k in range(min(n_folds, len(first)) if len(first) > 1 else 0):
        yield np.flatnonzero(fold != k), np.flatnonzero(fold == k)


def draw_bags(codes: NDArray[np.int64], n_bags: int, random: np.random.Generator) -> NDArray[np.int64]:
    """Return how often each bag draws each row, shape (n_bags, n_rows). A single bag is all the rows.

    Each class is drawn with replacement from its own rows, so no bag can miss a class.
    """
    counts = np.ones((n_bags, len(codes)), np.int64)
    for code in np.unique(codes) if n_bags > 1 else ():
        rows = np.flatnonzero(codes == code)
        counts[:, rows] = random.multinomial(len(rows), np.full(len(rows), 1 / len(rows)), n_bags)
    return counts

"""The passes over every byte of a file, made in blocks that stay in the cache.

These use NumPy and not compiled kernels: loading Numba costs each worker a second, which is more than it saves
on a thousand files.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]

_BLOCK = 2**18


def byte_counts(data: Bytes) -> NDArray[np.intp]:
    counts = np.zeros(256, np.intp)
    whole = len(data) - len(data) % _BLOCK
    for block in data[:whole].reshape(-1, _BLOCK):
        pairs = np.bincount(block.view(np.uint16), minlength=2**16).reshape(256, 256)  # Half the steps.
        counts += pairs.sum(axis=0) + pairs.sum(axis=1)
    return counts + np.bincount(data[whole:], minlength=256)


def entropy(counts: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return Shannon's entropy, in bits, of the counts along the last axis; 0 where there are none."""
    total = np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return (counts / total * np.log2(total / np.maximum(counts, 1))).sum(axis=-1)


def entropies(data: Bytes, spans: Sequence[tuple[int, int]]) -> NDArray[np.float64]:
    """Return the entropy of each `data[start:end]`, reading no byte twice however the spans overlap."""
    cuts = sorted({cut for span in spans for cut in span})
    before = {cuts[0]: np.zeros(256, np.intp)}
    for start, end in pairwise(cuts):
        before[end] = before[start] + byte_counts(data[start:end])
    return entropy(np.array([before[end] - before[start] for start, end in spans]))


def _slide(combine: np.ufunc, flags: Flags, count: int, step: int) -> Flags:
    """Combine `count` flags that lie `step` apart, from each place on, by doubling the reach."""
    reach = 1
    while reach < count:
        more = min(reach, count - reach)
        flags = combine(flags[: -more * step], flags[more * step :])
        reach += more
    return flags


def runs(data: Bytes, belongs: Callable[[Bytes], Flags], shortest: int, width: int = 1) -> Bytes:
    """Return the runs of at least `shortest` characters, each followed by a zero.

    A character is a byte that `belongs`, and for `width` 2 the zero byte after it, as in UTF-16LE.
    """
    margin = shortest * width
    pieces = []
    for start in range(0, len(data) + 1, _BLOCK):
        size = min(_BLOCK, len(data) + 1 - start)
        inside = data[max(start - margin, 0) : start + size + margin]
        # Beyond the ends stands a byte that is neither half of a character.
        window = np.full(size + 2 * margin + 1, 0xFF, np.uint8)
        window[max(margin - start, 0) :][: len(inside)] = inside
        characters = belongs(window[:-1])
        if width == 2:
            characters &= window[1:] == 0
        openings = _slide(np.logical_and, characters, shortest, width)
        kept = _slide(np.logical_or, openings, shortest + 1, width)
        pieces.append((window[:-1] * characters.view(np.uint8))[margin : margin + size][kept[:size]])
    return np.concatenate(pieces)

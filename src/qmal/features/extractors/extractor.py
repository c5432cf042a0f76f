"""What an extractor is: a function from an image to numbers, with a name for each number."""

from collections.abc import Callable, Iterable
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qmal.features.image import Image

Compute = Callable[[Image], ArrayLike]


class Extractor(NamedTuple):
    columns: tuple[str, ...]
    compute: Compute


def columns(*names: str) -> Callable[[Compute], Extractor]:
    """Turn a function into an extractor, naming the values that it returns, in order."""
    return lambda compute: Extractor(names, compute)


def buckets(stem: str, count: int) -> list[str]:
    return [f"{stem}_{bucket:03}" for bucket in range(count)]


def hashed_counts(words: Iterable[bytes], count: int) -> NDArray[np.intp]:
    """Count words in buckets. CRC-32, unlike `hash`, is the same in every process."""
    return np.bincount(np.fromiter(map(crc32, words), np.int64) % count, minlength=count)

"""Spreads work over the cores.

Kernels release the GIL and run under a plain thread pool, because Numba's own parallel mode aborts after a
fork and under concurrent callers. Callers cut their work into pieces whose bounds do not depend on the number
of threads, and get the results in order, so that sums come out the same on any machine.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import TypeVar

from qmal.errors import UsageError

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_inside_pool = ContextVar("inside_pool", default=False)


def thread_count() -> int:
    """Return `QMAL_THREADS`, else the cores that this process may use; 1 inside a worker thread."""
    if _inside_pool.get():
        return 1
    asked = os.environ.get("QMAL_THREADS")
    if not asked:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not asked.isdecimal() or int(asked) < 1:
        raise UsageError(f"QMAL_THREADS must be a whole number from 1 up, got {asked!r}.")
    return int(asked)


def map_threads(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> Iterator[Result]:
    """Yield `work(piece)` for each piece, in order, holding only a few results at a time."""
    n_threads = min(thread_count(), len(pieces))
    if n_threads <= 1:
        yield from map(work, pieces)
        return

    def run(piece: Piece) -> Result:
        _inside_pool.set(True)
        return work(piece)

    pool = ThreadPoolExecutor(n_threads)
    pending: deque[Future[Result]] = deque()
    try:
        for piece in pieces:
            pending.append(pool.submit(copy_context().run, run, piece))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def spans(total: int, size: int) -> list[slice]:
    """Cut `range(total)` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]

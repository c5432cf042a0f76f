"""The one decorator behind every compiled kernel."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent


@cache
def _kernel_sources_digest(subpackage: str) -> str:
    """Hash the files that a subpackage's kernels can inline: its own, and for models the simulator's too."""
    folders = [subpackage, "simulate"] if subpackage == "models" else [subpackage]
    sources = (path.read_bytes() for folder in folders for path in sorted((_PACKAGE / folder).rglob("*.py")))
    compiled = (source for source in sources if b"qmal.jit" in source or b"numba" in source)
    return hashlib.sha256(b"".join(compiled)).hexdigest()


class _SourceAwareCache(FunctionCache):
    """Numba notices edits to a kernel's own file only, and would keep stale copies of what it calls."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        subpackage = self._py_func.__module__.split(".")[1]
        return (*super()._index_key(sig, codegen), _kernel_sources_digest(subpackage))


def kernel(function: Function) -> Function:
    """Compile on first use, without the GIL, and keep the machine code on disk."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath={"contract"})
    with suppress(RuntimeError):  # No folder is writable, so every process compiles for itself.
        compiled._cache = _SourceAwareCache(function)
    return cast(Function, compiled)

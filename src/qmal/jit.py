"""The decorators behind every compiled kernel."""

import hashlib
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

from qmal import progress

Function = TypeVar("Function", bound=Callable[..., Any])

ARITHMETIC: Mapping[str, Any] = MappingProxyType({"error_model": "numpy", "fastmath": {"contract"}})
"""Division by zero raises nothing, and a product and a sum may fuse. Nothing else departs from IEEE 754."""

_PACKAGE = Path(__file__).parent


@cache
def _kernel_sources_digest(subpackage: str) -> str:
    """Hash the files that a subpackage's kernels can inline: its own, and for models the simulator's too."""
    folders = [subpackage, "simulate"] if subpackage == "models" else [subpackage]
    sources = (path.read_bytes() for folder in folders for path in sorted((_PACKAGE / folder).rglob("*.py")))
    compiled = (source for source in sources if b"qmal.jit" in source or b"numba" in source)
    return hashlib.sha256(b"".join([*compiled, Path(__file__).read_bytes()])).hexdigest()


class _SourceAwareCache(FunctionCache):
    """Numba notices edits to a kernel's own file only, and would keep stale copies of what it calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _IndexForEachKey(self.cache_path, function.__qualname__)

    def _index_key(self, sig: Any, codegen: Any) -> str:
        module = self._py_func.__module__
        tools = sys.implementation.cache_tag, numba.__version__, codegen.magic_tuple()
        identity = module, str(sig), tools, _kernel_sources_digest(module.split(".")[1])
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:24]


class _IndexForEachKey(NamedTuple):
    """With one index a kernel, two processes that compile two signatures at once can get each other's code."""

    folder: str
    name: str

    def load(self, key: str) -> Any:
        return IndexDataCacheFile(self.folder, f"{self.name}-{key}", None).load(key)

    def save(self, key: str, code: Any) -> None:
        with suppress(OSError):  # A full disk only costs time.
            IndexDataCacheFile(self.folder, f"{self.name}-{key}", None).save(key, code)


def kernel(function: Function) -> Function:
    """Compile on first use, without the GIL, and keep the machine code on disk."""
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **ARITHMETIC)
    compiled._compiler.compile = progress.task("Compiling, for the first run only")(compiled._compiler.compile)
    with suppress(RuntimeError):  # No folder is writable, so every process compiles for itself.
        compiled._cache = _SourceAwareCache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Paste a helper into each kernel that calls it, so that it sees constants and counts no references."""
    return cast(Function, numba.njit(function, inline="always"))

"""Keeps plans and machine code on disk, so that a later command need not make them again.

A folder that is damaged or cannot be written only costs time.
"""

import hashlib
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmal.errors import QmalError
from qmal.files import atomic_write, cache_folder

_MAX_BYTES = 500_000_000
_PACKAGE = Path(__file__).parents[1]


def entry(identity: bytes) -> Path:
    """Return the file for what this version of the simulator makes from `identity`."""
    return cache_folder() / "plans" / f"{hashlib.sha256(_source_digest() + identity).hexdigest()}.npz"


def read(path: Path) -> dict[str, NDArray[Any]] | None:
    with suppress(OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile), path.open("rb") as file:
        # What is read gets run, so it must not come from another user of a shared folder.
        if os.name != "posix" or os.fstat(file.fileno()).st_uid == os.geteuid():
            return dict(np.load(file))
    return None


def write(path: Path, arrays: Mapping[str, Any]) -> None:
    with suppress(OSError, QmalError):
        path.parent.mkdir(parents=True, exist_ok=True)
        _make_room(path.parent)
        with atomic_write(path) as file:
            np.savez(file, **arrays)


@cache
def _source_digest() -> bytes:
    folders = "circuits", "simulate/contraction", "simulate/tape"
    sources = (path.read_bytes() for folder in folders for path in sorted((_PACKAGE / folder).glob("*.py")))
    return hashlib.sha256(b"".join(sources)).digest()


def _make_room(folder: Path) -> None:
    used = 0
    for path in sorted(folder.glob("*.npz"), key=lambda path: -path.stat().st_mtime):
        used += path.stat().st_size
        if used > _MAX_BYTES:
            path.unlink()

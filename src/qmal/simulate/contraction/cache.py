"""Keeps the plans of larger circuits on disk, so that a command need not plan them again."""

import hashlib
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from qmal.circuits.circuit import Circuit
from qmal.circuits.noise import Noise
from qmal.errors import QmalError
from qmal.files import atomic_write, cache_folder
from qmal.simulate.contraction.plan import MAX_PRODUCTS, plan_contraction
from qmal.simulate.tape.record import Leaves, Tape

_FEWEST_GATES = 100
_MAX_BYTES = 500_000_000
_PACKAGE = Path(__file__).parents[2]


def cached_plan(circuit: Circuit, noise: Noise, budget: int = MAX_PRODUCTS) -> Tape:
    """Return `plan_contraction(...)`. A cache that is damaged or cannot be written only costs time."""
    if len(circuit.operations) < _FEWEST_GATES:
        return plan_contraction(circuit, noise, budget)
    identity = repr((_planner_digest(), circuit.n_qubits, circuit.operations, circuit.measured, noise, budget))
    path = cache_folder() / "plans" / f"{hashlib.sha256(identity.encode()).hexdigest()}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile), path.open("rb") as stored:
        arrays = np.load(stored)
        return Tape(Leaves(*arrays["leaves"].tolist()), *(arrays[name] for name in Tape._fields[1:]))
    tape = plan_contraction(circuit, noise, budget)
    with suppress(OSError, QmalError):
        path.parent.mkdir(parents=True, exist_ok=True)
        _make_room(path.parent)
        with atomic_write(path) as file:
            np.savez(file, **tape._asdict())
    return tape


@cache
def _planner_digest() -> str:
    folders = "circuits", "simulate/contraction", "simulate/tape"
    sources = (path.read_bytes() for folder in folders for path in sorted((_PACKAGE / folder).glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def _make_room(folder: Path) -> None:
    used = 0
    for path in sorted(folder.glob("*.npz"), key=lambda path: -path.stat().st_mtime):
        used += path.stat().st_size
        if used > _MAX_BYTES:
            path.unlink()

"""Quantum machine learning on malware features."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qmal import circuits
    from qmal.circuits import Circuit, Input, Noise, Weight
    from qmal.errors import QmalError
    from qmal.features.extraction import extract
    from qmal.simulate.simulator import Simulator

# Imported on first use, so that `qmal --help` does not wait for NumPy, Numba and scikit-learn.
_HOMES = {
    "Circuit": "qmal.circuits",
    "Input": "qmal.circuits",
    "Noise": "qmal.circuits",
    "QmalError": "qmal.errors",
    "Simulator": "qmal.simulate.simulator",
    "Weight": "qmal.circuits",
    "extract": "qmal.features.extraction",
}

__all__ = [
    "Circuit",
    "Input",
    "Noise",
    "QmalError",
    "Simulator",
    "Weight",
    "circuits",
    "extract",
]


def __getattr__(name: str) -> Any:
    if name == "circuits":
        return import_module("qmal.circuits")
    if name not in _HOMES:
        raise AttributeError(f"module 'qmal' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)

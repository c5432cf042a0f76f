"""Quantum machine learning on malware features."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qmal import circuits
    from qmal.circuits import Circuit, Input, Noise, Weight
    from qmal.errors import QmalError
    from qmal.features.extraction import extract
    from qmal.models.circuit_classifier import CircuitClassifier
    from qmal.models.file import load, save
    from qmal.models.presets import make_model
    from qmal.simulate.fidelity import fidelity_kernel
    from qmal.simulate.simulator import Simulator

# Imported on first use, so that `qmal --help` does not wait for NumPy, Numba and scikit-learn.
_HOMES = {
    "Circuit": "qmal.circuits",
    "CircuitClassifier": "qmal.models.circuit_classifier",
    "Input": "qmal.circuits",
    "Noise": "qmal.circuits",
    "QmalError": "qmal.errors",
    "Simulator": "qmal.simulate.simulator",
    "Weight": "qmal.circuits",
    "extract": "qmal.features.extraction",
    "fidelity_kernel": "qmal.simulate.fidelity",
    "load": "qmal.models.file",
    "make_model": "qmal.models.presets",
    "save": "qmal.models.file",
}

__all__ = [
    "Circuit",
    "CircuitClassifier",
    "Input",
    "Noise",
    "QmalError",
    "Simulator",
    "Weight",
    "circuits",
    "extract",
    "fidelity_kernel",
    "load",
    "make_model",
    "save",
]


def __getattr__(name: str) -> Any:
    if name == "circuits":
        return import_module("qmal.circuits")
    if name not in _HOMES:
        raise AttributeError(f"module 'qmal' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)

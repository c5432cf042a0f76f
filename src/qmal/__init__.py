"""Quantum machine learning on malware features."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qmal import circuits
    from qmal import torch as torch
    from qmal.circuits import Circuit, Input, Noise, Weight
    from qmal.data import Dataset, read_data
    from qmal.errors import QmalError
    from qmal.evaluate.comparison import compare
    from qmal.evaluate.reproduction.papers import reproduce
    from qmal.evaluate.robustness.study import robustness
    from qmal.evaluate.study import study
    from qmal.features.extraction import extract
    from qmal.interop.openqasm import read_qasm
    from qmal.interop.pennylane import from_pennylane
    from qmal.interop.qiskit import from_qiskit
    from qmal.models.circuit_classifier import CircuitClassifier
    from qmal.models.ensemble.qknn import QKNNClassifier
    from qmal.models.ensemble.qsvm import QSVMClassifier
    from qmal.models.ensemble.stack import EnsembleClassifier
    from qmal.models.ensemble.vqc import VQCClassifier
    from qmal.models.export import export_model, predict_proba_qiskit
    from qmal.models.file import load, save
    from qmal.models.presets import make_model
    from qmal.report.output import write_report
    from qmal.report.scanning import scan
    from qmal.simulate.fidelity import fidelity_kernel
    from qmal.simulate.simulator import Simulator

# Imported on first use, so that `qmal --help` does not wait for NumPy, Numba and scikit-learn.
_HOMES = {
    "Circuit": "qmal.circuits",
    "CircuitClassifier": "qmal.models.circuit_classifier",
    "Dataset": "qmal.data",
    "EnsembleClassifier": "qmal.models.ensemble.stack",
    "Input": "qmal.circuits",
    "Noise": "qmal.circuits",
    "QKNNClassifier": "qmal.models.ensemble.qknn",
    "QSVMClassifier": "qmal.models.ensemble.qsvm",
    "QmalError": "qmal.errors",
    "Simulator": "qmal.simulate.simulator",
    "VQCClassifier": "qmal.models.ensemble.vqc",
    "Weight": "qmal.circuits",
    "compare": "qmal.evaluate.comparison",
    "export_model": "qmal.models.export",
    "extract": "qmal.features.extraction",
    "fidelity_kernel": "qmal.simulate.fidelity",
    "from_pennylane": "qmal.interop.pennylane",
    "from_qiskit": "qmal.interop.qiskit",
    "load": "qmal.models.file",
    "make_model": "qmal.models.presets",
    "predict_proba_qiskit": "qmal.models.export",
    "read_data": "qmal.data",
    "read_qasm": "qmal.interop.openqasm",
    "reproduce": "qmal.evaluate.reproduction.papers",
    "robustness": "qmal.evaluate.robustness.study",
    "save": "qmal.models.file",
    "scan": "qmal.report.scanning",
    "study": "qmal.evaluate.study",
    "write_report": "qmal.report.output",
}

__all__ = [
    "Circuit",
    "CircuitClassifier",
    "Dataset",
    "EnsembleClassifier",
    "Input",
    "Noise",
    "QKNNClassifier",
    "QSVMClassifier",
    "QmalError",
    "Simulator",
    "VQCClassifier",
    "Weight",
    "circuits",
    "compare",
    "export_model",
    "extract",
    "fidelity_kernel",
    "from_pennylane",
    "from_qiskit",
    "load",
    "make_model",
    "predict_proba_qiskit",
    "read_data",
    "read_qasm",
    "reproduce",
    "robustness",
    "save",
    "scan",
    "study",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name in ("circuits", "torch"):  # `torch` is optional, so `__all__` leaves it out.
        return import_module(f"qmal.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'qmal' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)

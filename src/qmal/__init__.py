"""Quantum machine learning on malware features."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qmal.errors import QmalError

# Imported on first use, so that `qmal --help` does not wait for NumPy, Numba and scikit-learn.
_HOMES = {
    "QmalError": "qmal.errors",
}

__all__ = [
    "QmalError",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qmal' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)

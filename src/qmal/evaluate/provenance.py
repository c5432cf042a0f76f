"""What a result depends on: the code, the settings and the data."""

import hashlib
import json
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qmal.data.hashes import row_hashes

if TYPE_CHECKING:
    from qmal.data.dataset import Dataset

_PACKAGES = "qmal", "numpy", "scipy", "numba", "scikit-learn", "lightgbm", "optuna"
_COMPUTING_FOLDERS = "circuits", "data", "evaluate", "models", "simulate"


def digest(*parts: Any) -> str:
    """Hash bytes, numeric arrays and JSON values to 128 bits."""
    total = hashlib.sha256()
    for part in parts:
        raw = part.tobytes() if isinstance(part, np.ndarray) else part
        total.update(hashlib.sha256(raw if isinstance(raw, bytes) else json.dumps(raw, default=repr).encode()).digest())
    return total.hexdigest()[:32]


def data_digest(data: "Dataset") -> str:
    """Hash all that a fit or a score reads: the rows in order, their labels, dates and groups."""
    time = None if data.time is None else data.time.astype("datetime64[s]")
    groups = None if data.groups is None else data.groups.tolist()
    roles = data.feature_names, data.task.text_columns, data.benign, data.positive
    return digest(row_hashes(data.X), data.X.shape, data.y.tolist(), time, groups, roles)


def _source_digest() -> str:
    paths = (Path(__file__).parents[1].joinpath(name).rglob("*.py") for name in _COMPUTING_FOLDERS)
    return digest(*(path.read_text("utf-8") for own in paths for path in sorted(own)))[:12]


# A version number stands still while a checkout is edited. Hashed on import, this is of the code that is running.
_SOURCE = _source_digest()


def versions() -> dict[str, str]:
    return dict(_versions())


@cache
def _versions() -> tuple[tuple[str, str], ...]:
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return *((name, version(name)) for name in _PACKAGES), ("python", python), ("qmal source", _SOURCE)


def settings_of(model: Any) -> dict[str, Any]:
    """Return an estimator's class and settings, but for its seed, as JSON values."""
    from sklearn.base import BaseEstimator

    from qmal.models.document import setting_to_json

    settings = {
        key: settings_of(value) if isinstance(value, BaseEstimator) else setting_to_json(value)
        for key, value in model.get_params(deep=False).items()
    }
    settings.pop("random_state", None)
    plain = json.dumps({"estimator": type(model).__name__, **settings}, default=repr)
    return dict(json.loads(plain, parse_constant=str))

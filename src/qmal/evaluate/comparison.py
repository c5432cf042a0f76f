"""Trains several models on one split, with several seeds each, beside the baselines."""

import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from qmal import checks, progress
from qmal.data import Dataset, Split, read_data, row_hashes, split_data
from qmal.errors import UsageError
from qmal.evaluate.result import ModelResult, Result, Run
from qmal.evaluate.scoring import predictions_of, score_run
from qmal.files import StrPath
from qmal.models.circuit_classifier import CircuitClassifier
from qmal.models.classifier import Classifier
from qmal.models.presets import DEFAULT_MODELS, make_model
from qmal.threads import map_threads

BASELINES = ("majority", "logistic")

Models = str | Iterable[str] | Mapping[str, Any]


def compare(
    data: Dataset | Split | StrPath, models: Models = DEFAULT_MODELS, *, seeds: int = 3, seed: int = 0
) -> Result:
    """Train each model `seeds` times, from `seed` up, and score it on the test part of `data`.

    `models` is a list of names, or maps your own names to names or to any scikit-learn classifiers. The
    baselines `majority` and `logistic` are added.
    """
    estimators = choose_models(models)
    seed_list = range(checks.whole_number("seed", seed), seed + checks.whole_number("seeds", seeds, 1, 1000))
    split = _as_split(data)
    seen = np.isin(row_hashes(split.test.X), row_hashes(split.train.X))
    jobs = [(name, s) for name, model in estimators.items() for s in (seed_list if _is_random(model) else [seed])]
    if any(isinstance(model, CircuitClassifier) for model in estimators.values()):
        _load_kernels()

    def run(job: tuple[str, int]) -> tuple[Run, tuple[str, ...]]:
        model = clone(estimators[job[0]])
        model.set_params(**dict.fromkeys(_seed_settings(model), job[1]))
        start = time.perf_counter()
        if isinstance(model, Classifier):
            model.fit_data(split.train)
        else:
            model.fit(split.train.X, split.train.y)
        seconds = time.perf_counter() - start
        scored = score_run(predictions_of(model, split.test), split.test, seen, job[1], seconds)
        advance(1)
        return scored, model.notes_ if isinstance(model, Classifier) else ()

    with progress.task("Runs", len(jobs)) as advance:
        done = list(zip(jobs, map_threads(run, jobs), strict=True))
    results = []
    for name in estimators:
        runs, notes = zip(*(outcome for job, outcome in done if job[0] == name), strict=True)
        results.append(ModelResult(name=name, runs=runs, notes=notes[0]))
    return Result(
        data=split.train.name,
        synthetic=split.train.synthetic,
        split=split.description,
        n_training_rows=len(split.train),
        n_test_rows=len(split.test),
        n_seen_rows=int(seen.sum()),
        classes=np.unique(split.train.y).tolist(),
        benign=split.test.benign,
        models=tuple(results),
        notes=split.notes,
    )


def choose_models(models: Models) -> dict[str, Any]:
    """Return the estimators to run by their names, baselines included."""
    if isinstance(models, str):
        models = [name.strip() for name in models.split(",") if name.strip()]
    if not isinstance(models, Mapping):
        models = {name if isinstance(name, str) else repr(name): name for name in models}
    if not models:
        raise UsageError("there are no models to compare. Name at least one.")
    named = {**models, **{name: name for name in BASELINES if name not in models}}
    estimators = {str(name): make_model(model) if isinstance(model, str) else model for name, model in named.items()}
    for name, model in estimators.items():
        if not (hasattr(model, "__sklearn_tags__") and is_classifier(model)):
            raise UsageError(f"the model {name!r} must be a name or a scikit-learn classifier, got {model!r}.")
    return estimators


def _as_split(data: Dataset | Split | StrPath) -> Split:
    if isinstance(data, str | os.PathLike):
        data = read_data(data)
    if not isinstance(data, Dataset | Split):
        raise UsageError(
            f"data must be a path, a data set's name or the result of read_data, got a {type(data).__name__}."
        )
    return data if isinstance(data, Split) else split_data(data)


def _seed_settings(model: Any) -> list[str]:
    return [key for key in model.get_params() if key.split("__")[-1] == "random_state"]


def _is_random(model: Any) -> bool:
    return model.uses_seed if isinstance(model, Classifier) else bool(_seed_settings(model))


def _load_kernels() -> None:
    """Compile, or load, now: otherwise the first run's time to fit would include it."""
    with progress.task("Preparing the kernels"):
        CircuitClassifier(n_qubits=2, epochs=1, method="contraction", random_state=0).fit([[0], [1]], [0, 1]).predict(
            [[0]]
        )

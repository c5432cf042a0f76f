"""Scores a fitted model on labelled rows, keeping those that it was trained on apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmal.data.dataset import Dataset
from qmal.evaluate.metrics import Predictions, measure
from qmal.evaluate.result import ModelResult, Result, Run
from qmal.models.classifier import Classifier
from qmal.models.presets import nearest_preset


def evaluate(model: Classifier, data: Dataset, *, fpr: float | None = None) -> Result:
    """Score `model` on `data`, which must be in its columns and classes."""
    threshold = None if fpr is None else model.threshold(fpr)
    seen = model.seen(data.X)
    seed = model.random_state if isinstance(model.random_state, int) else None
    run = score_run(predictions_of(model, data, threshold), data, seen, seed, None)
    return Result(
        data=data.name,
        synthetic=data.synthetic or model.synthetic_,
        split=None,
        n_training_rows=model.n_rows_,
        n_test_rows=len(data),
        n_seen_rows=int(seen.sum()),
        classes=model.classes_.tolist(),
        benign=data.benign,
        fpr_target=fpr,
        threshold=threshold,
        models=(ModelResult(name=nearest_preset(model)[0], runs=(run,), notes=model.notes_),),
        notes=data.notes,
    )


def predictions_of(model: Any, data: Dataset, threshold: float | None = None) -> Predictions:
    """Return the predictions of any fitted scikit-learn classifier, with its scores if it has any."""
    if isinstance(model, Classifier):
        probabilities = model.predict_proba(data.X)
        return Predictions(model.decide(probabilities, threshold), model.classes_, probabilities)
    scores = None
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(data.X)
    elif hasattr(model, "decision_function"):
        scores = model.decision_function(data.X)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return Predictions(np.asarray(model.predict(data.X)), model.classes_, scores)


def score_run(
    predictions: Predictions, data: Dataset, seen: NDArray[np.bool_], seed: int | None, fit_seconds: float | None
) -> Run:
    unseen = None if seen.all() else measure(data.y[~seen], predictions.take(~seen), data.benign)
    return Run(seed=seed, fit_seconds=fit_seconds, metrics=measure(data.y, predictions, data.benign), unseen=unseen)

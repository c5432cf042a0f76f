"""The seven metrics of a set of predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmal.data.task import Label
from qmal.evaluate.result import Metrics


@dataclass(frozen=True)
class Predictions:
    labels: NDArray[Any]
    classes: NDArray[Any]
    scores: NDArray[np.float64] | None
    """One column for each of `classes`; higher means likelier."""

    def take(self, rows: NDArray[np.bool_]) -> "Predictions":
        return Predictions(self.labels[rows], self.classes, None if self.scores is None else self.scores[rows])


def measure(truth: NDArray[Any], predictions: Predictions, benign: Label | None) -> Metrics:
    """Averages are scikit-learn's macro averages, with 0 where a class was never predicted or never occurs."""
    labels, codes = np.unique(np.concatenate([truth, predictions.labels]), return_inverse=True)
    actual, called = codes.reshape(2, -1)
    hits, n_actual, n_called = (
        np.bincount(c, minlength=len(labels)) for c in (actual[actual == called], actual, called)
    )
    is_benign, called_benign = (np.array([label == benign for label in labels.tolist()])[c] for c in (actual, called))
    return Metrics(
        accuracy=hits.sum() / len(truth),
        precision=np.mean(hits / np.maximum(n_called, 1)),
        recall=np.mean(hits / np.maximum(n_actual, 1)),
        f1=np.mean(2 * hits / (n_actual + n_called)),
        fpr=_mean(~called_benign[is_benign]),
        fnr=None if benign is None else _mean(called_benign[~is_benign]),
        roc_auc=_macro_auc(truth, predictions),
    )


def _macro_auc(truth: NDArray[Any], predictions: Predictions) -> float | None:
    """Average each class's area against the rest, over the classes that the rows hold."""
    if predictions.scores is None:
        return None
    areas = []
    for label, scores in zip(predictions.classes, predictions.scores.T, strict=True):
        own = truth == label
        if own.any() and not own.all():
            others, mine = np.sort(scores[~own]), np.sort(scores[own])
            beaten = np.searchsorted(others, mine, "left") + np.searchsorted(others, mine, "right")
            areas.append(beaten.mean() / (2 * len(others)))
    return _mean(np.array(areas))


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if len(values) else None

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from qmal.evaluate.metrics import Predictions, measure


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 10_000), st.integers(2, 5), st.integers(1, 40))
def test_metrics_are_scikit_learns(seed, n_classes, n_rows):
    random = np.random.default_rng(seed)
    classes = np.array(list("abcde"))[:n_classes]
    truth, scores = random.choice([*classes, "new"], n_rows), random.integers(4, size=(n_rows, n_classes)) / 3
    called = classes[scores.argmax(axis=1)]
    found = measure(truth, Predictions(called, classes, scores), "a")
    averages = metrics.precision_recall_fscore_support(truth, called, average="macro", zero_division=0)[:3]
    assert (found.precision, found.recall, found.f1) == pytest.approx(averages)
    assert found.accuracy == pytest.approx(metrics.accuracy_score(truth, called))
    areas = [
        metrics.roc_auc_score(truth == c, s)
        for c, s in zip(classes, scores.T, strict=True)
        if 0 < sum(truth == c) < n_rows
    ]
    assert found.roc_auc == (pytest.approx(np.mean(areas)) if areas else None)


def test_false_alarms_are_counted_on_benign_rows():
    truth, called = np.array([1, 1, 1, 1, 0, 2]), np.array([1, 1, 1, 2, 1, 0])
    predictions = Predictions(called, np.arange(3), None)
    found = measure(truth, predictions, benign=1)
    assert (found.fpr, found.fnr, found.roc_auc) == (0.25, 0.5, None)
    found = measure(truth, predictions, benign=None)
    assert (found.fpr, found.fnr) == (None, None)

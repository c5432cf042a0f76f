import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from qmal.evaluate.metrics import Predictions, measure, roc_curve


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


@given(st.integers(0, 10_000), st.sampled_from([999, 1000, 10_000]))
def test_detection_metrics_are_scikit_learns(seed, n_benign):
    random = np.random.default_rng(seed)
    truth = np.repeat([0, 1], [n_benign, 300])
    score = np.clip(random.normal(0.3 + 0.3 * truth, 0.15), 0, 1).round(2)
    called = (score > 0.5).astype(int)
    predictions = Predictions(called, np.arange(2), np.column_stack([1 - score, score]))
    found, (fpr, tpr, _) = measure(truth, predictions, 0), metrics.roc_curve(truth, score, drop_intermediate=False)
    assert found.pr_auc == pytest.approx(metrics.average_precision_score(truth, score))
    assert found.detection_at_1_percent == (pytest.approx(tpr[fpr <= 0.01].max()) if n_benign >= 1000 else None)
    assert found.detection_at_1_permille == (pytest.approx(tpr[fpr <= 0.001].max()) if n_benign > 1000 else None)
    for rate, detected in roc_curve(truth, predictions, 0):
        assert detected == pytest.approx(tpr[fpr <= rate].max(), abs=1e-5)
    own = found.malware_precision, found.malware_recall, found.malware_f1
    assert own == pytest.approx(metrics.precision_recall_fscore_support(truth, called, average="binary")[:3])
    weights = np.where(truth, 0.01 / 300, 0.99 / n_benign)
    assert found.precision_at_share == pytest.approx(metrics.precision_score(truth, called, sample_weight=weights))
    assert found.macro_fpr == pytest.approx(found.macro_fnr) == pytest.approx((found.fpr + found.fnr) / 2)


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    scores = np.repeat([[0.9, 0.1], [0.4, 0.6]], 10, axis=0)
    truth = np.repeat([0, 1, 0, 1], [7, 3, 4, 6])
    predictions = Predictions(scores.argmax(axis=1), np.arange(2), scores)
    assert measure(truth, predictions, 0).calibration_error == pytest.approx((0.2 + 0) / 2)
    assert measure(truth, Predictions(predictions.labels, np.arange(2), scores - 0.5), 0).calibration_error is None

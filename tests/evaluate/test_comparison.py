import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from tables import programs, small_model

import qmal
from qmal import QmalError
from qmal.data import split_data


@pytest.fixture
def data(tmp_path):
    programs().drop(columns=["packer", "size"]).to_csv(tmp_path / "t.csv", index=False)
    return qmal.read_data(tmp_path / "t.csv")


def test_each_run_is_the_model_fitted_by_hand(data):
    result = qmal.compare(data, {"mine": small_model(), "svc": make_pipeline(LinearSVC())}, seeds=2, seed=5)
    split = split_data(data)
    by_hand = [
        small_model(random_state=s).fit(split.train.X, split.train.y).score(split.test.X, split.test.y) for s in (5, 6)
    ]
    assert [run.metrics.accuracy for run in result["mine"].runs] == by_hand
    summary = result["mine"].summary["accuracy"]
    assert (summary.mean, summary.std) == pytest.approx((np.mean(by_hand), np.std(by_hand, ddof=1)))
    assert result["svc"].summary["roc_auc"].mean > 0.9
    assert result["majority"].summary["accuracy"].mean == np.mean(split.test.y == "benign")
    assert {"mine", "svc", "majority", "logistic"} <= {model.name for model in result.models}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": []}, "no models"),
        ({"models": {"x": object()}}, "scikit-learn classifier"),
        ({"seeds": 0}, "seeds must be"),
        ({"data": np.zeros((3, 3))}, "data must be"),
    ],
)
def test_bad_calls_are_named(data, options, message):
    with pytest.raises(QmalError, match=message):
        qmal.compare(**{"data": data, **options})

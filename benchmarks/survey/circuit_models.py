"""`fit` and `predict_proba` of the circuit models at their defaults, beside the `boosted` baseline on the same rows."""

from functools import partial

import qmal
from benchmarks.survey.case import Case, table

# Model, rows, columns, classes, density.
SHAPES = [
    ("qmlp", 200, 20, 2, 1.0),
    ("qmlp", 10_000, 50, 100, 1.0),
    ("qmlp", 6000, 2381, 2, 1.0),
    ("qmlp", 10_000, 100_000, 2, 0.0005),
    ("qcnn", 20_000, 800, 10, 0.03),
    ("qmlp", 1_000_000, 12, 2, 1.0),
    ("qmlp-paper", 100_000, 200, 2, 1.0),
]


def cases(folder):
    for number, (name, n_rows, n_columns, n_classes, density) in enumerate(SHAPES):
        X, y = table(n_rows, n_columns, n_classes, density=density)
        size = f"{n_rows:,} x {n_columns:,}{' sparse' * (density < 1)}, {n_classes} classes"
        ours, theirs = qmal.make_model(name, random_state=0), qmal.make_model("boosted", random_state=0)
        yield Case(f"`{name}.fit`", size, partial(ours.fit, X, y), "`boosted`", partial(theirs.fit, X, y))
        if number in (1, 2, 3, 5):
            rows, size = (X[:1], "one row of those") if number in (1, 3) else (X, "those rows")
            predict = partial(predict_proba, rows, X, y)
            yield Case("`predict_proba`", size, partial(predict, ours), "`boosted`", partial(predict, theirs))


def predict_proba(rows, X, y, model):
    """The fit is here for when `--only` has passed over the case that makes it."""
    (model if hasattr(model, "predictor_") else model.fit(X, y)).predict_proba(rows)

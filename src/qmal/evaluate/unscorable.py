"""The rows of a table on which a model's score would mean nothing."""

import numpy as np
from numpy.typing import NDArray

from qmal.data.tables import Table, dense, featureless_rows, take_columns
from qmal.features.kinds import is_kind_column
from qmal.models.classifier import Classifier


def unscorable_rows(model: Classifier, X: Table) -> dict[str, NDArray[np.bool_]]:
    """Return each reason with the rows of `X`, which is in the model's columns, that it applies to."""
    reasons = {"every feature is missing": featureless_rows(X)}
    columns = model.columns_
    # The ranges leave text columns out.
    numeric = np.setdiff1d(np.arange(columns.n_features), [at for at, _ in columns.categories])
    never_set = numeric[columns.high[: len(numeric)] == 0]
    if unseen := [at for at in never_set if columns.names and is_kind_column(columns.names[at])]:
        flags = dense(take_columns(X, np.array(unseen)))
        reasons["the kind of file was not seen in training"] = (flags > 0).any(axis=1)
    return reasons

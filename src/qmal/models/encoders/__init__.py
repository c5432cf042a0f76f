"""From a row of features to the inputs of a circuit: a linear map of per-column transforms."""

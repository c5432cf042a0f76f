"""One small call of each kind, in a module that other processes can import."""

import numpy as np
from tables import blobs

import qmal
from qmal import Simulator, circuits
from qmal.data import Dataset
from qmal.models.presets import PRESETS

X, y = blobs(120, 5)
CALLS = [*PRESETS, "contraction", "statevector", "fidelity_kernel", "compare"]
TIMES = {"fit_seconds", "score_seconds"}


def quick_model(name):
    """Any preset, with the least work that still runs all of its code."""
    model = qmal.make_model(name, random_state=0)
    least = {"epochs": 2, "effort": 0.02, "n_trials": 2, "n_bags": 2, "n_rounds": 5, "max_iter": 3, "n_qubits": 4}
    return model.set_params(**{key: value for key, value in least.items() if key in model.get_params()})


def outcome(name):
    if name in PRESETS:
        return quick_model(name).fit(X, y).predict_proba(X.tolist()).tobytes()
    if name == "fidelity_kernel":
        return qmal.fidelity_kernel(circuits.zz_feature_map(5), blobs(600, 5)[0]).tobytes()
    if name == "compare":
        result = qmal.compare(Dataset(X, y), {"mine": quick_model("qmlp")}, seeds=2)
        runs = [run.model_dump(exclude=TIMES) for model in result.models for run in model.runs]
        return runs, [finding.differences for finding in result.verdict]
    simulator, rows = Simulator(circuit := circuits.qmlp(5), method=name), blobs(5000, 5)[0]
    weights = np.arange(circuit.n_weights)
    values = simulator.expectations(rows, weights)
    return [array.tobytes() for array in (values, *simulator.gradient(rows, weights, values))]

"""Measures robustness. Every part but `speed` and `peers` needs ClaMP (`qmal data fetch clamp`).

speed       the noisy 16-qubit QMLP beside the noiseless one
peers       the noisy 10-qubit QMLP beside PennyLane's default.mixed and Aer's density matrix
paper       mlp, mlp-pca and qnn before and after integer noise, five-fold
art         the worst-case search beside ART's PGD, on the first fold
hardening   what adversarial training and noise augmentation gain and cost, five-fold
"""

import argparse
import time
from collections import defaultdict

import numpy as np

import qmal
from benchmarks.ensemble import splits_of
from benchmarks.peers import batch_for, median_seconds
from qmal import Noise, Simulator, circuits
from tests.reference import PENNYLANE_GATES, angle_value
from tests.robustness_reference import accuracies_beside_art, aer_density_matrix

ALL_CHANNELS = Noise(0.01, 0.01, 0.01, 0.01, 0.02, one_qubit=0.1)
DEPOLARIZING = Noise(0.01, one_qubit=0.1)
N_ROWS = 4096


def speed():
    circuit = circuits.qmlp(16)
    X, weights, cotangent = batch_for(circuit, N_ROWS)
    cases = {
        "no noise": Simulator(circuit),
        "depolarizing": Simulator(circuit, DEPOLARIZING),
        "all channels": Simulator(circuit, ALL_CHANNELS),
        "depolarizing, in CNOTs": Simulator(circuit.decompose(), DEPOLARIZING),
        "all channels, in CNOTs": Simulator(circuit.decompose(), ALL_CHANNELS),
    }
    seconds = {
        name: np.array(
            [
                median_seconds(lambda simulator=simulator: simulator.expectations(X, weights), 0.5),
                median_seconds(lambda simulator=simulator: simulator.gradient(X, weights, cotangent), 1),
            ]
        )
        for name, simulator in cases.items()
    }
    for name, own in seconds.items():
        values, gradient = own / seconds["no noise"]
        print(f"{name:24} values {values:.2f}, gradient {gradient:.2f} times the cost; {N_ROWS / own[1]:,.0f} rows/s")


def default_mixed(circuit, weights, noise):
    import pennylane as qml

    @qml.qnode(qml.device("default.mixed", wires=circuit.n_qubits), diff_method=None)
    def expectations(x):
        for gate, wires, angle in circuit.operations:
            PENNYLANE_GATES[gate](*([] if angle is None else [angle_value(angle, x, weights)]), wires=wires)
            for wire in wires if len(wires) == 2 else ():
                qml.DepolarizingChannel(noise.depolarizing, wire)
        return [qml.expval(qml.Z(wire)) for wire in circuit.measured]

    return expectations


def peers():
    """Only the CNOTs are noisy: each further channel would cost the peers a pass over their matrix."""
    circuit, noise = circuits.qmlp(10).decompose(), Noise(0.01)
    X, weights, _ = batch_for(circuit, N_ROWS)
    simulator = Simulator(circuit, noise)
    ours = {n: median_seconds(lambda n=n: simulator.expectations(X[:n], weights)) / n for n in (N_ROWS, 64, 1)}
    print("qmal: " + ", ".join(f"{1e6 * seconds:.2f} us a row at batch {n:,}" for n, seconds in ours.items()))
    for name, build in ("Aer", aer_density_matrix), ("default.mixed", default_mixed):
        run, found = build(circuit, weights.astype("d"), noise), []
        seconds = median_seconds(lambda run=run, found=found: found.append(run(X[0].astype("d"))), 3)
        np.testing.assert_allclose(found[0], simulator.expectations(X[:1], weights)[0], atol=1e-4)
        print(f"{name}: {seconds:.2f} s a row; qmal is faster by", *(f"{seconds / own:,.0f}" for own in ours.values()))


def five_fold(name, settings, **options):
    """Return the pooled accuracy, precision, recall and F1 for malware at each point, and the median time to fit."""
    counts, seconds = defaultdict(int), []
    for X, y, new, truth in splits_of("clamp"):
        start = time.process_time()
        model = qmal.make_model(name, random_state=0, **settings).fit(X, y)
        seconds.append(time.process_time() - start)
        result = qmal.robustness(model, new, truth, **options)
        points = {(curve.name, point.setting): point for curve in result.curves for point in curve.points}
        n_benign, n_malware = np.bincount(truth)
        for key, point in {"clean": result.clean, **points}.items():
            alarms, misses = point.metrics.fpr * n_benign, point.metrics.fnr * n_malware
            counts[key] += np.array([n_malware - misses, alarms, misses, n_benign - alarms])
    metrics = {
        key: [(tp + tn) / (tp + fp + fn + tn), tp / max(tp + fp, 1), tp / (tp + fn), 2 * tp / (2 * tp + fp + fn)]
        for key, (tp, fp, fn, tn) in counts.items()
    }
    return metrics, np.median(seconds)


def paper():
    print("accuracy, and the malware class's precision, recall and F1")
    for name, settings in ("mlp", {}), ("mlp-pca", {}), ("qnn", {}), ("qnn", {"encoding": "angle"}):
        for key, values in five_fold(name, settings, parts="random", strengths=0.1)[0].items():
            print(f"{name:8}{settings!s:22}{key!s:24}", *(f"{100 * value:5.1f}" for value in values), flush=True)


def art():
    X, y, new, truth = splits_of("clamp")[0]
    strengths = 0.05, 0.1, 0.2
    for name in "qmlp", "mlp", "mlp-pca":
        model = qmal.make_model(name, random_state=0).fit(X, y)
        for strength, left in zip(strengths, accuracies_beside_art(model, new, truth, strengths), strict=True):
            print(name, strength, *(f"| {search} {100 * value:.1f}" for search, value in left.items()), flush=True)


def hardening():
    options = {"parts": ["random", "worst-case"], "strengths": [0.02, 0.05, 0.1], "bounds": [(-1, 1)]}
    for settings in {}, {"augmentation": 0.05}, {"adversarial": 0.05}:
        metrics, seconds = five_fold("qmlp", settings, **options)
        shown = {key: values[0] for key, values in metrics.items() if key[0] not in ("fgsm", "pgd")}
        print(f"{settings}: {seconds:.1f} processor seconds to fit; accuracy")
        print(*(f"  {key} {100 * value:.1f}" for key, value in shown.items()), sep="\n", flush=True)


def main():
    parts = {part.__name__: part for part in (speed, peers, paper, art, hardening)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=parts, default="speed")
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()

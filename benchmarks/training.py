"""Times planning, `fit` at several widths, and the 16-qubit QMLP through `fit` beside the peers.

`--quick` does only the last, with Lightning as the only peer. TensorCircuit-NG compiles for minutes, once.
"""

import argparse
import os
import tempfile
import time
from unittest import mock

import numpy as np

import qmal
from benchmarks import peers
from qmal import circuits
from qmal.process import serial_blas
from qmal.simulate.choose import kept_engines
from qmal.simulate.tape import compiler

N_ROWS = 80_000
WIDTHS = 16, 32, 64, 128, 256


def generated_table(n_rows, n_columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns)).astype("f")
    return X, X[:, 0] * X[:, 1] + X[:, 2] + random.normal(size=n_rows) > 0


def fit_rate(n_qubits, n_rows):
    """Return rows x epochs / seconds of a whole `fit`, preprocessing included, once the circuit is compiled."""
    X, y = generated_table(n_rows, n_qubits)
    model = qmal.make_model("qmlp-paper", random_state=0, n_qubits=n_qubits)
    for _ in range(N_ROWS // n_rows):  # Enough rows for the circuit to have its machine code.
        model.fit(X, y)
    return n_rows * model.epochs / peers.median_seconds(lambda: model.fit(X, y), at_least=2)


def planning_seconds(circuit):
    kept_engines.clear()
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, QMAL_CACHE=empty):
        start = time.perf_counter()
        qmal.Simulator(circuit)
        return time.perf_counter() - start


def against_the_limit(circuit):
    """Print the multiplications a second that `fit` gets from its one core, beside what BLAS gets."""
    square = np.ones((1024, 1024), "f")
    with serial_blas:
        limit = len(square) ** 3 / peers.median_seconds(lambda: square @ square)
    n_terms = peers.terms_a_row(qmal.Simulator(circuit).engine.backward(input_gradient=False))
    print(f"One core: BLAS does {limit / 1e9:.0f} G multiply-adds a second, and a row takes {n_terms:,}. Through fit:")
    for name, available in ("interpreted", False), ("as it runs by default", compiler.AVAILABLE):
        kept_engines.clear()
        with mock.patch.object(compiler, "AVAILABLE", available):
            rate = fit_rate(circuit.n_qubits, N_ROWS)
        print(f"  {name:24}{rate:12,.0f} rows/s, {rate * n_terms / limit:.0%} of that")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    circuit = circuits.qmlp(16)
    if not quick:  # First, so that it pays for importing the planner and loading its kernels, as a command would.
        print(f"Planning 16 qubits with an empty cache: {planning_seconds(circuit):.2f} s")
        print("Through fit, by width:")
        for n_qubits in WIDTHS:
            micros = 1e6 / fit_rate(n_qubits, N_ROWS * 16 // n_qubits)
            print(f"  {n_qubits:3} qubits {micros:6.2f} us a row, {1000 * micros / n_qubits:4.0f} ns a row and qubit")
        against_the_limit(circuit)
    print(f"QMLP, 16 qubits, batch {peers.BATCH}: qmal's whole fit, and the peers' values and gradient")
    rate = fit_rate(16, N_ROWS)
    builders = [peers.lightning] if quick else [peers.tensorcircuit, peers.lightning, peers.default_qubit]
    peers.race(circuit, [build(circuit) for build in builders], rate)


if __name__ == "__main__":
    main()

"""`Simulator`, the Torch layer and fidelity kernels.

No peer can run the large cases, so they stand beside the hardware's limit: a BLAS matrix product, on all cores,
with as many multiplications as the tape has terms.
"""

from functools import partial

import numpy as np
import torch

import qmal
from benchmarks import peers
from benchmarks.survey.case import Case
from qmal import circuits
from qmal.torch import QuantumLayer

SIDE = 1024


def cases(folder):
    for n_qubits in 4, 16:
        circuit = circuits.qmlp(n_qubits)
        batch, size = peers.batch_for(circuit, 1), f"{n_qubits} qubits, 1 row"
        ours, theirs = partial(qmal.Simulator(circuit).gradient, *batch), partial(peers.lightning(circuit).run, *batch)
        yield Case("`gradient`", size, ours, "`lightning.qubit`", theirs)

    for n_qubits, n_rows in (4, 1_000_000), (16, 1_000_000), (256, 50_000):
        simulator, size = qmal.Simulator(circuits.qmlp(n_qubits)), f"{n_qubits} qubits, {n_rows:,} rows"
        X, weights, cotangent = peers.batch_for(simulator.circuit, n_rows)
        limit = blas_limit(simulator.engine.forward, n_rows)
        yield Case("`expectations`", size, compiled(simulator.expectations, X, weights), "BLAS's rate", limit)
        limit = blas_limit(simulator.engine.backward(input_gradient=True), n_rows)
        yield Case("`gradient`", size, compiled(simulator.gradient, X, weights, cotangent), "BLAS's rate", limit)

    circuit = circuits.qmlp(13, 7)
    batch = peers.batch_for(circuit, 10)
    ours, theirs = partial(qmal.Simulator(circuit).gradient, *batch), partial(peers.lightning(circuit).run, *batch)
    yield Case("`gradient`, state vector", "13 qubits, 7 layers, 10 rows", ours, "`lightning.qubit`", theirs)

    for n_qubits, n_rows in (16, 64), (100, 20_000):
        circuit, size = circuits.qcnn(n_qubits), f"QCNN, {n_qubits} qubits, {n_rows:,} rows"
        batch = peers.batch_for(circuit, n_rows)
        ours = partial(step, QuantumLayer(circuit), torch.tensor(batch[0], requires_grad=True))
        bare = compiled(partial(both_passes, qmal.Simulator(circuit)), *batch)
        yield Case("`QuantumLayer`, a step", size, ours, "`Simulator`", bare)

    for n_qubits, n_rows in (5, 5000), (14, 600):
        circuit, X = circuits.zz_feature_map(n_qubits), np.random.default_rng(0).random((n_rows, n_qubits))
        states, size = np.ones((n_rows, 2**n_qubits), complex), f"{n_qubits} qubits, {n_rows:,} rows"
        overlaps = partial(np.matmul, states, states.T.copy())
        yield Case("`fidelity_kernel`", size, partial(qmal.fidelity_kernel, circuit, X), "the overlaps alone", overlaps)


def compiled(method, X, *arguments):
    """Return the call, after enough rows for the circuit to have its machine code."""
    for _ in range(1_300_000 // len(X) + 1 if len(X) > 1000 else 0):
        method(X, *arguments)
    return partial(method, X, *arguments)


def blas_limit(tiers, n_rows):
    left, right = np.ones((peers.terms_a_row(tiers) * n_rows // SIDE**2, SIDE), "f"), np.ones((SIDE, SIDE), "f")
    return partial(np.matmul, left, right, out=np.empty_like(left))


def step(layer, inputs):
    layer(inputs).sum().backward()


def both_passes(simulator, X, weights, cotangent):
    simulator.expectations(X, weights)
    simulator.gradient(X, weights, cotangent)

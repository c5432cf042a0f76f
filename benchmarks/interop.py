"""Times an imported PennyLane circuit against the library's own, and `QuantumLayer` against `TorchLayer`.

`TorchLayer` needs about a minute and 6 GB of memory; `--no-peer` leaves it out.
"""

import sys
import time

import numpy as np
import pennylane as qml
import torch

import qmal
from benchmarks.peers import BATCH, batch_for, median_seconds
from qmal.torch import QuantumLayer

N_QUBITS = 16
SHAPES = {"turns": (2, N_QUBITS, 3), "ring": (2, N_QUBITS)}


@qml.qnode(qml.device("default.qubit", wires=N_QUBITS), interface="torch", diff_method="backprop")
def qmlp(inputs, turns, ring):
    for layer in range(2):
        qml.AngleEmbedding(inputs, range(N_QUBITS))
        for wire in range(N_QUBITS):
            qml.Rot(*turns[layer, wire], wires=wire)
        for wire in range(N_QUBITS):
            qml.CRX(ring[layer, wire], [wire, (wire + 1) % N_QUBITS])
    return [qml.expval(qml.Z(wire)) for wire in range(N_QUBITS)]


def race_import(imported):
    simulators = [qmal.Simulator(circuit) for circuit in (imported, qmal.circuits.qmlp(N_QUBITS))]
    for n_rows in BATCH, 65_536:
        batch = batch_for(imported, n_rows)
        rounds = [[median_seconds(lambda s=s, b=batch: s.gradient(*b), 0.2) for s in simulators] for _ in range(5)]
        theirs, ours = np.median(rounds, axis=0)
        print(f"gradient, {n_rows:,} rows: imported {theirs * 1e3:.3f} ms, circuits.qmlp {ours * 1e3:.3f} ms, ", end="")
        print(f"ratio {theirs / ours:.2f}")


def step(layer, inputs):
    layer.zero_grad()
    values = layer(inputs)
    values.square().mean().backward()
    return [values.detach(), *(parameter.grad for parameter in layer.parameters())]


def race_layer(imported, with_peer):
    torch.manual_seed(0)
    peer, inputs = qml.qnn.TorchLayer(qmlp, SHAPES), torch.randn(BATCH, N_QUBITS)
    layer = QuantumLayer(imported, peer.state_dict())
    found = step(layer, inputs)
    ours = median_seconds(lambda: step(layer, inputs))
    print(f"forward and backward, {BATCH} rows: QuantumLayer {ours * 1e3:.3f} ms", flush=True)
    if with_peer:
        step(peer, inputs[:2])
        times = []
        for _ in range(2):
            start = time.perf_counter()
            expected = step(peer, inputs)
            times.append(time.perf_counter() - start)
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-5)
        print(f"TorchLayer {min(times):.2f} s (the better of two steps): {min(times) / ours:,.0f} times as long")


if __name__ == "__main__":
    start = time.perf_counter()
    circuit = qmal.from_pennylane(qmlp, SHAPES, n_inputs=N_QUBITS)
    print(f"from_pennylane: {time.perf_counter() - start:.3f} s")
    race_import(circuit)
    race_layer(circuit, "--no-peer" not in sys.argv)

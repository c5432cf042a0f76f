"""Building circuits, and moving them to and from PennyLane, Qiskit and OpenQASM."""

from functools import partial

import numpy as np
import pennylane as qml
import torch
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import zz_feature_map

import qmal
from benchmarks.survey.case import Case
from qmal.torch import QuantumLayer


def cases(folder):
    for n_gates in 100, 100_000:
        ours, theirs = partial(build, n_gates), partial(build_in_qiskit, n_gates)
        yield Case("`Circuit.add`", f"{n_gates:,} gates", ours, "`QuantumCircuit`", theirs)
    ours, theirs = build(20_000), build_in_qiskit(20_000)
    yield Case("`to_qasm`", "20,000 gates", ours.to_qasm, "`qasm3.dumps`", partial(qasm3.dumps, theirs))
    yield Case("`from_qiskit`", "20,000 gates", partial(qmal.from_qiskit, theirs, []))
    feature_map = zz_feature_map(32)
    yield Case("`from_qiskit`", "ZZ map, 32 qubits", partial(qmal.from_qiskit, feature_map, feature_map.parameters))

    for n_qubits in 4, 128:
        (path := folder / "circuit.qasm").write_text(qmal.circuits.qmlp(n_qubits).to_qasm(), "utf-8")
        size = f"QMLP, {n_qubits} qubits"
        yield Case("`read_qasm`", size, partial(qmal.read_qasm, path), "`qasm3.load`", partial(qasm3.load, path))

    for n_qubits in 16, 256:
        ours = partial(qmal.from_pennylane, qmlp, shapes(n_qubits), n_inputs=n_qubits)
        yield Case("`from_pennylane`", f"QMLP, {n_qubits} qubits", ours, "PennyLane's tape", partial(tape, n_qubits))

    for n_qubits in 4, 12:
        device = qml.device("default.qubit", wires=n_qubits)
        peer = qml.qnn.TorchLayer(qml.QNode(qmlp, device, interface="torch", diff_method="backprop"), shapes(n_qubits))
        layer = QuantumLayer(qmal.from_pennylane(qmlp, shapes(n_qubits), n_inputs=n_qubits), peer.state_dict())
        inputs = torch.randn(64, n_qubits)
        ours, theirs = partial(step, layer, inputs), partial(step, peer, inputs)
        yield Case("imported `QuantumLayer`, a step", f"QMLP, {n_qubits} qubits, 64 rows", ours, "`TorchLayer`", theirs)
        torch.testing.assert_close(ours(), theirs(), rtol=0, atol=1e-5)


def build(n_gates):
    circuit = qmal.Circuit(16)
    for k in range(n_gates // 2):
        circuit = circuit.add("rx", [k % 16], qmal.Weight(k)).add("cnot", [k % 16, (k + 1) % 16])
    assert len(circuit.operations) == n_gates  # Reading them is part of the work.
    return circuit


def build_in_qiskit(n_gates):
    circuit = QuantumCircuit(16)
    for k, weight in enumerate(ParameterVector("w", n_gates // 2)):
        circuit.rx(weight, k % 16)
        circuit.cx(k % 16, (k + 1) % 16)
    return circuit


def shapes(n_qubits):
    return {"turns": (2, n_qubits, 3), "ring": (2, n_qubits)}


def qmlp(inputs, turns, ring):
    wires = range(ring.shape[1])
    for layer in range(2):
        qml.AngleEmbedding(inputs, wires)
        for wire in wires:
            qml.Rot(*turns[layer, wire], wires=wire)
        for wire in wires:
            qml.CRX(ring[layer, wire], [wire, (wire + 1) % len(wires)])
    return [qml.expval(qml.Z(wire)) for wire in wires]


def tape(n_qubits):
    """Record the function on numbers, and decompose it into the same gates."""
    recorded = qml.tape.make_qscript(qmlp)(np.ones(n_qubits), *map(np.ones, shapes(n_qubits).values()))
    return qml.transforms.decompose(recorded, gate_set={"RX", "RY", "RZ", "CRX"})


def step(layer, inputs):
    """Go forward and backward, and return the outputs and gradients."""
    layer.zero_grad()
    values = layer(inputs)
    values.square().mean().backward()
    return [values.detach(), *(parameter.grad for parameter in layer.parameters())]

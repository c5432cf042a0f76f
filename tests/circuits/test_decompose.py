import numpy as np
import pennylane as qml
import pytest
from hypothesis import given
from reference import apply_in_pennylane, plain_expectations, random_arguments, sparse_circuits

from qmal import Circuit, Input, Weight, circuits
from qmal.circuits.gates import GATES


def unitary(circuit):
    return qml.matrix(apply_in_pennylane, wire_order=[0, 1])(circuit, [0.7], [-1.9])


@pytest.mark.parametrize("wires", [(0, 1), (1, 0)])
@pytest.mark.parametrize("name", GATES)
def test_each_gate_keeps_its_matrix_with_the_fewest_cnots(name, wires):
    gate = GATES[name]
    circuit = Circuit(2).add(name, wires[: gate.n_wires], Input(0) * Weight(0) + 0.2 if gate.takes_angle else None)
    rewritten = circuit.decompose()
    np.testing.assert_allclose(unitary(rewritten), unitary(circuit), atol=1e-12)
    n_cnots = 0 if gate.n_wires == 1 else 2 if gate.takes_angle else 1
    assert [op.gate for op in rewritten.operations if len(op.wires) == 2] == ["cnot"] * n_cnots


@given(sparse_circuits())
def test_values_stay_and_a_second_rewrite_changes_nothing(circuit):
    (x,), weights, _ = random_arguments(circuit, 1)
    rewritten = circuit.decompose()
    expected = plain_expectations(circuit, x, weights)
    np.testing.assert_allclose(plain_expectations(rewritten, x, weights), expected, atol=1e-12)
    assert rewritten.decompose() == rewritten


def test_the_qmlp_takes_two_cnots_for_each_crx():
    rewritten = circuits.qmlp(16).decompose()
    assert (rewritten.n_two_qubit_gates, rewritten.n_inputs, rewritten.n_weights) == (64, 16, 128)

import numpy as np
import pytest
from hypothesis import given
from qiskit import qasm3
from qiskit_reference import measured_values
from reference import plain_expectations, random_arguments, random_circuit, sparse_circuits

from qmal import Circuit, Input, QmalError, Simulator, Weight, circuits


def assert_qiskit_agrees(circuit, x, weights, *, symbolic=False):
    loaded = qasm3.loads(circuit.to_qasm(None if symbolic else x, weights))
    found = measured_values(loaded.assign_parameters(x) if symbolic else loaded)
    np.testing.assert_allclose(found, plain_expectations(circuit, x, weights), atol=1e-12)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_asymmetric_circuits_of_every_gate(seed, symbolic):
    circuit = random_circuit(seed)
    (x,), weights, _ = random_arguments(circuit, 1, seed)
    assert_qiskit_agrees(circuit, x, weights, symbolic=symbolic)


@given(sparse_circuits())
def test_idle_wires_and_repeats(circuit):
    (x,), weights, _ = random_arguments(circuit, 1)
    assert_qiskit_agrees(circuit, x, weights, symbolic=True)


def test_qiskit_binds_more_than_ten_inputs_in_column_order_even_if_some_are_unread():
    circuit = Circuit(2).add("rx", [0], Input(2)).add("ry", [1], Input(10)).add("crx", [0, 1], Input(11))
    assert_qiskit_agrees(circuit.measure([1, 0]), np.linspace(0.1, 3, 12), [], symbolic=True)


@pytest.mark.parametrize("weight", [-1.0, -1e-7, 0.0, 3e20])
def test_signs_and_exponents(weight):
    x, w = Input(0), Weight(0)
    circuit = Circuit(1).add("rx", [0], 1 - (-x) * (0.5 - x) * -2).add("ry", [0], x - w * x * 1e-20 - -x * x * -1)
    assert_qiskit_agrees(circuit.measure([0]), [0.3], [weight], symbolic=True)


@pytest.mark.parametrize(
    "x", [[1, -2, 0, 3, -0.5], [0, 0, 0, 0, 0, 0, 0, -1], [-1, 2, 3], [0, 0, 0], np.arange(8) - 3.5]
)
def test_amplitude_encoding_is_prepared_by_gates(x):
    circuit = random_circuit(1, n_qubits=3, initial="amplitude").measure([2, 0, 1])
    weights = random_arguments(circuit, 1)[1]
    expected = Simulator(circuit, dtype="float64").expectations([x], weights)[0]
    np.testing.assert_allclose(measured_values(qasm3.loads(circuit.to_qasm(x, weights))), expected, atol=1e-12)


def test_the_text():
    circuit = Circuit(2).add("rx", [0], 2 * Input(0) + Weight(0) * Weight(1)).add("cnot", [0, 1]).measure([1])
    assert circuit.to_qasm(weights=[0.5, 3]).splitlines() == [
        "OPENQASM 3.0;",
        'include "stdgates.inc";',
        "input float[64] x0;",
        "qubit[2] q;",
        "bit[1] c;",
        "rx(2.0*x0 + 1.5) q[0];",
        "cx q[0], q[1];",
        "c[0] = measure q[1];",
    ]


@pytest.mark.parametrize(
    ("circuit", "x", "weights", "message"),
    [
        (circuits.qmlp(2), [[1, 2]], None, r"x must be one row of 2 finite numbers.*shape \(1, 2\)"),
        (circuits.qmlp(2), [1, np.nan], None, "NaN"),
        (circuits.qmlp(2), ["a", "b"], None, "x must be one row"),
        (circuits.qmlp(2), [1, 2], [1], "weights must be one row of 16"),
        (Circuit(1).add("rx", [0], Input(0) ** 2), [1e200], [], "overflowed"),
        (Circuit(2, "amplitude"), None, [], "Pass one row"),
        (Circuit(17, "amplitude"), [1], [], "up to 16 qubits"),
    ],
)
def test_bad_arguments(circuit, x, weights, message):
    with pytest.raises(QmalError, match=message):
        circuit.to_qasm(x, weights)

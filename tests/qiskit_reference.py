"""Qiskit's state vector as the outside reference for imported and exported circuits."""

import numpy as np
from qiskit.quantum_info import Statevector


def measured_values(circuit):
    """<Z> on the qubit behind each classical bit, or on every qubit if none is measured."""
    ends = [step for step in circuit.data if step.name == "measure"]
    pairs = sorted((circuit.find_bit(end.clbits[0]).index, circuit.find_bit(end.qubits[0]).index) for end in ends)
    state = Statevector(circuit.remove_final_measurements(inplace=False))
    return np.array([state.probabilities([q]) @ [1, -1] for q in [q for _, q in pairs] or range(circuit.num_qubits)])


def qiskit_results(circuit, inputs, weights, X, theta, cotangent):
    """The values, and both gradients by central differences, which are good to about 1e-8."""

    def values(point):
        return measured_values(circuit.assign_parameters(dict(zip([*inputs, *weights], point, strict=True))))

    points = [np.append(x, theta) for x in X]
    steps = 1e-6 * np.eye(len(points[0]))
    slopes = np.array(
        [[c @ (values(p + h) - values(p - h)) / 2e-6 for h in steps] for p, c in zip(points, cotangent, strict=True)]
    )
    return np.array([values(point) for point in points]), slopes[:, len(inputs) :].sum(0), slopes[:, : len(inputs)]

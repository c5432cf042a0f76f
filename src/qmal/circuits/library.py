"""Published circuits at any width. Their weights are numbered in gate order."""

from collections.abc import Iterator, Sequence
from itertools import count

from qmal import checks
from qmal.circuits.angles import Input, Weight
from qmal.circuits.circuit import MAX_QUBITS, Circuit, Operation

EMBEDDINGS = {"rx": ("rx",), "xyz": ("rx", "ry", "rz")}


def qmlp(n_qubits: int = 16, n_layers: int = 2) -> Circuit:
    """Return the quantum multilayer perceptron of Lopez et al. (arXiv 2508.19381).

    Each layer is RX(x_i) on each wire, Rot on each wire, and a ring of CRX. All wires are measured.
    """
    wires = _all_wires(n_qubits)
    weights = map(Weight, count())
    operations: list[Operation] = []
    for _ in range(checks.whole_number("n_layers", n_layers, 1, 1000)):
        operations += [*_embed(wires, "rx"), *_rot(wires, weights), *_ring(wires, weights)]
    return Circuit(n_qubits, operations=tuple(operations), measured=wires)


def qcnn(n_qubits: int = 16, embedding: str = "rx") -> Circuit:
    """Return the quantum convolutional network of Lopez et al. (arXiv 2508.19381).

    The embedding is RX(x_i), as in the authors' code, or with `"xyz"` RX, RY and RZ of x_i, as in their text.
    Then, twice: Rot on each wire in use, a ring of CRX over them, and Rot on every other one, which alone
    stay in use. Every fourth wire is left to be measured.
    """
    wires = _all_wires(n_qubits)
    weights = map(Weight, count())
    operations = _embed(wires, checks.one_of("embedding", embedding, EMBEDDINGS))
    for _ in range(2):
        operations += [*_rot(wires, weights), *_ring(wires, weights), *_rot(wires[::2], weights)]
        wires = wires[::2]
    return Circuit(n_qubits, operations=tuple(operations), measured=wires)


def _all_wires(n_qubits: int) -> tuple[int, ...]:
    return tuple(range(checks.whole_number("n_qubits", n_qubits, 1, MAX_QUBITS)))


def _embed(wires: Sequence[int], embedding: str) -> list[Operation]:
    return [Operation(gate, (wire,), Input(wire)) for wire in wires for gate in EMBEDDINGS[embedding]]


def _rot(wires: Sequence[int], weights: Iterator[Weight]) -> list[Operation]:
    return [Operation(gate, (wire,), next(weights)) for wire in wires for gate in ("rz", "ry", "rz")]


def _ring(wires: Sequence[int], weights: Iterator[Weight]) -> list[Operation]:
    pairs = zip(wires, [*wires[1:], wires[0]], strict=True) if len(wires) > 1 else ()
    return [Operation("crx", pair, next(weights)) for pair in pairs]

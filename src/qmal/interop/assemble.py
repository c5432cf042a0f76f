"""What the importers share: their limit, their refusal of an angle, and the last step."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from qmal.circuits.angles import Input, Weight
from qmal.circuits.circuit import Circuit, Operation
from qmal.errors import QmalError

MAX_GATES = 200_000

ANGLE_RULE = "An angle must be sums and products of numbers, inputs and weights: compute the rest before the circuit."


def unsupported_angle(what: str) -> QmalError:
    return QmalError(f"the circuit uses {what}. {ANGLE_RULE}")


def limited(operations: Iterable[Operation]) -> list[Operation]:
    taken = list(islice(operations, MAX_GATES + 1))
    if len(taken) > MAX_GATES:
        raise QmalError(f"the circuit decomposes into more than {MAX_GATES:,} gates, which is the limit.")
    return taken


def with_sizes(circuit: Circuit, n_inputs: int, n_weights: int) -> Circuit:
    """Return a circuit that takes this many inputs and weights, even if its gates never read the last ones."""
    sizes = (Input, n_inputs, circuit.n_inputs), (Weight, n_weights, circuit.n_weights)
    unread = [0 * kind(wanted - 1) for kind, wanted, read in sizes if read < wanted]
    if not unread:
        return circuit
    # They join an angle that is there already, because a gate of their own would draw noise.
    operations = list(circuit.operations)
    for place, operation in reversed(list(enumerate(operations))):
        if operation.angle is not None:
            operations[place] = operation._replace(angle=sum(unread, operation.angle))
            return replace(circuit, operations=tuple(operations))
    return circuit.add("rz", [0], sum(unread))

"""Lays a tape out for the kernel: splits it into phases, and gives its slots places in memory.

Slots that are the same for every row become float64 *scalars*, computed once a batch. The others are vectors
with one row in each lane, and their places are reused so that they stay in cache.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmal.jit import kernel
from qmal.simulate.lanes import LANES
from qmal.simulate.tape.dependence import downstream, varying
from qmal.simulate.tape.record import LEAF, ONE, SUM, TOTAL, Recorder, Slots, Tape
from qmal.simulate.tape.simplify import simplify
from qmal.simulate.tape.transpose import transpose

Indices = NDArray[np.uint32]

# The phases, in the order in which they run.
SCALAR_FORWARD, VECTOR_FORWARD, VECTOR_BACKWARD, SCALAR_BACKWARD = range(4)


class Program(NamedTuple):
    """A tape that is ready to run.

    Vector memory starts with a vector of ones, the inputs, the cotangent, the values and the inputs' gradient.
    Scalar memory starts with 1 and the weights.
    """

    n_inputs: int
    n_weights: int
    n_values: int
    n_vectors: int
    n_scalars: int
    phases: Indices
    """Phase `p` is steps `phases[p]` to `phases[p + 1]`."""
    steps: Indices
    """Rows of (op, where the result goes, first term, first term with two vectors). One more row ends the last."""
    terms: Indices
    """Rows of (factor, left, right): two scalars in a scalar step, else offsets into vector memory."""
    coefficients: NDArray[np.float64]
    factors: Indices
    """Factor `f` is `coefficients[f]` times the two scalars `factors[f]`."""
    d_weights: Indices
    """The scalars that hold the weights' gradient, or none if the program has no backward phases."""


def compile_forward(tape: Tape) -> Program:
    return _lay_out(tape, tape.results, np.empty(0, np.int64), np.empty(0, np.int64))


def compile_gradient(tape: Tape, *, inputs: bool) -> Program:
    """Return a program for the values, the weights' gradient and, if asked, the inputs'."""
    leaves = tape.leaves
    wanted = np.concatenate([leaves.weights, leaves.inputs[: leaves.n_inputs * inputs]])
    both = transpose(tape, leaves.seeds, wanted, shared=~varying(tape))
    both = simplify(both._replace(results=np.concatenate([tape.results, both.results])))
    values, d_weights, d_inputs = np.split(both.results, np.cumsum([leaves.n_seeds, leaves.n_weights]))
    return _lay_out(both, values, d_weights, d_inputs)


def _lay_out(tape: Tape, values: Slots, d_weights: Slots, d_inputs: Slots) -> Program:
    leaves = tape.leaves
    recorder = Recorder.continuing(tape)
    outputs = recorder.apply(SUM, 1, np.concatenate([values, d_inputs]))
    tape = recorder.finish(outputs)
    is_vector = varying(tape)
    is_vector[outputs] = True
    on_lanes = is_vector | (tape.op == TOTAL)
    backward = downstream(tape, leaves.seeds, True)
    phase = np.where(backward, SCALAR_BACKWARD - on_lanes, SCALAR_FORWARD + on_lanes)

    # A total runs as soon as its last factor is there, which lets the factors go early.
    owner, turn = tape.owner, np.where(tape.op == TOTAL, 0, np.arange(len(tape.op)))
    np.maximum.at(turn, owner, np.maximum(tape.left, tape.right))
    order = np.lexsort((turn, phase))
    order = order[tape.op[order] != LEAF]

    # Put each term's vectors first, and in each step the terms with one vector before those with two.
    swap = is_vector[tape.right] & ~is_vector[tape.left]
    pair = np.where(swap, [tape.right, tape.left], [tape.left, tape.right])
    rank = np.zeros(len(tape.op), np.int64)
    rank[order] = np.arange(len(order))
    key = 2 * rank[owner] + is_vector[pair[1]]
    by_step = np.argsort(key, kind="stable")
    pair, owner = pair[:, by_step], owner[by_step]
    bounds = np.searchsorted(key[by_step], np.arange(2 * len(order) + 2)).reshape(-1, 2)

    pinned = np.concatenate([[ONE], leaves.inputs, leaves.seeds, outputs])
    vectors = np.where(is_vector[pair], pair, ONE)
    n_pinned = 1 + 2 * (leaves.n_inputs + len(values))
    place, n_vectors = _allocate(order, is_vector, bounds[:, 0].copy(), vectors.T.copy(), pinned, n_pinned)
    scalar = np.cumsum(~is_vector) - 1
    scalars = scalar[np.where(is_vector[pair], ONE, pair)]

    factor, coefficients, factors = _share_factors(tape.coefficient[by_step], scalars * on_lanes[owner])
    operands = np.where(on_lanes[owner], place[vectors] * LANES, scalars)
    targets = np.where(is_vector, place * LANES, scalar)[order]
    return Program(
        leaves.n_inputs,
        leaves.n_weights,
        len(values),
        n_vectors,
        int(scalar[-1]) + 1,
        np.searchsorted(phase[order], np.arange(5)).astype(np.uint32),
        np.column_stack([np.append(tape.op[order], LEAF), np.append(targets, 0), bounds]).astype(np.uint32, order="C"),
        np.column_stack([factor, *operands]).astype(np.uint32, order="C"),
        coefficients,
        factors,
        scalar[d_weights].astype(np.uint32),
    )


def _share_factors(coefficient: NDArray[np.float64], scalars: Slots) -> tuple[Slots, NDArray[np.float64], Indices]:
    """Number the distinct (coefficient, scalar, scalar) in order of first use."""
    values, value = np.unique(coefficient, return_inverse=True)
    _, couple = np.unique((scalars[0] << 32) + scalars[1], return_inverse=True)
    _, first, factor = np.unique(couple * len(values) + value, return_index=True, return_inverse=True)
    by_use = np.argsort(first)
    return (
        np.argsort(by_use)[factor],
        coefficient[first[by_use]],
        scalars.T[first[by_use]].astype(np.uint32, order="C"),
    )


@kernel
def _allocate(
    order: Slots, is_vector: NDArray[np.bool_], start: Slots, operands: Slots, pinned: Slots, n_pinned: int
) -> tuple[Slots, int]:
    """Give each vector the place that was freed last, and return the places and how many there are."""
    place, last_use = np.full(len(is_vector), -1), np.zeros(len(is_vector), np.int64)
    for term in range(len(operands)):
        last_use[operands[term, 0]] = last_use[operands[term, 1]] = term
    for position in range(len(pinned)):
        place[pinned[position]], last_use[pinned[position]] = position, -1
    free, n_free, n_places = np.empty(len(is_vector), np.int64), 0, n_pinned
    for step in range(len(order)):
        for term in range(start[step], start[step + 1]):
            for operand in operands[term]:
                if last_use[operand] == term:
                    free[n_free], last_use[operand] = place[operand], -1
                    n_free += 1
        slot = order[step]
        if is_vector[slot] and place[slot] < 0:
            if n_free:
                n_free -= 1
                place[slot] = free[n_free]
            else:
                place[slot] = n_places
                n_places += 1
    return place, n_places

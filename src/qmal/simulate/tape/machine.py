"""Runs a program on one block of rows. The kernels are the same for every circuit, so they compile once."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload_method
from numpy.typing import NDArray

from qmal.jit import kernel
from qmal.simulate.elementary import SINE_REACH, sine, tanh
from qmal.simulate.engine import Floats
from qmal.simulate.lanes import LANES, aligned_empty, lane_sum, load, store, zeros
from qmal.simulate.tape.program import (
    SCALAR_BACKWARD,
    SCALAR_FORWARD,
    VECTOR_BACKWARD,
    VECTOR_FORWARD,
    Program,
)
from qmal.simulate.tape.record import COS, SUM, TANH, TOTAL


class Machine(NamedTuple):
    """A program with its working memory. Inside a kernel it is a `qmal.simulate.engine.Stepper`."""

    program: Program
    vectors: Floats
    scalars: NDArray[np.float64]
    factors: Floats
    inputs: Floats
    cotangent: Floats
    values: Floats
    d_inputs: Floats


@kernel
def new_machine(program: Program, like: Floats) -> Machine:
    """Allocate memory for running `program` in the precision of the array `like`."""
    vectors = aligned_empty(program.n_vectors * LANES, like)
    cotangent = 1 + program.n_inputs
    values = cotangent + program.n_values
    d_inputs = values + program.n_values
    end = d_inputs + program.n_inputs
    for position in range(end * LANES):
        vectors[position] = position < LANES
    rows = vectors.reshape(program.n_vectors, LANES)
    scalars, factors = np.empty(program.n_scalars), np.empty(len(program.factors), like.dtype)
    return Machine(
        program,
        vectors,
        scalars,
        factors,
        rows[1:cotangent],
        rows[cotangent:values],
        rows[values:d_inputs],
        rows[d_inputs:end],
    )


@kernel
def set_weights(machine: Machine, weights: NDArray[np.float64]) -> None:
    """Compute all that depends on the weights alone, and set their gradient to zero."""
    program, scalars, factors = machine.program, machine.scalars, machine.factors
    scalars[:] = 0
    scalars[0] = 1
    for k in range(program.n_weights):
        scalars[1 + k] = weights[k]
    _run_scalars(program, scalars, SCALAR_FORWARD)
    for f in range(len(factors)):
        factors[f] = program.coefficients[f] * scalars[program.factors[f, 0]] * scalars[program.factors[f, 1]]


@kernel
def forward(machine: Machine) -> None:
    _run_vectors(machine.program, machine.vectors, machine.scalars, machine.factors, VECTOR_FORWARD)


@kernel
def backward(machine: Machine) -> None:
    _run_vectors(machine.program, machine.vectors, machine.scalars, machine.factors, VECTOR_BACKWARD)


@kernel
def weight_gradient(machine: Machine, gradient: NDArray[np.float64]) -> None:
    """Write the weights' gradient, summed over every block since `set_weights`."""
    _run_scalars(machine.program, machine.scalars, SCALAR_BACKWARD)
    for k in range(len(machine.program.d_weights)):
        gradient[k] = machine.scalars[machine.program.d_weights[k]]


def _as_method(function: Any) -> None:
    def choose(machine: Any, *arguments: Any) -> Any:
        if machine.instance_class is Machine:
            return lambda machine, *arguments: function(machine, *arguments)
        return None

    overload_method(types.NamedTuple, function.__name__, strict=False)(choose)


for _function_of_machine in set_weights, forward, backward, weight_gradient:
    _as_method(_function_of_machine)


@kernel
def _run_scalars(program: Program, scalars: NDArray[np.float64], phase: int) -> None:
    steps, terms, coefficients = program.steps, program.terms, program.coefficients
    for step in range(program.phases[phase], program.phases[phase + 1]):
        total = 0.0
        for term in range(steps[step, 2], steps[step + 1, 2]):
            total += coefficients[terms[term, 0]] * scalars[terms[term, 1]] * scalars[terms[term, 2]]
        op = steps[step, 0]
        scalars[steps[step, 1]] = total if op == SUM else _function(op, total)


@kernel
def _run_vectors(program: Program, vectors: Floats, scalars: NDArray[np.float64], factors: Floats, phase: int) -> None:
    steps, terms = program.steps, program.terms
    for step in range(program.phases[phase], program.phases[phase + 1]):
        total = zeros(vectors, LANES)
        for term in range(steps[step, 2], steps[step, 3]):
            total += factors[terms[term, 0]] * load(vectors, terms[term, 1], LANES)
        for term in range(steps[step, 3], steps[step + 1, 2]):
            total += (
                factors[terms[term, 0]] * load(vectors, terms[term, 1], LANES) * load(vectors, terms[term, 2], LANES)
            )
        op, target = steps[step, 0], steps[step, 1]
        if op == TOTAL:
            scalars[target] += lane_sum(total)
        else:
            store(vectors, target, total)
            if op != SUM:
                _function_in_place(op, vectors[target : target + LANES])


@kernel
def _function(op: int, x: float) -> float:
    if op == TANH:
        return tanh(x)
    if abs(x) <= SINE_REACH:
        return sine(x, 0.5 * (op == COS))
    return math.cos(x) if op == COS else math.sin(x)


@kernel
def _function_in_place(op: int, lanes: Floats) -> None:
    n_far = 0
    for lane in range(len(lanes)):
        n_far += abs(lanes[lane]) > SINE_REACH
    # Three loops, so that the first two have no branch inside and vectorise.
    if op == TANH:
        for lane in range(len(lanes)):
            lanes[lane] = tanh(np.float64(lanes[lane]))
    elif n_far == 0:
        half_turns = 0.5 * (op == COS)
        for lane in range(len(lanes)):
            lanes[lane] = sine(np.float64(lanes[lane]), half_turns)
    else:
        for lane in range(len(lanes)):
            lanes[lane] = _function(op, np.float64(lanes[lane]))

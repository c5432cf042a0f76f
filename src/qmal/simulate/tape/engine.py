"""Runs a tape over any number of rows, on all cores."""

from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from qmal.jit import kernel
from qmal.simulate.engine import Floats, Stepper
from qmal.simulate.lanes import LANES, flush_denormals, restore_denormals
from qmal.simulate.tape.machine import backward, forward, new_machine, set_weights, weight_gradient
from qmal.simulate.tape.program import Program, compile_forward, compile_gradient
from qmal.simulate.tape.record import Tape
from qmal.threads import map_threads, spans

# About two milliseconds: long enough to hide a thread's start, short enough to share out evenly.
_TERMS_A_PIECE = 2_000_000


class TapeEngine:
    """Compiles a tape's programs when they are first needed. Safe to call from several threads."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape

    @cached_property
    def forward_program(self) -> Program:
        return compile_forward(self.tape)

    @cached_property
    def gradient_program(self) -> Program:
        return compile_gradient(self.tape, inputs=True)

    @cached_property
    def weight_gradient_program(self) -> Program:
        return compile_gradient(self.tape, inputs=False)

    def expectations(self, X: Floats, weights: NDArray[np.float64]) -> Floats:
        program = self.forward_program
        values = np.empty((len(X), program.n_values), X.dtype)
        for _ in map_threads(lambda rows: _values(program, X[rows], weights, values[rows]), _pieces(program, X)):
            pass
        return values

    def gradient(
        self, X: Floats, weights: NDArray[np.float64], cotangent: Floats
    ) -> tuple[NDArray[np.float64], Floats]:
        program = self.gradient_program
        d_inputs = np.empty_like(X)

        def run(rows: slice) -> NDArray[np.float64]:
            return _gradients(program, X[rows], weights, cotangent[rows], d_inputs[rows])

        return sum(map_threads(run, _pieces(program, X)), np.zeros(len(weights))), d_inputs

    def stepper(self, *, input_gradient: bool, n_columns: int | None = None) -> Stepper:
        program = self.gradient_program if input_gradient else self.weight_gradient_program
        return cast(Stepper, new_machine(program, np.empty(0, np.float32)))

    def __getstate__(self) -> dict[str, Any]:
        return {"tape": self.tape}


def _pieces(program: Program, X: Floats) -> list[slice]:
    return spans(len(X), LANES * max(4, _TERMS_A_PIECE // (len(program.terms) + 500)))


@kernel
def _values(program: Program, X: Floats, weights: NDArray[np.float64], values: Floats) -> None:
    mode = flush_denormals()
    machine = new_machine(program, X)
    set_weights(machine, weights)
    for first in range(0, len(X), LANES):
        to_lanes(X[first : first + LANES], machine.inputs)
        forward(machine)
        from_lanes(machine.values, values[first : first + LANES])
    restore_denormals(mode)


@kernel
def _gradients(
    program: Program, X: Floats, weights: NDArray[np.float64], cotangent: Floats, d_inputs: Floats
) -> NDArray[np.float64]:
    d_weights = np.empty(len(weights))
    mode = flush_denormals()
    machine = new_machine(program, X)
    set_weights(machine, weights)
    for first in range(0, len(X), LANES):
        to_lanes(X[first : first + LANES], machine.inputs)
        to_lanes(cotangent[first : first + LANES], machine.cotangent)
        forward(machine)
        backward(machine)
        from_lanes(machine.d_inputs, d_inputs[first : first + LANES])
    weight_gradient(machine, d_weights)
    restore_denormals(mode)
    return d_weights


@kernel
def to_lanes(rows: Floats, lanes: Floats) -> None:
    """Put row k in lane k, and zeros in the lanes that are left."""
    if len(rows) < LANES:
        lanes[:] = 0
    for lane in range(len(rows)):
        for column in range(len(lanes)):
            lanes[column, lane] = rows[lane, column]


@kernel
def from_lanes(lanes: Floats, rows: Floats) -> None:
    for lane in range(len(rows)):
        for column in range(len(lanes)):
            rows[lane, column] = lanes[column, lane]

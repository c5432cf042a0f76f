"""Picks the simulation method for a circuit, by what a row with its gradient would cost."""

from contextlib import suppress
from functools import lru_cache

from qmal.circuits.circuit import Circuit
from qmal.circuits.noise import Noise
from qmal.errors import UsageError
from qmal.simulate.contraction.cache import cached_plan
from qmal.simulate.contraction.plan import MAX_PRODUCTS, TooCostly
from qmal.simulate.engine import Engine
from qmal.simulate.statevector.engine import MAX_QUBITS, StateVectorEngine, describe_size
from qmal.simulate.tape.engine import TapeEngine

METHODS = ("auto", "contraction", "statevector")

_PRODUCTS_AN_AMPLITUDE = 3


@lru_cache(maxsize=8)
def choose_engine(circuit: Circuit, noise: Noise, method: str) -> tuple[str, Engine]:
    """Return the name of the method to use, and its engine."""
    encodes = circuit.initial == "amplitude"
    if noise and (encodes or method == "statevector"):
        other = "amplitude encoding, which needs the state vector" if encodes else "method='statevector'"
        raise UsageError(f"noise needs contraction, so it cannot be combined with {other}.")
    if encodes and method == "contraction":
        raise UsageError("amplitude encoding cannot be contracted. Use method='auto' or 'statevector'.")
    if encodes or method == "statevector":
        return "statevector", StateVectorEngine(circuit)
    if method == "auto" and not noise and circuit.n_qubits <= MAX_QUBITS:
        return _cheaper(circuit)
    try:
        return "contraction", TapeEngine(cached_plan(circuit, noise))
    except TooCostly as error:
        if method == "contraction":
            raise
        reason = "the state vector cannot simulate noise" if noise else describe_size(circuit)
        raise TooCostly(f"{error} No other method can run it: {reason}.") from None


def _cheaper(circuit: Circuit) -> tuple[str, Engine]:
    state_vector = StateVectorEngine(circuit)
    with suppress(TooCostly):
        budget = min(_PRODUCTS_AN_AMPLITUDE * state_vector.work + 1000, MAX_PRODUCTS)
        return "contraction", TapeEngine(cached_plan(circuit, Noise(), budget))
    return "statevector", state_vector

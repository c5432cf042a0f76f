"""Picks the simulation method for a circuit."""

from functools import lru_cache

from qmal.circuits.circuit import Circuit
from qmal.circuits.noise import Noise
from qmal.errors import UsageError
from qmal.simulate.contraction.cache import cached_plan
from qmal.simulate.engine import Engine
from qmal.simulate.tape.engine import TapeEngine

METHODS = ("auto", "contraction")


@lru_cache(maxsize=8)
def choose_engine(circuit: Circuit, noise: Noise, method: str) -> tuple[str, Engine]:
    """Return the name of the method to use, and its engine."""
    if circuit.initial == "amplitude":
        raise UsageError("amplitude encoding cannot be contracted.")
    return "contraction", TapeEngine(cached_plan(circuit, noise))

"""What a circuit is: gates, angles, noise, and a library of published circuits."""

from qmal.circuits.angles import Input, Weight
from qmal.circuits.circuit import Circuit
from qmal.circuits.library import circuit_14, mera, qcnn, qmlp, qnn, real_amplitudes, ttn, zz_feature_map
from qmal.circuits.noise import Noise

__all__ = [
    "Circuit",
    "Input",
    "Noise",
    "Weight",
    "circuit_14",
    "mera",
    "qcnn",
    "qmlp",
    "qnn",
    "real_amplitudes",
    "ttn",
    "zz_feature_map",
]

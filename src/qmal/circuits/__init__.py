"""What a circuit is: gates, angles, noise, and a library of published circuits."""

from qmal.circuits.angles import Input, Weight
from qmal.circuits.circuit import Circuit
from qmal.circuits.library import qcnn, qmlp
from qmal.circuits.noise import Noise

__all__ = ["Circuit", "Input", "Noise", "Weight", "qcnn", "qmlp"]

"""A stand-in for a number, which records the arithmetic that a user's function does on it."""

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from qmal.circuits.angles import Angle, Expression, Symbol, as_angle
from qmal.errors import QmalError
from qmal.interop.assemble import unsupported_angle


def _recorded(operation: Callable[[Any, Any], Any]) -> Callable[["Tracer", Any], Any]:
    def method(self: "Tracer", other: Any) -> Any:
        if isinstance(other, np.ndarray) and other.ndim:
            return NotImplemented  # NumPy then calls again, for each element.
        return Tracer(operation(self.angle, angle_of(other)))

    return method


def _refused(what: str) -> Callable[..., Any]:
    def method(*_: Any) -> NoReturn:
        raise unsupported_angle(f"{what} an input or a weight")

    return method


def _divide(angle: Any, divisor: Angle) -> Any:
    if isinstance(divisor, Expression):
        raise unsupported_angle("division by an input or a weight")
    return angle / divisor


def _power(angle: Any, exponent: Angle) -> Any:
    if isinstance(exponent, Expression) or exponent < 0 or exponent % 1:
        raise unsupported_angle(f"an input or a weight to the power {exponent}")
    return angle ** int(exponent) if exponent else 1.0


class Tracer:
    """Whatever an angle cannot hold is refused, so that a branch or a cast never freezes one value into the circuit."""

    shape, ndim = (), 0

    def __init__(self, angle: Angle) -> None:
        self.angle = angle

    __add__ = __radd__ = _recorded(operator.add)
    __mul__ = __rmul__ = _recorded(operator.mul)
    __sub__ = _recorded(operator.sub)
    __rsub__ = _recorded(lambda angle, other: other - angle)
    __truediv__ = _recorded(_divide)
    __pow__ = _recorded(_power)

    __rtruediv__ = _refused("division by")
    __rpow__ = _refused("a number to the power of")
    __abs__ = _refused("abs of")
    __mod__ = __rmod__ = _refused("a remainder of")
    __float__ = __int__ = __round__ = __floordiv__ = _refused("the numeric value (float, int, round, math.*) of")
    __bool__ = __hash__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refused("a comparison or a branch on")

    def __neg__(self) -> "Tracer":
        return Tracer(-self.angle)

    def __pos__(self) -> "Tracer":
        return self

    conjugate = __pos__

    def __getattr__(self, name: str) -> Any:
        # On an array of objects, np.arccos calls each one's `arccos`.
        if isinstance(vars(np).get(name), np.ufunc):
            return _refused(f"{name} of")
        raise AttributeError(f"a traced input or weight has no {name!r}")

    def __repr__(self) -> str:
        return repr(self.angle)


def tracers(kind: type[Symbol], shape: tuple[int, ...], first: int = 0) -> NDArray[Any]:
    """Return an array of consecutive inputs or weights, numbered row by row."""
    array = np.empty(shape, object)
    for offset, place in enumerate(np.ndindex(shape)):
        array[place] = Tracer(kind(first + offset))
    return array


def angle_of(value: Any) -> Angle:
    """Return the angle in a tracer, in a number, or in an array of one of those."""
    if isinstance(value, Tracer):
        return value.angle
    if getattr(value, "requires_grad", False) and not isinstance(value, np.ndarray):
        raise QmalError("the circuit reads a trainable tensor that is not an argument. List it in weight_shapes.")
    if isinstance(value, Real):
        return as_angle(value)
    if isinstance(value, complex):
        raise unsupported_angle("complex arithmetic on an angle")
    array = np.asarray(value)
    if array.size != 1:
        raise QmalError(f"a gate gets {array.size} angles for one row of inputs, in shape {array.shape}. Give it one.")
    item = array.item()
    return as_angle(item) if item is value else angle_of(item)

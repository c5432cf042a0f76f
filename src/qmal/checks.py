"""Checks of single arguments, with messages that name the argument, what was expected and what came."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

from qmal.errors import UsageError

Choice = TypeVar("Choice")

# The built-in types first, since asking an abstract class takes ten times as long.
_WHOLE, _REAL = (int, Integral), (float, int, Real)


def whole_number(name: str, value: Any, low: int = 0, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, _WHOLE) or not low <= int(value) <= high:
        span = f"from {low} up" if high == math.inf else f"from {low} to {high:,}"
        raise UsageError(f"{name} must be a whole number {span}, got {value!r}.")
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, ends: str = "[]") -> float:
    """Return `value` as a finite float. `ends` says, in interval notation, whether the bounds are allowed."""
    if isinstance(value, _REAL) and not isinstance(value, bool) and math.isfinite(real := float(value)):
        above = real >= low if ends[0] == "[" else real > low
        below = real <= high if ends[1] == "]" else real < high
        if above and below:
            return real
    closing = ")" if high == math.inf else ends[1]
    span = "" if low == -math.inf else f" in {ends[0]}{low:g}, {high:g}{closing}"
    raise UsageError(f"{name} must be a finite number{span}, got {value!r}.")


def one_of(name: str, value: Any, choices: Collection[Choice]) -> Choice:
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return choice
    raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")

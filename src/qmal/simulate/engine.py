"""What every simulation method offers. Arguments arrive checked, C-contiguous and writable."""

from typing import Any, Protocol

import numpy as np
from numba import types
from numba.extending import overload_method
from numpy.typing import NDArray

Floats = NDArray[Any]
"""Float32 or float64."""


class Stepper(Protocol):
    """Float32 working memory for one thread's training loop. Its arrays have shape (count, LANES).

    For each batch, call `set_weights`. Then for each block of rows fill `inputs`, call `forward`, read `values`,
    fill `cotangent`, call `backward` and read `d_inputs`. Unused lanes hold zeros in `inputs` and `cotangent`.
    """

    @property
    def inputs(self) -> Floats: ...

    @property
    def values(self) -> Floats: ...

    @property
    def cotangent(self) -> Floats: ...

    @property
    def d_inputs(self) -> Floats: ...

    def set_weights(self, weights: NDArray[np.float64]) -> None: ...

    def forward(self) -> None: ...

    def backward(self) -> None: ...

    def weight_gradient(self, gradient: NDArray[np.float64]) -> None:
        """Write the weights' gradient, summed over every block since `set_weights`."""


class Engine(Protocol):
    """Evaluates one circuit, in the precision of `X`."""

    def expectations(self, X: Floats, weights: NDArray[np.float64]) -> Floats: ...

    def gradient(
        self, X: Floats, weights: NDArray[np.float64], cotangent: Floats
    ) -> tuple[NDArray[np.float64], Floats]: ...

    def stepper(self, *, input_gradient: bool, n_columns: int | None = None, n_blocks: int = 0) -> Stepper:
        """Return working memory for training, which is going to run about `n_blocks` blocks.

        Only amplitude encoding leaves the inputs' `n_columns` open. By default it has one for each amplitude.
        """


def _offer_inside_kernels(name: str) -> None:
    """Let a kernel call this method of any named tuple that is a `Stepper` and whose methods are kernels."""

    def choose(stepper: Any, *arguments: Any) -> Any:
        method = getattr(stepper.instance_class, name)
        return lambda stepper, *arguments: method(stepper, *arguments)

    overload_method(types.BaseNamedTuple, name, strict=False)(choose)


for _name in "set_weights", "forward", "backward", "weight_gradient":
    _offer_inside_kernels(_name)

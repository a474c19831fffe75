"""Dropout, its gradient, and the state that it draws from."""

import numpy as np

from pycudnn.engines.kernel import dropout as kernel
from pycudnn.engines.reference import dropout as reference
from pycudnn.ops.base import Array, Operations, several
from pycudnn.ops.copy import TO_DEVICE
from pycudnn.problems import dropout
from pycudnn.problems.options import integer, scalar
from pycudnn.runner.operation import Operation

DROPOUT = Operation(
    "dropout",
    ("x",),
    dropout.check_forward,
    {"kernel": kernel.plan_forward, "reference": reference.plan_forward},
    outputs=("out[0]", "out[1]"),
    updated=("state",),
    own_dtype=frozenset({"out[1]", "state"}),
)
DROPOUT_BACKWARD = Operation(
    "dropout_backward",
    ("dy", "mask"),
    dropout.check_backward,
    {"kernel": kernel.plan_backward, "reference": reference.plan_backward},
    own_dtype=frozenset({"mask"}),
)


def _scalars(op: Operation, rate: float) -> tuple[float, float]:
    rate = scalar(op.name, "rate", rate, 0.0, 1.0)
    return rate, 1 / (1 - rate) if rate < 1 else 0.0


class DropoutOperations(Operations):
    def dropout_state(self, seed: int) -> Array:
        """A DeviceBuffer of two uint64: the seed, and the number of masks drawn so far."""
        words = np.array([integer("dropout_state: seed", seed, 0, 2**64), 0], np.uint64)
        return self._run(TO_DEVICE, (words, None), (None, None))

    def dropout(
        self, x: Array, rate: float, state: Array, *, out: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array]:
        """Drops each element with probability `rate`, and divides the rest by `1 - rate`.

        Args:
            state: from `dropout_state`. It advances in place, also at each replay of a graph.
                The same state gives the same mask, in any layout and on any device.

        Returns:
            y, and a bool mask of the elements that were kept.
        """
        operands = (x, *several(DROPOUT.name, out, 2), state)
        y, mask = self._run(DROPOUT, operands, (), 1.0, 0.0, _scalars(DROPOUT, rate))
        return y, mask

    def dropout_backward(
        self,
        dy: Array,
        mask: Array,
        rate: float,
        *,
        out: Array = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Array:
        """The gradient for x: `dy * mask / (1 - rate)`."""
        own = _scalars(DROPOUT_BACKWARD, rate)
        return self._run(DROPOUT_BACKWARD, (dy, mask, out), (), alpha, beta, own)

"""Dropout, drop-block and normal numbers, and the state that they draw from."""

import sys
import threading
from dataclasses import replace
from typing import Any

import numpy as np

from pycudnn.ops.arrays import Array, Buffer, Data, Out, Outs, Side, Slot, Writable
from pycudnn.ops.base import Operations, several
from pycudnn.ops.copy import TO_DEVICE
from pycudnn.ops.dropout import kernel, problem, reference
from pycudnn.problems.deferred import Deferred
from pycudnn.problems.dtype_like import DTypeLike
from pycudnn.problems.dtypes import dtype_option
from pycudnn.problems.options import Ints, integer, scalar
from pycudnn.problems.tensor import Layout
from pycudnn.runner.operation import Operation
from pycudnn.runner.runner import Runner, tracing

DROPOUT = Operation(
    "dropout",
    ("x",),
    problem.check_forward,
    {"kernel": kernel.plan_forward, "reference": reference.plan_forward},
    outputs=("out[0]", "out[1]"),
    updated=("state",),
    scalars=("rate", "factor"),
    own_dtype=frozenset({"out[1]", "state"}),
)
DROPOUT_BACKWARD = Operation(
    "dropout_backward",
    ("dy", "mask"),
    problem.check_backward,
    {"kernel": kernel.BACKWARD.plan, "reference": reference.plan_backward},
    scalars=("rate", "factor"),
    own_dtype=frozenset({"mask"}),
    formula=lambda _: kernel.BACKWARD,
)
DROP_BLOCK = replace(
    DROPOUT,
    name="drop_block",
    check=problem.check_drop_block,
    engines={"kernel": kernel.plan_drop_block, "reference": reference.plan_drop_block},
)
DROP_BLOCK_BACKWARD = replace(
    DROPOUT_BACKWARD,
    name="drop_block_backward",
    engines={
        "kernel": kernel.plan_drop_block_backward,
        "reference": reference.plan_drop_block_backward,
    },
    formula=None,
)
KEY = Operation(
    "dropout_key",
    (),
    problem.check_key,
    {"kernel": kernel.plan_key, "reference": reference.plan_key},
    outputs=("key",),
    updated=("state",),
)
RANDOM_NORMAL = Operation(
    "random_normal",
    (),
    problem.check_normal,
    {"kernel": kernel.plan_normal, "reference": reference.plan_normal},
    updated=("state",),
    scalars=("mean", "std"),
    data=1,
)


def _factor(rate: float) -> float:
    return 1 / (1 - rate) if rate < 1 else 0.0


def _scalars(op: Operation, given: float) -> tuple[float, float]:
    rate: Any = scalar(op.name, "rate", given, 0.0, 1.0)
    return rate, rate.then(_factor) if isinstance(rate, Deferred) else _factor(rate)


class DropoutOperations(Operations):
    _runner: Runner

    def dropout_state(self, seed: int) -> Buffer:
        """A DeviceBuffer of two uint64: the seed, and the number of draws so far.

        The seed is from 0 to 2**64 - 1.

        >>> dnn.dropout_state(7).to_host()
        array([7, 0], dtype=uint64)
        """
        if tracing.get(threading.get_ident()) is self._runner:
            raise TypeError(
                "dropout_state: within a fused function, every call would start from the seed. "
                "Make the state outside, and pass it in or close over it"
            )
        words = np.array([integer("dropout_state: seed", seed, 0, 2**64), 0], np.uint64)
        return self._run(TO_DEVICE, (words, None), (None, None))

    def dropout(
        self,
        x: Data[Side],
        rate: float,
        state: Writable[Any],
        *,
        out: tuple[Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs]:
        """Drops each element with probability `rate`, and divides the rest by `1 - rate`.

        Args:
            state: from `dropout_state`. It advances in place, also at each replay of a graph.
                The same state gives the same mask, in any layout and on any device.

        Returns:
            y, and a bool mask of the elements that were kept.

        >>> y, mask = dnn.dropout(np.ones(100), 0.5, dnn.dropout_state(0))
        >>> np.array_equal(y, 2 * mask)
        True
        """
        operands = (x, *several(DROPOUT.name, out, 2), state)
        y, mask = self._run(DROPOUT, operands, (), 1.0, 0.0, _scalars(DROPOUT, rate))
        return y, mask

    def dropout_backward(
        self,
        dy: Data[Side],
        mask: Array,
        rate: float,
        *,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x: `dy / (1 - rate)` where the mask is true, and 0 elsewhere.

        >>> dnn.dropout_backward([1.0, 1.0], np.array([True, False]), 0.5)
        array([2., 0.])
        """
        own = _scalars(DROPOUT_BACKWARD, rate)
        return self._run(DROPOUT_BACKWARD, (dy, mask, out), (), alpha, beta, own)

    def drop_block(
        self,
        x: Data[Side],
        rate: float,
        block: Ints,
        state: Writable[Any],
        *,
        out: tuple[Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs]:
        """Drops blocks of x, and divides the rest by the share of x that was kept.

        Args:
            rate: the share that would be dropped if no two blocks met.
            block: a tuple covers that many trailing axes, at most three. An int covers the spatial
                axes of (N, C, H, W) or (N, C, D, H, W). Blocks lie wholly within x.
            state: as in `dropout`.

        Returns:
            y, and a bool mask of the elements that were kept.

        Raises:
            ValueError: a block does not fit in x.

        >>> y, mask = dnn.drop_block(np.ones((2, 3, 8, 8)), 0.2, 3, dnn.dropout_state(0))
        >>> np.allclose(y, mask / mask.mean())
        True
        """
        operands = (x, *several(DROP_BLOCK.name, out, 2), state)
        own = (scalar(DROP_BLOCK.name, "rate", rate, 0.0, 1.0),)
        y, mask = self._run(DROP_BLOCK, operands, (block,), 1.0, 0.0, own)
        return y, mask

    def drop_block_backward(
        self,
        dy: Data[Side],
        mask: Array,
        *,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x: `dy / mean(mask)` where the mask is true, and 0 elsewhere.

        >>> dnn.drop_block_backward([1.0, 1.0], np.array([True, False]))
        array([2., 0.])
        """
        return self._run(DROP_BLOCK_BACKWARD, (dy, mask, out), (), alpha, beta)

    def random_normal(
        self,
        shape: Ints,
        dtype: DTypeLike,
        state: Writable[Side],
        *,
        mean: float = 0.0,
        std: float = 1.0,
        layout: Layout | None = None,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Normal numbers, on the side where the state is. It advances as in `dropout`.

        The same state gives the same numbers in any layout, dtype and device, up to rounding.

        >>> dnn.random_normal((2, 3), "float32", dnn.dropout_state(0), std=0.02)
        DeviceBuffer(shape=(2, 3), dtype=float32, device='cpu')
        """
        name, most = RANDOM_NORMAL.name, sys.float_info.max
        own = scalar(name, "mean", mean, -most), scalar(name, "std", std, 0.0)
        options = (shape, dtype_option(dtype), layout)
        return self._run(RANDOM_NORMAL, (out, state), options, alpha, beta, own)

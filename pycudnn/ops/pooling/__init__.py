"""Pooling and its gradient."""

from dataclasses import replace
from typing import Any, Literal, overload

from pycudnn.ops.arrays import Array, Data, Out, Outs, Side, Slot
from pycudnn.ops.base import Operations, kernel_first, several
from pycudnn.ops.pooling import classic, kernel, problem, reference
from pycudnn.ops.pooling.problem import PoolMode, Window
from pycudnn.problems.options import Ints, Padding, flag
from pycudnn.runner.adapters import repairing
from pycudnn.runner.operation import Operation

POOL = Operation(
    "pool",
    ("x",),
    problem.check_forward,
    kernel_first(kernel.forward, repairing(classic.plan, kernel.repair), reference.forward),
)
_WITH_INDICES = replace(POOL, check=problem.check_with_indices, outputs=("out[0]", "out[1]"))
POOL_BACKWARD = Operation(
    "pool_backward",
    ("x", "y", "dy"),
    problem.check_backward,
    kernel_first(
        kernel.backward, repairing(classic.plan, kernel.repair_backward), reference.backward
    ),
)


class PoolingOperations(Operations):
    @overload
    def pool(
        self,
        x: Data[Side],
        window: Window,
        *,
        mode: PoolMode = "max",
        stride: Ints | None = None,
        padding: Padding = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        count_padding: bool = False,
        return_indices: Literal[False] = False,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out: ...
    @overload
    def pool(
        self,
        x: Data[Side],
        window: Window,
        *,
        mode: PoolMode = "max",
        stride: Ints | None = None,
        padding: Padding = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        count_padding: bool = False,
        return_indices: Literal[True],
        out: tuple[Slot[Outs], Slot[Outs]] | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> tuple[Outs, Outs]: ...
    @overload
    def pool(
        self,
        x: Array,
        window: Window,
        *,
        mode: PoolMode = "max",
        stride: Ints | None = None,
        padding: Padding = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        count_padding: bool = False,
        return_indices: bool,
        out: Any = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Any: ...
    def pool(
        self,
        x: Array,
        window: Window,
        *,
        mode: PoolMode = "max",
        stride: Ints | None = None,
        padding: Padding = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        count_padding: bool = False,
        return_indices: bool = False,
        out: Any = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Any:
        """Max, min or average pooling over one to three trailing axes.

        Args:
            window: a tuple pools that many trailing axes, so (C, H, W) takes (2, 2). An int, or
                "global", pools the spatial axes of (N, C, H, W) or (N, C, D, H, W).
            stride: by default the window.
            padding: as in `conv`. It never wins a max or a min.
            ceil_mode: keeps a last window that hangs over the end.
            count_padding: an average also divides by the padding, though never by that overhang.
            return_indices: gives (y, indices). An index is int64, and counts through the pooled
                axes in C order. The first extreme wins a tie, and the first NaN beats all.

        Raises:
            ValueError: a window is larger than the padded x, or lies wholly in the padding.

        >>> dnn.pool(np.ones((8, 3, 32, 32)), 2).shape
        (8, 3, 16, 16)
        >>> dnn.pool([1.0, 3.0, 8.0, 2.0], 2, mode="avg")
        array([2., 5.])
        """
        options = (window, mode, stride, padding, dilation, ceil_mode, count_padding)
        if return_indices is False or not flag("pool: return_indices", return_indices):
            return self._run(POOL, (x, out), options, alpha, beta)
        return tuple(self._run(_WITH_INDICES, (x, *several("pool", out, 2)), options, alpha, beta))

    def pool_backward(
        self,
        x: Data[Side],
        y: Array,
        dy: Array,
        window: Window,
        *,
        mode: PoolMode = "max",
        stride: Ints | None = None,
        padding: Padding = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        count_padding: bool = False,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x, where y is `pool(x, window, ...)`. It is always deterministic.

        >>> x = np.array([1.0, 3.0, 8.0, 2.0])
        >>> dnn.pool_backward(x, dnn.pool(x, (2,)), [5.0, 7.0], (2,))
        array([0., 5., 7., 0.])
        """
        options = (window, mode, stride, padding, dilation, ceil_mode, count_padding)
        return self._run(POOL_BACKWARD, (x, y, dy, out), options, alpha, beta)

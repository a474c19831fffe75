"""The spatial transformer: affine grids, grid sampling, and their gradients."""

from collections.abc import Sequence
from functools import partial

from pycudnn.ops.arrays import Array, Data, Out, Outs, Side, Slot
from pycudnn.ops.base import Operations, kernel_first, several
from pycudnn.ops.grid import classic, kernel, reference
from pycudnn.ops.grid.problem import (
    SampleMode,
    SamplePadding,
    check_affine,
    check_affine_backward,
    check_sample,
    check_sample_backward,
)
from pycudnn.runner.adapters import repairing
from pycudnn.runner.operation import Operation

AFFINE_GRID = Operation(
    "affine_grid",
    ("theta",),
    check_affine,
    kernel_first(kernel.plan_affine, classic.plan_affine, reference.plan_affine),
)
AFFINE_GRID_BACKWARD = Operation(
    "affine_grid_backward",
    ("dgrid",),
    check_affine_backward,
    kernel_first(kernel.plan_affine_backward, classic.plan_affine, reference.plan_affine_backward),
)
_CLASSIC_SAMPLE = repairing(
    partial(classic.plan_sample, if_crowded=kernel.plan_sample_backward), kernel.repair
)
GRID_SAMPLE = Operation(
    "grid_sample",
    ("x", "grid"),
    check_sample,
    kernel_first(kernel.plan_sample, _CLASSIC_SAMPLE, reference.plan_sample),
)
GRID_SAMPLE_BACKWARD = Operation(
    "grid_sample_backward",
    ("x", "grid", "dy"),
    check_sample_backward,
    kernel_first(kernel.plan_sample_backward, _CLASSIC_SAMPLE, reference.plan_sample_backward),
    outputs=("out[0]", "out[1]"),
)


class GridOperations(Operations):
    def affine_grid(
        self,
        theta: Data[Side],
        size: Sequence[int],
        *,
        align_corners: bool = False,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The grid of `theta @ (x, y, 1)` for each point of an image, for `grid_sample`.

        theta (N, 2, 3) and size (H, W) give (N, H, W, 2). theta (N, 3, 4) and size (D, H, W) give
        (N, D, H, W, 3).

        >>> dnn.affine_grid([[[1, 0, 0], [0, 1, 0]]], (1, 2)).tolist()
        [[[[-0.5, 0.0], [0.5, 0.0]]]]
        """
        return self._run(AFFINE_GRID, (theta, out), (size, align_corners), alpha, beta)

    def affine_grid_backward(
        self,
        dgrid: Data[Side],
        *,
        align_corners: bool = False,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for theta, (N, 2, 3) or (N, 3, 4), from that of the grid.

        >>> dnn.affine_grid_backward(np.ones((8, 4, 4, 2))).shape
        (8, 2, 3)
        """
        return self._run(AFFINE_GRID_BACKWARD, (dgrid, out), (align_corners,), alpha, beta)

    def grid_sample(
        self,
        x: Data[Side],
        grid: Array,
        *,
        mode: SampleMode = "linear",
        padding: SamplePadding = "zeros",
        align_corners: bool = False,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Interpolates x (N, C, *spatial) at the points of grid (N, *size, 2 or 3).

        A point is (x, y) or (x, y, z), with the last axis first. -1 and 1 are the outer edges of
        the corner pixels, or with `align_corners` their centres. With a half x, the grid may be
        float32: float16 tells only some 2000 columns apart.

        >>> mirror = dnn.affine_grid([[[-1, 0, 0], [0, 1, 0]]], (1, 2))
        >>> dnn.grid_sample([[[[1.0, 2.0]]]], mirror)
        array([[[[2., 1.]]]])
        """
        return self._run(GRID_SAMPLE, (x, grid, out), (mode, padding, align_corners), alpha, beta)

    def grid_sample_backward(
        self,
        x: Data[Side],
        grid: Array,
        dy: Array,
        *,
        mode: SampleMode = "linear",
        padding: SamplePadding = "zeros",
        align_corners: bool = False,
        out: tuple[Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs]:
        """dx and dgrid, shaped like x and grid, from dy (N, C, *size).

        >>> x, grid = np.ones((1, 3, 8, 8)), np.zeros((1, 4, 4, 2))
        >>> dx, dgrid = dnn.grid_sample_backward(x, grid, np.ones((1, 3, 4, 4)))
        >>> dx.shape, dgrid.shape
        ((1, 3, 8, 8), (1, 4, 4, 2))
        """
        operands = (x, grid, dy, *several(GRID_SAMPLE_BACKWARD.name, out, 2))
        dx, dgrid = self._run(GRID_SAMPLE_BACKWARD, operands, (mode, padding, align_corners))
        return dx, dgrid

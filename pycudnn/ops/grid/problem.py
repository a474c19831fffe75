"""Affine grids, and the sampling of images and volumes at the points of a grid.

A point's coordinates run from -1 to 1, and come in the reverse order of the axes: x, y, z. In the
gradients' problems, the names of the forward result and of theta stand for their gradients.
"""

from dataclasses import dataclass
from typing import Literal, get_args

from pycudnn.problems.dtypes import accumulator, drifts
from pycudnn.problems.options import (
    INTERPOLATION_NAMES,
    choice,
    expect_shape,
    flag,
    float_dtype,
    shape_option,
)
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

SampleMode = Literal["nearest", "linear", "cubic"]
SamplePadding = Literal["zeros", "border", "reflection"]

_PADDING_SLIPS = {
    **dict.fromkeys(("edge", "nearest", "replicate"), "border"),
    "constant": "zeros",
    "reflect": "reflection",
}

TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
CUBIC = -0.75
"""The free parameter of Keys's cubic convolution, as ONNX and PyTorch have it."""


@dataclass(frozen=True)
class Sampling:
    mode: SampleMode
    padding: SamplePadding
    align_corners: bool


def _expect_grid(name: str, grid: Tensor) -> None:
    if grid.rank not in (4, 5) or grid.shape[-1] != grid.rank - 2:
        raise ValueError(f"{name} is {grid.shape}, but must be (N, H, W, 2) or (N, D, H, W, 3)")


def check_affine(theta: Tensor, size: object, align_corners: object) -> Problem[bool]:
    dtype, sizes = float_dtype(theta=theta), shape_option("size", size)
    if theta.shape[1:] not in ((2, 3), (3, 4)):
        raise ValueError(f"theta is {theta.shape}, but must be (N, 2, 3) or (N, 3, 4)")
    batch, rank, _ = theta.shape
    if len(sizes) != rank:
        wanted = "(H, W)" if rank == 2 else "(D, H, W)"
        raise ValueError(f"size is {sizes}, but must be {wanted}, since theta is {theta.shape}")
    grid = Tensor.dense((batch, *sizes, rank), dtype)
    return Problem({"theta": theta}, {"grid": grid}, flag("align_corners", align_corners))


def check_affine_backward(dgrid: Tensor, align_corners: object) -> Problem[bool]:
    _expect_grid("dgrid", dgrid)
    rank = dgrid.shape[-1]
    dtheta = Tensor.dense((dgrid.shape[0], rank, rank + 1), float_dtype(dgrid=dgrid))
    return Problem({"grid": dgrid}, {"theta": dtheta}, flag("align_corners", align_corners))


def check_sample(
    x: Tensor, grid: Tensor, mode: object, padding: object, align_corners: object
) -> Problem[Sampling]:
    # A half type cannot address the columns of a wide image, so its grid may be float32.
    dtype = float_dtype(x=x, grid=None if grid.dtype == accumulator(x.dtype) else grid)
    _expect_grid("grid", grid)
    if x.rank != grid.rank or x.shape[0] != grid.shape[0] or not all(x.shape[2:]):
        raise ValueError(
            f"x is {x.shape}, but grid is {grid.shape}, so x must be ({grid.shape[0]}, C) and "
            f"then {grid.shape[-1]} sizes of 1 or more"
        )
    sampling = Sampling(
        choice("mode", mode, get_args(SampleMode), INTERPOLATION_NAMES),
        choice("padding", padding, get_args(SamplePadding), _PADDING_SLIPS),
        flag("align_corners", align_corners),
    )
    y = Tensor.laid_out(x.shape[:2] + grid.shape[1:-1], dtype, x.layout or "channels_first")
    return Problem({"x": x, "grid": grid}, {"y": y}, sampling)


def check_sample_backward(
    x: Tensor, grid: Tensor, dy: Tensor, *options: object
) -> Problem[Sampling]:
    forward = check_sample(x, grid, *options)
    float_dtype(x=x, dy=dy)
    expect_shape("dy", dy, forward.output.shape, "like the result of grid_sample")
    gradients = {"dx": x.packed(), "dgrid": grid.packed()}
    return Problem({"x": x, "grid": grid, "y": dy}, gradients, forward.params)


def is_crowded(problem: Problem[Sampling]) -> bool:
    """Whether a pixel of dx gets so many points, on average, that their sum needs float64."""
    dy = problem["y"]
    return drifts(dy.dtype, dy.size / problem["dx"].size)

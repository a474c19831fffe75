"""Gathers and their gradients, scatter, and concatenation.

A negative index counts from the end, once. One that is still out of range cannot raise, since the
host never sees it: it reads nothing and gives `marker`, and its gradient goes nowhere. In a
scatter it writes nothing.
"""

from dataclasses import dataclass, replace
from math import nan
from typing import Any

import numpy as np

from pycudnn.ops.fill.problem import expect_indices
from pycudnn.problems.dtypes import FLOATS
from pycudnn.problems.options import axis_option, common_dtype, expect_shape, shape_option
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor, within_limits


@dataclass(frozen=True)
class Gather:
    """The problem's indices have the rank of the gathered array, and broadcast to its shape.
    In the gradient, y and x stand for dy and dx. A scatter writes its x, which has the gathered
    shape, into out.

    Attributes:
        axis: the axis of x that is indexed.
        count: how many axes of the gathered array stand in its place.
    """

    axis: int
    count: int

    @property
    def indexed(self) -> range:
        return range(self.axis, self.axis + self.count)

    def spread(self, x: Tensor, shape: Shape) -> Tensor:
        """x at index 0, as a tensor that broadcasts to the gathered array's `shape`."""
        sizes = tuple(1 if a in self.indexed else size for a, size in enumerate(shape))
        strides = x.strides[: self.axis] + (0,) * self.count + x.strides[self.axis + 1 :]
        return replace(x, shape=sizes, strides=strides)


@dataclass(frozen=True)
class Concatenation:
    """An array that has no elements is None among the problem's inputs."""

    axis: int


def marker(dtype: str) -> float:
    """What an index out of range gives: the value that is least likely to pass for data."""
    if dtype in FLOATS:
        return nan
    return dtype == "bool" or np.iinfo(dtype).min or np.iinfo(dtype).max


def _slices(whole: Shape, indices: Tensor, axis: int) -> tuple[Gather, Tensor, Shape]:
    """`_gather`, where each index names a whole slice."""
    before, after = whole[:axis], whole[axis + 1 :]
    spread = indices.reshaped((1,) * len(before) + indices.shape + (1,) * len(after))
    return Gather(axis, indices.rank), spread, before + indices.shape + after


def _gather(x: Shape, indices: Tensor, axis: Any, elements: bool) -> tuple[Gather, Tensor, Shape]:
    """The gather, its indices as the problem holds them, and the shape of what it gives."""
    expect_indices(indices)
    place = axis_option(axis, len(x))
    if indices.size and not x[place]:
        raise ValueError(f"x is {x}, so axis {axis} has nothing that an index could name")
    if not elements:
        return _slices(x, indices, place)
    sizes = enumerate(zip(indices.shape, x))
    if indices.rank != len(x) or any(m > n for a, (m, n) in sizes if a != place):
        raise ValueError(
            f"indices is {indices.shape}, but must have the rank of x, {x}, "
            f"and be no longer on any axis but {place}"
        )
    return Gather(place, 1), indices, indices.shape


def check_forward(x: Tensor, indices: Tensor, axis: Any, elements: bool) -> Problem[Gather]:
    gather, spread, shape = _gather(x.shape, indices, axis, elements)
    order = x.order if len(shape) == x.rank else None
    return Problem({"x": x, "indices": spread}, {"y": Tensor.dense(shape, x.dtype, order)}, gather)


def check_backward(
    dy: Tensor, indices: Tensor, x_shape: Any, axis: Any, elements: bool
) -> Problem[Gather]:
    expect_summable(dy)
    x = shape_option("x_shape", x_shape)
    gather, spread, shape = _gather(x, indices, axis, elements)
    expect_shape("dy", dy, shape, f"like the forward result for an x of {x}")
    dx = Tensor.dense(x, dy.dtype, dy.order if len(x) == dy.rank else None)
    return Problem({"y": dy, "indices": spread}, {"x": within_limits(dx, "x_shape")}, gather)


def check_scatter(x: Tensor, indices: Tensor, out: Tensor, axis: Any) -> Problem[Gather]:
    common_dtype(out=out, x=x)
    expect_indices(indices)
    gather, spread, shape = _slices(out.shape, indices, axis_option(axis, out.rank))
    reason = f"which is out, {out.shape}, with indices, {indices.shape}, in place of axis {axis}"
    expect_shape("x", x, shape, reason)
    return Problem({"x": x, "indices": spread}, {}, gather, updated={"out": out})


def expect_summable(dy: Tensor) -> None:
    if dy.dtype == "bool":
        raise TypeError("dy is bool, but must be of a float or integer type")


def check_concatenate(*given: Any) -> Problem[Concatenation]:
    """`given` is the arrays and then the axis."""
    arrays: tuple[Tensor, ...] = given[:-1]
    dtype = common_dtype(**{f"arrays[{place}]": array for place, array in enumerate(arrays)})
    first = arrays[0]
    axis = axis_option(given[-1], first.rank)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for place, array in enumerate(arrays):
        others = array.shape[:axis], array.shape[axis + 1 :]
        if array.rank != first.rank or others != (before, after):
            raise ValueError(
                f"arrays[{place}] is {array.shape}, but must match arrays[0], {first.shape}, "
                f"on every axis but {axis}"
            )
    shape = (*before, sum(array.shape[axis] for array in arrays), *after)
    result = Tensor.dense(shape, dtype, max(arrays, key=lambda array: array.size).order)
    inputs = {f"array{place}": array if array.size else None for place, array in enumerate(arrays)}
    return Problem(inputs, {"out": result}, Concatenation(axis))

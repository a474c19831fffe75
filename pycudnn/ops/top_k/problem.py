"""The k largest elements along one axis."""

from dataclasses import dataclass
from typing import Any

from pycudnn.problems.options import axis_option, integer
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor


@dataclass(frozen=True)
class TopK:
    k: int
    axis: int


def check(x: Tensor, k: Any, axis: Any) -> Problem[TopK]:
    count, place = integer("k", k, 0), axis_option(axis, x.rank)
    if count > x.shape[place]:
        raise ValueError(f"k is {count}, but x is {x.shape}, with {x.shape[place]} on axis {axis}")
    shape = (*x.shape[:place], count, *x.shape[place + 1 :])
    values, indices = (Tensor.dense(shape, dtype, x.order) for dtype in (x.dtype, "int64"))
    return Problem({"x": x}, {"values": values, "indices": indices}, TopK(count, place))

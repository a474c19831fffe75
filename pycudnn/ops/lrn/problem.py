"""Local response normalisation."""

from dataclasses import dataclass
from typing import Any

from pycudnn.problems.options import INT_LIMIT, expect_shape, float_dtype, integer
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

SCALARS = ("coef", "power", "offset")


@dataclass(frozen=True)
class Lrn:
    size: int

    @property
    def before(self) -> int:
        return (self.size - 1) // 2

    @property
    def after(self) -> int:
        return self.size // 2


def check_forward(x: Tensor, size: Any) -> Problem[Lrn]:
    float_dtype(x=x)
    if not 2 <= x.rank <= 5:
        raise ValueError(f"x is {x.shape}, but must be (N, C, *spatial), of rank 2 to 5")
    return Problem({"x": x}, {"out": x.packed()}, Lrn(integer("size", size, 1, INT_LIMIT)))


def check_backward(x: Tensor, y: Tensor, dy: Tensor, size: Any) -> Problem[Lrn]:
    float_dtype(x=x, y=y, dy=dy)
    forward = check_forward(x, size)
    expect_shape("y", y, x.shape, "like x")
    expect_shape("dy", dy, x.shape, "like x")
    return Problem({"x": x, "y": y, "dy": dy}, forward.outputs, forward.params)

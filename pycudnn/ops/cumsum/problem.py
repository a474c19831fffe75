"""Cumulative sums along one axis."""

from dataclasses import dataclass
from typing import Any

from pycudnn.problems.dtypes import DTYPES
from pycudnn.problems.options import axis_option
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

_WIDENED = {"int": "int64", "bool": "int64", "uint": "uint64"}


@dataclass(frozen=True)
class Cumsum:
    axis: int


def check(x: Tensor, axis: Any) -> Problem[Cumsum]:
    out = x.packed(_WIDENED.get(DTYPES[x.dtype].kind))
    return Problem({"x": x}, {"out": out}, Cumsum(axis_option(axis, x.rank)))

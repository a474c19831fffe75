"""`full`, `arange` and `one_hot`."""

from typing import Any

import numpy as np

from pycudnn.engines.reference.arrays import Array, element, engine
from pycudnn.ops.fill.problem import OneHot
from pycudnn.problems.dtypes import FLOATS
from pycudnn.problems.problem import Problem


def positions(indices: Array, size: int) -> Array:
    """Indices counted from the start, with `size` for each that is out of range."""
    wide = indices.astype(np.int64)
    if indices.dtype.kind == "i":
        wide = np.where(wide < 0, wide + size, wide)
    return np.where((wide >= 0) & (wide < size), wide, size)


@engine
def full(problem: Problem[None], **scalars: Any) -> Array:
    return element(problem.output.dtype, scalars, "value")


@engine
def arange(problem: Problem[None], **scalars: Any) -> Array:
    wide = "float64" if problem.output.dtype in FLOATS else "uint64"
    start, step = (element(wide, scalars, name) for name in ("start", "step"))
    return np.asarray(start + np.arange(problem.output.size, dtype=wide) * step)


@engine
def one_hot(problem: Problem[OneHot], indices: Array, **scalars: Any) -> Array:
    result, axis = problem.output, problem.params.axis
    classes = np.arange(result.shape[axis]).reshape(-1, *(1,) * (result.rank - axis - 1))
    on, off = element(result.dtype, scalars, "on"), element(result.dtype, scalars, "off")
    return np.where(positions(indices, len(classes)) == classes, on, off)

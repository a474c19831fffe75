"""`full` and `one_hot`."""

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.problems.dtypes import FLOATS, numpy_dtype
from pycudnn.problems.fill import OneHot
from pycudnn.problems.plan import Problem


def element(dtype: str, high: float, low: float) -> Array:
    """A number from its halves, rounded to the dtype."""
    if dtype in FLOATS:
        return np.array(high * 2**32 + low).astype(numpy_dtype(dtype)).astype(np.float64)
    return np.array(int(high) * 2**32 + int(low), dtype)


def positions(indices: Array, size: int) -> Array:
    """Indices counted from the start, with `size` for each that is out of range."""
    wide = indices.astype(np.int64)
    if indices.dtype.kind == "i":
        wide = np.where(wide < 0, wide + size, wide)
    return np.where((wide >= 0) & (wide < size), wide, size)


@engine
def full(problem: Problem[None], high: float, low: float) -> Array:
    return element(problem.output.dtype, high, low)


@engine
def one_hot(problem: Problem[OneHot], indices: Array, *halves: float) -> Array:
    result, axis = problem.output, problem.params.axis
    classes = np.arange(result.shape[axis]).reshape(-1, *(1,) * (result.rank - axis - 1))
    on, off = element(result.dtype, *halves[:2]), element(result.dtype, *halves[2:])
    return np.where(positions(indices, len(classes)) == classes, on, off)

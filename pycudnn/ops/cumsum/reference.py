"""Cumulative sums."""

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.cumsum.problem import Cumsum
from pycudnn.problems.problem import Problem


@engine
def plan(problem: Problem[Cumsum], x: Array) -> Array:
    # NumPy adds in turn, which in float64 would drift far more than the kernels do.
    return x.cumsum(problem.params.axis, np.longdouble if x.dtype == np.float64 else None)

"""Copies, casts and fills."""

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.problems.copy import Copy
from pycudnn.problems.dtypes import COMPLEX, INTEGERS
from pycudnn.problems.problem import Problem


def _saturated(x: Array, dtype: str) -> Array:
    """Floats as integers, with 0 for NaN. NumPy leaves a cast out of range to the processor."""
    low, high = (np.array(end, dtype) for end in (np.iinfo(dtype).min, np.iinfo(dtype).max))
    inside = np.where((x > float(low)) & (x < float(high)), x, 0).astype(dtype)
    return np.where(x >= float(high), high, np.where(x <= float(low), low, inside))


@engine
def plan(problem: Problem[Copy], x: Array | None) -> Array:
    dtype, fill = problem.output.dtype, problem.params.fill
    if x is None:
        return np.array(complex(fill, fill) if dtype in COMPLEX else fill)
    return _saturated(x, dtype) if x.dtype.kind == "f" and dtype in INTEGERS else x

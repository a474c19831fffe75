"""Copies and fills."""

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.problems.copy import Copy
from pycudnn.problems.plan import Problem


@engine
def plan(problem: Problem[Copy], x: Array | None, *unused: float) -> Array:
    return np.array(problem.params.fill) if x is None else x

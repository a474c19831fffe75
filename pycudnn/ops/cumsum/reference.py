"""Cumulative sums."""

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.cumsum.problem import Cumsum
from pycudnn.problems.problem import Problem


@engine
def plan(problem: Problem[Cumsum], x: Array) -> Array:
    return x.cumsum(problem.params.axis)

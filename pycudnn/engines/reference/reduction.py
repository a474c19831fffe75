"""Reductions."""

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.problems.plan import Problem
from pycudnn.problems.reduction import Reduction


@engine
def plan(problem: Problem[Reduction], x: Array) -> Array:
    axes = tuple(axis for axis, size in enumerate(problem.output.shape) if size == 1)
    total: Array = x.sum(axes, keepdims=True)
    return total

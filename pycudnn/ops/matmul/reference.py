"""Matrix products."""

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.problems.problem import Problem


@engine
def plan(problem: Problem[None], a: Array, b: Array) -> Array:
    return a @ b

"""Matrix products."""

from pycudnn.engines.reference.arrays import Array, engine, summable
from pycudnn.problems.problem import Problem


@engine
def plan(problem: Problem[None], a: Array, b: Array) -> Array:
    return summable(a, problem.output.dtype) @ summable(b, problem.output.dtype)

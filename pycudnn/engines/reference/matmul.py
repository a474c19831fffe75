"""Matrix products."""

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.problems.plan import Problem


@engine
def plan(problem: Problem[None], a: Array, b: Array, *unused: float) -> Array:
    return a @ b

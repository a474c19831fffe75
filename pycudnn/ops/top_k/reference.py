"""The k largest elements along one axis."""

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.top_k.problem import TopK
from pycudnn.problems.problem import Problem


@engine
def plan(problem: Problem[TopK], x: Array) -> tuple[Array, Array]:
    """A stable sort of the reversed axis ends with NaN, and has the lowest of tied indices last."""
    k, axis = problem.params.k, problem.params.axis
    rising = x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, kind="stable")
    indices = np.flip(rising, axis).take(range(k), axis)
    return np.take_along_axis(x, indices, axis), indices

"""Gathers and their gradients, scatter, and concatenation.

In a gather, x gets one more place on the indexed axis, which every index out of range names.
"""

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.fill.reference import positions
from pycudnn.ops.gather.problem import Concatenation, Gather, marker
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape


def _index(gather: Gather, indices: Array, size: int, gathered: Shape) -> tuple[Array, ...]:
    grid, indexed = np.indices(gathered, sparse=True), gather.indexed
    return (*grid[: indexed.start], positions(indices, size), *grid[indexed.stop :])


def _longer(shape: Shape, axis: int) -> Shape:
    return tuple(size + (a == axis) for a, size in enumerate(shape))


@engine
def forward(problem: Problem[Gather], x: Array, indices: Array) -> Array:
    axis, y = problem.params.axis, problem.output
    longer = np.full(_longer(x.shape, axis), marker(y.dtype), x.dtype)
    longer[tuple(map(slice, x.shape))] = x
    return np.asarray(longer[_index(problem.params, indices, x.shape[axis], y.shape)])


@engine
def backward(problem: Problem[Gather], y: Array, indices: Array) -> Array:
    axis, shape = problem.params.axis, problem.output.shape
    longer = np.zeros(_longer(shape, axis), y.dtype)
    np.add.at(longer, _index(problem.params, indices, shape[axis], y.shape), y)
    return longer[tuple(map(slice, shape))]


@engine
def scatter(problem: Problem[Gather], x: Array, indices: Array, out: Array) -> Array:
    """NumPy does not promise which of equal indices wins, so it is given only the last of each."""
    axis, result = problem.params.axis, out.copy()
    slices = x.reshape(*out.shape[:axis], indices.size, *out.shape[axis + 1 :])
    places, from_end = np.unique(positions(indices, out.shape[axis]).ravel()[::-1], True)
    inside = places < out.shape[axis]
    winners = slices.take(indices.size - 1 - from_end[inside], axis)
    result[(slice(None),) * axis + (places[inside],)] = winners
    return result


@engine
def concatenate(problem: Problem[Concatenation], **given: Array) -> Array:
    return np.concatenate([given[n] for n, t in problem.inputs.items() if t], problem.params.axis)

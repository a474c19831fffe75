"""Pad, tile and resize, and their gradients, one axis at a time."""

from typing import Any

import numpy as np

from pycudnn.engines.reference.arrays import Array, element, engine
from pycudnn.ops.remap.problem import AxisMap, Kind, Remap
from pycudnn.problems.problem import Problem


def _taps(kind: Kind, axis: AxisMap) -> tuple[Array, Array]:
    """For each place that is inside, the index that it reads, and the weight of the next index."""
    position = axis.step * np.arange(axis.inside.start, axis.inside.stop) + axis.start
    if kind in ("wrap", "reflect"):
        position %= axis.period(kind)
        mirror = axis.period(kind) - axis.symmetric
        position = np.where(position < axis.size, position, mirror - position)
    position = position.clip(0, (axis.size - 1) << axis.shift)
    fraction = position % 2**axis.shift / 2**axis.shift * (kind == "linear")
    return axis.first + (position >> axis.shift), fraction


def _blending(fraction: Array, like: Array) -> tuple[Array, Array]:
    """The places that read two elements, and their weights. A weight of 0 spreads no NaN."""
    places = np.flatnonzero(fraction)
    return places, fraction[places].reshape(-1, *(1,) * (like.ndim - 1))


def _inside(problem: Problem[Remap]) -> tuple[slice, ...]:
    index = [slice(None)] * problem.output.rank
    for axis in problem.params.maps:
        index[axis.axis] = slice(axis.inside.start, axis.inside.stop)
    return tuple(index)


@engine
def forward(problem: Problem[Remap], x: Array | None, **scalars: Any) -> Array:
    value = element(problem.output.dtype, scalars, "value", problem.params.complex_value)
    y = np.full(problem.output.shape, value)
    if x is None:
        return y
    for axis in problem.params.maps:
        index, fraction = _taps(problem.params.kind, axis)
        rows: Array = x.swapaxes(0, axis.axis)
        read = rows[index]
        if fraction.any():
            places, weight = _blending(fraction, rows)
            read[places] = (1 - weight) * read[places] + weight * rows[index[places] + 1]
        x = read.swapaxes(0, axis.axis)
    y[_inside(problem)] = x
    return y


@engine
def backward(problem: Problem[Remap], dy: Array) -> Array:
    dy = np.array(dy[_inside(problem)])
    for axis in problem.params.maps:
        index, fraction = _taps(problem.params.kind, axis)
        rows = dy.swapaxes(0, axis.axis)
        sums = np.zeros((problem.output.shape[axis.axis], *rows.shape[1:]), dy.dtype)
        if fraction.any():
            places, weight = _blending(fraction, rows)
            np.add.at(sums, index[places] + 1, weight * rows[places])
            rows[places] *= 1 - weight
        np.add.at(sums, index, rows)
        dy = sums.swapaxes(0, axis.axis)
    return dy

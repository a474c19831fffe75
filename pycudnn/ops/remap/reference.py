"""Pad, tile and resize, and their gradients, one axis at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pycudnn.engines.reference.arrays import Array, element, engine
from pycudnn.ops.remap.problem import AxisMap, Kind, Remap
from pycudnn.ops.remap.resampling import AxisFilter, Resampling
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


def _inside(rank: int, axes: Iterable[AxisMap | AxisFilter]) -> tuple[slice, ...]:
    index = [slice(None)] * rank
    for axis in axes:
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
    y[_inside(y.ndim, problem.params.maps)] = x
    return y


@engine
def backward(problem: Problem[Remap], dy: Array) -> Array:
    dy = np.array(dy[_inside(dy.ndim, problem.params.maps)])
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


def _windows(resampling: Resampling, axis: AxisFilter) -> tuple[Array, Array]:
    """For each place that is inside, a row of the indices that it reads, and of their weights."""
    places = np.arange(len(axis.inside))[:, None]
    position = axis.step * places + axis.start
    index = (position - axis.radius * axis.stretch) // axis.unit + 1 + np.arange(axis.support)
    distance, a = abs(index * axis.unit - position), resampling.cubic_coef
    t = distance / axis.stretch
    to_one, to_two = ((n * axis.stretch - distance) / axis.stretch for n in (1, 2))
    if axis.radius == 1:
        weights = np.maximum(to_one, 0)
    else:
        near, far = to_one * (1 + t - (a + 2) * t**2), -a * to_one * np.maximum(to_two, 0) ** 2
        weights = np.where(to_one > 0, near, far)
    within = index.clip(0, axis.size - 1)
    if resampling.exclude_outside:
        weights *= within == index
    first = np.minimum(within[:, :1], axis.size - axis.taps)
    merged = np.zeros((len(places), axis.taps))
    np.add.at(merged, (places, within - first), weights)
    return first + np.arange(axis.taps), merged / merged.sum(1, keepdims=True)


def _weighted(weights: Array, values: Array) -> Array:
    """A weight of 0 spreads no NaN."""
    weights = weights.reshape(weights.shape + (1,) * (values.ndim - 2))
    return np.where(weights == 0, 0, weights * values)


@engine
def resample(problem: Problem[Resampling], x: Array, **scalars: Any) -> Array:
    for axis in problem.params.filters:
        index, weights = _windows(problem.params, axis)
        x = _weighted(weights, x.swapaxes(0, axis.axis)[index]).sum(1).swapaxes(0, axis.axis)
    y = np.full(problem.output.shape, element(problem.output.dtype, scalars, "value"))
    y[_inside(y.ndim, problem.params.filters)] = x
    return y


@engine
def resample_backward(problem: Problem[Resampling], dy: Array) -> Array:
    dy = dy[_inside(dy.ndim, problem.params.filters)]
    for axis in problem.params.filters:
        (index, weights), rows = _windows(problem.params, axis), dy.swapaxes(0, axis.axis)
        sums = np.zeros((axis.size, *rows.shape[1:]))
        np.add.at(sums, index, _weighted(weights, rows[:, None]))
        dy = sums.swapaxes(0, axis.axis)
    return dy

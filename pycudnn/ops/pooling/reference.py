"""Pooling and its gradient: one step for each tap of the window."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.pooling.problem import PoolAxis, Pooling
from pycudnn.problems.problem import Problem


def _taps(pooling: Pooling) -> Iterator[tuple[Any, Any]]:
    """For each tap, the windows in which it meets the input, and the elements that it meets."""

    def along(axis: PoolAxis) -> Iterator[tuple[slice, slice]]:
        for shift in range(-axis.before, axis.reach - axis.before, axis.dilation):
            first = max(-(shift // axis.stride), 0)
            end = min((axis.size - 1 - shift) // axis.stride + 1, axis.outputs)
            if first < end:
                met = first * axis.stride + shift, (end - 1) * axis.stride + shift + 1
                yield slice(first, end), slice(*met, axis.stride)

    for pairs in product(*map(along, pooling.axes)):
        windows, elements = zip(*pairs)
        yield (..., *windows), (..., *elements)


def _counts(pooling: Pooling) -> Any:
    """What each average divides by."""
    counts = np.ones(())
    for axis in pooling.axes:
        low, high = (
            (-axis.before, axis.size + axis.after) if pooling.count_padding else (0, axis.size)
        )
        starts = np.arange(axis.outputs) * axis.stride - axis.before
        first, end = (np.clip(-((starts - n) // axis.dilation), 0, axis.taps) for n in (low, high))
        counts = np.multiply.outer(counts, end - first)
    return counts


def _positions(pooling: Pooling) -> Array:
    sizes = [axis.size for axis in pooling.axes]
    return np.arange(np.prod(sizes)).reshape(sizes)


def _extremes(pooling: Pooling, x: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The extreme of each window and its position. The first wins a tie, and NaN beats all."""
    best, where, positions = np.zeros(shape), np.full(shape, -1), _positions(pooling)
    beats = np.greater if pooling.mode == "max" else np.less
    for windows, elements in _taps(pooling):
        new, old = x[elements], best[windows]
        wins = (where[windows] < 0) | beats(new, old) | (np.isnan(new) & ~np.isnan(old))
        np.copyto(old, new, where=wins)
        np.copyto(where[windows], positions[elements], where=wins)
    return best, where


@engine
def forward(problem: Problem[Pooling], x: Array) -> Any:
    pooling, shape = problem.params, problem.output.shape
    if pooling.mode != "avg":
        return _extremes(pooling, x, shape)
    total = np.zeros(shape)
    for windows, elements in _taps(pooling):
        total[windows] += x[elements]
    return total / _counts(pooling)


@engine
def backward(problem: Problem[Pooling], x: Array, dy: Array) -> Array:
    pooling, dx = problem.params, np.zeros(x.shape)
    if pooling.mode == "avg":
        shares = dy / _counts(pooling)
        for windows, elements in _taps(pooling):
            dx[elements] += shares[windows]
        return dx
    where, positions = _extremes(pooling, x, dy.shape)[1], _positions(pooling)
    for windows, elements in _taps(pooling):
        dx[elements] += np.where(where[windows] == positions[elements], dy[windows], 0)
    return dx

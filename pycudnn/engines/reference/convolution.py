"""Convolution and its gradients: one matrix product for each tap of the filter."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.problems.convolution import Convolution, slots
from pycudnn.problems.plan import Problem


def _taps(problem: Problem[Convolution]) -> Iterator[tuple[Any, Any]]:
    """For each tap, its index into w, and the index of the part of the padded x that it meets."""
    geometry = problem.params
    _, w, y = map(problem.tensor, slots(problem))
    for tap in np.ndindex(w.shape[2:]):
        axes = zip(tap, geometry.dilation, geometry.stride, y.shape[2:])
        met = (slice(t * gap, t * gap + (n - 1) * step + 1, step) for t, gap, step, n in axes)
        yield (..., *(-1 - t if geometry.flip else t for t in tap)), (..., *met)


@engine
def plan(problem: Problem[Convolution], first: Array, second: Array, *coef: float) -> Array:
    geometry = problem.params
    x_shape, w_shape, y_shape = (problem.tensor(slot).shape for slot in slots(problem))
    pairs = list(zip(x_shape[2:], geometry.padding))
    padded = np.zeros(x_shape[:2] + tuple(size + sum(pair) for size, pair in pairs), first.dtype)
    inside: Any = (..., *(slice(before, before + size) for size, (before, _) in pairs))

    def columns(image: Array) -> Array:
        """(N, groups, channels of a group, positions)"""
        batch, channels = image.shape[:2]
        return image.reshape(batch, geometry.groups, channels // geometry.groups, -1)

    def matrices(tap: Array) -> Array:
        """(groups, outputs of a group, inputs of a group)"""
        return tap.reshape(geometry.groups, -1, w_shape[1])

    if geometry.direction == "backward_data":
        w, dy = first, columns(second)
        for tap, met in _taps(problem):
            padded[met] += (matrices(w[tap]).swapaxes(1, 2) @ dy).reshape(padded[met].shape)
        return np.asarray(padded[inside])

    padded[inside] = first
    if geometry.direction == "forward":
        y = np.zeros(y_shape, first.dtype)
        for tap, met in _taps(problem):
            y += (matrices(second[tap]) @ columns(padded[met])).reshape(y_shape)
        return y

    dw, dy = np.zeros(w_shape, first.dtype), columns(second)
    for tap, met in _taps(problem):
        dw[tap] = (dy @ columns(padded[met]).swapaxes(2, 3)).sum(0, dw.dtype).reshape(w_shape[:2])
    return dw

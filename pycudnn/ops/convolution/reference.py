"""Convolution and its gradients: one matrix product for each tap of the filter."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine, summable
from pycudnn.ops.convolution.problem import Boundary, Convolution
from pycudnn.problems.problem import Problem


def _source(boundary: Boundary, places: Array, size: int) -> Array:
    """The element that stands at each place of an axis which a boundary continues for ever."""
    if boundary == "edge" or size == 1:
        return places.clip(0, size - 1)
    if boundary == "wrap":
        return places % size
    laps, rest = np.divmod(places, size if boundary == "symmetric" else size - 1)
    return np.where(laps % 2, size - 1 - rest, rest)


def _taps(problem: Problem[Convolution]) -> Iterator[tuple[Any, Any, Any]]:
    """For each tap, its index into w, the part of y for which it meets x, and that part of x."""
    geometry = problem.params
    x, w, y = problem["x"], problem["w"], problem["y"]

    def along(axis: int, tap: int) -> tuple[slice, slice | Array]:
        step = geometry.stride[axis]
        shift = tap * geometry.dilation[axis] - geometry.padding[axis][0]
        if geometry.boundary != "zeros":
            places = np.arange(y.shape[2 + axis]) * step + shift
            index = _source(geometry.boundary, places, x.shape[2 + axis])
            return slice(None), index.reshape(-1, *(1,) * (x.rank - 3 - axis))
        first = max(-(shift // step), 0)
        end = min((x.shape[2 + axis] - 1 - shift) // step + 1, y.shape[2 + axis])
        if first >= end:
            return slice(0), slice(0)
        return slice(first, end), slice(first * step + shift, (end - 1) * step + shift + 1, step)

    for tap in np.ndindex(w.shape[2:]):
        reached, met = zip(*(along(axis, t) for axis, t in enumerate(tap)))
        yield (..., *(-1 - t if geometry.flip else t for t in tap)), (..., *reached), (..., *met)


@engine
def plan(problem: Problem[Convolution], **given: Array) -> Array:
    given |= {name: summable(given[name], problem.output.dtype) for name in problem.inputs}
    geometry, dtype = problem.params, np.result_type(*(given[name] for name in problem.inputs))
    if geometry.conjugate:
        given |= {name: given[name].conj() for name in problem.inputs if name != "y"}
    x_shape, w_shape, y_shape = (problem[name].shape for name in "xwy")

    def seen(reached: Any, met: Any) -> Array:
        """What a tap meets at each position of y. The padding may be far larger than that."""
        values = np.zeros(x_shape[:2] + y_shape[2:], dtype)
        values[reached] = given["x"][met]
        return values

    def columns(image: Array) -> Array:
        """(N, groups, channels of a group, positions)"""
        batch, channels = image.shape[:2]
        return image.reshape(batch, geometry.groups, channels // geometry.groups, -1)

    def matrices(tap: Array) -> Array:
        """(groups, outputs of a group, inputs of a group)"""
        return tap.reshape(geometry.groups, -1, w_shape[1])

    if geometry.direction == "backward_data":
        w, dy, dx = given["w"], columns(given["y"]), np.zeros(x_shape, dtype)
        for tap, reached, met in _taps(problem):
            shares = matrices(w[tap]).swapaxes(1, 2) @ dy
            shares = shares.reshape(x_shape[:2] + y_shape[2:])[reached]
            if geometry.boundary == "zeros":
                dx[met] += shares
            else:  # One tap may meet an element several times.
                np.add.at(dx, met, shares)
        return dx

    if geometry.direction == "forward":
        y = np.zeros(y_shape, dtype)
        for tap, *parts in _taps(problem):
            y += (matrices(given["w"][tap]) @ columns(seen(*parts))).reshape(y_shape)
        return y

    dw, dy = np.zeros(w_shape, dtype), columns(given["y"])
    for tap, *parts in _taps(problem):
        dw[tap] = (dy @ columns(seen(*parts)).swapaxes(2, 3)).sum(0, dw.dtype).reshape(w_shape[:2])
    return dw

"""Affine grids, grid sampling, and their gradients."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine, total
from pycudnn.engines.reference.formulas import gated
from pycudnn.ops.grid.problem import CUBIC, TAPS, Sampling
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape


def _identity(sizes: Shape, align_corners: bool) -> Array:
    """(x, y, ..., 1) for each point."""
    axes = [(2 * np.arange(n) + 1 - n) / max(n - align_corners, 1) for n in sizes]
    return np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(sizes)], -1)


@engine
def plan_affine(problem: Problem[bool], theta: Array) -> Any:
    return np.einsum(
        "...j,nij->n...i", _identity(problem.output.shape[1:-1], problem.params), theta
    )


@engine
def plan_affine_backward(problem: Problem[bool], grid: Array) -> Any:
    rank, points = grid.shape[-1], _identity(grid.shape[1:-1], problem.params)
    terms = grid.reshape(len(grid), -1, rank, 1) * points.reshape(-1, 1, rank + 1)
    return total(terms, (1,))[:, 0]


def _folded(at: Array, size: int, sampling: Sampling) -> tuple[Array, Any]:
    """A position after the padding rule has brought it inside, and the slope of that."""
    slope: Any = 1.0
    if sampling.padding == "zeros":
        return at, slope
    low, span = (0, size - 1) if sampling.align_corners else (-0.5, size)
    if sampling.padding == "reflection" and span:
        rest = abs(at - low) % (2 * span)
        slope = np.where((at < low) == (rest < span), -1.0, 1.0)
        at = low + np.minimum(rest, 2 * span - rest)
    return np.clip(at, 0, size - 1), slope * ((at > 0) & (at < size - 1))


class _Tap(NamedTuple):
    """One neighbour along one axis. `slope` is that of its weight, by the grid's coordinate."""

    place: Array
    inside: Array
    weight: Any
    slope: Any


def _axis(coordinate: Array, size: int, sampling: Sampling) -> tuple[list[_Tap], Array]:
    """The neighbours, and where the point is nowhere at all."""
    scale = (size - sampling.align_corners) / 2
    at, cubic = coordinate * scale + (size - 1) / 2, sampling.mode == "cubic"
    if not cubic:
        at, slope = _folded(at, size, sampling)
        scale = scale * slope
    if sampling.padding != "reflection":
        at = np.clip(at, -3, size + 2)
    elif cubic and scale:  # Far out, a float cannot tell neighbouring taps apart.
        at = np.fmod(at, 4 * scale)
    first = np.rint(at) if sampling.mode == "nearest" else np.floor(at) - cubic
    taps = []
    for number in range(TAPS[sampling.mode]):
        index = first + number
        side, d = 1 if number < TAPS[sampling.mode] / 2 else -1, abs(at - index)
        if not cubic:
            weight, slope = (1 - d, -1) if sampling.mode == "linear" else (np.ones_like(d), 0)
        elif number in (1, 2):
            weight = ((CUBIC + 2) * d - (CUBIC + 3)) * d * d + 1
            slope = (3 * (CUBIC + 2) * d - 2 * (CUBIC + 3)) * d
        else:
            weight, slope = CUBIC * (((d - 5) * d + 8) * d - 4), CUBIC * ((3 * d - 10) * d + 8)
        index = _folded(index, size, sampling)[0] if cubic else index
        inside = (index >= 0) & (index < size)
        taps.append(
            _Tap(np.where(inside, index, 0).astype(int), inside, weight, slope * side * scale)
        )
    return taps, ~np.isfinite(at)


def _neighbours(
    x: Array, grid: Array, sampling: Sampling
) -> tuple[Iterator[tuple[Any, Array, tuple[_Tap, ...]]], Array]:
    """Each neighbour's index into x with its channels last, whether it is inside, and its taps."""
    axes, lost = zip(*(_axis(grid[..., -1 - a], n, sampling) for a, n in enumerate(x.shape[2:])))
    samples = np.arange(len(x)).reshape(-1, *[1] * len(axes))
    neighbours = (
        ((samples, *(tap.place for tap in taps)), np.all([tap.inside for tap in taps], 0), taps)
        for taps in product(*axes)
    )
    return neighbours, np.any(lost, 0)


@engine
def plan_sample(problem: Problem[Sampling], x: Array, grid: Array) -> Array:
    neighbours, lost = _neighbours(x, grid, problem.params)
    x, y = np.moveaxis(x, 1, -1), np.zeros((*grid.shape[:-1], x.shape[1]))
    for index, inside, taps in neighbours:
        y[inside] += (x[index] * np.expand_dims(prod(tap.weight for tap in taps), -1))[inside]
    y[lost] = np.nan
    return np.moveaxis(y, -1, 1)


@engine
def plan_sample_backward(
    problem: Problem[Sampling], x: Array, grid: Array, y: Array
) -> tuple[Array, Array]:
    neighbours, lost = _neighbours(x, grid, problem.params)
    x, dy = np.moveaxis(x, 1, -1), np.moveaxis(y, 1, -1)
    dx, dgrid = np.zeros(x.shape), np.zeros(grid.shape)
    for index, inside, taps in neighbours:
        share = dy * np.expand_dims(prod(tap.weight for tap in taps), -1)
        np.add.at(dx, index, np.where(inside[..., None], share, 0))
        along = (x[index] * dy).sum(-1)
        for axis in range(len(taps)):
            slope = prod(tap.slope if a == axis else tap.weight for a, tap in enumerate(taps))
            dgrid[..., -1 - axis] += np.where(inside, gated(along, slope), 0)
    dgrid[lost] = np.nan
    return np.moveaxis(dx, -1, 1), dgrid

"""Reductions and their gradients. Each is written over the last axis."""

from typing import Any

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.engines.reference.formulas import Formula, gated
from pycudnn.ops.reduction.problem import Reduction
from pycudnn.problems.problem import Problem


def _share(rows: Array, best: Formula) -> Any:
    """The elements that tie for the extreme share its gradient equally."""
    ties = (rows == best(rows, -1, keepdims=True)) | np.isnan(rows)
    return ties / ties.sum(-1, keepdims=True)


def _norm2(rows: Array) -> Any:
    """Each row is scaled by a power of two first, so that no square overflows or vanishes."""
    exponent = np.frexp(abs(rows).max(-1, keepdims=True))[1]
    return np.ldexp(np.sqrt(np.square(np.ldexp(rows, -exponent)).sum(-1)), exponent[..., 0])


def _product_of_the_others(rows: Array) -> Any:
    def exclusive(values: Array) -> Any:
        return np.concatenate([np.ones_like(values[..., :1]), values[..., :-1]], -1).cumprod(-1)

    return exclusive(rows) * exclusive(rows[..., ::-1])[..., ::-1]


_VALUES: dict[str, Formula] = {
    "sum": lambda x: x.sum(-1),
    "mean": lambda x: x.mean(-1),
    "prod": lambda x: x.prod(-1),
    "min": lambda x: x.min(-1),
    "max": lambda x: x.max(-1),
    "absmax": lambda x: abs(x).max(-1),
    "norm1": lambda x: abs(x).sum(-1),
    "norm2": _norm2,
    "sum_squares": lambda x: (x * x).sum(-1),
    "argmin": lambda x: x.argmin(-1),
    "argmax": lambda x: x.argmax(-1),
}
_DERIVATIVES: dict[str, Formula] = {
    "sum": lambda x, y: np.ones_like(x),
    "mean": lambda x, y: np.ones_like(x) / x.shape[-1],
    "prod": lambda x, y: _product_of_the_others(x),
    "min": lambda x, y: _share(x, np.min),
    "max": lambda x, y: _share(x, np.max),
    "absmax": lambda x, y: _share(abs(x), np.max) * np.sign(x),
    "norm1": lambda x, y: np.sign(x),
    "norm2": lambda x, y: np.where(y == 0, 0, x / y),
    "sum_squares": lambda x, y: 2 * x,
}


def _order(problem: Problem[Reduction]) -> list[int]:
    axes = problem.params.axes
    return [axis for axis in range(problem.output.rank) if axis not in axes] + list(axes)


def _rows(problem: Problem[Reduction], array: Array) -> Array:
    """Each lies dense, since NumPy sums in pairs only along the fastest axis."""
    moved = np.asarray(array.transpose(_order(problem)), order="C")
    return moved.reshape(*moved.shape[: moved.ndim - len(problem.params.axes)], -1)


@engine
def forward(problem: Problem[Reduction], x: Array) -> Any:
    return np.reshape(_VALUES[problem.params.op](_rows(problem, x)), problem.output.shape)


@engine
def backward(problem: Problem[Reduction], x: Array, y: Array, dy: Array) -> Any:
    slopes = _DERIVATIVES[problem.params.op](_rows(problem, x), _rows(problem, y))
    order = _order(problem)
    slopes = slopes.reshape(x.transpose(order).shape).transpose(np.argsort(order))
    gating = problem.params.op in ("min", "max", "absmax", "norm1")
    return gated(dy, slopes) if gating else dy * slopes

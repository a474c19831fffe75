"""Local response normalisation, and its gradient."""

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.lrn.problem import Lrn
from pycudnn.problems.problem import Problem


def _window_sums(terms: Array, before: int, after: int) -> Array:
    """For each channel c, the sum over the channels from c - before to c + after that exist."""
    sums, last = terms.copy(), terms.shape[1] - 1
    for distance in range(1, min(before, last) + 1):
        sums[:, distance:] += terms[:, :-distance]
    for distance in range(1, min(after, last) + 1):
        sums[:, :-distance] += terms[:, distance:]
    return sums


def _base(lrn: Lrn, x: Array, coef: float, offset: float) -> Array:
    return offset + coef / lrn.size * _window_sums(np.square(x), lrn.before, lrn.after)


@engine
def plan_forward(
    problem: Problem[Lrn], x: Array, coef: float, power: float, offset: float
) -> Array:
    y: Array = x * _base(problem.params, x, coef, offset) ** -power
    return y


@engine
def plan_backward(
    problem: Problem[Lrn], x: Array, y: Array, dy: Array, coef: float, power: float, offset: float
) -> Array:
    lrn = problem.params
    base = _base(lrn, x, coef, offset)
    # The windows that hold a channel lie around it the other way.
    shared = _window_sums(dy * y / base, lrn.after, lrn.before)
    dx: Array = dy * base**-power - 2 * power * coef / lrn.size * x * shared
    return dx

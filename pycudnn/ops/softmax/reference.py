"""Softmax, log-softmax and their gradients."""

from typing import Any

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine, total
from pycudnn.ops.softmax.problem import Softmax
from pycudnn.problems.problem import Problem


@engine
def forward(problem: Problem[Softmax], x: Array) -> Any:
    shifted = x - x.max(problem.params.axes, keepdims=True)
    sums = total(np.exp(shifted), problem.params.axes)
    return shifted - np.log(sums) if problem.params.log else np.exp(shifted) / sums


@engine
def backward(problem: Problem[Softmax], y: Array, dy: Array) -> Any:
    if problem.params.log:
        return dy - np.exp(y) * total(dy, problem.params.axes)
    return y * (dy - total(y * dy, problem.params.axes))

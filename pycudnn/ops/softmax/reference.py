"""Softmax, log-softmax and their gradients."""

from typing import Any

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.softmax.problem import Softmax
from pycudnn.problems.problem import Problem


@engine
def forward(problem: Problem[Softmax], x: Array) -> Any:
    shifted = x - x.max(problem.params.axes, keepdims=True)
    total = np.exp(shifted).sum(problem.params.axes, keepdims=True)
    return shifted - np.log(total) if problem.params.log else np.exp(shifted) / total


@engine
def backward(problem: Problem[Softmax], y: Array, dy: Array) -> Any:
    if problem.params.log:
        return dy - np.exp(y) * dy.sum(problem.params.axes, keepdims=True)
    return y * (dy - (y * dy).sum(problem.params.axes, keepdims=True))

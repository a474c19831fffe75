"""Activations and their gradients."""

from typing import Any

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.engines.reference.formulas import ACTIVATIONS
from pycudnn.problems.activation import Activation
from pycudnn.problems.plan import Problem


@engine
def forward(problem: Problem[Activation], x: Array, coef: float) -> Any:
    return ACTIVATIONS[problem.params.mode][0](x, coef)


@engine
def backward(problem: Problem[Activation], x: Array, y: Array, dy: Array, coef: float) -> Any:
    return dy * ACTIVATIONS[problem.params.mode][1](x, y, coef)

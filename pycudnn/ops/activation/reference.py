"""Activations and their gradients."""

from typing import Any

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.engines.reference.formulas import ACTIVATIONS, gated
from pycudnn.ops.activation.problem import FLAT_IN_PART, Activation
from pycudnn.problems.problem import Problem


@engine
def forward(problem: Problem[Activation], x: Array, coef: float) -> Any:
    return ACTIVATIONS[problem.params.mode][0](x, coef)


@engine
def backward(problem: Problem[Activation], x: Array, y: Array, dy: Array, coef: float) -> Any:
    slope = ACTIVATIONS[problem.params.mode][1](x, y, coef)
    return gated(dy, slope) if problem.params.mode in FLAT_IN_PART else dy * slope

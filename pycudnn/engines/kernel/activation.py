"""Activations and their gradients."""

from pycudnn.engines import Target
from pycudnn.engines.kernel.elementwise import problem_plan
from pycudnn.engines.kernel.formulas import ACTIVATIONS
from pycudnn.engines.kernel.source import named_inputs
from pycudnn.problems.activation import FLAT_IN_PART, Activation
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.plan import Plan, Problem

_COEF = "const value_t coef = call.scalars[2];"


def forward(problem: Problem[Activation], target: Target) -> Plan:
    function, value = ACTIVATIONS[problem.params.mode][0], accumulator(problem.output.dtype)
    return problem_plan(problem, target, named_inputs(problem, "x"), function, value, _COEF)


def backward(problem: Problem[Activation], target: Target) -> Plan:
    # The compiler drops the loads of x or y where the derivative has no use for them.
    slope = f"value_t({ACTIVATIONS[problem.params.mode][1]})"
    gradient = f"gated(dy, {slope})" if problem.params.mode in FLAT_IN_PART else f"dy * {slope}"
    inputs, value = named_inputs(problem, "x", "y", "dy"), accumulator(problem.output.dtype)
    return problem_plan(problem, target, inputs, gradient, value, _COEF)

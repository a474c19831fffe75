"""Activations and their gradients."""

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.formulas import ACTIVATIONS
from pycudnn.engines.kernel.source import named
from pycudnn.ops.activation.problem import FLAT_IN_PART, Activation
from pycudnn.problems.problem import Problem


def _plan(problem: Problem[Activation], target: Target, name: str, result: str) -> Plan:
    inputs, coef = named(problem, *problem.inputs), "const value_t coef = call.coef;"
    return elementwise_plan(
        problem, target, name, inputs, result, declarations=coef, scalars=["coef"]
    )


def forward(problem: Problem[Activation], target: Target) -> Plan:
    return _plan(problem, target, problem.params.mode, ACTIVATIONS[problem.params.mode][0])


def backward(problem: Problem[Activation], target: Target) -> Plan:
    # The compiler drops the loads of x or y where the derivative has no use for them.
    mode = problem.params.mode
    slope = f"value_t({ACTIVATIONS[mode][1]})"
    gradient = f"gated(dy, {slope})" if mode in FLAT_IN_PART else f"dy * {slope}"
    return _plan(problem, target, f"{mode}_backward", gradient)

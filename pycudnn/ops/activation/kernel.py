"""Activations and their gradients."""

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import Formula
from pycudnn.engines.kernel.formulas import ACTIVATIONS
from pycudnn.ops.activation.problem import FLAT_IN_PART, Activation
from pycudnn.problems.problem import Problem


def formula(problem: Problem[Activation]) -> Formula:
    name = mode = problem.params.mode
    result, slope = ACTIVATIONS[mode]
    if "dy" in problem.inputs:
        # The compiler drops the loads of x or y where the derivative has no use for them.
        name, slope = f"{mode}_backward", f"value_t({slope})"
        result = f"gated(dy, {slope})" if mode in FLAT_IN_PART else f"dy * {slope}"
    return Formula(name, result, declarations="const value_t coef = call.coef;", scalars=["coef"])


def plan(problem: Problem[Activation], target: Target) -> Plan:
    return formula(problem).plan(problem, target)

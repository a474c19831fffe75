"""`full`, `arange` and `one_hot`, as elementwise expressions."""

from typing import Any

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import Formula, elementwise_plan
from pycudnn.engines.kernel.source import index_along, named, number
from pycudnn.ops.fill.problem import OneHot
from pycudnn.problems.dtypes import FLOATS
from pycudnn.problems.numbers import halves
from pycudnn.problems.problem import Problem


def constant(problem: Problem[Any]) -> Formula:
    return Formula("full", number("value", problem.output.dtype), scalars=halves("value"))


def full(problem: Problem[Any], target: Target) -> Plan:
    return constant(problem).plan(problem, target)


def arange(problem: Problem[None], target: Target) -> Plan:
    out, scalars = problem.output, halves("start", "step")
    if out.dtype in FLOATS:
        # Unlike `*`, __dmul_rn is never fused with the sum, so the bits are NumPy's.
        result = f"{number('start', 'float64')} + __dmul_rn(place, {number('step', 'float64')})"
    else:
        result = f"{number('start', 'uint64')} + uint64(place) * {number('step', 'uint64')}"
    inputs = [index_along("place", 0, out.shape)]
    return elementwise_plan(problem, target, "arange", inputs, result, scalars=scalars)


def one_hot(problem: Problem[OneHot], target: Target) -> Plan:
    out, axis = problem.output, problem.params.axis
    inputs = [*named(problem, "indices"), index_along("place", axis, out.shape)]
    hot = "int64(indices) + (indices < 0 ? int64(call.depth) : 0) == place"
    result = f"{hot} ? {number('on', out.dtype)} : {number('off', out.dtype)}"
    scalars, constants = halves("on", "off"), {"depth": out.shape[axis]}
    return elementwise_plan(
        problem, target, "one_hot", inputs, result, scalars=scalars, constants=constants
    )

"""`full` and `one_hot`, as elementwise expressions."""

from typing import Any

from pycudnn.engines import Target
from pycudnn.engines.kernel.elementwise import problem_plan
from pycudnn.engines.kernel.parts import index_along, with_scalar
from pycudnn.engines.kernel.source import Operand
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.fill import OneHot
from pycudnn.problems.plan import Plan, Problem


def full(problem: Problem[Any], target: Target) -> Plan:
    dtype = problem.output.dtype
    return problem_plan(problem, target, [], f"scalar<{dtype}>(call, 2)", accumulator(dtype))


def one_hot(problem: Problem[OneHot], target: Target) -> Plan:
    result, axis = problem.output, problem.params.axis
    inputs = [Operand("index", 0, problem.tensor(0)), index_along("place", axis, result.shape)]
    names = (
        "const int64 depth = call.scalars[6];"
        "const bool hot = int64(index) + (index < 0 ? depth : 0) == place;"
        f"const auto on = scalar<{result.dtype}>(call, 2), off = scalar<{result.dtype}>(call, 4);"
    )
    plan = problem_plan(problem, target, inputs, "hot ? on : off", accumulator(result.dtype), names)
    return with_scalar(plan, 6, result.shape[axis])

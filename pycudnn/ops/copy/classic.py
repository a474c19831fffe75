"""cudnnTransformTensor."""

from pycudnn._ffi import lib
from pycudnn.engines import Answer, Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.problems.copy import Copy
from pycudnn.problems.problem import Problem


def plan(problem: Problem[Copy], target: Target) -> Answer:
    if request := calls.conform(problem):
        return request
    source, result = calls.merged_operands(problem, ("x", "out"), problem.output)
    arguments = [ALPHA, *source, BETA, *result]
    return calls.call_plan(target, lib.cudnnTransformTensor, arguments, problem.output.dtype)

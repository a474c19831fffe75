"""cudnnTransformTensor."""

from pycudnn._ffi import lib
from pycudnn.engines import Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.problems.copy import Copy
from pycudnn.problems.plan import Answer, Problem
from pycudnn.problems.tensor import Tensor, merge_axes


def plan(problem: Problem[Copy], target: Target) -> Answer:
    if request := calls.conform(problem):
        return request
    x, y = (problem.tensor(slot).transposed(problem.output.order) for slot in (0, 1))
    axes = merge_axes(y.shape, [x.strides, y.strides])
    shape = tuple(size for size, _ in axes)
    source, result = (
        calls.operand(
            problem, slot, Tensor(shape, tuple(steps[slot] for _, steps in axes), y.dtype)
        )
        for slot in (0, 1)
    )
    return calls.call_plan(
        target, lib.cudnnTransformTensor, [ALPHA, *source, BETA, *result], y.dtype
    )

"""cudnnLRNCrossChannelForward and Backward."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from pycudnn._ffi import lib
from pycudnn._ffi.status import call_cudnn
from pycudnn.engines import Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.problems.lrn import Lrn
from pycudnn.problems.plan import Answer, Plan, Problem, Refusal
from pycudnn.problems.tensor import Tensor

_MOST_SIZE = 16


def plan(problem: Problem[Lrn], target: Target) -> Answer:
    size, out = problem.params.size, problem.output
    if size > _MOST_SIZE:
        return Refusal(f"the limit of size is {_MOST_SIZE}")
    if request := calls.conform(problem, range(out.rank)):
        return request
    flat = Tensor.dense((*out.shape[:2], prod(out.shape[2:])), out.dtype)
    x, *given, result = (calls.operand(problem, s, flat) for s in range(len(problem.tensors)))
    lrn = calls.descriptor("LRN", size, 1.0, 1.0, 1.0)
    function = lib.cudnnLRNCrossChannelBackward if given else lib.cudnnLRNCrossChannelForward
    inputs = [argument for operand in (*given, x) for argument in operand]
    arguments = [lrn, lib.CUDNN_LRN_CROSS_CHANNEL_DIM1, ALPHA, *inputs, BETA, *result]
    answer = calls.call_plan(target, function, arguments, out.dtype)
    if not isinstance(answer, Plan):
        return answer
    inner = answer.launch

    def launch(pointers: list[int], scalars: Sequence[float]) -> None:
        call_cudnn(lib.cudnnSetLRNDescriptor, lrn.value, size, *scalars[2:])
        inner(pointers, scalars)

    return replace(answer, launch=launch)

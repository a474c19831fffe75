"""cudnnLRNCrossChannelForward and Backward."""

from functools import partial
from math import prod

from pycudnn._ffi import lib
from pycudnn._ffi.status import call_cudnn
from pycudnn.engines import Answer, Refusal, Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.engines.plan import calling
from pycudnn.engines.steps import after
from pycudnn.ops.lrn.problem import SCALARS, Lrn
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

_MAX_SIZE = 16


def plan(problem: Problem[Lrn], target: Target) -> Answer:
    size, out = problem.params.size, problem.output
    if size > _MAX_SIZE:
        return Refusal(f"the limit of size is {_MAX_SIZE}")
    if request := calls.conform(problem, range(out.rank)):
        return request
    flat = Tensor.dense((*out.shape[:2], prod(out.shape[2:])), out.dtype)
    lrn, backward = calls.descriptor("LRN", size, 1.0, 1.0, 1.0), "dy" in problem.inputs
    function = lib.cudnnLRNCrossChannelBackward if backward else lib.cudnnLRNCrossChannelForward
    inputs = calls.described(flat, *("y", "dy") * backward, "x")
    arguments = [
        lrn,
        lib.CUDNN_LRN_CROSS_CHANNEL_DIM1,
        ALPHA,
        *inputs,
        BETA,
        *calls.described(flat, "out"),
    ]
    setting = calling(partial(call_cudnn, lib.cudnnSetLRNDescriptor, int(lrn), size), *SCALARS)
    call = calls.call_plan(target, function, arguments, out.dtype)
    return calls.needing_repair(problem, after(setting, call))

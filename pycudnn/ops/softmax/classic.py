"""cudnnSoftmaxForward and cudnnSoftmaxBackward."""

from math import prod

from pycudnn._ffi import lib
from pycudnn.engines import Answer, Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.ops.softmax.problem import Softmax
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

_MAX_STRIDED = 256
"""One thread sums a whole row whose elements lie apart, where many share a contiguous one."""


def plan(problem: Problem[Softmax], target: Target) -> Answer:
    # cuDNN works over one axis, so the softmax's axes have to lie together in memory.
    y, axes = problem.output, problem.params.axes
    own = [axis for axis in y.order if axis in axes and y.shape[axis] > 1]
    cut = y.order.index(own[0]) if own else y.rank
    outer, inner = y.order[:cut], [axis for axis in y.order[cut:] if axis not in own]
    length = prod(y.shape[axis] for axis in own)
    if length > _MAX_STRIDED:
        outer, inner = (*outer, *inner), []
    if request := calls.conform(problem, [*outer, *own, *inner], length / calls.SUMMING_THREADS):
        return request
    folded = Tensor.dense(
        [prod(y.shape[a] for a in group) for group in (outer, own, inner)], y.dtype
    )
    backward = "dy" in problem.inputs
    function = lib.cudnnSoftmaxBackward if backward else lib.cudnnSoftmaxForward
    algorithm = lib.CUDNN_SOFTMAX_LOG if problem.params.log else lib.CUDNN_SOFTMAX_ACCURATE
    read, out = calls.described(folded, *problem.inputs), calls.described(folded, "out")
    arguments = [algorithm, lib.CUDNN_SOFTMAX_MODE_CHANNEL, ALPHA, *read, BETA, *out]
    answer = calls.call_plan(target, function, arguments, y.dtype)
    return answer if backward else calls.needing_repair(problem, answer)

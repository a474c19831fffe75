"""cudnnPoolingForward and cudnnPoolingBackward."""

from math import prod

from pycudnn._ffi import lib
from pycudnn.engines import Answer, Refusal, Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.ops.pooling.problem import PoolAxis, Pooling
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Layout, Tensor, axis_order, ceil_div


def _is_regular(axis: PoolAxis, counts_padding: bool) -> bool:
    """Whether the axis gives the same with its first padding on both sides."""
    end = (axis.outputs - 1) * axis.stride + axis.taps - axis.before
    return (
        axis.reach == axis.taps
        and (axis.size + 2 * axis.before - axis.taps) // axis.stride + 1 == axis.outputs
        and not (counts_padding and end > axis.size + axis.after)
    )


def _terms_in_turn(problem: Problem[Pooling]) -> float:
    """A gradient adds the windows that hold an element. Threads share only a global average."""
    axes = problem.params.axes
    if "dy" in problem.inputs:
        return prod(min(ceil_div(axis.taps, axis.stride), axis.outputs) for axis in axes)
    threads = calls.SUMMING_THREADS if all(axis.taps == axis.size for axis in axes) else 1
    return prod(axis.taps for axis in axes) / threads if problem.params.mode == "avg" else 0


def plan(problem: Problem[Pooling], target: Target) -> Answer:
    pooling, x = problem.params, problem["x"]
    average = pooling.mode == "avg"
    if pooling.mode == "min" or len(problem.outputs) > 1:
        return Refusal("cuDNN's classic pooling has no min and no indices")
    if not all(_is_regular(axis, average and pooling.count_padding) for axis in pooling.axes):
        return Refusal("cuDNN's classic pooling has no dilation, uneven padding or ceil mode")
    lead = x.rank - len(pooling.axes)
    layout: Layout = x.layout if x.layout and lead == 2 else "channels_first"
    if request := calls.conform(problem, axis_order(layout, x.rank), _terms_in_turn(problem)):
        return request

    axes = (PoolAxis(1, 1, 1, 1, 1, 0, 0),) * (len(pooling.axes) == 1) + pooling.axes
    leading = x.shape[:2] if lead == 2 else (1, prod(x.shape[:lead]))
    large = Tensor.laid_out(leading + tuple(a.size for a in axes), x.dtype, layout)
    small = Tensor.laid_out(leading + tuple(a.outputs for a in axes), x.dtype, layout)
    mode = lib.CUDNN_POOLING_MAX_DETERMINISTIC
    if average:
        counted = "INCLUDE" if pooling.count_padding else "EXCLUDE"
        mode = getattr(lib, f"CUDNN_POOLING_AVERAGE_COUNT_{counted}_PADDING")
    fields = ([getattr(axis, name) for axis in axes] for name in ("taps", "before", "stride"))
    descriptor = calls.descriptor(
        "Pooling", mode, lib.CUDNN_PROPAGATE_NAN, len(axes), *fields, setter="PoolingNd"
    )
    function, read, result = lib.cudnnPoolingForward, calls.described(large, "x"), small
    if "dy" in problem.inputs:
        function, result = lib.cudnnPoolingBackward, large
        read = [*calls.described(small, "y", "dy"), *read]
    arguments = [descriptor, ALPHA, *read, BETA, *calls.described(result, "out")]
    answer = calls.call_plan(target, function, arguments, x.dtype)
    return answer if average else calls.needing_repair(problem, answer)

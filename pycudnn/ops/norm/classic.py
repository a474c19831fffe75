"""cudnnBatchNormalizationForwardInference, ForwardTraining and Backward."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod

from pycudnn import raw
from pycudnn._ffi import lib
from pycudnn.engines import Answer, Choice, Choices, Refusal, Rewrite, Split, Target
from pycudnn.engines.answers import changing_plans, rewrite_to
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.ops.norm.problem import FULL_SIZED, Norm
from pycudnn.problems.dtypes import accumulator, drifts
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

_PERSISTENT = lib.CUDNN_BATCHNORM_SPATIAL_PERSISTENT
_MAX_BATCH = 65535
"""cuDNN 9.19's inference fails at launch with a larger one."""
_BATCH_THREADS = 64
"""About how many threads share the samples of a channel, as the drift of their sums shows."""


def _conform(problem: Problem[Norm], sums_samples: bool = False) -> Rewrite | Refusal | None:
    x = problem["x"]
    if None in problem.inputs.values():
        return Refusal("the classic calls need a scale and a bias")
    calls.expect_32_bit_sizes(problem)
    wide = accumulator(x.dtype)
    data = wide if x.dtype == "bfloat16" or problem.scaling == "general" else x.dtype
    if sums_samples and drifts(wide, x.shape[0] / _BATCH_THREADS):
        data = wide = "float64"
    layout = x.layout or "channels_first"
    wanted = {
        name: Tensor.laid_out(tensor.shape, data if name in FULL_SIZED else wide, layout)
        for name, tensor in problem.tensors.items()
    }
    return rewrite_to(problem.with_stand_ins(wanted), problem)


def _descriptors(x: Tensor) -> "tuple[raw.cudnnTensorDescriptor_t, raw.cudnnTensorDescriptor_t]":
    """Those of the data, and of what has one value for each channel."""
    batch, channels, *spatial = x.shape
    shape, layout = (batch, channels, prod(spatial), 1), x.layout or "channels_first"
    data = calls.tensor_descriptor(Tensor.laid_out(shape, x.dtype, layout))
    return data, calls.tensor_descriptor(Tensor.dense((1, channels), accumulator(x.dtype)))


def _call(
    function: Callable[..., int],
    signature: str,
    problem: Problem[Norm],
    target: Target,
    mode: int = lib.CUDNN_BATCHNORM_SPATIAL,
    workspace: int = 0,
) -> Answer:
    """`signature` names the arguments after the mode. "data" and "channels" are descriptors."""
    x = problem["x"]
    fixed: dict[str, object] = dict(zip(("data", "channels"), _descriptors(x)))
    fixed |= {"alpha": ALPHA, "beta": BETA, "bytes": workspace, "0": 0}
    fixed["alone"] = lib.CUDNN_BATCHNORM_OPS_BN
    arguments = [mode, *(fixed.get(name, name) for name in signature.split())]
    return calls.call_plan(target, function, arguments, x.dtype, workspace)


def plan_inference(problem: Problem[Norm], target: Target) -> Answer:
    if request := _conform(problem):
        return request
    if problem.output.shape[0] > _MAX_BATCH:
        # A multiple of 8 samples keeps every piece aligned.
        return Split({"x": 0, "y": 0}, _MAX_BATCH // 8 * 8)
    signature = "alpha beta data x data y channels scale bias mean var eps"
    return _call(lib.cudnnBatchNormalizationForwardInference, signature, problem, target)


def plan_training(problem: Problem[Norm], target: Target) -> Answer:
    signature = (
        "alpha beta data x data y channels scale bias "
        "momentum running_mean running_var eps mean inverse"
    )
    answer = _conform(problem, sums_samples=True) or _call(
        lib.cudnnBatchNormalizationForwardTraining, signature, problem, target
    )
    return changing_plans(answer, partial(replace, needs_repair=True))


def has_quick_gradient(x: Tensor) -> bool:
    return x.dtype == "float16" and x.layout == "channels_last" and x.shape[1] % 8 == 0


def _quick_gradient(problem: Problem[Norm], target: Target) -> Answer:
    """cuDNN's kernel for channels-last float16, which only the Ex call reaches."""
    first = target.handle, _PERSISTENT, lib.CUDNN_BATCHNORM_OPS_BN
    data, channels = _descriptors(problem["x"])
    if raw.cudnnGetBatchNormalizationTrainingExReserveSpaceSize(*first, None, data):
        return Refusal("it would need the reserve of cuDNN's own forward pass")
    query = *first, data, data, data, None, data, channels, None
    size = raw.cudnnGetBatchNormalizationBackwardExWorkspaceSize(*query)
    signature = (
        "alone alpha beta alpha beta data x 0 0 data dy 0 0 data dx channels scale 0 dscale dbias "
        "eps mean inverse 0 scratch bytes 0 0"
    )
    function = lib.cudnnBatchNormalizationBackwardEx
    return _call(function, signature, problem, target, _PERSISTENT, size)


def _plain_gradient(problem: Problem[Norm], target: Target) -> Answer:
    signature = (
        "alpha beta alpha beta data x data dy data dx channels scale dscale dbias eps mean inverse"
    )
    return _conform(problem, sums_samples=True) or _call(
        lib.cudnnBatchNormalizationBackward, signature, problem, target
    )


def plan_backward(problem: Problem[Norm], target: Target) -> Answer:
    # The quick kernel shares a long batch among all its threads, so it needs no float64.
    has_quick = has_quick_gradient(problem["x"])
    if request := _conform(problem, sums_samples=not has_quick):
        return request
    quick = [Choice("quick", partial(_quick_gradient, problem, target))]
    choices = Choices([*quick * has_quick, Choice("", partial(_plain_gradient, problem, target))])
    return changing_plans(choices, partial(replace, needs_repair=True))

"""cudnnBatchNormalizationForwardInference, ForwardTraining and Backward."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.owner import Owned
from pycudnn._ffi.status import call_cudnn
from pycudnn.engines import Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA, Address
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.norm import BACKWARD, FULL_SIZED, INFERENCE, TRAINING, Norm
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.plan import (
    Answer,
    Choice,
    Choices,
    Plan,
    Problem,
    Refusal,
    Rewrite,
    Split,
    stand_ins,
)
from pycudnn.problems.tensor import Tensor

_PERSISTENT = lib.CUDNN_BATCHNORM_SPATIAL_PERSISTENT
_MOST_BATCH = 65535
"""cuDNN 9.19's inference fails at launch with a larger one."""


def _conform(problem: Problem[Norm], names: tuple[str, ...]) -> Rewrite | Refusal | None:
    x = problem.tensor(0)
    if any(tensor is None for tensor in problem.inputs):
        return Refusal("the classic calls need a scale and a bias")
    if x.size >= INT_LIMIT:
        return Refusal("the limit of the classic calls is 2**31 - 1 elements")
    wide = accumulator(x.dtype)
    data = wide if x.dtype == "bfloat16" or problem.scaling == "general" else x.dtype
    layout = x.layout or "channels_first"
    wanted = {
        slot: Tensor.laid_out(tensor.shape, data if name in FULL_SIZED else wide, layout)
        for slot, (name, tensor) in enumerate(zip(names, problem.tensors))
        if tensor
    }
    conformed = stand_ins(problem, wanted)
    return Rewrite(conformed) if conformed != problem else None


def _descriptors(x: Tensor) -> tuple[Owned, Owned]:
    """Those of the data, and of what has one value for each channel."""
    batch, channels, *spatial = x.shape
    shape, layout = (batch, channels, prod(spatial), 1), x.layout or "channels_first"
    data = calls.tensor_descriptor(Tensor.laid_out(shape, x.dtype, layout))
    return data, calls.tensor_descriptor(Tensor.dense((1, channels), accumulator(x.dtype)))


def _call(
    function: Callable[..., int],
    signature: str,
    names: tuple[str, ...],
    problem: Problem[Norm],
    target: Target,
    mode: int = lib.CUDNN_BATCHNORM_SPATIAL,
    workspace: int = 0,
) -> Answer:
    """`signature` names the arguments after the mode. "data" and "channels" are descriptors."""
    x = problem.tensor(0)
    # The launch appends the scalars to the addresses, since both are passed by value.
    slots = (*names, "workspace", "eps", "momentum")
    arguments: dict[str, object] = {name: Address(slot) for slot, name in enumerate(slots)}
    arguments |= dict(zip(("data", "channels"), _descriptors(x)))
    arguments |= {"alpha": ALPHA, "beta": BETA, "bytes": workspace, "0": 0}
    arguments["alone"] = lib.CUDNN_BATCHNORM_OPS_BN
    listed = [mode, *(arguments[name] for name in signature.split())]
    plan = calls.call_plan(target, function, listed, x.dtype, workspace=workspace)
    if not isinstance(plan, Plan):
        return plan
    inner: Callable[..., None] = plan.launch

    def launch(pointers: list[int], scalars: Sequence[float]) -> None:
        inner([*pointers, *scalars[2:]], scalars)

    return replace(plan, launch=launch)


def plan_inference(problem: Problem[Norm], target: Target) -> Answer:
    if request := _conform(problem, INFERENCE):
        return request
    if problem.output.shape[0] > _MOST_BATCH:
        # A multiple of 8 samples keeps every piece aligned.
        return Split({0: 0, INFERENCE.index("y"): 0}, _MOST_BATCH // 8 * 8)
    signature = "alpha beta data x data y channels scale bias mean var eps"
    return _call(lib.cudnnBatchNormalizationForwardInference, signature, INFERENCE, problem, target)


def plan_training(problem: Problem[Norm], target: Target) -> Answer:
    signature = (
        "alpha beta data x data y channels scale bias "
        "momentum running_mean running_var eps mean inverse"
    )
    return _conform(problem, TRAINING) or _call(
        lib.cudnnBatchNormalizationForwardTraining, signature, TRAINING, problem, target
    )


def has_quick_gradient(x: Tensor) -> bool:
    return x.dtype == "float16" and x.layout == "channels_last" and x.shape[1] % 8 == 0


def _quick_gradient(problem: Problem[Norm], target: Target) -> Answer:
    """cuDNN's kernel for channels-last float16, which only the Ex call reaches."""
    first = target.gpu_queue.native.cudnn, _PERSISTENT, lib.CUDNN_BATCHNORM_OPS_BN
    owners = _descriptors(problem.tensor(0))
    data, channels = (owner.value for owner in owners)
    sizes = ffi.new("size_t[2]")
    call_cudnn(lib.cudnnGetBatchNormalizationTrainingExReserveSpaceSize, *first, 0, data, sizes)
    if sizes[0]:
        return Refusal("it would need the reserve of cuDNN's own forward pass")
    described = data, data, data, 0, data, channels, 0
    call_cudnn(lib.cudnnGetBatchNormalizationBackwardExWorkspaceSize, *first, *described, sizes + 1)
    signature = (
        "alone alpha beta alpha beta data x 0 0 data dy 0 0 data dx channels scale 0 dscale dbias "
        "eps mean inverse 0 workspace bytes 0 0"
    )
    function = lib.cudnnBatchNormalizationBackwardEx
    return _call(function, signature, BACKWARD, problem, target, _PERSISTENT, sizes[1])


def plan_backward(problem: Problem[Norm], target: Target) -> Answer:
    if request := _conform(problem, BACKWARD):
        return request
    signature = (
        "alpha beta alpha beta data x data dy data dx channels scale dscale dbias eps mean inverse"
    )
    plain = partial(
        _call, lib.cudnnBatchNormalizationBackward, signature, BACKWARD, problem, target
    )
    quick = [Choice("quick", partial(_quick_gradient, problem, target))]
    return Choices([*quick * has_quick_gradient(problem.tensor(0)), Choice("", plain)])

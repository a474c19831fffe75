"""cuDNN's spatial transformer: cudnnSpatialTfGridGenerator and cudnnSpatialTfSampler."""

from typing import Any

from pycudnn._ffi import lib
from pycudnn._ffi.owner import Owned
from pycudnn.engines import Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA, Address
from pycudnn.engines.cudnn import DATA_TYPES
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.grid import Sampling
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.plan import Answer, Problem, Refusal, Rewrite, Split, stand_ins
from pycudnn.problems.tensor import Shape, Tensor

_SAMPLING = Sampling("linear", "zeros", align_corners=True)
_MOST_CHANNELS = 1024
_MOST_BATCH = 65535


def _conform(problem: Problem[Any]) -> Rewrite | Split | Refusal | None:
    """Half types are widened, so that no coordinate is computed in one."""
    tensors = list(map(problem.tensor, range(len(problem.tensors))))
    if any(tensor.size >= INT_LIMIT for tensor in tensors):
        return Refusal("the limit of the classic calls is 2**31 - 1 elements")
    wanted = {s: Tensor.dense(t.shape, accumulator(t.dtype)) for s, t in enumerate(tensors)}
    if (conformed := stand_ins(problem, wanted).plain()) != problem:
        return Rewrite(conformed)
    if problem.output.shape[0] > _MOST_BATCH:
        # A multiple of 8 samples keeps every piece aligned.
        return Split(dict.fromkeys(wanted, 0), _MOST_BATCH // 8 * 8)
    return None


def _transformer(shape: Shape, dtype: str) -> Owned:
    fields = lib.CUDNN_SAMPLER_BILINEAR, DATA_TYPES[dtype], len(shape), shape
    return calls.descriptor("SpatialTransformer", *fields, setter="SpatialTransformerNd")


def plan_affine(problem: Problem[bool], target: Target) -> Answer:
    backward = problem.output.rank == 3
    grid = problem.tensor(0 if backward else 1)
    batch, *sizes, _ = grid.shape
    if len(sizes) != 2 or min(sizes) < 2 or not problem.params:
        return Refusal("cuDNN's grids have two axes of 2 or more points, and align_corners=True")
    if request := _conform(problem):
        return request
    function = lib.cudnnSpatialTfGridGeneratorForward
    if backward:
        function = lib.cudnnSpatialTfGridGeneratorBackward
    arguments = _transformer((batch, 1, *sizes), grid.dtype), Address(0), Address(1)
    return calls.call_plan(target, function, arguments, grid.dtype)


def plan_sample(problem: Problem[Sampling], target: Target) -> Answer:
    x, backward = problem.tensor(0), len(problem.outputs) == 2
    if x.rank != 4 or problem.params != _SAMPLING:
        return Refusal("cuDNN samples two axes, linearly, padded by zeros, with align_corners=True")
    if x.shape[1] > _MOST_CHANNELS:
        return Refusal(f"the limit of the channels is {_MOST_CHANNELS}")
    if backward and target.settings.deterministic:
        return Refusal("cuDNN's gradient of x is not deterministic")
    if request := _conform(problem):
        return request

    def operand(slot: int) -> tuple[Owned, Address]:
        return calls.operand(problem, slot, Tensor.dense(problem.tensor(slot).shape, x.dtype))

    first = _transformer(problem.tensor(2).shape, x.dtype), ALPHA, *operand(0)
    if not backward:
        arguments = [*first, Address(1), BETA, *operand(2)]
        return calls.call_plan(target, lib.cudnnSpatialTfSamplerForward, arguments, x.dtype)
    arguments = [*first, BETA, *operand(3), ALPHA, *operand(2), Address(1), BETA, Address(4)]
    return calls.call_plan(target, lib.cudnnSpatialTfSamplerBackward, arguments, x.dtype)

"""cuDNN's spatial transformer: cudnnSpatialTfGridGenerator and cudnnSpatialTfSampler."""

from math import prod
from typing import Any

from pycudnn._ffi import lib
from pycudnn.engines import Answer, Engine, Refusal, Rewrite, Split, Target
from pycudnn.engines.answers import rewrite_to
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.ops.grid.problem import Sampling, is_crowded
from pycudnn.problems.dtypes import accumulator, drifts
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor

_SAMPLING = Sampling("linear", "zeros", align_corners=True)
_MAX_CHANNELS = 1024
_MAX_BATCH = 65535


def _conform(problem: Problem[Any], terms: float = 0) -> Rewrite | Split | Refusal | None:
    """Half types are widened, so that no coordinate is computed in one. `terms` is how many a
    result adds in turn.
    """
    calls.expect_32_bit_sizes(problem)
    dtype = "float64" if drifts(problem.output.dtype, terms) else accumulator(problem.output.dtype)
    wanted = {name: Tensor.dense(tensor.shape, dtype) for name, tensor in problem.tensors.items()}
    if request := rewrite_to(problem.with_stand_ins(wanted).plain(), problem):
        return request
    if problem.output.shape[0] > _MAX_BATCH:
        # A multiple of 8 samples keeps every piece aligned.
        return Split(dict.fromkeys(wanted, 0), _MAX_BATCH // 8 * 8)
    return None


def _transformer(shape: Shape, dtype: str) -> object:
    fields = lib.CUDNN_SAMPLER_BILINEAR, calls.data_type(dtype), len(shape), shape
    return calls.descriptor("SpatialTransformer", *fields, setter="SpatialTransformerNd")


def plan_affine(problem: Problem[bool], target: Target) -> Answer:
    grid, backward = problem["grid"], "theta" in problem.outputs
    batch, *sizes, _ = grid.shape
    if len(sizes) != 2 or min(sizes) < 2 or not problem.params:
        return Refusal("cuDNN's grids have two axes of 2 or more points, and align_corners=True")
    if request := _conform(problem, prod(sizes) / calls.SUMMING_THREADS if backward else 0):
        return request
    function = lib.cudnnSpatialTfGridGeneratorForward
    if backward:
        function = lib.cudnnSpatialTfGridGeneratorBackward
    arguments = _transformer((batch, 1, *sizes), grid.dtype), *problem.tensors
    return calls.call_plan(target, function, arguments, grid.dtype)


def plan_sample(problem: Problem[Sampling], target: Target, if_crowded: Engine) -> Answer:
    """`if_crowded` plans a gradient whose sums would drift in cuDNN's float32. Its float64 takes
    half a minute for a million points on one pixel.
    """
    x, backward = problem["x"], len(problem.outputs) == 2
    if x.rank != 4 or problem.params != _SAMPLING:
        return Refusal("cuDNN samples two axes, linearly, padded by zeros, with align_corners=True")
    if x.shape[1] > _MAX_CHANNELS:
        return Refusal(f"the limit of the channels is {_MAX_CHANNELS}")
    if backward and target.settings.deterministic:
        return Refusal("cuDNN's gradient of x is not deterministic")
    if backward and is_crowded(problem):
        return if_crowded(problem, target)
    if request := _conform(problem):
        return request

    image, result = (Tensor.dense(problem[name].shape, x.dtype) for name in ("x", "y"))
    first = _transformer(result.shape, x.dtype), ALPHA, *calls.described(image, "x")
    y = calls.described(result, "y")
    function, arguments = lib.cudnnSpatialTfSamplerForward, [*first, "grid", BETA, *y]
    if backward:
        function = lib.cudnnSpatialTfSamplerBackward
        arguments = [*first, BETA, *calls.described(image, "dx"), ALPHA, *y, "grid", BETA, "dgrid"]
    return calls.needing_repair(problem, calls.call_plan(target, function, arguments, x.dtype))

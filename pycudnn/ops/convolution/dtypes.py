"""Convolutions whose result has another dtype than their factors, as 8-bit ones always do.

cuDNN convolves 8-bit types only in kernels that it compiles for each shape. Otherwise they are
widened to float32, where TF32 holds each of their values exactly.
"""

from dataclasses import replace
from functools import partial
from math import prod

from pycudnn.engines import Answer, Choice, Choices, Engine, Refusal, Rewrite, Split, Target
from pycudnn.engines.answers import rewrite_to
from pycudnn.engines.graph import epilogue
from pycudnn.ops.convolution import cudnn, graph, ranking
from pycudnn.ops.convolution.problem import Convolution, depth
from pycudnn.ops.quantization.products import MAX_INT8_DEPTH, are_8_bit, suits_tensor_cores
from pycudnn.problems.dtypes import HALVES, product_accumulator
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor, ceil_div

_MAX_EXACT_DEPTH = 2**10
"""The most products of int8 whose sum is sure to be exact in float32."""


def has_8_bit_factors(problem: Problem[Convolution]) -> bool:
    return are_8_bit(*(problem[name] for name in problem.inputs))


def _all_in(problem: Problem[Convolution], dtype: str) -> Rewrite:
    wide = {name: cudnn.laid_out(problem, name, dtype) for name in "xwy"}
    return Rewrite(problem.with_stand_ins(wide).plain())


def _widened(problem: Problem[Convolution]) -> Answer:
    """For cuDNN, from 8-bit factors."""
    if problem.output.dtype == "int32":
        if problem.has_epilogue:  # An int32 addend must not meet a float.
            return Rewrite(problem.plain())
        if depth(problem) > _MAX_EXACT_DEPTH:
            channels = _MAX_EXACT_DEPTH // prod(problem["w"].shape[2:])
            if not channels or problem.params.groups > 1 or depth(problem) > MAX_INT8_DEPTH:
                return Refusal("float32 cannot hold these sums of int8 exactly")
            return Split({"x": 1, "w": 1}, channels // 8 * 8 or channels)
    wide = {
        name: Tensor.laid_out(problem[name].shape, "float32", "channels_last") for name in "xwy"
    }
    exact = replace(problem.params, exact_in_tf32=True)
    return Rewrite(replace(problem.with_stand_ins(wide).plain(), params=exact))


def _in_8_bits(problem: Problem[Convolution], target: Target) -> Answer:
    """With the channels last, and padded to whole vectors."""
    (outputs, inputs, *taps), out = problem["w"].shape, problem.output
    padded = ceil_div(outputs, 8) * 8, ceil_div(inputs, ALIGNED) * ALIGNED
    per_sample = any(scale and scale.shape[0] > 1 for scale in problem.scales.values())
    in_place = padded[0] == outputs and out.is_in("channels_last") and out.alignment == ALIGNED
    whole = in_place and (problem.is_plain or (epilogue.fuses(problem) and not per_sample))
    wanted = problem if whole else problem.plain()
    shapes = {name: tensor.shape for name, tensor in wanted.tensors.items()}
    shapes["w"] = (*padded, *taps)
    for name, channels in zip("yx", padded):
        shapes[name] = (shapes[name][0], channels, *shapes[name][2:])
    dtypes = {} if whole else {"y": product_accumulator(problem["x"].dtype)}
    tensors = {
        name: Tensor.laid_out(shape, dtypes.get(name, problem[name].dtype), "channels_last")
        for name, shape in shapes.items()
    }
    if any(tensor.size >= INT_LIMIT for tensor in tensors.values()):
        return Refusal("the limit for an 8-bit array is 2**31 - 1 elements")
    if request := rewrite_to(wanted.with_stand_ins(tensors), problem):
        return request
    found = graph.engines(problem, target)
    return ranking.ranked(problem, target, found) if isinstance(found, Choices) else found


def _float_request(problem: Problem[Convolution], mixes: bool) -> Rewrite | None:
    """Engines give the factors' own dtype. One that `mixes` gives float32 from half types too."""
    first, second = (problem[name].dtype for name in problem.inputs)
    out = problem.output
    if first != second or first == out.dtype:
        return None
    if "float64" in (first, out.dtype):
        return _all_in(problem, "float64")
    if first not in HALVES or out.dtype != "float32" or not problem.is_plain or not mixes:
        return cudnn.in_float32(problem, inputs_too=first in HALVES and not mixes)
    return None


def for_cudnn(engine: Engine, *, is_graph: bool) -> Engine:
    """One of cuDNN's engines, with the requests that bring any dtypes to those that it takes."""

    def plan(problem: Problem[Convolution], target: Target) -> Answer:
        geometry = problem.params
        if not has_8_bit_factors(problem):
            mixes = is_graph and geometry.direction == "forward"
            return _float_request(problem, mixes) or engine(problem, target)
        if problem.output.dtype == "float64":
            return _all_in(problem, "float64")
        usable = is_graph and target.compiles and geometry.groups == 1
        usable = usable and not (geometry.algorithm or geometry.flip)
        usable = usable and suits_tensor_cores(problem["x"].dtype, depth(problem), target)
        native = [Choice("8-bit", partial(_in_8_bits, problem, target))] * usable
        return Choices([*native, Choice("widened", partial(_widened, problem), fallback=True)])

    return plan


def for_kernels(engine: Engine) -> Engine:
    """Likewise for our own kernels, which sum int32 exactly."""

    def plan(problem: Problem[Convolution], target: Target) -> Answer:
        if not has_8_bit_factors(problem):
            return _float_request(problem, mixes=True) or engine(problem, target)
        dtype = problem.output.dtype
        return _all_in(problem, "float32" if dtype in HALVES else dtype)

    return plan

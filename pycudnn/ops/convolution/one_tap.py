"""A convolution with one tap as a matrix product.

That serves float32 under `tf32="x3"`, and the half layers on which cuDNN's own call of cuBLASLt
would round partial sums.
"""

from dataclasses import replace
from math import prod

from pycudnn.engines.answers import Composition
from pycudnn.ops import complex_steps, reduction
from pycudnn.ops.convolution import cudnn
from pycudnn.ops.convolution.problem import Convolution, products
from pycudnn.ops.matmul import MATMUL
from pycudnn.ops.matmul.stacks import turned
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.composition import Composer, Value, scaling_of

ALGORITHM = "matmul"
_MIN_POSITIONS = 128
"""With the channels first each sample is a product, which fewer would leave too small."""
_MIN_PRODUCTS = 2**28
_SUM = complex_steps.unheld(reduction.REDUCE)


def serves(problem: Problem[Convolution]) -> bool:
    """For `tf32="x3"`. Such a layer often does too little with each element to repay splitting it.
    cuBLASLt's plain kernels take it where it lies, in as little as a third of cuDNN's time, and
    `matmul` splits where that pays.
    """
    geometry, y = problem.params, problem["y"]
    if prod(problem["w"].shape[2:]) > 1 or any(map(any, geometry.padding)) or problem.has_epilogue:
        return False
    if geometry.direction == "backward_data" and problem["x"].shape[2:] != y.shape[2:]:
        return False
    positions = prod(y.shape[2:])
    wide = positions >= _MIN_POSITIONS and positions % 4 == 0
    in_place = geometry.direction == "backward_filter" or problem.output.is_in(
        cudnn.layout(problem)
    )
    suited = in_place and (wide or cudnn.layout(problem) == "channels_last")
    return suited and products(problem) >= _MIN_PRODUCTS


def _turned(value: Value) -> Value:
    return value.view(turned(value.tensor))


def _matrices(steps: Composer, problem: Problem[Convolution], name: str) -> Value:
    """An image as (positions, channels), or with the channels first as one for each sample."""
    value, layout, size = steps[name], cudnn.layout(problem), problem["y"].shape[2:]
    tensor, (batch, channels) = value.tensor, value.tensor.shape[:2]
    if name == "x":
        strides = (a * b for a, b in zip(tensor.strides, (1, 1, *problem.params.stride)))
        tensor = replace(tensor, shape=(batch, channels, *size), strides=tuple(strides))
    if not tensor.is_in(layout):
        dense = steps.temporary(Tensor.laid_out(tensor.shape, tensor.dtype, layout))
        value = complex_steps.copy(steps, value.view(tensor), dense)
        tensor = value.tensor
    rows = (batch * prod(size),) if layout == "channels_last" else (batch, prod(size))
    last = tensor.transposed((0, *range(2, tensor.rank), 1))
    return value.view(last.reshaped((*rows, channels)))


def plan(problem: Problem[Convolution]) -> Composition:
    steps, direction = Composer(problem), problem.params.direction
    x, y = (_matrices(steps, problem, name) for name in "xy")
    w = steps["w"].view(problem["w"].transposed((0, 1)))
    a, b, out = {
        "forward": (x, _turned(w), y),
        "backward_data": (y, w, x),
        "backward_filter": (_turned(y), x, w),
    }[direction]
    if a.tensor.rank == out.tensor.rank:
        bias = residual = None
        if "bias" in problem.tensors:
            bias = steps["bias"].view(problem["bias"].reshaped(out.tensor.shape[-1:]))
        if "residual" in problem.tensors:
            residual = _matrices(steps, problem, "residual")
        options = (problem.activation,)
        steps.call(MATMUL, a, b, bias, residual, out, options=options, **scaling_of(problem))
    else:
        each = steps.call(MATMUL, a, b, options=(None,))
        steps.call(_SUM, each, out, options=("sum", 0, False, None), **scaling_of(problem))
    return steps.answer(ALGORITHM, finishes=True)

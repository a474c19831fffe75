"""A float32 convolution or gradient as three TF32 products. ops/tf32x3.py describes the method."""

from dataclasses import replace
from math import prod

from pycudnn.engines import Answer, Refusal, Target
from pycudnn.ops import tf32x3
from pycudnn.ops.convolution import cudnn, one_tap
from pycudnn.ops.convolution.problem import Convolution, products
from pycudnn.ops.tf32x3 import BYTES_PER_ELEMENT, MAX_DEPTH
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import axis_order
from pycudnn.runner.composition import Composer, scaling_of
from pycudnn.runner.operation import Operation

# How many products it takes to win back the time of splitting one element, of moving one result to
# its layout, and of the added launches. They are fitted to ResNet-50's layers on an H100.
_SPLIT_COST, _RESULT_COST, _LAUNCH_COST = 100, 50, 2**28
_MIN_CHANNELS = 32
"""Fewer would leave most of a tensor core's tile empty."""
_MIN_PIECE = 2**29
"""The products of a piece of a filter gradient, below which it leaves the GPU idle."""


def _summed_axes(problem: Problem[Convolution]) -> dict[str, int]:
    direction = problem.params.direction
    return {
        "forward": {"x": 1, "w": 1},
        "backward_data": {"w": 0, "y": 1},
        "backward_filter": {"x": 0, "y": 0},
    }[direction]


def _most_in_one_sum(problem: Problem[Convolution]) -> int:
    """How many channels, or for a filter gradient samples, one sum may go over."""
    if problem.params.direction != "backward_filter":
        return MAX_DEPTH // prod(problem["w"].shape[2:])
    # The parts are samples, which are its outermost sum. So the small terms do come first.
    return 2 * MAX_DEPTH // prod(problem["y"].shape[2:])


def _winograd_is_faster(problem: Problem[Convolution]) -> bool:
    """The plain gradients of a regular 3x3 layer take its method, and save more than splitting."""
    geometry = problem.params
    regular = {*geometry.stride, *geometry.dilation} == {1} and problem["w"].shape[2:] == (3, 3)
    gradient = geometry.direction != "forward" and cudnn.layout(problem) == "channels_first"
    return gradient and regular and cudnn.winograd_pays(problem)


def pays(problem: Problem[Convolution]) -> bool:
    geometry, w, most = problem.params, problem["w"], _most_in_one_sum(problem)
    if geometry.exact_in_tf32 or geometry.algorithm or geometry.groups > 1:
        return False
    if min(w.shape[:2]) < _MIN_CHANNELS or _winograd_is_faster(problem):
        return False
    if one_tap.serves(problem):
        return True
    piece = products(problem) * most // problem["x"].shape[0]
    if geometry.direction == "backward_filter" and piece < _MIN_PIECE:
        return False
    split = sum(problem[name].size for name in problem.inputs)
    cost = _SPLIT_COST * split + _RESULT_COST * problem.output.size + _LAUNCH_COST
    return most > 0 and products(problem) > cost


def plan(op: Operation, problem: Problem[Convolution], target: Target) -> Answer:
    if one_tap.serves(problem) and target.settings.engine == "auto":
        return one_tap.plan(problem)
    batch, summed, most = problem["x"].shape[0], _summed_axes(problem), _most_in_one_sum(problem)
    sample = sum(problem[name].size for name in problem.inputs if name != "w") // batch
    room = target.settings.workspace_limit // BYTES_PER_ELEMENT - problem["w"].size
    if room < sample:
        return Refusal("the parts of one sample need more than workspace_limit")
    if not most:
        return Refusal("a sum is too long for tensor cores")
    if room < batch * sample:
        return tf32x3.in_pieces(problem, {"x": 0, "y": 0}, room // sample)
    if any(problem[name].shape[axis] > most for name, axis in summed.items()):
        return tf32x3.in_pieces(problem, summed, most)
    steps, order = Composer(problem), axis_order("channels_last", problem["w"].rank)
    values = {
        name: tf32x3.tripled(steps, steps[name], axis, order, bool(crossed))
        for crossed, (name, axis) in enumerate(summed.items())
    }
    exact = replace(problem, params=replace(problem.params, exact_in_tf32=True))
    steps.vary(op, exact, values, **scaling_of(problem))
    return steps.answer(tf32x3.ALGORITHM, finishes=True)

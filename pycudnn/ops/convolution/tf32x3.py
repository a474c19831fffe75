"""A float32 convolution or gradient as three TF32 products. ops/tf32x3.py describes the method."""

from dataclasses import replace
from math import prod

from pycudnn.engines import Answer, Refusal, Target
from pycudnn.ops import reduction, tf32x3
from pycudnn.ops.complex_steps import unheld
from pycudnn.ops.convolution.problem import Convolution, products
from pycudnn.ops.tf32x3 import BYTES_PER_ELEMENT, MAX_DEPTH
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, axis_order
from pycudnn.runner.composition import Composer, scaling_of
from pycudnn.runner.operation import Operation

_SUM = unheld(reduction.REDUCE)
# How many products it takes to win back the time of splitting one element, of moving one result to
# its layout, and of the added launches. They are estimates from an H200's bandwidth and rates.
_SPLIT_COST, _RESULT_COST, _LAUNCH_COST = 100, 50, 2**28
_MIN_CHANNELS = 32
"""Fewer would leave most of a tensor core's tile empty."""


def _summed_axes(problem: Problem[Convolution]) -> dict[str, int]:
    direction = problem.params.direction
    return {
        "forward": {"x": 1, "w": 1},
        "backward_data": {"w": 0, "y": 1},
        "backward_filter": {"x": 0, "y": 0},
    }[direction]


def _most_in_one_sum(problem: Problem[Convolution]) -> int:
    """How many channels, or for a filter gradient samples, one sum may go over."""
    spatial = problem["y" if problem.params.direction == "backward_filter" else "w"].shape[2:]
    return MAX_DEPTH // prod(spatial)


def pays(problem: Problem[Convolution]) -> bool:
    geometry = problem.params
    if geometry.exact_in_tf32 or geometry.algorithm or geometry.groups > 1:
        return False
    if min(problem["w"].shape[:2]) < _MIN_CHANNELS:
        return False
    split = sum(problem[name].size for name in problem.inputs)
    cost = _SPLIT_COST * split + _RESULT_COST * problem.output.size + _LAUNCH_COST
    return _most_in_one_sum(problem) > 0 and products(problem) > cost


def _filter_gradient(op: Operation, problem: Problem[Convolution], steps: Composer) -> None:
    """The samples are dealt into groups, which keeps each sum short and is still one launch."""
    batch, dw, most = problem["x"].shape[0], steps["w"], _most_in_one_sum(problem)
    samples = max(n for n in range(1, min(most, batch) + 1) if batch % n == 0)
    groups, values = batch // samples, {}
    for crossed, name in enumerate("xy"):
        source, (_, channels, *spatial) = steps[name], problem[name].shape
        shape = 3 * samples, groups * channels, *spatial
        values[name] = whole = steps.temporary(Tensor.laid_out(shape, "float32", "channels_last"))
        dealt = samples, groups, channels, *spatial
        first = whole.tensor.window((), (samples, *shape[1:]))[0]
        tf32x3.split_into(
            steps,
            source.view(source.tensor.reshaped(dealt)),
            whole.view(first.reshaped(dealt)),
            first.size,
            bool(crossed),
        )
    inner = replace(problem, params=replace(problem.params, groups=groups))
    if groups == 1:
        steps.vary(op, inner, values, **scaling_of(problem))
        return
    shape = groups * dw.tensor.shape[0], *dw.tensor.shape[1:]
    sums = steps.temporary(Tensor.laid_out(shape, "float32", "channels_last"))
    steps.vary(op, inner, {**values, "w": sums})
    apart = sums.view(sums.tensor.reshaped((groups, *dw.tensor.shape)))
    steps.call(_SUM, apart, dw, options=("sum", 0, False, None), **scaling_of(problem))


def plan(op: Operation, problem: Problem[Convolution], target: Target) -> Answer:
    batch, summed, most = problem["x"].shape[0], _summed_axes(problem), _most_in_one_sum(problem)
    sample = sum(problem[name].size for name in problem.inputs if name != "w") // batch
    room = target.settings.workspace_limit // BYTES_PER_ELEMENT - problem["w"].size
    if room < sample:
        return Refusal("the parts of one sample need more than workspace_limit")
    if room < batch * sample:
        return tf32x3.in_pieces(problem, {"x": 0, "y": 0}, room // sample)
    steps = Composer(problem)
    exact = replace(problem, params=replace(problem.params, exact_in_tf32=True))
    if problem.params.direction == "backward_filter":
        _filter_gradient(op, exact, steps)
    elif problem["w"].shape[summed["w"]] > most:
        return tf32x3.in_pieces(problem, summed, most)
    else:
        order = axis_order("channels_last", problem["w"].rank)
        values = {
            name: tf32x3.tripled(steps, steps[name], axis, order, name == "w")
            for name, axis in summed.items()
        }
        steps.vary(op, exact, values, **scaling_of(problem))
    return steps.answer(tf32x3.ALGORITHM, finishes=True)

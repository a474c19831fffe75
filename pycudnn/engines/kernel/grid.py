"""Affine grids, grid sampling, and their gradients."""

from math import prod
from typing import Any, get_args

from pycudnn.engines import Target
from pycudnn.engines.kernel.parts import add_fill
from pycudnn.engines.kernel.source import THREADS, ceil_div, kernel_plan, standalone_defines
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.grid import CUBIC, TAPS, SamplePadding, Sampling
from pycudnn.problems.plan import Answer, Plan, Problem, Refusal, Rewrite
from pycudnn.problems.sequence import Place, Steps
from pycudnn.problems.tensor import Tensor

_AT_ONCE, _LATER, _IN_TURN = range(3)
_RUN = 16
"""The channels for which a thread of the forward pass finds its neighbours once."""
_MOST_RUNS = 65535
_MOST_SINGLE = 2**24
"""float32 counts no further than this."""


def _defines(problem: Problem[Any], backward: bool) -> dict[str, object]:
    own = {"SCALING": problem.scaling.upper(), "BACKWARD": int(backward)}
    return standalone_defines(problem.tensor(0).dtype) | own


def plan_affine(problem: Problem[bool], target: Target) -> Plan:
    backward = problem.output.rank == 3
    theta, grid = map(problem.tensor, (1, 0) if backward else (0, 1))
    batch, *sizes, rank = grid.shape
    per_sample, *along, per_coordinate = grid.strides
    geometry = [batch, rank, problem.params, *[*sizes[::-1], 1][:3], *[*along[::-1], 0][:3]]
    geometry += [per_sample, per_coordinate, *theta.strides]
    blocks = theta.size if backward else ceil_div(batch * prod(sizes), THREADS)
    defines = _defines(problem, backward)
    return kernel_plan(target, ("affine_grid.cu",), defines, geometry, (blocks, 1))


def _too_long(x: Tensor) -> Refusal | None:
    if x.dtype != "float64" and max(x.shape[2:]) > _MOST_SINGLE:
        return Refusal("the limit of a spatial axis is 2**24, except in float64")
    return None


def _sample(problem: Problem[Sampling], target: Target, scatter: int = _AT_ONCE) -> Plan:
    sampling, backward = problem.params, len(problem.outputs) == 2
    x, grid, y = map(problem.tensor, range(3))
    dx, dgrid = map(problem.tensor, (3, 4) if backward else (0, 1))
    batch, channels, *sizes = y.shape
    run = channels if backward else max(_RUN, ceil_div(channels, _MOST_RUNS))
    geometry = [scatter, get_args(SamplePadding).index(sampling.padding), sampling.align_corners]
    geometry += [batch, channels, prod(sizes), run, *x.shape[2:], *sizes]
    geometry += [stride for tensor in (x, y, grid, dx, dgrid) for stride in tensor.strides]
    defines = _defines(problem, backward)
    defines |= {
        "RANK": len(sizes),
        "TAPS": TAPS[sampling.mode],
        "CUBIC": CUBIC,
        "GRID_TYPE": grid.dtype,
    }
    threads = batch * (channels if scatter == _IN_TURN else prod(sizes))
    blocks = ceil_div(threads, THREADS), ceil_div(channels, run)
    return kernel_plan(target, ("grid_sample.cu",), defines, geometry, blocks)


def plan_sample(problem: Problem[Sampling], target: Target) -> Answer:
    return _too_long(problem.tensor(0)) or _sample(problem, target)


def plan_sample_backward(problem: Problem[Sampling], target: Target) -> Answer:
    dx, slot = problem.output, problem.output_slots[0]
    if refusal := _too_long(problem.tensor(0)):
        return refusal
    if dx.dtype != accumulator(dx.dtype):
        return Rewrite(problem.with_tensors({slot: dx.packed(accumulator(dx.dtype))}))
    steps = Steps()
    add_fill(steps, target, dx, Place(slot), 0)
    for scatter in (_LATER, _IN_TURN) if target.settings.deterministic else (_AT_ONCE,):
        steps.add(_sample(problem, target, scatter), map(Place, range(len(problem.tensors))))
    return steps.plan("grid_sample")

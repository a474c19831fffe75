"""Affine grids, grid sampling, and their gradients."""

from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, get_args

from pycudnn.engines import Answer, Plan, Refusal, Rewrite, Target
from pycudnn.engines.kernel.conditional import only_if
from pycudnn.engines.kernel.copy import fill_plan
from pycudnn.engines.kernel.reduction import Reducer, reduction_plan
from pycudnn.engines.kernel.source import THREADS, Operand, index_along, kernel_plan, named
from pycudnn.engines.plan import Offset, renamed
from pycudnn.engines.steps import in_turn
from pycudnn.ops.grid.problem import CUBIC, TAPS, SamplePadding, Sampling, is_crowded
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

_AT_ONCE, _LATER, _IN_TURN = range(3)
_RUN = 16
"""The channels for which a thread of the forward pass finds its neighbours once."""
_MAX_RUNS = 65535
_MAX_SINGLE = 2**24
"""float32 counts no further than this."""


def _plan(
    problem: Problem[Any],
    target: Target,
    name: str,
    geometry: list[int],
    blocks: tuple[int, int],
    **defines: object,
) -> Plan:
    operands = named(problem, *problem.tensors)
    return kernel_plan(
        target,
        name + "_backward" * bool(defines.get("BACKWARD")),
        [Path(__file__).parent / f"{name}.cu"],
        [],
        geometry,
        blocks,
        value=accumulator(operands[0].tensor.dtype),
        scaling=problem.scaling,
        others=operands,
        defines=defines,
    )


def plan_affine(problem: Problem[bool], target: Target) -> Plan:
    theta, grid = problem["theta"], problem["grid"]
    batch, *sizes, rank = grid.shape
    per_sample, *along, per_coordinate = grid.strides
    geometry = [batch, rank, problem.params, *[*sizes[::-1], 1][:3], *[*along[::-1], 0][:3]]
    geometry += [per_sample, per_coordinate, *theta.strides]
    blocks = ceil_div(batch * prod(sizes), THREADS)
    return _plan(problem, target, "affine_grid", geometry, (blocks, 1))


def plan_affine_backward(problem: Problem[bool], target: Target) -> Plan:
    """A reduction over the points, with a result for each column of dtheta."""
    theta, grid = problem["theta"], problem["grid"]
    batch, *sizes, rank = grid.shape
    inputs, base, constants = named(problem, "grid"), [], dict[str, float]()
    for j, size in enumerate(reversed(sizes)):
        inputs.append(index_along(f"index{j}", rank - j, grid.shape))
        base.append(f"coordinate(index{j}, call.last{j}, call.scale{j})")
        constants |= {f"last{j}": size - 1, f"scale{j}": 1 / max(size - problem.params, 1)}
    results, starts = [], {}
    for j in range(rank + 1):
        column, offset = theta.window((0, 0, j), (batch, rank, 1))
        results.append(Operand(f"column{j}", column.reshaped((batch, *[1] * rank, rank))))
        starts[f"column{j}"] = Offset("theta", offset)
    emitted = " ".join(f"results.column{j} = sums[{j}];" for j in range(rank + 1))
    reducer = Reducer(
        "affine_grid_backward",
        accumulator(grid.dtype),
        inputs,
        range(1, rank + 1),
        results,
        scaling=problem.scaling,
        defines={"COLUMNS": rank + 1, "BASE": ", ".join([*base, "1"]), "EMITTED": emitted},
        template=Path(__file__).parent / "affine_gradient.cu",
        words=rank + 1,
        scalars=[*constants],
    )
    plan = renamed(reduction_plan(reducer, target), **starts, **constants)
    return replace(plan, algorithm="affine_grid")


def _too_long(x: Tensor) -> Refusal | None:
    if x.dtype != "float64" and max(x.shape[2:]) > _MAX_SINGLE:
        return Refusal("the limit of a spatial axis is 2**24, except in float64")
    return None


def _sample(problem: Problem[Sampling], target: Target, scatter: int = _AT_ONCE) -> Plan:
    sampling, backward = problem.params, len(problem.outputs) == 2
    x, grid, y = problem["x"], problem["grid"], problem["y"]
    dx, dgrid = problem.tensors.get("dx", x), problem.tensors.get("dgrid", grid)
    batch, channels, *sizes = y.shape
    # Where the channels lie together, neighbouring threads take neighbouring ones.
    together = y.strides[1] == 1 and scatter != _IN_TURN
    lanes = next((n for n in (8, 4, 2) if together and channels >= 2 * n), 1)
    run = channels if backward else max(_RUN * lanes, ceil_div(channels, _MAX_RUNS))
    geometry = [scatter, get_args(SamplePadding).index(sampling.padding), sampling.align_corners]
    geometry += [batch, channels, prod(sizes), run, *x.shape[2:], *sizes]
    geometry += [stride for tensor in (x, y, grid, dx, dgrid) for stride in tensor.strides]
    defines = {"BACKWARD": int(backward), "RANK": len(sizes), "TAPS": TAPS[sampling.mode]}
    defines["LANES"] = lanes
    threads = batch * (channels if scatter == _IN_TURN else prod(sizes) * lanes)
    blocks = ceil_div(threads, THREADS), ceil_div(channels, run)
    return _plan(problem, target, "grid_sample", geometry, blocks, CUBIC=CUBIC, **defines)


def plan_sample(problem: Problem[Sampling], target: Target) -> Answer:
    return _too_long(problem["x"]) or _sample(problem, target)


def plan_sample_backward(problem: Problem[Sampling], target: Target) -> Answer:
    dx = problem["dx"]
    if refusal := _too_long(dx):
        return refusal
    summed = "float64" if is_crowded(problem) else accumulator(dx.dtype)
    if dx.dtype != summed:
        return Rewrite(problem.with_tensors({"dx": dx.packed(summed)}))
    return _gradients(problem, target)


def _gradients(problem: Problem[Sampling], target: Target) -> Plan:
    scatters = (_LATER, _IN_TURN) if target.settings.deterministic else (_AT_ONCE,)
    plans = [_sample(problem, target, scatter) for scatter in scatters]
    return in_turn([fill_plan(target, "dx", problem["dx"], 0), *plans], "grid_sample")


def repair(problem: Problem[Sampling], target: Target) -> Plan:
    """cuDNN gives NaN for a coordinate that it cannot turn into an index, such as infinity. Its
    gradient of the grid also takes in values that are not finite where their slope is 0.
    """
    backward, term = "dgrid" in problem.outputs, "!(fabs(grid) < call.reach)"
    return only_if(
        partial(_gradients if backward else _sample, problem),
        target,
        named(problem, "grid", "dgrid"),
        term + " || !isfinite(dgrid)" * backward,
        {"reach": 2**30 / max(problem["x"].shape[2:])},
    )

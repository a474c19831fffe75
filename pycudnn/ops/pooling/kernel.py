"""Pooling and its gradient."""

from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.conditional import only_if
from pycudnn.engines.kernel.copy import fill_plan
from pycudnn.engines.kernel.source import POSITION, THREADS, Operand, kernel_plan, named, output_of
from pycudnn.engines.steps import Steps, in_turn
from pycudnn.ops.pooling import large_windows
from pycudnn.ops.pooling.problem import PoolAxis, Pooling
from pycudnn.ops.reduction import kernel as reduction
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem, Scaling
from pycudnn.problems.tensor import Tensor, ceil_div

_UNPOOLED = PoolAxis(1, 1, 1, 1, 1, 0, 0)


def _window_plan(
    target: Target,
    pooling: Pooling,
    given: Operand,
    out: Operand | None,
    mark: Operand | None = None,
    *,
    scaling: Scaling = "none",
    backward: bool = False,
    repair: bool = False,
    at_winners: bool = False,
) -> Plan:
    """Plans pooling.cu. Marks are taps, unless they are written beside a result."""
    result = out or mark
    assert result
    covered = given.tensor if at_winners else result.tensor
    shape, rank = covered.shape, len(pooling.axes)
    lead, axes = len(shape) - rank, (_UNPOOLED,) * (3 - rank) + pooling.axes

    def unpooled(operand: Operand) -> Operand:
        tensor = operand.tensor
        return operand._replace(tensor=replace(tensor, shape=tensor.shape[:lead] + (1,) * rank))

    def pooled_strides(operand: Operand) -> tuple[int, ...]:
        return (0,) * (3 - rank) + operand.tensor.strides[lead:]

    def index(axis: int) -> Operand:
        strides = tuple(int(a == axis >= lead) for a in range(len(shape)))
        return Operand("index", Tensor(shape, strides, "int64"), POSITION)

    # Every operand has a place among the strides, but one that is absent has no array.
    marks = mark or given._replace(source=POSITION)
    operands = [
        unpooled(given),
        unpooled(marks),
        *map(index, range(len(shape) - 3, len(shape))),
        unpooled(result) if at_winners else out or result._replace(source=POSITION),
    ]
    walked = source.fastest_first(shape, operands, covered.order)
    # A pack must not cross windows, and must be aligned wherever a window takes it.
    jumps = [(2, (a, b, 0, 0, 0, 0)) for a, b in zip(pooled_strides(given), pooled_strides(marks))]
    probed = [(1, walked[0][1])] if at_winners or any(walked[0][1][2:5]) else walked[:1]
    whole = [given, marks, *operands[2:5], out or operands[5]]
    placed = [given, mark or given, *operands[2:5], result]
    packing, walked, packs, geometry = source.in_packs(
        placed, walked, 5, [*probed, *walked[1:], *jumps]
    )

    reach = max(axis.size + axis.before + axis.reach + axis.stride for axis in axes)
    taps = prod(axis.taps for axis in axes)
    defines: dict[str, object] = {
        "RANK": len(walked),
        "POOLED": rank,
        "UNROLLED": 32 if taps <= (32 if backward else 63) else 1,
        "BACKWARD": int(backward),
        "REPAIR": int(repair),
        "AT_WINNERS": int(at_winners),
        "AVERAGE": int(pooling.mode == "avg"),
        "BEATS_OR_TIES": ">=" if pooling.mode == "max" else "<=",
        "HAS_OUT": int(bool(out)),
        "HAS_MARK": int(bool(mark)),
    }
    for field in ("taps", "stride", "dilation"):
        defines[field.upper()] = ", ".join(str(getattr(axis, field)) for axis in axes)
    geometry += [
        *pooled_strides(given),
        *pooled_strides(marks),
        *pooled_strides(result),
        *(getattr(axis, field) for field in ("size", "outputs", "before") for axis in axes),
        *(-axis.before * pooling.count_padding for axis in axes),
        *(axis.size + axis.after * pooling.count_padding for axis in axes),
    ]
    return kernel_plan(
        target,
        f"{pooling.mode}_pool" + "_backward" * backward + "_repair" * repair,
        [Path(__file__).parent / "pooling.cu"],
        whole,
        geometry,
        ceil_div(packs, THREADS),
        value=accumulator(given.tensor.dtype),
        positions=max(prod(shape), given.tensor.size, reach),
        packing=packing,
        scaling=scaling,
        defines=defines,
    )


def _pooled_axes(problem: Problem[Pooling]) -> range:
    return range(problem.output.rank - len(problem.params.axes), problem.output.rank)


def forward(problem: Problem[Pooling], target: Target, repair: bool = False) -> Plan:
    pooling, x, out = problem.params, Operand("given", problem["x"], "x"), output_of(problem)
    indices = [Operand("mark", tensor, name) for name, tensor, _ in named(problem, "indices")]
    if not pooling.is_global or repair:
        if not repair and large_windows.are_shared(pooling, out.tensor, target):
            mark = indices[0] if indices else None
            return large_windows.forward(target, pooling, x.tensor, out, mark, problem.scaling)
        return _window_plan(
            target, pooling, x, out, *indices, scaling=problem.scaling, repair=repair
        )
    if indices:
        return reduction.locate(
            problem, target, _pooled_axes(problem), pooling.mode, "best", "mark"
        )
    op = "mean" if pooling.mode == "avg" else pooling.mode
    return reduction.fold(problem, target, _pooled_axes(problem), op)


def repair(problem: Problem[Pooling], target: Target) -> Plan:
    """Recomputes the lowest results. For a window of -inf, cuDNN 9.19 gives a finite number."""
    return forward(problem, target, repair=True)


def _has_few_winners(problem: Problem[Pooling]) -> bool:
    """Whether to zero dx and visit only the winners. A visit to every element is cheap in packs."""
    dx = problem.output
    packs = dx.order[-1] not in _pooled_axes(problem) and dx.shape[dx.order[-1]] % 4 == 0
    return problem.scaling == "none" and dx.size >= 8 * problem["dy"].size and not packs


def backward(problem: Problem[Pooling], target: Target) -> Plan:
    pooling, dx = problem.params, output_of(problem)
    x, dy = (Operand("given", problem[name], name) for name in ("x", "dy"))
    if pooling.mode == "avg":
        if pooling.is_global:
            return reduction.gradient(problem, target, _pooled_axes(problem), "mean", "dy")
        if large_windows.are_tiles(pooling):
            return large_windows.spread_over_tiles(problem, target, [])
        return _window_plan(target, pooling, dy, dx, scaling=problem.scaling, backward=True)
    # The winning taps are found again from x. Comparing x with y would credit every tie.
    dtype = "uint8" if prod(axis.taps for axis in pooling.axes) <= 256 else "int32"
    taps, steps = Operand("mark", Tensor.dense(dy.tensor.shape, dtype, x.tensor.order)), Steps()
    place = steps.temporary(taps.tensor.nbytes)
    if large_windows.are_shared(pooling, dy.tensor, target):
        steps.add(large_windows.forward(target, pooling, x.tensor, None, taps), mark=place)
    else:
        steps.add(_window_plan(target, pooling, x, None, taps), mark=place)
    if large_windows.are_tiles(pooling):
        spread = large_windows.spread_over_tiles(problem, target, [taps])
    elif _has_few_winners(problem):
        winners = _window_plan(target, pooling, dy, dx, taps, backward=True, at_winners=True)
        spread = in_turn([fill_plan(target, dx.source, dx.tensor, 0), winners], "pooling")
    else:
        spread = _window_plan(target, pooling, dy, dx, taps, scaling=problem.scaling, backward=True)
    steps.add(spread, mark=place)
    return steps.plan("pooling")


def repair_backward(problem: Problem[Pooling], target: Target) -> Plan:
    """With the channels last, cuDNN 9.19 can drop the gradient of a window of -inf."""
    return only_if(partial(backward, problem), target, named(problem, "y"), "!(y > -65504)")

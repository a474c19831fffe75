"""Pooling and its gradient."""

from dataclasses import replace
from math import prod

from pycudnn.engines import Target
from pycudnn.engines.kernel import reduction, source
from pycudnn.engines.kernel.source import POSITION, THREADS, Operand, ceil_div, named_inputs
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.plan import Plan, Problem, Scaling
from pycudnn.problems.pooling import PoolAxis, Pooling
from pycudnn.problems.sequence import Place, Steps
from pycudnn.problems.tensor import Tensor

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
) -> Plan:
    """Plans pooling.cu. Marks are taps, unless they are written beside a result."""
    result = out or mark
    assert result
    shape, rank = result.tensor.shape, len(pooling.axes)
    lead, axes = len(shape) - rank, (_UNPOOLED,) * (3 - rank) + pooling.axes

    def unpooled(operand: Operand) -> Operand:
        tensor = operand.tensor
        return operand._replace(tensor=replace(tensor, shape=tensor.shape[:lead] + (1,) * rank))

    def pooled_strides(operand: Operand) -> tuple[int, ...]:
        return (0,) * (3 - rank) + operand.tensor.strides[lead:]

    def index(axis: int) -> Operand:
        strides = tuple(int(a == axis >= lead) for a in range(len(shape)))
        return Operand("index", POSITION, Tensor(shape, strides, "int64"))

    marks = mark or given
    operands = [
        unpooled(given),
        unpooled(marks),
        *map(index, range(len(shape) - 3, len(shape))),
        result,
    ]
    walked = source.fastest_first(shape, operands, result.tensor.order)
    # A pack must not cross windows, and must be aligned wherever a window takes it.
    jumps = [(2, (a, b, 0, 0, 0, 0)) for a, b in zip(pooled_strides(given), pooled_strides(marks))]
    probed = [(1, walked[0][1])] if any(walked[0][1][2:5]) else walked[:1]
    whole = [given, marks, *operands[2:]]
    packing = source.choose_packing(whole, [*probed, *walked[1:], *jumps], 5, short_tail=False)
    steps, walked = walked[0][1], packing.packed(walked)
    packs = prod(size for size, _ in walked)

    reach = max(axis.size + axis.before + axis.reach + axis.stride for axis in axes)
    taps = prod(axis.taps for axis in axes)
    value = accumulator(given.tensor.dtype)
    positions = max(prod(shape), given.tensor.size, reach)
    defines = source.common_defines(whole, 0, packing, value, scaling, positions)
    defines |= {
        "RANK": len(walked),
        "POOLED": rank,
        "UNROLLED": 32 if taps <= 32 else 1,
        "BACKWARD": int(backward),
        "REPAIR": int(repair),
        "AVERAGE": int(pooling.mode == "avg"),
        "BEATS_OR_TIES": ">=" if pooling.mode == "max" else "<=",
        "MARK_TAPS": int(out is None),
    }
    for field in ("taps", "stride", "dilation"):
        defines[field.upper()] = ", ".join(str(getattr(axis, field)) for axis in axes)
    for role, place, operand in (("SOURCE", 0, given), ("MARK", 1, mark), ("OUT", 5, out)):
        if operand:
            defines |= {f"{role}_SLOT": operand.slot, f"{role}_TYPE": operand.tensor.dtype}
            defines[f"{role}_ACCESS"] = packing.access[place]
    geometry = [
        *source.walk(walked),
        *steps,
        packs,
        *pooled_strides(given),
        *pooled_strides(marks),
        *(getattr(axis, field) for field in ("size", "outputs", "before") for axis in axes),
        *(-axis.before * pooling.count_padding for axis in axes),
        *(axis.size + axis.after * pooling.count_padding for axis in axes),
    ]
    grid = ceil_div(packs, THREADS), 1
    return source.kernel_plan(target, ("pooling.cu",), defines, geometry, grid)


def _pooled_axes(problem: Problem[Pooling]) -> range:
    return range(problem.output.rank - len(problem.params.axes), problem.output.rank)


def forward(problem: Problem[Pooling], target: Target, repair: bool = False) -> Plan:
    pooling, (x,) = problem.params, named_inputs(problem, "x")
    out, *indices = (Operand("out", slot, problem.tensor(slot)) for slot in problem.output_slots)
    if not pooling.is_global or repair:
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


def backward(problem: Problem[Pooling], target: Target) -> Plan:
    pooling, (x, _, dy) = problem.params, named_inputs(problem, "x", "y", "dy")
    dx = Operand("dx", problem.output_slots[0], problem.output)
    if pooling.mode == "avg":
        if pooling.is_global:
            return reduction.gradient(problem, target, _pooled_axes(problem), "mean", [dy])
        return _window_plan(target, pooling, dy, dx, scaling=problem.scaling, backward=True)
    # The winning taps are found again from x. Comparing x with y would credit every tie.
    dtype = "uint8" if prod(axis.taps for axis in pooling.axes) <= 256 else "int32"
    taps = Operand("taps", 1, Tensor.dense(dy.tensor.shape, dtype, x.tensor.order))
    steps = Steps()
    places = [Place(0), steps.temporary(taps.tensor.nbytes), Place(dy.slot), Place(dx.slot)]
    steps.add(_window_plan(target, pooling, x, None, taps), places)
    steps.add(
        _window_plan(target, pooling, dy, dx, taps, scaling=problem.scaling, backward=True), places
    )
    return steps.plan("pooling")

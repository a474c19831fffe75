"""Pools large windows as a reduction, so that many threads share each one.

x is viewed with two axes for each that is pooled: its windows, and the taps of a window.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.reduction import Reducer, reduction_plan, resident_threads
from pycudnn.engines.kernel.source import POSITION, Operand
from pycudnn.engines.plan import renamed
from pycudnn.ops.pooling.problem import PoolAxis, Pooling
from pycudnn.ops.reduction import kernel as reduction
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem, Scaling
from pycudnn.problems.tensor import Tensor

_LARGE = 64
"""The taps from which a window is worth sharing."""
_SLIGHT_OVERLAP = 4
"""Where more windows than this read each element, neighbouring threads read much the same."""


def _taps(pooling: Pooling) -> int:
    return prod(axis.taps for axis in pooling.axes)


def _overhangs(axis: PoolAxis) -> bool:
    return axis.before > 0 or (axis.outputs - 1) * axis.stride + axis.reach > axis.size


def are_shared(pooling: Pooling, y: Tensor, target: Target) -> bool:
    """Whether a thread for each window would leave the GPU idle, or read memory out of order."""
    taps, axes = _taps(pooling), pooling.axes
    apart = taps <= _SLIGHT_OVERLAP * prod(axis.stride for axis in axes)
    few = 2 * y.size < resident_threads(target)
    return taps >= _LARGE and (few or (apart and not any(map(_overhangs, axes))))


def are_tiles(pooling: Pooling) -> bool:
    """Whether the windows are large, and each element of x lies in exactly one."""
    return _taps(pooling) >= _LARGE and all(
        (a.before, a.reach, a.outputs * a.taps) == (0, a.taps, a.size)
        and (a.stride == a.taps or a.outputs == 1)
        for a in pooling.axes
    )


def _in_windows(pooling: Pooling, x: Tensor) -> Tensor:
    """The view starts at x's first element, where the first window would but for the padding."""
    axes, lead = pooling.axes, x.rank - len(pooling.axes)
    along = list(zip(axes, x.strides[lead:]))
    shape = (*x.shape[:lead], *(a.outputs for a in axes), *(a.taps for a in axes))
    steps = (*(a.stride * s for a, s in along), *(a.dilation * s for a, s in along))
    return replace(x, shape=shape, strides=x.strides[:lead] + steps)


def _origin(pooling: Pooling, x: Tensor) -> int:
    """By how many elements the padding moves that view."""
    return sum(a.before * s for a, s in zip(pooling.axes[::-1], x.strides[::-1]))


def _per_window(pooling: Pooling, operand: Operand) -> Operand:
    y, rank = operand.tensor, len(pooling.axes)
    tensor = replace(y, shape=y.shape + (1,) * rank, strides=y.strides + (0,) * rank)
    return Operand(operand.name, tensor, operand.source or operand.name)


def _tap_numbers(pooling: Pooling) -> Operand:
    return Operand("place", Tensor.dense([a.taps for a in pooling.axes], "int64"), POSITION)


def _guarded(pooling: Pooling, x: Tensor) -> tuple[list[Operand], str, dict[str, float]]:
    """The inputs, declarations and constants of a fold that loads only the taps within x."""
    first = replace(x, shape=(1,) * x.rank)
    offsets = replace(_in_windows(pooling, x), dtype="int32")
    inputs = [Operand("offset", offsets, POSITION), Operand("given", first, "x")]
    constants: dict[str, float] = {"origin": _origin(pooling, x)}
    inside, counts = [], []
    for n, axis in enumerate(pooling.axes):
        strides = tuple(int(a == n) for a in range(len(pooling.axes)))
        index = Tensor(tuple(a.size for a in pooling.axes), strides, "int64")
        inputs.append(Operand(f"index{n}", _in_windows(pooling, index), POSITION))
        end = axis.before + axis.size
        constants |= {f"start{n}": axis.before, f"end{n}": end, f"padded{n}": end + axis.after}
        inside.append(f"(index{n} >= index_t(call.start{n})) & (index{n} < index_t(call.end{n}))")
        counts.append(f"(index{n} < index_t(call.padded{n}))")
    counted = counts if pooling.count_padding else inside
    names = (
        f"const bool inside = {' & '.join(inside)}; "
        f"[[maybe_unused]] const bool counts = {' & '.join(counted)}; "
        "const auto x = widen(call.given[inside ? offset - index_t(call.origin) : 0]); "
    )
    return inputs, names, constants


def forward(
    target: Target,
    pooling: Pooling,
    x: Tensor,
    out: Operand | None,
    mark: Operand | None = None,
    scaling: Scaling = "none",
) -> Plan:
    """A mark is a position in x beside a result, and otherwise a tap, as in pooling.cu."""
    windows, value = _in_windows(pooling, x), accumulator(x.dtype)
    taps, guarded = range(x.rank, windows.rank), any(map(_overhangs, pooling.axes))
    results = [_per_window(pooling, each) for each in (out, mark) if each]
    if not guarded and not mark:
        outputs = {results[0].source: results[0].tensor}
        op = "mean" if pooling.mode == "avg" else pooling.mode
        return reduction.fold(
            Problem({"x": windows}, outputs, None, scaling=scaling), target, taps, op
        )
    inputs, names, constants = (
        _guarded(pooling, x) if guarded else ([Operand("x", windows)], "", {})
    )
    reducer = Reducer(f"{pooling.mode}_pool", value, inputs, taps, results, None, scaling, words=4)
    if pooling.mode == "avg":
        reducer = replace(reducer, template=Path(__file__).parent / "padded_average.cu")
    else:
        places, constants["first"] = _tap_numbers(pooling), 0
        if out:
            positions = Tensor.dense([axis.size for axis in pooling.axes], "int64")
            places = places._replace(tensor=_in_windows(pooling, positions))
            constants["first"] = _origin(pooling, positions)
        names += "if (!inside) return; " * guarded
        names += "const index_t position = place - index_t(call.first);"
        emitted = "results.out = best; " * bool(out) + "results.mark = mark;" * bool(mark)
        reducer = reduction.locating(reducer, pooling.mode, places, emitted)
    reducer = replace(reducer, defines={**reducer.defines, "NAMES": names}, scalars=[*constants])
    return renamed(reduction_plan(reducer, target), **constants)


def spread_over_tiles(problem: Problem[Pooling], target: Target, marks: Sequence[Operand]) -> Plan:
    """The gradient where the windows `are_tiles`, from their winning taps unless it averages."""
    pooling = problem.params
    inputs = [_per_window(pooling, each) for each in (Operand("dy", problem["dy"]), *marks)]
    return elementwise_plan(
        problem.with_tensors({"out": _in_windows(pooling, problem.output)}),
        target,
        f"{pooling.mode}_pool_backward",
        [*inputs, _tap_numbers(pooling)] if marks else inputs,
        "mark == place ? dy : value_t(0)" if marks else "dy / value_t(call.taps)",
        constants={"taps": _taps(pooling)},
    )

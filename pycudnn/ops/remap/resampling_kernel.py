"""Plans cubic and antialiased resize, and their gradients: weights.cu, then resampling.cu by axis.

A weight serves every line of its axis, so it is computed once, in float64. A window is summed on
each axis in turn, so the work grows with the sum of the filters' widths and not their product.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.source import THREADS, Operand, kernel_plan
from pycudnn.engines.plan import Offset
from pycudnn.engines.steps import Steps
from pycudnn.ops.fill import kernel as fill
from pycudnn.ops.remap import by_axis, kernel
from pycudnn.ops.remap.resampling import AxisFilter, Resampling
from pycudnn.problems.dtypes import DTYPES, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

_HERE = Path(__file__).parent
_TAPS_PER_THREAD = 4


class _Tables(NamedTuple):
    """Where the tables of one axis lie in the scratch memory."""

    firsts: Offset
    weights: Offset
    readers: Offset


def _weight_strides(axis: AxisFilter) -> tuple[int, int]:
    """Of a place and of a tap. Threads take places in turn, unless they share a long window."""
    return (1, len(axis.inside)) if axis.taps <= by_axis.LONG_RUN else (axis.taps, 1)


def _add_tables(
    steps: Steps, resampling: Resampling, value: str, backward: bool, target: Target
) -> dict[int, _Tables]:
    tables, geometry, threads = {}, [], 0
    for f in resampling.filters:
        places, elements = len(f.inside), f.size * backward
        sizes = 4 * places, DTYPES[value].itemsize * places * f.taps, 8 * elements
        tables[f.axis] = _Tables(*map(steps.temporary, sizes))
        geometry += [f.size, places, f.taps, f.unit, f.start, f.step, f.stretch]
        geometry += [*_weight_strides(f), *(table.nbytes for table in tables[f.axis])]
        threads = max(threads, places * ceil_div(f.taps, _TAPS_PER_THREAD), elements)
    plan = kernel_plan(
        target,
        "resize_weights",
        [_HERE / "weights.cu"],
        [Operand("tables", Tensor.dense((), "uint8"))],
        geometry,
        (ceil_div(threads, THREADS), len(tables)),
        value=value,
        constants={"cubic_coef": resampling.cubic_coef},
        defines={
            "MAPPED": len(tables),
            "RADIUS": resampling.filters[0].radius,
            "EXCLUDE_OUTSIDE": int(resampling.exclude_outside),
            "BACKWARD": int(backward),
            "TAPS_PER_THREAD": _TAPS_PER_THREAD,
        },
    )
    steps.add(plan, tables="scratch")
    return tables


def _launch(problem: Problem[AxisFilter], target: Target, in_shares: bool = False) -> Plan:
    axis, out, backward = problem.params, problem.output, "dy" in problem.inputs
    (name,), value = problem.inputs, accumulator(out.dtype)
    walk = kernel.walk(problem, [axis.axis], False, in_shares)
    own = [problem[name].strides[axis.axis], axis.taps, *_weight_strides(axis), out.shape[-1]]
    dtypes = "int32", value, "int32"
    return kernel_plan(
        target,
        "resize_filtered" + "_backward" * backward,
        [_HERE / "resampling.cu"],
        walk.operands,
        walk.geometry + own,
        ceil_div(walk.packs, THREADS),
        value=value,
        positions=max(out.size, problem[name].span),
        packing=walk.packing,
        scaling=problem.scaling,
        others=[Operand(n, Tensor.dense((), dtype)) for n, dtype in zip(_Tables._fields, dtypes)],
        defines={"BACKWARD": int(backward), "RANK": walk.rank, "IN_SHARES": int(in_shares)},
    )


def _most_readers(axis: AxisFilter) -> int:
    """About how many places read the most read element. All that lie beyond x read its edge."""
    places = len(axis.inside)
    if not axis.step:
        return places
    beyond = max(places - ceil_div(axis.size * axis.unit, axis.step), 0)
    return min(ceil_div(axis.taps * axis.unit, axis.step) + beyond, places)


def _one_axis(problem: Problem[AxisFilter], target: Target) -> Plan:
    axis = problem.params
    run = _most_readers(axis) if "dy" in problem.inputs else axis.taps
    if run <= by_axis.LONG_RUN:
        return _launch(problem, target)
    return by_axis.in_shares(problem, target, _launch, axis.axis, run, adjacent=True)


def _add_passes(
    steps: Steps, problem: Problem[Resampling], target: Target, source: Offset, out: Offset
) -> None:
    """The problem's result, or its dy, has only the places that are inside."""
    value, filters = accumulator(problem.output.dtype), problem.params.filters
    tables = _add_tables(steps, problem.params, value, "dy" in problem.inputs, target)
    passes = by_axis.passes(steps, problem, {f.axis: f for f in filters}, source, out)
    for step, sources in passes:
        steps.add(_one_axis(step, target), **sources, **tables[step.params.axis]._asdict())


def forward(problem: Problem[Resampling], target: Target) -> Plan:
    steps, inner, start = Steps(), problem.output, Offset("out")
    for f in problem.params.filters:
        part = partial(by_axis.part, inner, f.axis)
        for margin in range(f.inside.start), range(f.inside.stop, inner.shape[f.axis]):
            filled, offset = part(margin)
            if filled.size:
                filling = fill.full(problem.with_tensors({"out": filled}), target)
                steps.add(filling, out=start.moved(offset))
        inner, offset = part(f.inside)
        start = start.moved(offset)
    if inner.size:
        _add_passes(steps, problem.with_tensors({"out": inner}), target, Offset("x"), start)
    return steps.plan("resampling")


def backward(problem: Problem[Resampling], target: Target) -> Plan:
    steps, inner, start = Steps(), problem["dy"], Offset("dy")
    for f in problem.params.filters:
        inner, offset = by_axis.part(inner, f.axis, f.inside)
        start = start.moved(offset)
    if inner.size:
        _add_passes(steps, problem.with_tensors({"dy": inner}), target, start, Offset("out"))
    else:
        steps.add(fill.full(problem, target), value_high=0.0, value_low=0.0)
    return steps.plan("resampling")

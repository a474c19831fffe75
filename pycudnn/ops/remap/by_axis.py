"""Gradients that take one axis at a time, and share a long run of readers among threads.

In one launch, a thread sums the product of its runs on all axes. A corner of a widely padded
image then has most of dy to itself.
"""

from dataclasses import replace
from math import prod

from pycudnn.engines import Answer, Plan, Rewrite, Target
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan, resident_threads
from pycudnn.engines.kernel.source import Operand, power_of_two
from pycudnn.engines.plan import UNSCALED, Offset
from pycudnn.engines.steps import Steps
from pycudnn.ops.remap import kernel
from pycudnn.ops.remap.problem import AxisMap, Kind, Remap
from pycudnn.problems.dtypes import FLOATS, accumulator
from pycudnn.problems.problem import Problem, Scaling
from pycudnn.problems.tensor import Tensor, ceil_div

_MANY_READERS = 128
"""The most readers, over all axes, that one thread sums in a single launch."""
_LONG_RUN = 32
"""The most readers on one axis that a thread sums alone."""
_LEAST_SHARE = 8
_SPARSE = 5
"""Where dx is this many times dy, the search for readers takes longer than the stores."""
_WARP = 32


def _margins(axis: AxisMap) -> tuple[range, range]:
    """The places before and after x that repeat an edge."""
    return range(axis.inside.start, -axis.start), range(axis.size - axis.start, axis.inside.stop)


def _longest_run(kind: Kind, axis: AxisMap) -> int:
    """About how many places read the most read element."""
    if kind == "edge":
        return 1 + max(map(len, _margins(axis)))
    places = len(axis.inside)
    run = max(ceil_div(places, axis.size), 2**axis.shift // axis.step if axis.step else places)
    return max(min(run * (2 if kind == "linear" else 1), places), 1)


def _held(dtype: str) -> str:
    """The dtype of a partial sum. Integers wrap around, and so lose nothing in their own."""
    return accumulator(dtype) if dtype in FLOATS else dtype


def _sum(target: Target, x: Tensor, axis: int, out: Tensor, scaling: Scaling) -> Plan:
    inputs, results = [Operand("x", x)], [Operand("out", out)]
    value = kernel.sum_dtype(x.dtype)
    return reduction_plan(
        Reducer("sum_readers", value, inputs, [axis], results, None, scaling, SUM), target
    )


def _edges(problem: Problem[Remap], target: Target) -> Plan:
    """The gradient without the margins, and then the sum of each added to its edge."""
    (axis,), dy, dx, steps = problem.params.maps, problem["dy"], problem.output, Steps()
    middle = axis._replace(inside=range(-axis.start, axis.size - axis.start))
    steps.add(kernel.gradient(replace(problem, params=Remap("edge", (middle,))), target))

    def part(tensor: Tensor, start: int, length: int) -> tuple[Tensor, int]:
        shape = [length if a == axis.axis else n for a, n in enumerate(tensor.shape)]
        return tensor.window([0] * axis.axis + [start], shape)

    for margin, edge in zip(_margins(axis), (axis.first, axis.first + axis.size - 1)):
        if margin:
            (terms, source), (sums, to) = part(dy, margin.start, len(margin)), part(dx, edge, 1)
            adding = _sum(target, terms, axis.axis, sums, "accumulate")
            steps.add(adding, x=Offset("dy", source), out=Offset("out", to), alpha=1.0, beta=1.0)
    return steps.plan("edges")


def _in_shares(problem: Problem[Remap], target: Target, run: int) -> Plan:
    """Each thread sums a share of a run, and a reduction sums the shares in a fixed order."""
    remap, dy, dx, steps = problem.params, problem["dy"], problem.output, Steps()
    axis, order = remap.maps[0].axis, list(dy.order)
    # Neighbouring threads should read neighbouring places. A period holds a run's places apart.
    adjacent = remap.kind in ("nearest", "linear")
    order.insert(order.index(axis) + adjacent, dx.rank)
    wanted = power_of_two(ceil_div(resident_threads(target), dx.size))
    if adjacent and abs(dy.strides[axis]) < _WARP:
        wanted = max(wanted, _WARP)
    count = min(wanted, power_of_two(run // _LEAST_SHARE + 1) // 2)
    if count == 1:
        return kernel.gradient(problem, target)
    shares = Tensor.dense((*dx.shape, count), _held(dx.dtype), order)
    dy, dx = (tensor.reshaped((*tensor.shape, 1)) for tensor in (dy, dx))
    place, partial = steps.temporary(shares.nbytes), Problem({"dy": dy}, {"out": shares}, remap)
    steps.add(kernel.gradient(partial, target, in_shares=True), out=place, **UNSCALED)
    steps.add(_sum(target, shares, shares.rank - 1, dx, problem.scaling), x=place)
    return steps.plan("shares")


def _one_axis(problem: Problem[Remap], target: Target) -> Plan:
    kind = problem.params.kind
    run = _longest_run(kind, *problem.params.maps)
    if run <= _LONG_RUN:
        return kernel.gradient(problem, target)
    return _edges(problem, target) if kind == "edge" else _in_shares(problem, target, run)


def backward(problem: Problem[Remap], target: Target) -> Answer:
    remap, dy, dx = problem.params, problem["dy"], problem.output
    runs, held = [_longest_run(remap.kind, axis) for axis in remap.maps], _held(dx.dtype)
    sparse = len(runs) > 1 and dx.size >= _SPARSE * dy.size
    if prod(runs) <= _MANY_READERS and not sparse:
        return kernel.gradient(problem, target)
    if (
        remap.kind == "edge"
        and max(runs) > _LONG_RUN
        and (dx.dtype != held or not problem.is_plain)
    ):
        return Rewrite(problem.with_tensors({"out": dx.packed(held)}).plain())

    # The axes that shrink come first. The largest arrays are met across their fastest axis, so
    # that threads take them in packs.
    def turn(axis: AxisMap) -> tuple[bool, int]:
        grows, rank = dx.shape[axis.axis] > dy.shape[axis.axis], dx.order.index(axis.axis)
        return grows, -rank if grows else rank

    *earlier, last = sorted(remap.maps, key=turn)
    steps, given, source = Steps(), dy, Offset("dy")
    for axis in earlier:
        shape = [dx.shape[a] if a == axis.axis else n for a, n in enumerate(given.shape)]
        result = Tensor.dense(shape, held, (dx if dx.size > dy.size else dy).order)
        step = Problem({"dy": given}, {"out": result}, replace(remap, maps=(axis,)))
        place = steps.temporary(result.nbytes)
        steps.add(_one_axis(step, target), dy=source, out=place, **UNSCALED)
        given, source = result, place
    step = replace(problem, inputs={"dy": given}, params=replace(remap, maps=(last,)))
    steps.add(_one_axis(step, target), dy=source)
    return steps.plan("remap, by axis")

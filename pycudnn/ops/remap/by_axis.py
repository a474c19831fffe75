"""Takes one axis at a time, and shares a long run of terms among threads.

In one launch of a gradient, a thread sums the product of its runs on all axes. A corner of a widely
padded image then has most of dy to itself.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import Any, TypeVar

from pycudnn.engines import Answer, Plan, Rewrite, Target
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan, resident_threads
from pycudnn.engines.kernel.source import Operand, power_of_two
from pycudnn.engines.plan import UNSCALED, Offset, Source
from pycudnn.engines.steps import Steps
from pycudnn.ops.remap import kernel
from pycudnn.ops.remap.problem import AxisMap, Kind, Remap
from pycudnn.problems.dtypes import FLOATS, accumulator
from pycudnn.problems.problem import Problem, Scaling
from pycudnn.problems.tensor import Tensor, ceil_div

P = TypeVar("P")

_MANY_READERS = 128
"""The most readers, over all axes, that one thread sums in a single launch."""
LONG_RUN = 32
"""The most terms on one axis that a thread sums alone."""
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


def part(tensor: Tensor, axis: int, places: range) -> tuple[Tensor, int]:
    """Some places on one axis, and their offset in bytes."""
    shape = [len(places) if a == axis else n for a, n in enumerate(tensor.shape)]
    return tensor.window([0] * axis + [places.start], shape)


def _edges(problem: Problem[Remap], target: Target) -> Plan:
    """The gradient without the margins, and then the sum of each added to its edge."""
    (axis,), dy, dx, steps = problem.params.maps, problem["dy"], problem.output, Steps()
    middle = axis._replace(inside=range(-axis.start, axis.size - axis.start))
    steps.add(kernel.gradient(replace(problem, params=Remap("edge", (middle,))), target))
    for margin, edge in zip(_margins(axis), (axis.first, axis.first + axis.size - 1)):
        if margin:
            terms, source = part(dy, axis.axis, margin)
            sums, to = part(dx, axis.axis, range(edge, edge + 1))
            adding = _sum(target, terms, axis.axis, sums, "accumulate")
            steps.add(adding, x=Offset("dy", source), out=Offset("out", to), alpha=1.0, beta=1.0)
    return steps.plan("edges")


def in_shares(
    problem: Problem[P],
    target: Target,
    launch: Callable[[Problem[P], Target, bool], Plan],
    axis: int,
    run: int,
    adjacent: bool,
) -> Plan:
    """Each thread sums a share of a run, and a reduction sums the shares in a fixed order.

    Args:
        launch: plans the kernel, which if told to deals the terms out along the result's last axis.
        adjacent: whether the terms of a run are neighbours. A period holds them apart.
    """
    (name,), out, steps = problem.inputs, problem.output, Steps()
    given, order = problem[name], list(problem[name].order)
    # Neighbouring threads should read neighbouring places.
    order.insert(order.index(axis) + adjacent, out.rank)
    wanted = power_of_two(ceil_div(resident_threads(target), out.size))
    if adjacent and abs(given.strides[axis]) < _WARP:
        wanted = max(wanted, _WARP)
    count = min(wanted, power_of_two(run // _LEAST_SHARE + 1) // 2)
    if count == 1:
        return launch(problem, target, False)
    shares = Tensor.dense((*out.shape, count), _held(out.dtype), order)
    given, out = (tensor.reshaped((*tensor.shape, 1)) for tensor in (given, out))
    partial = Problem({name: given}, {"out": shares}, problem.params)
    place = steps.temporary(shares.nbytes)
    steps.add(launch(partial, target, True), out=place, **UNSCALED)
    steps.add(_sum(target, shares, shares.rank - 1, out, problem.scaling), x=place)
    return steps.plan("shares")


def passes(
    steps: Steps, problem: Problem[Any], params: Mapping[int, P], source: Offset, out: Offset
) -> Iterator[tuple[Problem[P], dict[str, Source]]]:
    """A problem for each axis in `params`, and where its operands lie. The last one scales."""
    (name,), whole = problem.inputs, problem.output
    first = given = problem[name]

    # The axes that shrink come first. The largest arrays are met across their fastest axis, so
    # that threads take them in packs.
    def turn(axis: int) -> tuple[bool, int]:
        grows, rank = whole.shape[axis] > first.shape[axis], whole.order.index(axis)
        return grows, -rank if grows else rank

    *earlier, last = sorted(params, key=turn)
    order = (whole if whole.size > first.size else first).order
    for axis in earlier:
        shape = [whole.shape[a] if a == axis else n for a, n in enumerate(given.shape)]
        result = Tensor.dense(shape, _held(whole.dtype), order)
        place = steps.temporary(result.nbytes)
        step = Problem({name: given}, {"out": result}, params[axis])
        yield step, {name: source, "out": place, **UNSCALED}
        given, source = result, place
    yield replace(problem, inputs={name: given}, params=params[last]), {name: source, "out": out}


def _one_axis(problem: Problem[Remap], target: Target) -> Plan:
    kind, (axis,) = problem.params.kind, problem.params.maps
    run = _longest_run(kind, axis)
    if run <= LONG_RUN:
        return kernel.gradient(problem, target)
    if kind == "edge":
        return _edges(problem, target)
    adjacent = kind in ("nearest", "linear")
    return in_shares(problem, target, kernel.gradient, axis.axis, run, adjacent)


def backward(problem: Problem[Remap], target: Target) -> Answer:
    remap, dy, dx = problem.params, problem["dy"], problem.output
    runs, held = [_longest_run(remap.kind, axis) for axis in remap.maps], _held(dx.dtype)
    sparse = len(runs) > 1 and dx.size >= _SPARSE * dy.size
    if prod(runs) <= _MANY_READERS and not sparse:
        return kernel.gradient(problem, target)
    if remap.kind == "edge" and max(runs) > LONG_RUN and (dx.dtype != held or not problem.is_plain):
        return Rewrite(problem.with_tensors({"out": dx.packed(held)}).plain())
    steps, each = Steps(), {axis.axis: replace(remap, maps=(axis,)) for axis in remap.maps}
    for step, sources in passes(steps, problem, each, Offset("dy"), Offset("out")):
        steps.add(_one_axis(step, target), **sources)
    return steps.plan("remap, by axis")

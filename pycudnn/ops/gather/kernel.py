"""Gathers and their gradients."""

from dataclasses import replace
from math import prod
from pathlib import Path

from pycudnn.engines import Answer, Plan, Rewrite, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.copy import fill_plan
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan, resident_threads
from pycudnn.engines.kernel.source import THREADS, Operand, kernel_plan, named, offset_calculator
from pycudnn.engines.steps import Steps, in_turn
from pycudnn.ops.gather.problem import Gather, marker
from pycudnn.problems.dtypes import DTYPES, FLOATS, accumulator, drifts
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

_TEMPLATES = [Path(__file__).parent / name for name in ("table.cu", "gather.cu")]
_TURNS_IN_FLIGHT = 16
_FEW_TURNS = 512
"""A thread takes this many in about the time that copies of dx would cost."""
_COPIES_BYTES = 2**27
_SPREAD_BYTES = 2**21
"""Copies of this size in all stay in the L2 cache, and reach all its slices."""


def _operands(problem: Problem[Gather]) -> list[Operand]:
    table = problem.params.spread(problem["x"], problem["y"].shape)
    return [Operand("x", table), *named(problem, "indices", "y")]


def forward(problem: Problem[Gather], target: Target) -> Plan:
    x, y, axis, operands = problem["x"], problem["y"], problem.params.axis, _operands(problem)
    axes = source.fastest_first(y.shape, operands, y.order)
    # A pack must be aligned wherever an index takes it.
    jump = (x.shape[axis], (x.strides[axis], 0, 0))
    packing, axes, packs, geometry = source.in_packs(operands, axes, 2, [*axes, jump])
    # Two loads wait on each other, so a thread has more in flight than it has in a copy.
    unroll = 4 if packing.width <= 4 else 2
    missing = "NAN" if y.dtype in FLOATS else f"{marker(y.dtype) % 2**64}ull"
    return kernel_plan(
        target,
        "gather",
        _TEMPLATES,
        operands,
        [*geometry, x.shape[axis], x.strides[axis]],
        ceil_div(packs, THREADS * unroll),
        value=accumulator(y.dtype),
        positions=max(y.size, x.span),
        packing=packing,
        scaling=problem.scaling,
        defines={"BACKWARD": 0, "RANK": len(axes), "UNROLL": unroll, "MARKER": missing},
    )


def _copies(dx: Tensor, threads: int, turns: int, target: Target) -> int:
    """Among how many copies of dx the turns of an ordered sum are shared."""
    if turns <= _FEW_TURNS:
        return 1
    room = min(_COPIES_BYTES, target.settings.workspace_limit) // dx.nbytes
    return max(min(room, resident_threads(target) // threads, turns // (4 * _TURNS_IN_FLIGHT)), 1)


def _spread(dx: Tensor, terms: int, target: Target) -> int:
    """Among how many copies of a crowded dx the blocks of an unordered sum are shared."""
    room = min(_SPREAD_BYTES, target.settings.workspace_limit) // dx.nbytes
    return max(min(room, terms // max(THREADS, 16 * dx.size)), 1)


def backward(problem: Problem[Gather], target: Target) -> Answer:
    dy, dx, gather = problem["y"], problem["x"], problem.params
    # Atomics take no narrow types, and integers only without a sign.
    floating = dx.dtype in FLOATS
    value = accumulator(dx.dtype) if floating else f"uint{8 * max(dx.itemsize, 4)}"
    if crowded := drifts(dy.dtype, dy.size / dx.size):
        value = "float64"
    if dx.itemsize < DTYPES[value].itemsize or not dx.is_dense or not problem.is_plain:
        return Rewrite(problem.with_tensors({"x": dx.packed(value)}).plain())

    operands = _operands(problem)
    ordered = gather.indexed if target.settings.deterministic and floating else ()
    axes, turns = (
        source.fastest_first(dy.shape, operands, (a for a in dy.order if (a in ordered) == serial))
        for serial in (False, True)
    )
    threads, turn_count = (prod(size for size, _ in each) for each in (axes, turns))
    table = dx.shape[gather.axis], dx.strides[gather.axis]
    copies = _copies(dx, threads, turn_count, target)
    spread = _spread(dx, dy.size, target) if crowded and not ordered else 1
    layers = copies * spread
    geometry = [*offset_calculator(axes), *offset_calculator(turns), *source.divisor(threads)]
    unroll = _TURNS_IN_FLIGHT if ordered else 1
    adding = kernel_plan(
        target,
        "gather_backward",
        _TEMPLATES,
        operands,
        [*geometry, turn_count, copies, spread, dx.size, *table],
        ceil_div(threads * copies, THREADS),
        value=value,
        positions=max(dy.size, dx.span * layers),
        defines={"BACKWARD": 1, "RANK": len(axes), "TURNS_RANK": len(turns), "UNROLL": unroll},
    )
    algorithm = "scatter, in order" if ordered else "scatter"
    if layers == 1:
        return in_turn([fill_plan(target, "x", dx, 0), adding], algorithm)
    held, steps = Tensor.dense((layers, dx.size), dx.dtype), Steps()
    place, flat = steps.temporary(held.nbytes), replace(dx, shape=(dx.size,), strides=(1,))
    total = Reducer(
        "sum_copies", value, [Operand("x", held, "copies")], [0], [Operand("out", flat, "x")]
    )
    steps.add(fill_plan(target, "x", held, 0), x=place)
    steps.add(adding, x=place)
    steps.add(reduction_plan(replace(total, defines=SUM), target), copies=place)
    return steps.plan(algorithm)

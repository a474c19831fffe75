"""Gathers and their gradients, and concatenation."""

from math import prod

from pycudnn.engines import Target
from pycudnn.engines.kernel import copy, source
from pycudnn.engines.kernel.parts import add_fill
from pycudnn.engines.kernel.source import THREADS, Operand, Packing, ceil_div
from pycudnn.problems.copy import Copy
from pycudnn.problems.dtypes import FLOATS, accumulator
from pycudnn.problems.gather import Concatenation, Gather, marker
from pycudnn.problems.plan import Answer, Plan, Problem, Rewrite
from pycudnn.problems.sequence import Place, Steps
from pycudnn.problems.tensor import Tensor


def _operands(gather: Gather, x: Tensor, indices: Tensor, y: Tensor) -> list[Operand]:
    tensors = {"x": gather.spread(x, y.shape), "indices": indices, "y": y}
    return [Operand(name, slot, tensor) for slot, (name, tensor) in enumerate(tensors.items())]


def forward(problem: Problem[Gather], target: Target) -> Plan:
    (x, indices, y), axis = map(problem.tensor, range(3)), problem.params.axis
    operands = _operands(problem.params, x, indices, y)
    axes = source.fastest_first(y.shape, operands, y.order)
    # A pack must be aligned wherever an index takes it.
    jump = (x.shape[axis], (x.strides[axis], 0, 0))
    packing = source.choose_packing(operands, [*axes, jump], 2, short_tail=False)
    steps, axes = axes[0][1], packing.packed(axes)
    packs = prod(size for size, _ in axes)
    # Two loads wait on each other, so a thread has more in flight than it has in a copy.
    unroll = 4 if packing.width <= 4 else 2
    value, reach = accumulator(y.dtype), max(y.size, x.span)
    defines = source.common_defines(operands, 0, packing, value, problem.scaling, reach)
    defines |= {"BACKWARD": 0, "RANK": len(axes), "TYPE": y.dtype, "INDICES_TYPE": indices.dtype}
    defines |= zip(("X_ACCESS", "INDICES_ACCESS", "OUT_ACCESS"), packing.access)
    defines["UNROLL"] = unroll
    defines["MARKER"] = "NAN" if y.dtype in FLOATS else f"{marker(y.dtype) % 2**64}ull"
    geometry = [*source.walk(axes), *steps, packs, x.shape[axis], x.strides[axis]]
    grid = ceil_div(packs, THREADS * unroll), 1
    return source.kernel_plan(target, ("gather.cu",), defines, geometry, grid)


def backward(problem: Problem[Gather], target: Target) -> Answer:
    (dy, indices, dx), gather = map(problem.tensor, range(3)), problem.params
    # Atomics take no narrow types, and integers only without a sign.
    floating = dx.dtype in FLOATS
    value = accumulator(dx.dtype) if floating else f"uint{8 * max(dx.itemsize, 4)}"
    if dx.itemsize < 4 or not dx.is_dense or problem != problem.plain():
        return Rewrite(problem.with_tensors({2: dx.packed(value)}).plain())
    operands = _operands(gather, dx, indices, dy)
    in_turn = gather.indexed if target.settings.deterministic and floating else ()
    axes, turns = (
        source.fastest_first(dy.shape, operands, (a for a in dy.order if (a in in_turn) == serial))
        for serial in (False, True)
    )
    threads, turn_count = (prod(size for size, _ in each) for each in (axes, turns))
    reach = max(dy.size, dx.span)
    defines = source.common_defines(operands, 0, Packing(1, [], False), value, "none", reach)
    defines |= {"BACKWARD": 1, "RANK": len(axes), "TYPE": dy.dtype, "INDICES_TYPE": indices.dtype}
    defines["TURNS_RANK"] = len(turns)
    table = dx.shape[gather.axis], dx.strides[gather.axis]
    geometry = [*source.walk(axes), *source.walk(turns), threads, turn_count, *table]
    grid = ceil_div(threads, THREADS), 1
    steps = Steps()
    add_fill(steps, target, dx, Place(2), 0)
    adding = source.kernel_plan(target, ("gather.cu",), defines, geometry, grid)
    steps.add(adding, map(Place, range(3)))
    return steps.plan("scatter, in order" if in_turn else "scatter")


def concatenate(problem: Problem[Concatenation], target: Target) -> Plan:
    """A copy of each array into its part of the result."""
    steps, start, axis, out = Steps(), 0, problem.params.axis, problem.output
    for slot, array in enumerate(problem.inputs):
        if array:
            part, offset = out.window([0] * axis + [start], array.shape)
            step = Problem((array,), (part,), Copy(), scaling=problem.scaling)
            steps.add(copy.plan(step, target), [Place(slot), Place(len(problem.inputs), offset)])
            start += array.shape[axis]
    return steps.plan("concatenate")

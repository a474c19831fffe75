"""Dropout and drop-block with their gradients, and normal numbers."""

from math import prod
from typing import Any

from pycudnn.engines import Target
from pycudnn.engines.kernel import reduction, source
from pycudnn.engines.kernel.elementwise import map_plan, problem_plan
from pycudnn.engines.kernel.parts import add_fill, with_scalar
from pycudnn.engines.kernel.source import POSITION, THREADS, Operand, Packing, ceil_div
from pycudnn.problems.dropout import GAMMA, MULTIPLIERS, Blocks
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.plan import UNSCALED, Plan, Problem
from pycudnn.problems.sequence import Place, Steps
from pycudnn.problems.tensor import Tensor

_UNROLL = 4
_GENERATOR = {
    "GAMMA": f"{GAMMA}ull",
    "MULTIPLIER_1": f"{MULTIPLIERS[0]}ull",
    "MULTIPLIER_2": f"{MULTIPLIERS[1]}ull",
}


def _positions(like: Tensor) -> Operand:
    return Operand("position", POSITION, Tensor.dense(like.shape, "int64"))


def _add_draw(steps: Steps, draw: Plan, problem: Problem[Any], target: Target) -> None:
    """Adds a plan that takes the problem's operands, of which the state is the last."""
    slot = len(problem.tensors) - 1
    steps.add(draw, map(Place, range(slot + 1)))
    # The count advances on the device, so that each replay of a graph draws anew. Adding its
    # position to each word of the state leaves the seed as it is.
    state = Operand("state", 0, problem.tensor(slot))
    inputs = [state, _positions(state.tensor)]
    advance = map_plan(target, inputs, state._replace(name="out"), "state + position", "uint64")
    steps.add(advance, [Place(slot)])


def plan_forward(problem: Problem[None], target: Target) -> Plan:
    x, y, mask, state = map(problem.tensor, range(4))
    operands = [Operand("x", 0, x), _positions(x), Operand("mask", 2, mask), Operand("y", 1, y)]
    axes = source.fastest_first(y.shape, operands, y.order)
    packing = source.choose_packing(operands, axes, 3)
    strides, axes = axes[0][1], packing.packed(axes)
    packs = prod(size for size, _ in axes)
    defines = source.common_defines(operands, 1, packing, accumulator(x.dtype), "none", x.size)
    defines |= _GENERATOR | {
        "RANK": len(axes),
        "UNROLL": _UNROLL,
        "TAIL": int(packing.tail),
        "MASK_ACCESS": packing.access[2],
        "OUT_TYPE": y.dtype,
        "OUT_ACCESS": packing.access[3],
    }
    geometry = [*source.walk(axes), *strides, packs, x.size, state.strides[0]]
    grid, steps = (ceil_div(packs, THREADS * _UNROLL), 1), Steps()
    draw = source.kernel_plan(target, ("random.cu", "dropout.cu"), defines, geometry, grid)
    _add_draw(steps, draw, problem, target)
    return steps.plan("dropout")


def plan_backward(problem: Problem[None], target: Target) -> Plan:
    inputs = [Operand(name, slot, problem.tensor(slot)) for slot, name in enumerate(("dy", "mask"))]
    result = "mask ? dy * value_t(call.scalars[3]) : 0"
    return problem_plan(problem, target, inputs, result, accumulator(problem.output.dtype))


def _clear_blocks(blocks: Blocks, mask: Tensor, state: Tensor, target: Target) -> Plan:
    corners, _ = mask.window((), blocks.corners)
    operands = [_positions(corners), Operand("mask", 2, corners)]
    axes = source.fastest_first(corners.shape, operands, mask.order)
    block = [(size, (0, stride)) for size, stride in zip(blocks.block, mask.strides)]
    block = ([(1, (0, 0))] * 2 + block)[:-4:-1]
    packing, reach = Packing(1, [], False), max(mask.size, mask.span)
    defines = source.common_defines(operands, 0, packing, "float32", "none", reach)
    defines |= _GENERATOR | {"RANK": len(axes)}
    counts = corners.size, prod(blocks.block)
    geometry = [*source.walk(axes), *source.walk(block), *counts, state.strides[0]]
    grid = ceil_div(corners.size, THREADS), 1
    plan = source.kernel_plan(target, ("random.cu", "drop_block.cu"), defines, geometry, grid)
    return with_scalar(plan, 3, blocks.chance)


def plan_drop_block(problem: Problem[Blocks], target: Target) -> Plan:
    (x, y, mask, state), steps = map(problem.tensor, range(4)), Steps()
    add_fill(steps, target, mask, Place(2), 1)
    _add_draw(steps, _clear_blocks(problem.params, mask, state, target), problem, target)
    masking = _rescale(Problem((x, mask), (y,), None), target, "x * (mask ? gain : 0)")
    steps.add(masking, map(Place, (0, 2, 1)))
    return steps.plan("drop_block")


def plan_drop_block_backward(problem: Problem[None], target: Target) -> Plan:
    return _rescale(problem, target, "mask ? x * gain : 0")


def _rescale(problem: Problem[None], target: Target, result: str) -> Plan:
    """`result` is an expression of x, the mask, and the gain that makes up for what was dropped."""
    (x, mask, y), steps = map(problem.tensor, range(3)), Steps()
    kept = Tensor.dense((1,) * mask.rank, "int64")
    total = steps.temporary(kept.nbytes)
    count = reduction.fold(Problem((mask,), (kept,), None), target, range(mask.rank), "sum")
    steps.add(count, [Place(1), total], UNSCALED)
    inputs = [Operand("x", 0, x), Operand("mask", 1, mask), Operand("kept", 3, kept)]
    gain = "const value_t gain = value_t(call.scalars[2]) / value_t(kept);"
    scale = problem_plan(problem, target, inputs, result, accumulator(y.dtype), gain)
    steps.add(with_scalar(scale, 2, mask.size), [*map(Place, range(3)), total])
    return steps.plan("drop_block")


def plan_normal(problem: Problem[None], target: Target) -> Plan:
    out, state = map(problem.tensor, range(2))
    operands = [_positions(out), Operand("out", 0, out)]
    axes = source.fastest_first(out.shape, operands, out.order)
    packing = source.choose_packing(operands, axes, 1)
    strides, axes = axes[0][1], packing.packed(axes)
    packs, value = prod(size for size, _ in axes), accumulator(out.dtype)
    defines = source.common_defines(operands, 0, packing, value, problem.scaling, out.size)
    defines |= _GENERATOR | {"RANK": len(axes), "TAIL": int(packing.tail)}
    defines |= {"OUT_TYPE": out.dtype, "OUT_ACCESS": packing.access[1]}
    geometry = [*source.walk(axes), *strides, packs, out.size, state.strides[0]]
    grid, steps = (ceil_div(packs, THREADS), 1), Steps()
    draw = source.kernel_plan(target, ("random.cu", "normal.cu"), defines, geometry, grid)
    _add_draw(steps, draw, problem, target)
    return steps.plan("normal")

"""Dropout, and its gradient."""

from math import prod

from pycudnn.engines import Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.elementwise import map_plan, problem_plan
from pycudnn.engines.kernel.source import POSITION, THREADS, Operand, ceil_div
from pycudnn.problems.dropout import GAMMA, MULTIPLIERS
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.plan import Plan, Problem
from pycudnn.problems.sequence import Place, Steps
from pycudnn.problems.tensor import Tensor

_UNROLL = 4


def _positions(like: Tensor) -> Operand:
    return Operand("position", POSITION, Tensor.dense(like.shape, "int64"))


def _draw(problem: Problem[None], target: Target) -> Plan:
    x, y, mask, state = map(problem.tensor, range(4))
    operands = [Operand("x", 0, x), _positions(x), Operand("mask", 2, mask), Operand("y", 1, y)]
    axes = source.fastest_first(y.shape, operands, y.order)
    packing = source.choose_packing(operands, axes, 3)
    steps, axes = axes[0][1], packing.packed(axes)
    packs = prod(size for size, _ in axes)
    defines = source.common_defines(operands, 1, packing, accumulator(x.dtype), "none", x.size)
    defines |= {
        "RANK": len(axes),
        "UNROLL": _UNROLL,
        "TAIL": int(packing.tail),
        "MASK_ACCESS": packing.access[2],
        "OUT_TYPE": y.dtype,
        "OUT_ACCESS": packing.access[3],
        "GAMMA": f"{GAMMA}ull",
        "MULTIPLIER_1": f"{MULTIPLIERS[0]}ull",
        "MULTIPLIER_2": f"{MULTIPLIERS[1]}ull",
    }
    geometry = [*source.walk(axes), *steps, packs, x.size, state.strides[0]]
    grid = (ceil_div(packs, THREADS * _UNROLL), 1)
    return source.kernel_plan(target, ("dropout.cu",), defines, geometry, grid)


def plan_forward(problem: Problem[None], target: Target) -> Plan:
    # The count advances on the device, so that each replay of a graph draws a new mask. Adding
    # its position to each word of the state leaves the seed as it is.
    state = Operand("state", 3, problem.tensor(3))
    inputs = [state, _positions(state.tensor)]
    advance = map_plan(target, inputs, state._replace(name="out"), "state + position", "uint64")
    steps = Steps()
    for plan in (_draw(problem, target), advance):
        steps.add(plan, map(Place, range(4)))
    return steps.plan("dropout")


def plan_backward(problem: Problem[None], target: Target) -> Plan:
    inputs = [Operand(name, slot, problem.tensor(slot)) for slot, name in enumerate(("dy", "mask"))]
    result = "dy * (mask ? value_t(call.scalars[3]) : 0)"
    return problem_plan(problem, target, inputs, result, accumulator(problem.output.dtype))

"""Dropout and drop-block with their gradients, and normal numbers."""

from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.copy import fill_plan
from pycudnn.engines.kernel.elementwise import Formula, elementwise_plan
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan
from pycudnn.engines.kernel.source import (
    POSITION,
    THREADS,
    Operand,
    kernel_plan,
    named,
    offset_calculator,
    output_of,
)
from pycudnn.engines.plan import Offset, renamed
from pycudnn.engines.steps import Steps, in_turn
from pycudnn.ops.dropout.problem import Blocks
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

_UNROLL = 4
RANDOM = Path(__file__).parent / "random.cu"


def _positions(like: Tensor) -> Operand:
    return Operand("position", Tensor.dense(like.shape, "int64"), POSITION)


def _draw(
    problem: Problem[Any],
    target: Target,
    name: str,
    operands: Sequence[Operand],
    geometry: Sequence[int],
    blocks: int,
    defines: Mapping[str, object],
    **more: Any,
) -> Plan:
    """Plans the template of this name, whose Geometry ends with the state's stride."""
    state = problem["state"]
    draw = kernel_plan(
        target,
        name,
        [RANDOM, RANDOM.with_stem(name)],
        operands,
        [*geometry, state.strides[0]],
        blocks,
        value=accumulator(problem.output.dtype),
        positions=max(tensor.span for tensor in problem.tensors.values()),
        others=named(problem, "state"),
        defines=defines,
        **more,
    )
    return in_turn([draw, _advance(state, target)], name)


def _advance(state: Tensor, target: Target) -> Plan:
    """The count advances on the device, so that each replay of a graph draws anew. Adding its
    position to each word of the state leaves the seed as it is.
    """
    advancing = Problem({}, {"state": state}, None)
    inputs = [Operand("state", state), _positions(state)]
    return elementwise_plan(advancing, target, "advance", inputs, "state + position")


def plan_key(problem: Problem[Any], target: Target) -> Plan:
    """Writes the output "key" of any problem with a state, as `check_key` describes it."""
    state, key = problem["state"], problem["key"]
    (seed, _), (draws, offset) = state.window([0], [1]), state.window([1], [1])
    inputs = [Operand("seed", seed, "state"), Operand("draws", draws), _positions(key)]
    result, alone = "position ? 0 : key_of(seed, draws)", Problem({}, {"key": key}, None)
    draw = elementwise_plan(alone, target, "key", inputs, result, includes=[RANDOM])
    return in_turn([renamed(draw, draws=Offset("state", offset)), _advance(state, target)], "key")


def plan_forward(problem: Problem[None], target: Target) -> Plan:
    x, y = problem["x"], problem.output
    operands = [Operand("x", x), _positions(x), *named(problem, "mask", "out")]
    axes = source.fastest_first(y.shape, operands, y.order)
    packing, axes, packs, geometry = source.in_packs(operands, axes, 3)
    defines = {"RANK": len(axes), "UNROLL": _UNROLL, "TAIL": int(packing.tail)}
    more = {"inputs": 1, "packing": packing, "scalars": ["rate", "factor"]}
    blocks = ceil_div(packs, THREADS * _UNROLL)
    return _draw(problem, target, "dropout", operands, [*geometry, x.size], blocks, defines, **more)


BACKWARD = Formula("dropout_backward", "mask ? dy * value_t(call.factor) : 0", scalars=["factor"])


def plan_drop_block(problem: Problem[Blocks], target: Target) -> Plan:
    blocks, mask = problem.params, problem["mask"]
    corners, _ = mask.window((), blocks.corners)
    operands = [_positions(corners), Operand("mask", corners)]
    axes = source.fastest_first(corners.shape, operands, mask.order)
    block = [(size, (0, stride)) for size, stride in zip(blocks.block, mask.strides)]
    geometry = [*offset_calculator(axes), *offset_calculator(([(1, (0, 0))] * 2 + block)[:-4:-1])]
    geometry += [corners.size, prod(blocks.block)]
    more = {"scalars": ["rate"], "constants": {"chance": blocks.chance}}
    grid = ceil_div(corners.size, THREADS)
    clearing = _draw(
        problem, target, "drop_block", operands, geometry, grid, {"RANK": len(axes)}, **more
    )
    masking = _rescale(problem, target, "x", "x * (mask ? gain : 0)")
    return in_turn([fill_plan(target, "mask", mask, 1), clearing, masking], "drop_block")


def plan_drop_block_backward(problem: Problem[None], target: Target) -> Plan:
    return _rescale(problem, target, "dy", "mask ? dy * gain : 0")


def _rescale(problem: Problem[Any], target: Target, data: str, result: str) -> Plan:
    """`result` is an expression of the data, the mask, and the gain that makes up for the drops."""
    mask, steps = problem["mask"], Steps()
    kept = Operand("kept", Tensor.dense((1,) * mask.rank, "int64"))
    total, sums = steps.temporary(8), [Operand("out", kept.tensor, "kept")]
    count = Reducer(
        "count", "int64", [Operand("x", mask, "mask")], range(mask.rank), sums, defines=SUM
    )
    steps.add(reduction_plan(count, target), kept=total)
    inputs, gain = (
        [*named(problem, data, "mask"), kept],
        "const value_t gain = value_t(call.size) / value_t(kept);",
    )
    scale = elementwise_plan(
        problem,
        target,
        "drop_block_scale",
        inputs,
        result,
        declarations=gain,
        constants={"size": mask.size},
    )
    steps.add(scale, kept=total)
    return steps.plan("drop_block")


def plan_normal(problem: Problem[None], target: Target) -> Plan:
    out = problem.output
    operands = [_positions(out), output_of(problem)]
    axes = source.fastest_first(out.shape, operands, out.order)
    packing, axes, packs, geometry = source.in_packs(operands, axes, 1)
    defines = {"RANK": len(axes), "TAIL": int(packing.tail)}
    more = {"packing": packing, "scaling": problem.scaling, "scalars": ["mean", "std"]}
    blocks = ceil_div(packs, THREADS)
    return _draw(
        problem, target, "normal", operands, [*geometry, out.size], blocks, defines, **more
    )

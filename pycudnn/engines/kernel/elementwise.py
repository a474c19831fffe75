"""Plans elementwise.cu: any expression of broadcast inputs, in any layout."""

from collections.abc import Sequence
from math import prod
from typing import Any

from pycudnn.engines import Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.formulas import ACTIVATIONS
from pycudnn.engines.kernel.source import THREADS, Axis, Operand, Packing, ceil_div
from pycudnn.problems.plan import Plan, Problem, Scaling

_TILE = 64


def _transposed(inputs: Sequence[Operand], axes: Sequence[Axis]) -> tuple[int, int] | None:
    """An input that runs fastest along another axis than the output does, and that axis."""
    for place, operand in enumerate(inputs):
        moving = {abs(steps[place]): axis for axis, (_, steps) in enumerate(axes) if steps[place]}
        if operand.slot != source.POSITION and axes[0][1][place] and (axis := moving[min(moving)]):
            # Tiles that are mostly empty lose to plain reads, which the cache then serves.
            return (place, axis) if min(axes[0][0], axes[axis][0]) >= _TILE // 4 else None
    return None


def map_plan(
    target: Target,
    inputs: Sequence[Operand],
    output: Operand,
    result: str,
    value: str,
    scaling: Scaling = "none",
    activation: str | None = None,
    names: str = "",
) -> Plan:
    """Stores `result`, a C++ expression of the inputs' names, in which value_t is `value`.

    The expression applies alpha itself, through `scaled`. `names` declares more for it to use.
    """
    operands, out = [*inputs, output], output.tensor
    axes = source.fastest_first(out.shape, operands, out.order)
    if transposed := _transposed(inputs, axes):
        staged, axis = transposed
        access = ["POSITION" if o.slot == source.POSITION else "VECTOR" for o in operands]
        packing = Packing(1, [*access[:staged], "STAGED", *access[staged + 1 :]], False)
        along, across = axes[0], axes.pop(axis)
        tiled = [
            (ceil_div(n, _TILE), tuple(s * _TILE for s in steps)) for n, steps in (along, across)
        ]
        axes[:1] = tiled
        geometry = [*source.walk(axes), *along[1], *across[1], along[0], across[0]]
        blocks = prod(size for size, _ in axes)
        name, slot, tensor = inputs[staged]
        own: dict[str, object] = {
            "TILE": _TILE,
            "STAGED_NAME": name,
            "STAGED_OPERAND": staged,
            "STAGED_SLOT": slot,
            "STAGED_TYPE": tensor.dtype,
        }
    else:
        packing = source.choose_packing(operands, axes, len(inputs))
        steps, axes = axes[0][1], packing.packed(axes)
        packs = prod(size for size, _ in axes)
        # About 32 bytes in flight for each thread fill the bus.
        unroll = min(max(32 // (packing.width * out.itemsize), 2), 8)
        geometry = [*source.walk(axes), *steps, packs, out.size]
        blocks = ceil_div(packs, THREADS * unroll)
        own = {"UNROLL": unroll, "TAIL": int(packing.tail)}
    defines = source.common_defines(operands, len(inputs), packing, value, scaling, out.size) | own
    defines |= {"RANK": len(axes), "RESULT": result, "NAMES": names, "OUT_SLOT": output.slot}
    defines |= {"OUT_TYPE": out.dtype, "OUT_ACCESS": packing.access[-1]}
    if activation:
        defines["ACTIVATION"] = ACTIVATIONS[activation][0]
    return source.kernel_plan(target, ("elementwise.cu",), defines, geometry, (blocks, 1))


def problem_plan(
    problem: Problem[Any],
    target: Target,
    inputs: Sequence[Operand],
    result: str,
    value: str,
    names: str = "",
) -> Plan:
    """`map_plan` for a problem's one output, with its scaling and its epilogue."""
    first = len(problem.inputs)
    addends = [Operand(f"addend{s}", s, t) for s, t in enumerate(problem.addends, first) if t]
    total = " + ".join([f"scaled({result}, call)", *(addend.name for addend in addends)])
    output = Operand("out", problem.output_slots[0], problem.output)
    return map_plan(
        target,
        [*inputs, *addends],
        output,
        total,
        value,
        problem.scaling,
        problem.activation[0] if problem.activation else None,
        names,
    )

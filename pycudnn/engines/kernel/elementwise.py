"""Plans elementwise.cu: any expression of broadcast inputs, in any layout."""

from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.formulas import ACTIVATIONS
from pycudnn.engines.kernel.source import FRAME, THREADS, Axis, Operand, Packing
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ceil_div

_TILE = 64
_CACHED_BYTES = 4096
_MAX_PACKS = 40
"""How many packs of inputs a thread's registers hold."""


class Formula(NamedTuple):
    """All that an elementwise operation computes, which lets `fuse` join it to its neighbours.

    The fields are arguments of `elementwise_plan`. It reads the problem's inputs and scales.
    """

    name: str
    result: str
    value: str | None = None
    declarations: str = ""
    scalars: Sequence[str] = ()

    def plan(self, problem: Problem[Any], target: Target) -> Plan:
        return elementwise_plan(
            problem,
            target,
            self.name,
            source.named(problem, *problem.inputs, *problem.scales),
            self.result,
            value=self.value,
            declarations=self.declarations,
            scalars=self.scalars,
        )


def _transposed(inputs: Sequence[Operand], axes: Sequence[Axis]) -> tuple[int, int] | None:
    """An input that runs fastest along another axis than the output does, and that axis."""
    for place, operand in enumerate(inputs):
        moving = {abs(steps[place]): axis for axis, (_, steps) in enumerate(axes) if steps[place]}
        # A small array that is read over and over stays in the nearest cache, in whatever order.
        if operand.tensor.nbytes <= _CACHED_BYTES and not all(steps[place] for _, steps in axes):
            continue
        if operand.has_memory and axes[0][1][place] and (axis := moving[min(moving)]):
            # Tiles that are mostly empty lose to plain reads, which the cache then serves.
            return (place, axis) if min(axes[0][0], axes[axis][0]) >= _TILE // 4 else None
    return None


def elementwise_plan(
    problem: Problem[Any],
    target: Target,
    name: str,
    inputs: Sequence[Operand],
    result: str,
    *,
    value: str | None = None,
    output: str | None = None,
    declarations: str = "",
    scalars: Sequence[str] = (),
    constants: Mapping[str, float] = {},
    includes: Sequence[Path] = (),
    others: Mapping[str, str] = {},
) -> Plan:
    """Stores an expression in an output of the problem, with its scaling and its epilogue.

    Args:
        result: C++, of the inputs' names, of `declarations`, and of the scalars as `call.name`.
        value: the dtype that is value_t there. By default it is the output's accumulator.
        output: by default the first.
        includes: templates whose functions the expression calls.
        others: the expression for each further output of a plain problem. They have one shape.
    """
    output = output or problem.output_name
    addends, out = source.named(problem, *problem.addends), problem[output]
    inputs = [*inputs, *addends]
    operands = [*inputs, *source.named(problem, *others), Operand("out", out, output)]
    axes = source.fastest_first(out.shape, operands, out.order)
    defines: dict[str, object] = {"NAMES": declarations}
    defines["OTHERS(X)"] = " ".join(f"X({name}, {text})" for name, text in others.items())
    defines["RESULT"] = " + ".join([f"scaled({result}, call)", *(each.name for each in addends)])
    if problem.activation:
        defines["ACTIVATION"], scalars = ACTIVATIONS[problem.activation[0]][0], [*scalars, "coef"]
        # The activation's result goes back into this type, which a sum of int8 would make int32.
        defines["RESULT"] = f"value_t({defines['RESULT']})"
    if transposed := _transposed(inputs, axes):
        staged, axis = transposed
        access = ["VECTOR" if operand.has_memory else "POSITION" for operand in operands]
        packing = Packing(1, [*access[:staged], "STAGED", *access[staged + 1 :]], False)
        along, across = axes[0], axes.pop(axis)
        tile = _TILE // 2 if min(along[0], across[0]) <= _TILE // 2 else _TILE
        axes[:1] = [
            (ceil_div(n, tile), tuple(s * tile for s in steps)) for n, steps in (along, across)
        ]
        geometry = [*source.offset_calculator(axes), *along[1], *across[1], along[0], across[0]]
        blocks = prod(size for size, _ in axes)
        defines |= {"TILE": tile, "STAGED_NAME": inputs[staged].name, "STAGED_OPERAND": staged}
        defines["STAGED_TYPE"] = inputs[staged].tensor.dtype
    else:
        packing, axes, packs, geometry = source.in_packs(operands, axes, len(operands) - 1)
        # About 32 bytes in flight for each thread fill the bus.
        unroll = max(
            min(32 // (packing.width * out.itemsize), _MAX_PACKS // (len(inputs) or 1), 8), 2
        )
        geometry, blocks = [*geometry, out.size], ceil_div(packs, THREADS * unroll)
        defines |= {"UNROLL": unroll, "TAIL": int(packing.tail)}
    return source.kernel_plan(
        target,
        name,
        [*includes, FRAME / "elementwise.cu"],
        operands,
        geometry,
        blocks,
        value=value or accumulator(out.dtype),
        positions=out.size,
        inputs=len(inputs),
        packing=packing,
        scaling=problem.scaling,
        scalars=scalars,
        constants=constants,
        defines=defines | {"RANK": len(axes)},
    )

"""Plans cumsum.cu: chooses the shape of a block, and whether to cut the lines into slices."""

from dataclasses import replace
from math import isqrt
from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.reduction import resident_threads
from pycudnn.engines.kernel.source import THREADS, Packing, kernel_plan, named, power_of_two
from pycudnn.engines.steps import in_turn
from pycudnn.ops.cumsum.problem import Cumsum
from pycudnn.problems.dtypes import DTYPES, FLOATS, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor, ceil_div

_WARP = 32
_FEW_TILES = 8
"""A block goes through this many in about the time that a second launch would cost."""


def _access(tensor: Tensor, axis: int, width: int) -> str:
    word = min(width * tensor.itemsize, ALIGNED)
    others = (
        step for a, step in enumerate(tensor.byte_strides) if a != axis and tensor.shape[a] > 1
    )
    aligned = tensor.alignment >= word and not any(step % word for step in others)
    return "VECTOR" if tensor.strides[axis] == 1 and aligned else "STRIDED"


def _packing(x: Tensor, out: Tensor, axis: int, inner: bool) -> Packing:
    """Packs along the axis. Where that runs along memory, a long pack that is no vector would
    spread the stores of a warp over many sectors.
    """
    wide = not inner or (out.itemsize == 2 and _access(out, axis, 8) == "VECTOR")
    width = min(8 if wide else 4, power_of_two(x.shape[axis]))
    return Packing(width, [_access(tensor, axis, width) for tensor in (x, out)], False)


def _lanes(lines: int, packs: int, inner: bool, target: Target) -> int:
    """How many threads share a line: enough to fill the GPU, while a warp reads neighbours."""
    filling = power_of_two(ceil_div(resident_threads(target), lines))
    if inner:
        return min(max(filling, _WARP), power_of_two(packs), THREADS)
    return min(filling, power_of_two(packs), THREADS // min(power_of_two(lines), _WARP))


def plan(problem: Problem[Cumsum], target: Target) -> Plan:
    x, out, axis = problem["x"], problem.output, problem.params.axis
    operands, length = named(problem, "x", "out"), x.shape[axis]
    # Only unsigned arithmetic is sure to wrap around in C++.
    value = accumulator(x.dtype) if x.dtype in FLOATS else "uint64"
    if length == 1:  # The scan would spend a thread on each element.
        return elementwise_plan(problem, target, "cumsum", operands[:1], "x", value=value)
    across = source.fastest_first(x.shape, operands, (a for a in x.order if a != axis))
    lines, nearest = x.size // length, abs(across[0][1][0])
    inner = lines == 1 or abs(x.strides[axis]) < nearest or not nearest

    packing = _packing(x, out, axis, inner)
    lanes = _lanes(lines, ceil_div(length, packing.width), inner, target)
    tile, blocks = lanes * packing.width, ceil_div(lines, THREADS // lanes)
    tiles, layer = ceil_div(length, tile), lines * DTYPES[value].itemsize
    wanted = resident_threads(target) // (blocks * THREADS) if tiles > _FEW_TILES else 1
    # Each slice reads the totals of all before it, which must stay less work than its own.
    most = min(tiles // 2, isqrt(length), target.settings.workspace_limit // layer)
    slice_length = ceil_div(tiles, max(min(wanted, most), 1)) * tile
    slices = ceil_div(length, slice_length)
    geometry = [*source.offset_calculator(across), x.strides[axis], out.strides[axis]]
    geometry += [lines, length, slice_length, lanes.bit_length() - 1]

    def launch(totals: bool) -> Plan:
        return kernel_plan(
            target,
            "cumsum_totals" if totals else "cumsum",
            [Path(__file__).parent / "cumsum.cu"],
            operands,
            geometry,
            (blocks, slices - totals),  # Nothing needs the total of the last slice.
            value=value,
            positions=x.size,
            packing=packing,
            scaling="none" if totals else problem.scaling,
            others=[source.SCRATCH],
            defines={"RANK": len(across), "INNER": int(inner), "TOTALS": int(totals)},
        )

    if slices == 1:
        return launch(totals=False)
    both = in_turn([launch(totals=True), launch(totals=False)], f"cumsum in {slices} slices")
    return replace(both, workspace=(slices - 1) * layer)

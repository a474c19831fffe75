"""Plans remap.cu: pad, tile and resize, and their gradients."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import copy, source
from pycudnn.engines.kernel.source import THREADS, Operand, index_along, kernel_plan, output_of
from pycudnn.engines.plan import renamed
from pycudnn.ops.fill import kernel as fill
from pycudnn.ops.remap.problem import Remap
from pycudnn.problems.copy import copy_problem
from pycudnn.problems.dtypes import FLOATS, accumulator
from pycudnn.problems.numbers import halves
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ceil_div

_ELEMENTS_IN_FLIGHT = 8


def sum_dtype(dtype: str) -> str:
    """Only unsigned sums are sure to wrap around in C++."""
    return accumulator(dtype) if dtype in FLOATS else "uint64"


class Walk(NamedTuple):
    """How threads go over a result. `along` says that its fastest axis is one that is mapped."""

    operands: list[Operand]
    packing: source.Packing
    rank: int
    packs: int
    geometry: list[int]
    along: bool


def walk(problem: Problem[Any], mapped: Sequence[int], packs_along: bool, in_shares: bool) -> Walk:
    """The operands that remap.cu describes. Only with `packs_along` may a pack follow a map."""
    (name,), out = problem.inputs, problem.output
    given = problem[name]
    held = replace(given, shape=tuple(1 if a in mapped else n for a, n in enumerate(given.shape)))
    indices = [index_along("index", axis, out.shape) for axis in mapped]
    indices += [index_along("share", out.rank - 1, out.shape)] * in_shares
    operands = [Operand("given", held, name), *indices, output_of(problem)]
    axes = source.fastest_first(out.shape, operands, out.order)
    steps, along = axes[0][1], axes[0][1][1] != 0 or (in_shares and axes[0][1][-2] != 0)
    # A pack must be aligned wherever a map takes it.
    jumps = [(2, (given.strides[axis],) + (0,) * (len(indices) + 1)) for axis in mapped]
    probed = [(1, steps) if along and not packs_along else axes[0], *axes[1:], *jumps]
    packing, axes, packs, geometry = source.in_packs(operands, axes, len(operands) - 1, probed)
    return Walk(operands, packing, len(axes), packs, geometry, along)


def _plan(problem: Problem[Remap], target: Target, backward: bool, in_shares: bool = False) -> Plan:
    remap, name, out = problem.params, "dy" if backward else "x", problem.output
    given = problem[name]
    if not remap.maps:
        plain = copy.plan(replace(copy_problem(given, out), scaling=problem.scaling), target)
        return renamed(plain, x=name)
    # The first map is the one that a pack may run along.
    maps = sorted(remap.maps, key=lambda m: (out.shape[m.axis] == 1, abs(out.strides[m.axis])))
    operands, packing, rank, packs, geometry, along = walk(
        problem, [m.axis for m in maps], not backward, in_shares
    )
    if backward:
        unroll = 1
    elif remap.kind == "linear":
        unroll = max(_ELEMENTS_IN_FLIGHT // 2 // packing.width, 1)
    else:
        unroll = max(_ELEMENTS_IN_FLIGHT // packing.width, 1 if along else 2)

    value = sum_dtype(out.dtype) if backward else accumulator(out.dtype)
    periodic = remap.kind in ("wrap", "reflect")
    reach = max(out.size, given.span, *(m.start + m.inside.stop for m in maps if periodic))
    defines = {
        "KIND": remap.kind.upper(),
        "FILLS": int(remap.fills and not backward),
        "BACKWARD": int(backward),
        "IN_SHARES": int(in_shares),
        "MAPPED": len(maps),
        "ALONG": int(along),
        "RANK": rank,
        "UNROLL": unroll,
    }
    for m in maps:
        geometry += [m.first, m.size, m.inside.start, m.inside.stop, m.start, m.step, m.shift]
        geometry += [*source.divisor(m.period(remap.kind)), given.strides[m.axis]]
        geometry += struct.unpack("q", struct.pack("d", 1 / (m.step or 1)))
    return kernel_plan(
        target,
        f"{'resize' if remap.kind in ('nearest', 'linear') else 'pad'}_{remap.kind}"
        + "_backward" * backward,
        [Path(__file__).parent / "remap.cu"],
        operands,
        geometry + [out.shape[-1]] * in_shares,
        ceil_div(packs, THREADS * unroll),
        value=value,
        positions=reach,
        packing=packing,
        scaling=problem.scaling,
        scalars=() if backward else halves("value"),
        defines=defines,
    )


def forward(problem: Problem[Remap], target: Target) -> Plan:
    return _plan(problem, target, False) if problem.inputs["x"] else fill.full(problem, target)


def gradient(problem: Problem[Remap], target: Target, in_shares: bool = False) -> Plan:
    """One launch. `in_shares` deals each element's readers out along the result's last axis."""
    return _plan(problem, target, True, in_shares)

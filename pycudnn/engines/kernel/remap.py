"""Plans remap.cu: pad, tile and resize, and their gradients."""

from dataclasses import replace
from math import prod

from pycudnn.engines import Target
from pycudnn.engines.kernel import copy, fill, source
from pycudnn.engines.kernel.parts import index_along
from pycudnn.engines.kernel.source import THREADS, Operand, ceil_div
from pycudnn.problems.copy import Copy
from pycudnn.problems.dtypes import FLOATS, accumulator
from pycudnn.problems.plan import Plan, Problem
from pycudnn.problems.remap import Remap

_ELEMENTS_IN_FLIGHT = 8


def _plan(problem: Problem[Remap], target: Target, backward: bool) -> Plan:
    remap, given, out = problem.params, problem.tensor(0), problem.output
    if not remap.maps:
        return copy.plan(Problem((given,), (out,), Copy(), scaling=problem.scaling), target)
    # The first map is the one that a pack may run along.
    maps = sorted(remap.maps, key=lambda m: (out.shape[m.axis] == 1, abs(out.strides[m.axis])))
    mapped = [m.axis for m in maps]
    held = replace(given, shape=tuple(1 if a in mapped else n for a, n in enumerate(given.shape)))
    indices = [index_along("index", axis, out.shape) for axis in mapped]
    operands = [Operand("in", 0, held), *indices, Operand("out", 1, out)]
    axes = source.fastest_first(out.shape, operands, out.order)
    steps, along = axes[0][1], axes[0][1][1] != 0
    # A pack must be aligned wherever a map takes it. In a gradient, it cannot run along one.
    jumps = [(2, (given.strides[axis],) + (0,) * (len(maps) + 1)) for axis in mapped]
    probed = [(1, steps) if along and backward else axes[0], *axes[1:], *jumps]
    packing = source.choose_packing(operands, probed, len(operands) - 1, short_tail=False)
    axes = packing.packed(axes)
    packs = prod(size for size, _ in axes)
    if backward:
        unroll = 1
    elif remap.kind == "linear":
        unroll = max(_ELEMENTS_IN_FLIGHT // 2 // packing.width, 1)
    else:
        unroll = max(_ELEMENTS_IN_FLIGHT // packing.width, 1 if along else 2)

    # Only unsigned sums are sure to wrap around in C++.
    value = accumulator(out.dtype) if out.dtype in FLOATS or not backward else "uint64"
    periodic = remap.kind in ("wrap", "reflect")
    reach = max(out.size, given.span, *(m.start + m.inside.stop for m in maps if periodic))
    defines = source.common_defines(operands, 0, packing, value, problem.scaling, reach)
    defines |= {
        "KIND": remap.kind.upper(),
        "FILLS": int(remap.fills and not backward),
        "BACKWARD": int(backward),
        "MAPPED": len(maps),
        "ALONG": int(along),
        "RANK": len(axes),
        "UNROLL": unroll,
        "TYPE": out.dtype,
        "IN_ACCESS": packing.access[0],
        "OUT_ACCESS": packing.access[-1],
    }
    geometry = [*source.walk(axes), *steps, packs]
    for m in maps:
        geometry += [m.first, m.size, m.inside.start, m.inside.stop, m.start, m.step, m.shift]
        geometry += [*source.divisor(m.period(remap.kind)), given.strides[m.axis]]
    grid = ceil_div(packs, THREADS * unroll), 1
    return source.kernel_plan(target, ("remap.cu",), defines, geometry, grid)


def forward(problem: Problem[Remap], target: Target) -> Plan:
    return _plan(problem, target, False) if problem.inputs[0] else fill.full(problem, target)


def backward(problem: Problem[Remap], target: Target) -> Plan:
    return _plan(problem, target, True)

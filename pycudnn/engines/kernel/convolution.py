"""Convolution by its definition: slow, but exact in what it reads, and with no workspace."""

from dataclasses import replace

from pycudnn.engines import Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import THREADS, Operand, Packing, ceil_div
from pycudnn.problems.convolution import LARGE, Convolution, products, slots
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.plan import Answer, Plan, Problem, Refusal, Rewrite


def _direct(problem: Problem[Convolution], target: Target, repair: bool) -> Plan:
    geometry, places = problem.params, slots(problem)
    lead = 3 - len(geometry.stride)
    x, w, y, out = (
        t.reshaped(t.shape[:2] + (1,) * lead + t.shape[2:])
        for t in (*map(problem.tensor, places), problem.output)
    )
    axes, unroll = out.order[::-1], 16 if repair else 1
    fields = [
        *(field for tensor in (x, w, y) for field in tensor.shape + tensor.strides),
        *(1,) * lead + geometry.stride,
        *(0,) * lead + tuple(before for before, _ in geometry.padding),
        *(1,) * lead + geometry.dilation,
        geometry.flip,
        w.shape[0] // geometry.groups,
        *(field for axis in axes for field in source.divisor(out.shape[axis])),
        *axes,
        out.size,
    ]
    defines = source.common_defines(
        [Operand("out", 0, out)], 0, Packing(1, [], False), accumulator(out.dtype), "none", 0
    )
    defines |= {f"{name.upper()}_SLOT": slot for name, slot in places._asdict().items()}
    defines |= {"DIRECTION": geometry.direction.upper(), "TYPE": x.dtype}
    # Only unsigned arithmetic is sure to wrap around in C++.
    defines["SUM"] = "uint32" if x.dtype == "int32" else "float64"
    defines |= {"REPAIR": int(repair), "UNROLL": unroll}
    grid = ceil_div(out.size, THREADS * unroll), 1
    return source.kernel_plan(target, ("direct.cu",), defines, fields, grid)


def plan(problem: Problem[Convolution], target: Target) -> Answer:
    if problem.params.algorithm:
        return Refusal("a named algorithm belongs to the classic engine")
    if problem != problem.plain() or not problem.output.is_dense:
        wide = problem.scaling == "general"
        wanted = {
            slot: tensor.packed(accumulator(tensor.dtype) if wide else None)
            for slot in (slots(problem) if wide else problem.output_slots)
            for tensor in [problem.tensor(slot)]
        }
        return Rewrite(problem.with_tensors(wanted).plain())
    return replace(_direct(problem, target, repair=False), slow=products(problem) >= LARGE)


def repair(problem: Problem[Convolution], target: Target) -> Plan:
    """Recomputes what is not finite, since a transform spreads NaN over a whole tile or image."""
    return _direct(problem, target, repair=True)

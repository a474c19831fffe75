"""Convolution by its definition: slow, but exact in what it reads, and with no workspace."""

from dataclasses import replace
from pathlib import Path

from pycudnn.engines import Answer, Plan, Refusal, Rewrite, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import THREADS, kernel_plan, named
from pycudnn.ops.convolution.problem import LARGE, Convolution, products
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ceil_div


def _direct(problem: Problem[Convolution], target: Target, repair: bool) -> Plan:
    geometry, operands = problem.params, named(problem, "x", "w", "y")
    lead = 3 - len(geometry.stride)
    x, w, y, out = (
        t.reshaped(t.shape[:2] + (1,) * lead + t.shape[2:])
        for t in (problem["x"], problem["w"], problem["y"], problem.output)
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
    defines = {"DIRECTION": geometry.direction.upper(), "RESULT": problem.output_name}
    # Only unsigned arithmetic is sure to wrap around in C++.
    defines["SUM"] = "uint32" if x.dtype == "int32" else "float64"
    return kernel_plan(
        target,
        f"conv_{geometry.direction}_{'repair' if repair else 'direct'}",
        [Path(__file__).parent / "direct.cu"],
        [],
        fields,
        ceil_div(out.size, THREADS * unroll),
        value=accumulator(out.dtype),
        positions=out.size,
        others=operands,
        defines={**defines, "REPAIR": int(repair), "UNROLL": unroll},
    )


def plan(problem: Problem[Convolution], target: Target) -> Answer:
    if problem.params.algorithm:
        return Refusal("a named algorithm belongs to the classic engine")
    if not problem.is_plain or not problem.output.is_dense:
        wide = problem.scaling == "general"
        wanted = {
            name: problem[name].packed(accumulator(problem[name].dtype) if wide else None)
            for name in ("xwy" if wide else problem.outputs)
        }
        return Rewrite(problem.with_tensors(wanted).plain())
    return replace(_direct(problem, target, repair=False), slow=products(problem) >= LARGE)


def repair(problem: Problem[Convolution], target: Target) -> Plan:
    """Recomputes what is not finite, since a transform spreads NaN over a whole tile or image."""
    return _direct(problem, target, repair=True)

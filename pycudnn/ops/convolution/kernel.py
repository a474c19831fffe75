"""The kernel engine: tiled where it can be, and else by the definition, which is slow."""

from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

from pycudnn.engines import Answer, Choice, Choices, Plan, Refusal, Rewrite, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import THREADS, Operand, kernel_plan, named
from pycudnn.ops.convolution import tiled
from pycudnn.ops.convolution.problem import LARGE, Convolution, products
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div


def _direct(
    problem: Problem[Convolution], target: Target, repair: bool, zeros: bool = False
) -> Plan:
    geometry, operands = problem.params, named(problem, "x", "w", "y")
    operands += [Operand(name, Tensor.dense((), "float32")) for name in ("peak", "sums")] * zeros
    lead = 3 - len(geometry.stride)
    x, w, y, out = (
        t.reshaped(t.shape[:2] + (1,) * lead + t.shape[2:])
        for t in (problem["x"], problem["w"], problem["y"], problem.output)
    )
    shared = geometry.direction == "backward_filter"
    axes, unroll = out.order[::-1], (4 if shared else 16) if repair else 1
    summed = (y if shared else w).shape[2:]
    outer = {"forward": w.shape[1], "backward_data": w.shape[0] // geometry.groups}
    terms = outer.get(geometry.direction, y.shape[0]) * prod(summed)
    blocks = ceil_div(out.size, THREADS * unroll if repair or not shared else 8)
    fields = [
        *(field for tensor in (x, w, y) for field in tensor.shape + tensor.strides),
        *(1,) * lead + geometry.stride,
        *(0,) * lead + tuple(before for before, _ in geometry.padding),
        *(1,) * lead + geometry.dilation,
        geometry.flip,
        w.shape[0] // geometry.groups,
        *(field for axis in axes for field in source.divisor(out.shape[axis])),
        *axes,
        *(field for size in summed for field in source.divisor(size)),
        out.size,
        terms,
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
        blocks,
        value=accumulator(out.dtype),
        positions=max(blocks * THREADS * unroll, 2 * terms),
        others=operands,
        defines={**defines, "REPAIR": int(repair), "ZEROS": int(zeros), "UNROLL": unroll},
    )


def plan(problem: Problem[Convolution], target: Target) -> Answer:
    if problem.params.algorithm:
        return Refusal("a named algorithm belongs to the classic engine")
    direct = Choice("direct", partial(_by_definition, problem, target), fallback=True)
    return Choices(
        [*[Choice("tiled", partial(tiled.plan, problem, target))] * tiled.serves(problem), direct]
    )


def _by_definition(problem: Problem[Convolution], target: Target) -> Answer:
    # The tiled kernels may have had one operand widened, before they gave up.
    mixed = len({problem[name].dtype for name in "xwy"}) > 1
    if mixed or not problem.is_plain or not problem.output.is_dense:
        wide = mixed or problem.scaling == "general"
        wanted = {
            name: problem[name].packed(accumulator(problem[name].dtype) if wide else None)
            for name in ("xwy" if wide else problem.outputs)
        }
        return Rewrite(problem.with_tensors(wanted).plain())
    return replace(_direct(problem, target, repair=False), slow=products(problem) >= LARGE)


def repair(problem: Problem[Convolution], target: Target) -> Plan:
    """Recomputes what is not finite, since a transform spreads NaN over a whole tile or image."""
    return _direct(problem, target, repair=True)


def repair_zeros(problem: Problem[Convolution], target: Target) -> Plan:
    """Recomputes the zeros of a float16 result, if "peak" and "sums" say that one may be -inf."""
    return _direct(problem, target, repair=True, zeros=True)

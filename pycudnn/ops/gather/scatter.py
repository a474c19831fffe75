"""Plans scatter.cu: one launch for a few indices, and three for many."""

from pathlib import Path

from pycudnn.engines import Answer, Plan, Rewrite, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import POSITION, THREADS, Operand, kernel_plan, named
from pycudnn.engines.steps import Steps
from pycudnn.ops.gather.problem import Gather
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

_TEMPLATES = [Path(__file__).parent / name for name in ("table.cu", "scatter.cu")]
_UNROLL = 2


def _are_few(indices: int, packs: int) -> bool:
    """Whether a look through the indices for every pack costs less than two more launches."""
    return indices <= 8 or (indices <= 128 and indices * packs <= 2**23)


def plan(problem: Problem[Gather], target: Target) -> Answer:
    x, indices, out, axis = problem["x"], problem["indices"], problem["out"], problem.params.axis
    in_c_order = Tensor.dense(indices.shape, indices.dtype)
    listed = indices.view((indices.size,))
    if listed is None:
        return Rewrite(problem.with_tensors({"indices": in_c_order}))
    size, stride = out.shape[axis], out.strides[axis]
    operands = [
        Operand("out", problem.params.spread(out, x.shape)),
        Operand("x", x),
        Operand("turn", in_c_order, POSITION),
    ]
    axes = source.fastest_first(x.shape, operands, x.order)
    # A pack must be aligned wherever an index takes it.
    jump = (size, (stride, 0, 0))
    packing, axes, packs, geometry = source.in_packs(operands, axes, 0, [*axes, jump])
    few, fields = _are_few(indices.size, packs), [indices.size, listed.strides[0], size, 1]
    winners = Tensor.dense((size,), "uint32" if indices.size < INT_LIMIT else "uint64")
    others = named(problem, "indices") + [Operand("winners", winners)] * (not few)
    reach = max(x.size, out.span, size, indices.size, indices.span)
    write = kernel_plan(
        target,
        "scatter",
        _TEMPLATES,
        operands,
        [*geometry, *fields, stride],
        ceil_div(packs, THREADS * _UNROLL),
        value="float32",
        positions=reach,
        packing=packing,
        others=others,
        defines={"STEP": "WRITE", "RANK": len(axes), "UNROLL": _UNROLL, "WINNERS": int(not few)},
    )
    if few:
        return write

    def over_the_indices(step: str) -> Plan:
        return kernel_plan(
            target,
            f"scatter_{step}",
            _TEMPLATES,
            [],
            fields,
            ceil_div(indices.size, THREADS),
            value="float32",
            positions=reach,
            others=others,
            defines={"STEP": step.upper()},
        )

    steps = Steps()
    place = steps.temporary(winners.nbytes)
    for step in (over_the_indices("clear"), over_the_indices("claim"), write):
        steps.add(step, winners=place)
    return steps.plan("claim, scatter")

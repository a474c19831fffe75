"""Local response normalisation, and its gradient."""

from dataclasses import replace
from math import prod
from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import (
    POSITION,
    THREADS,
    Operand,
    kernel_plan,
    named,
    offset_calculator,
    output_of,
)
from pycudnn.engines.plan import UNSCALED
from pycudnn.engines.steps import Steps
from pycudnn.ops.lrn.problem import SCALARS, Lrn
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

_RUN = 16
"""The channels that one thread takes, so that the cache still holds what its windows share."""
_NARROW = 7
"""The widest window whose gradient, in one launch, sums a window again for each of its channels."""


def _launch(
    problem: Problem[Lrn],
    target: Target,
    ratios: bool = False,
    given_ratios: bool = False,
    repair: bool = False,
) -> Plan:
    lrn, out, backward = problem.params, problem.output, "dy" in problem.inputs
    channels = out.shape[1]
    numbering = Operand(
        "channel", Tensor(out.shape, (0, 1) + (0,) * (out.rank - 2), "int64"), POSITION
    )
    operands = [*named(problem, *problem.inputs), numbering, output_of(problem)]
    run = channels if repair else 1 if abs(out.strides[1]) == 1 else _RUN
    shape = (out.shape[0], ceil_div(channels, run), *out.shape[2:])

    def in_runs(operand: Operand) -> Operand:
        batch, channel, *spatial = operand.tensor.strides
        strides = (batch, channel * run, *spatial)
        return operand._replace(tensor=replace(operand.tensor, shape=shape, strides=strides))

    axes = source.fastest_first(shape, list(map(in_runs, operands)), out.order)
    across = [operand.tensor.strides[1] for operand in operands]
    window = (lrn.size, lrn.before, lrn.after)
    return kernel_plan(
        target,
        "lrn" + "_backward" * backward + "_repair" * repair,
        [Path(__file__).parent / "lrn.cu"],
        operands,
        [*offset_calculator(axes), *across, prod(shape), run, channels, *window],
        ceil_div(prod(shape), THREADS),
        value=accumulator(out.dtype),
        positions=out.size,
        scaling=problem.scaling,
        scalars=SCALARS,
        defines={
            "RANK": len(axes),
            "BACKWARD": int(backward),
            "RATIOS": int(ratios),
            "GIVEN_RATIOS": int(given_ratios),
            "REPAIR": int(repair),
        },
    )


def plan(problem: Problem[Lrn], target: Target) -> Plan:
    out, steps = problem.output, Steps()
    if "dy" not in problem.inputs or min(problem.params.size, out.shape[1]) <= _NARROW:
        return _launch(problem, target)
    ratios = out.packed(accumulator(out.dtype))
    first, place = problem.with_tensors({"out": ratios}).plain(), steps.temporary(ratios.nbytes)
    steps.add(_launch(first, target, ratios=True), out=place, **UNSCALED)
    steps.add(_launch(problem.with_tensors({"y": ratios}), target, given_ratios=True), y=place)
    return steps.plan("lrn")


def repair(problem: Problem[Lrn], target: Target) -> Plan:
    """Beside NaN or infinity, cuDNN 9.19 gives a place's other channels wrong finite values."""
    return _launch(problem, target, repair=True)

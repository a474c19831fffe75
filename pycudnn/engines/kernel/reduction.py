"""Reductions."""

from pycudnn.engines import Target
from pycudnn.engines.kernel.source import Operand
from pycudnn.engines.kernel.sweep import Sweep, sweep_plan
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.plan import Plan, Problem
from pycudnn.problems.reduction import Reduction


def plan(problem: Problem[Reduction], target: Target) -> Plan:
    x, y = problem.tensor(0), problem.output
    sweep = Sweep(
        "fold.cu",
        words=1,
        value=accumulator(x.dtype),
        inputs=[Operand("x", 0, x)],
        reduced=[axis for axis, size in enumerate(y.shape) if size == 1],
        scratch_slot=len(problem.tensors),
        results=[Operand("out", 1, y)],
        scaling=problem.scaling,
        defines={"IDENTITY": 0, "TERM": "x", "COMBINE": "a + b", "FINISH": "a"},
    )
    return sweep_plan(sweep, target)

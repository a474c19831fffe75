"""The CTC loss, and its gradient."""

from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from pycudnn.engines import Answer, Refusal, Split, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import THREADS, Operand, kernel_plan
from pycudnn.engines.steps import in_turn
from pycudnn.ops.ctc.problem import Ctc
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

_RANKS = {"x": 3, "dx": 3, "labels": 2, "lengths": 1, "label_lengths": 1, "loss": 1}
"""The operands, in the order of their strides in the kernel's Geometry."""


def plan(problem: Problem[Ctc], target: Target) -> Answer:
    x, loss, width, given = problem["x"], problem.output, problem.params.width, problem.tensors
    (steps, batch, _), dx = x.shape, "dx" in given
    # One sample's bytes of the normalisers, the totals, the arrivals, `passing` and the links.
    row = 8 * (2 * width + 1)
    sizes = [2 * steps * loss.itemsize, 16]
    sizes += [4 * row, steps * row, 8 * width] if dx else [2 * row, 0, 0]
    fitting = target.settings.workspace_limit // sum(sizes)
    if not fitting:
        return Refusal(f"one sample needs {sum(sizes):,} bytes, more than workspace_limit")
    if fitting < batch:
        return Split({name: int(name in ("x", "dx")) for name in given}, fitting)
    *places, workspace = accumulate(batch * size for size in sizes)

    # An operand that is left out is never read, so any tensor of its rank stands for it.
    absent = {
        n: Tensor.dense((1,) * rank, x.dtype if n == "dx" else "int32")
        for n, rank in _RANKS.items()
    }
    operands = [Operand(name, given.get(name, absent[name])) for name in _RANKS]
    geometry = [*x.shape, width, problem.params.blank, dx]
    geometry += [stride for operand in operands for stride in operand.tensor.strides]
    geometry += ["lengths" in given, "label_lengths" in given, *places]
    warps = ceil_div(steps * batch * 32, THREADS), 1
    grids = {0: warps, 1: (batch, 2), 2: (batch, 2), 3: warps} if dx else {0: warps, 2: (batch, 1)}
    templates, others = [Path(__file__).parent / "ctc.cu"], [*operands, source.SCRATCH]
    phases = [
        kernel_plan(
            target, "ctc", templates, [], [phase, *geometry], grid, value=loss.dtype, others=others
        )
        for phase, grid in grids.items()
    ]
    return replace(in_turn(phases, "ctc"), workspace=workspace)

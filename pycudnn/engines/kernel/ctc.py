"""The CTC loss, and its gradient."""

from dataclasses import replace
from itertools import accumulate

from pycudnn.engines import Target
from pycudnn.engines.kernel.source import THREADS, ceil_div, kernel_plan, standalone_defines
from pycudnn.problems.ctc import DX, Ctc, X
from pycudnn.problems.plan import Answer, Problem, Refusal, Split
from pycudnn.problems.sequence import in_turn
from pycudnn.problems.tensor import Shape, Tensor


def _strides(tensor: Tensor | None, rank: int) -> Shape:
    return tensor.strides if tensor else (0,) * rank


def plan(problem: Problem[Ctc], target: Target) -> Answer:
    _, labels, lengths, label_lengths, _, dx = problem.tensors
    x, loss, width = problem.tensor(X), problem.output, problem.params.width
    steps, batch, _ = x.shape
    # One sample's bytes of the normalisers, the totals, the arrivals, `passing` and the links.
    row = 8 * (2 * width + 1)
    sizes = [2 * steps * loss.itemsize, 16]
    sizes += [4 * row, steps * row, 8 * width] if dx else [2 * row, 0, 0]
    fitting = target.settings.workspace_limit // sum(sizes)
    if not fitting:
        return Refusal(f"one sample needs {sum(sizes):,} bytes, more than workspace_limit")
    if fitting < batch:
        tensors = enumerate(problem.tensors)
        return Split({slot: int(slot in (X, DX)) for slot, t in tensors if t}, fitting)
    *places, workspace = accumulate(batch * size for size in sizes)

    defines = standalone_defines(x.dtype)
    for name, tensor in ("LABEL", labels), ("LENGTH", lengths), ("LABEL_LENGTH", label_lengths):
        defines[name] = tensor.dtype if tensor else "int32"
    geometry = [*x.shape, width, problem.params.blank, bool(dx), *x.strides, *_strides(dx, 3)]
    geometry += [*_strides(labels, 2), *_strides(lengths, 1), *_strides(label_lengths, 1)]
    geometry += [*loss.strides, bool(lengths), bool(label_lengths), *places]
    warps = ceil_div(steps * batch * 32, THREADS), 1
    grids = {0: warps, 1: (batch, 2), 2: (batch, 2), 3: warps} if dx else {0: warps, 2: (batch, 1)}
    phases = [
        kernel_plan(target, ("ctc.cu",), defines, [phase, *geometry], grid)
        for phase, grid in grids.items()
    ]
    return replace(in_turn(phases, "ctc"), workspace=workspace)

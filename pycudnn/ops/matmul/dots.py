"""Plans dots.cu, and says which products it takes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pycudnn.engines import Plan, Settings, Target
from pycudnn.engines.kernel.formulas import ACTIVATIONS
from pycudnn.engines.kernel.reduction import Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand
from pycudnn.ops.matmul.stacks import turned
from pycudnn.problems.dtypes import HALVES, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor

LEAST_DEPTH = 256


def _factors(problem: Problem[None]) -> list[Operand]:
    """As (*batch, M, N, K), with the matrix before the vector."""
    a, b = problem["a"], problem["b"]
    *batch, m, k = a.shape
    columns = turned(b)
    both = [
        Operand("a", a.reshaped((*batch, m, 1, k))),
        Operand("b", columns.reshaped((*batch, 1, b.shape[-1], k))),
    ]
    return both[::-1] if m == 1 else both


def _lies_in_vectors(tensor: Tensor, least_step: int) -> bool:
    steps = [step for size, step in zip(tensor.shape[:-1], tensor.strides) if size > 1]
    sizes = [n * tensor.itemsize for n in (*steps, tensor.shape[-1])]
    aligned = not any(n % ALIGNED for n in (*sizes, tensor.alignment))
    return aligned and tensor.strides[-1] == 1 and min(steps, default=least_step) >= least_step


def runs(problem: Problem[None]) -> bool:
    """A matrix that the batch shares would be read once for each vector, so it is left out."""
    depth, out = problem["a"].shape[-1], problem.output
    in_float32 = {out.dtype, problem["a"].dtype} <= {*HALVES, "float32"}
    if 1 not in out.shape[-2:] or depth < LEAST_DEPTH or not in_float32:
        return False
    matrix, vector = (each.tensor for each in _factors(problem))
    in_order = problem.scaling == "none" or not problem.has_epilogue
    return in_order and _lies_in_vectors(matrix, depth) and _lies_in_vectors(vector, 0)


def preferred(problem: Problem[Any], settings: Settings) -> str | None:
    return "kernel" if runs(problem) else None


def plan(problem: Problem[None], target: Target) -> Plan:
    inputs, addends = _factors(problem), [name for name, t in problem.addends.items() if t]
    defines = {"ADDENDS": "".join(f" + results.{name}.old()" for name in addends)}
    if problem.activation:
        defines["ACTIVATION"] = ACTIVATIONS[problem.activation[0]][0]
    reducer = Reducer(
        "matmul_dots",
        accumulator(problem["a"].dtype),
        inputs,
        [inputs[0].tensor.rank - 1],
        [Operand(n, problem[n].reshaped((*problem[n].shape, 1))) for n in (*addends, "out")],
        scaling=problem.scaling,
        defines=defines,
        template=Path(__file__).with_suffix(".cu"),
        scalars=["coef"] * bool(problem.activation),
    )
    made = reduction_plan(reducer, target)
    return replace(made, algorithm="dot products", fused=problem.has_epilogue and made.steps == 1)

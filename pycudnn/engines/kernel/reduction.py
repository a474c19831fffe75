"""Reductions and their gradients."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from pycudnn.engines import Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.elementwise import problem_plan
from pycudnn.engines.kernel.parts import with_scalar
from pycudnn.engines.kernel.source import POSITION, Operand, Packing, named_inputs
from pycudnn.engines.kernel.sweep import SUM, Sweep, applying, sweep_plan
from pycudnn.problems.dtypes import FLOATS, accumulator
from pycudnn.problems.plan import Plan, Problem
from pycudnn.problems.reduction import ARG_OPS, Reduction
from pycudnn.problems.tensor import Tensor

_FOLDS = {
    "sum": SUM,
    "mean": SUM | {"FINISH": "total / count"},
    "prod": SUM | {"IDENTITY": "1", "COMBINE": "total * next"},
    "min": SUM | {"IDENTITY": "HIGHEST", "COMBINE": "minimum(total, next)"},
    "max": SUM | {"IDENTITY": "LOWEST", "COMBINE": "maximum(total, next)"},
    "absmax": SUM | {"TERM": "fabs(x)", "COMBINE": "maximum(total, next)"},
    "norm1": SUM | {"TERM": "fabs(x)"},
    "norm2": SUM | {"TERM": "value_t(x) * x", "FINISH": "sqrt(total)"},
    "sum_squares": SUM | {"TERM": "value_t(x) * x"},
}
_GRADIENTS = {
    "sum": "dy",
    "mean": "dy / count",
    "norm1": "gated(dy, sign(x))",
    "norm2": "y == 0 ? 0 * dy : dy * (x / y)",
    "sum_squares": "2 * x * dy",
}
_COUNT = "const value_t count = call.scalars[2];"
_EXTREMES = {
    "min": {"KEY": "x", "BEATS": "<", "BEATS_OR_TIES": "<="},
    "max": {"KEY": "x", "BEATS": ">", "BEATS_OR_TIES": ">="},
    "absmax": {"KEY": "fabs(x)", "BEATS": ">"},
}


def _bounds(dtype: str) -> dict[str, str]:
    if dtype in FLOATS:
        return {"LOWEST": "-INFINITY", "HIGHEST": "INFINITY"}
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"LOWEST": f"{low % 2**64}ull", "HIGHEST": f"{high}ull"}


def _sweep(problem: Problem[Any], axes: Sequence[int], value: str, *names: str) -> Sweep:
    """A fold of the problem's one input into its outputs, which get the given names."""
    results = [Operand(n, s, problem.tensor(s)) for n, s in zip(names, problem.output_slots)]
    inputs, scratch = named_inputs(problem, "x"), len(problem.tensors)
    return Sweep("fold.cu", 1, value, inputs, axes, scratch, results, scaling=problem.scaling)


def locate(
    problem: Problem[Any], target: Target, axes: Sequence[int], op: str, *names: str
) -> Plan:
    """Writes the "min" or "max" as the output named `best`, and its place as `mark`."""
    x = problem.tensor(0)
    spread = Tensor.dense([size if a in axes else 1 for a, size in enumerate(x.shape)], "int64")
    sweep = _sweep(problem, axes, accumulator(x.dtype), *names)
    emitted = " ".join(f"results.{name} = {name};" for name in names)
    walked = [axis for axis in x.order if axis in axes and x.shape[axis] > 1]
    sweep = replace(
        sweep,
        template="extreme.cu",
        words=4,
        inputs=[*sweep.inputs, Operand("position", POSITION, spread)],
        defines=_EXTREMES[op] | {"EMITTED": emitted, "IN_ORDER": int(walked == sorted(walked))},
    )
    return sweep_plan(sweep, target)


def fold(problem: Problem[Any], target: Target, axes: Sequence[int], op: str) -> Plan:
    value = accumulator(problem.output.dtype)
    sweep = _sweep(problem, axes, value, "out")
    # The square of any float16 fits in float32, and that of any float32 in float64.
    narrow = problem.tensor(0).dtype == "float16" or value != accumulator(problem.tensor(0).dtype)
    if op == "norm2" and not narrow:
        return sweep_plan(replace(sweep, template="norm2.cu", words=3), target)
    return sweep_plan(replace(sweep, defines=_FOLDS[op] | _bounds(value)), target)


def forward(problem: Problem[Reduction], target: Target) -> Plan:
    op, axes = problem.params.op, problem.params.axes
    if op in ARG_OPS:
        return locate(problem, target, axes, op.removeprefix("arg"), "mark")
    return fold(problem, target, axes, op)


def repair_rows(problem: Problem[Any], target: Target, axes: Sequence[int], **own: str) -> Plan:
    """Plans repair_rows.cu, with its `own` defines."""
    x = problem.tensor(0)
    operands = [Operand("x", 0, x), Operand("out", 1, problem.output)]
    kept, reduced = (
        source.fastest_first(x.shape, operands, (a for a in x.order if (a in axes) == inside))
        for inside in (False, True)
    )
    length = prod(x.shape[axis] for axis in axes)
    value = accumulator(x.dtype)
    defines = source.common_defines(
        operands, 1, Packing(1, ["VECTOR"], False), value, "none", x.size
    )
    defines |= {"KEPT_RANK": len(kept), "REDUCED_RANK": len(reduced), "TYPE": x.dtype}
    geometry = [*source.walk(kept), *source.walk(reduced), x.size // length, length]
    grid = source.ceil_div(x.size // length, source.THREADS), 1
    return source.kernel_plan(target, ("norm2.cu", "repair_rows.cu"), defines | own, geometry, grid)


def repair(problem: Problem[Reduction], target: Target) -> Plan:
    """cuDNN 9.19 starts a max or a min from the last finite number, which then beats infinity.
    Its 2-norm lets the squares overflow.
    """
    if problem.params.op == "norm2":
        return repair_rows(problem, target, problem.params.axes)
    bound = "-INFINITY" if problem.params.op == "max" else "INFINITY"
    return repair_rows(problem, target, problem.params.axes, BOUND=bound, RESULT=bound)


def gradient(
    problem: Problem[Any], target: Target, axes: Sequence[int], op: str, inputs: Sequence[Operand]
) -> Plan:
    """The gradient of a reduction that needs no second pass."""
    count = prod(problem.output.shape[axis] for axis in axes)
    value = accumulator(inputs[-1].tensor.dtype)
    return with_scalar(
        problem_plan(problem, target, inputs, _GRADIENTS[op], value, _COUNT), 2, count
    )


def backward(problem: Problem[Reduction], target: Target) -> Plan:
    op, axes = problem.params.op, problem.params.axes
    inputs = named_inputs(problem, "x", "y", "dy")
    if op == "prod":
        return applying(problem, target, "cofactor.cu", inputs, axes, {})
    if op in _EXTREMES:
        applied = {"APPLIED": "gated(dy, share" + " * sign(x)" * (op == "absmax") + ")"}
        return applying(problem, target, "extreme.cu", inputs, axes, _EXTREMES[op] | applied)
    return gradient(problem, target, axes, op, inputs)

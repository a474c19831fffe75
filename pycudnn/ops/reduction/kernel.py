"""Reductions and their gradients."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.conditional import only_if
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan
from pycudnn.engines.kernel.source import (
    POSITION,
    THREADS,
    Operand,
    kernel_plan,
    named,
    offset_calculator,
    output_of,
)
from pycudnn.ops.reduction.problem import ARG_OPS, Reduction
from pycudnn.problems.dtypes import FLOATS, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

_HERE = Path(__file__).parent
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
    "mean": "dy / value_t(call.count)",
    "norm1": "gated(dy, sign(x))",
    "norm2": "y == 0 ? 0 * dy : dy * (x / y)",
    "sum_squares": "2 * x * dy",
}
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


def _reducer(
    problem: Problem[Any], name: str, axes: Sequence[int], value: str, *results: str
) -> Reducer:
    """A reduction of the problem's x into its outputs, which the template knows as `results`."""
    outputs = [Operand(result, problem[key], key) for result, key in zip(results, problem.outputs)]
    return Reducer(name, value, named(problem, "x"), axes, outputs, scaling=problem.scaling)


def applying(
    problem: Problem[Any],
    target: Target,
    name: str,
    template: Path,
    axes: Sequence[int],
    defines: Mapping[str, object],
) -> Plan:
    """A reduction whose state, of at most four values, is applied to give the one output."""
    inputs, out = named(problem, *problem.inputs), output_of(problem)
    value = accumulator(inputs[-1].tensor.dtype)
    reducer = Reducer(name, value, inputs, axes, (), out, problem.scaling, defines, template, 4)
    return reduction_plan(reducer, target)


def locating(reducer: Reducer, op: str, positions: Operand, emitted: str) -> Reducer:
    """The reducer, made to find a "min" or "max" and the lowest of the `positions` that has it."""
    x = reducer.inputs[0].tensor
    walked = [axis for axis in x.order if axis in reducer.reduced and x.shape[axis] > 1]
    return replace(
        reducer,
        template=_HERE / "extreme.cu",
        words=4,
        inputs=[*reducer.inputs, positions],
        defines=_EXTREMES[op] | {"EMITTED": emitted, "IN_ORDER": int(walked == sorted(walked))},
    )


def locate(
    problem: Problem[Any], target: Target, axes: Sequence[int], op: str, *names: str
) -> Plan:
    """Writes the "min" or "max" as the output named `best`, and its place as `mark`."""
    x = problem["x"]
    spread = Tensor.dense([size if a in axes else 1 for a, size in enumerate(x.shape)], "int64")
    reducer = _reducer(problem, f"arg{op}", axes, accumulator(x.dtype), *names)
    emitted = " ".join(f"results.{name} = {name};" for name in names)
    positions = Operand("position", spread, POSITION)
    return reduction_plan(locating(reducer, op, positions, emitted), target)


def fold(problem: Problem[Any], target: Target, axes: Sequence[int], op: str) -> Plan:
    value, given = accumulator(problem.output.dtype), problem["x"].dtype
    reducer = _reducer(problem, f"reduce_{op}", axes, value, "out")
    # The square of any float16 fits in float32, and that of any float32 in float64.
    if op == "norm2" and given != "float16" and value == accumulator(given):
        return reduction_plan(replace(reducer, template=_HERE / "norm2.cu", words=3), target)
    return reduction_plan(replace(reducer, defines=_FOLDS[op] | _bounds(value)), target)


def forward(problem: Problem[Reduction], target: Target) -> Plan:
    op, axes = problem.params.op, problem.params.axes
    if op in ARG_OPS:
        return locate(problem, target, axes, op.removeprefix("arg"), "mark")
    return fold(problem, target, axes, op)


def repair_rows(
    problem: Problem[Any], target: Target, axes: Sequence[int], bound: str, result: str
) -> Plan:
    """Plans repair_rows.cu."""
    x, operands = problem["x"], named(problem, "x", "out")
    kept, reduced = (
        source.fastest_first(x.shape, operands, (a for a in x.order if (a in axes) == inside))
        for inside in (False, True)
    )
    length = prod(x.shape[axis] for axis in axes)
    return kernel_plan(
        target,
        "repair_rows",
        [_HERE / "repair_rows.cu"],
        operands,
        [*offset_calculator(kept), *offset_calculator(reduced), x.size // length, length],
        ceil_div(x.size // length, THREADS),
        value=accumulator(x.dtype),
        positions=x.size,
        inputs=1,
        defines={
            "KEPT_RANK": len(kept),
            "REDUCED_RANK": len(reduced),
            "BOUND": bound,
            "RESULT": result,
        },
    )


def repair(problem: Problem[Reduction], target: Target) -> Plan:
    """cuDNN 9.19 starts a max or a min from the last finite number, which then beats infinity.
    Its 2-norm lets the squares overflow or vanish.
    """
    if problem.params.op == "norm2":
        large = 2.0 ** (480 if problem.output.dtype == "float64" else 40)  # As in norm2.cu.
        norms, term = Operand("y", problem.output, "out"), "!(y * call.large > 1 && y < call.large)"
        return only_if(partial(forward, problem), target, [norms], term, {"large": large})
    bound = "-INFINITY" if problem.params.op == "max" else "INFINITY"
    return repair_rows(problem, target, problem.params.axes, bound, bound)


def gradient(
    problem: Problem[Any], target: Target, axes: Sequence[int], op: str, *names: str
) -> Plan:
    """The gradient of a reduction that needs no second pass, from the inputs of these names."""
    return elementwise_plan(
        problem,
        target,
        f"reduce_{op}_backward",
        named(problem, *names),
        _GRADIENTS[op],
        value=accumulator(problem["dy"].dtype),
        constants={"count": prod(problem.output.shape[axis] for axis in axes)},
    )


def backward(problem: Problem[Reduction], target: Target) -> Plan:
    op, axes = problem.params.op, problem.params.axes
    name = f"reduce_{op}_backward"
    if op == "prod":
        return applying(problem, target, name, _HERE / "cofactor.cu", axes, {})
    if op in _EXTREMES:
        applied = {"APPLIED": "gated(dy, share" + " * sign(x)" * (op == "absmax") + ")"}
        return applying(problem, target, name, _HERE / "extreme.cu", axes, _EXTREMES[op] | applied)
    return gradient(problem, target, axes, op, *problem.inputs)

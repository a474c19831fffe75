"""The norms. Reductions run whatever kernel_rows.py and kernel_groups.py do not."""

from dataclasses import replace
from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import Formula
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand, named, output_of
from pycudnn.engines.steps import Steps, in_turn
from pycudnn.ops.norm import kernel_groups, kernel_rows
from pycudnn.ops.norm.problem import Norm
from pycudnn.ops.norm.sums import COMPENSATED, ORIGIN, parameter_sums
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

_HERE = Path(__file__).parent


def _kept(problem: Problem[Norm], *names: str) -> list[Operand]:
    """Inputs with one value for each state, to be listed with the results that `emit` sees."""
    return [Operand(f"kept_{name}", tensor, name) for name, tensor, _ in named(problem, *names)]


def _reader(problem: Problem[Norm], name: str, absent: int) -> str:
    return f"results.kept_{name}.old()" if name in problem.tensors else str(absent)


def inference(problem: Problem[Norm]) -> Formula:
    result = "(x - value_t(mean)) * rsqrt(var + value_t(call.eps))"
    result += " * scale" * ("scale" in problem.tensors) + " + bias" * ("bias" in problem.tensors)
    return Formula("batch_norm_inference", result, scalars=["eps"])


def plan_inference(problem: Problem[Norm], target: Target) -> Plan:
    return inference(problem).plan(problem, target)


def plan_training(problem: Problem[Norm], target: Target) -> Plan:
    if kernel_groups.pays(problem):
        return kernel_groups.plan_training(problem, target)
    if rows := kernel_rows.plan_training(problem, target):
        return rows
    norm, results = problem.params, named(problem, "mean", "inverse", *problem.updated)
    defines: dict[str, object] = {"CENTRED": int(norm.centred)}
    defines["RUNNING"] = int("running_var" in problem.tensors)
    if norm.per_channel:
        results += _kept(problem, "scale", "bias")
        defines |= {
            "KEPT_SCALE": _reader(problem, "scale", 1),
            "KEPT_BIAS": _reader(problem, "bias", 0),
        }
    reducer = Reducer(
        f"{norm.kind}_norm",
        accumulator(problem.output.dtype),
        named(problem, *problem.inputs),
        norm.axes,
        results,
        output_of(problem),
        defines=defines,
        template=_HERE / "norm_training.cu",
        words=5,
        scalars=["eps", "momentum"],
    )
    return reduction_plan(reducer, target)


def _backward_reducer(problem: Problem[Norm]) -> Reducer:
    """It gives dx, and for batch norm, whose sums are the same, dscale and dbias too."""
    norm = problem.params
    gradients = named(problem, "dscale", "dbias") if norm.kind == "batch" else []
    kept = _kept(problem, "mean", "inverse")
    defines: dict[str, object] = {"CENTRED": int(norm.centred), "PARAMETERS": int(bool(gradients))}
    defines["ORIGIN(mean, inverse)"] = ORIGIN
    if norm.per_channel:
        kept += _kept(problem, "scale")
        defines["KEPT_SCALE"] = _reader(problem, "scale", 1)
    return Reducer(
        f"{norm.kind}_norm_backward",
        accumulator(problem.output.dtype),
        named(problem, *problem.inputs),
        norm.axes,
        gradients + kept,
        output_of(problem),
        defines=defines,
        template=_HERE / "norm_backward.cu",
        includes=[COMPENSATED],
        words=4,
    )


def plan_backward(problem: Problem[Norm], target: Target) -> Plan:
    if kernel_groups.pays(problem):
        return kernel_groups.plan_backward(problem, target)
    if rows := kernel_rows.plan_backward(problem, target):
        return rows
    norm, gradients = problem.params, named(problem, "dscale", "dbias")
    first = reduction_plan(_backward_reducer(problem), target)
    if norm.kind == "batch" or not gradients:
        return first
    unit = f"fma(x - {ORIGIN}, value_t(inverse), ({ORIGIN} - mean) * inverse)"
    terms = [f"dy * {unit}", "dy"] if norm.centred else ["dy * (value_t(x) * inverse)"]
    inputs = named(problem, "x", "dy", "mean", "inverse")
    sums = parameter_sums(problem, target, inputs, norm.shared_axes, gradients, terms)
    return in_turn([first, sums], first.algorithm)


def repair_backward(problem: Problem[Norm], target: Target) -> Plan:
    """After cuDNN's gradient of batch norm, computes it again if dy is mostly its mean.

    Nearly all of each sum then cancels, and cuDNN leaves the errors that sums.py avoids. Each
    channel's first dy tells, beside the mean that dbias gives.
    """
    norm, dy, again, steps = problem.params, problem["dy"], _backward_reducer(problem), Steps()
    firsts = Operand("dy", replace(dy, shape=norm.collapsed(norm.axes)))
    mean, margin = "dbias * value_t(call.share)", Tensor.dense((1,) * dy.rank, again.value)
    deciding = Reducer(
        "batch_norm_cancels",
        again.value,
        [firsts, *named(problem, "dbias")],
        range(dy.rank),
        [Operand("out", margin, "margin")],
        defines={**SUM, "TERM": f"fabs({mean}) - 4 * fabs(dy - {mean})"},
        scalars=["share"],
    )
    again = replace(
        again,
        results=[*again.results, Operand("margin", margin)],
        defines={**again.defines, "ONLY_IF": "*call.margin > 0"},
    )
    place = steps.temporary(margin.nbytes)
    steps.add(reduction_plan(deciding, target), margin=place, share=1 / norm.count)
    steps.add(reduction_plan(again, target), margin=place)
    return steps.plan("repair")

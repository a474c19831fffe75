"""The norms. Reductions run whatever kernel_rows.py and kernel_groups.py do not."""

from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import Formula
from pycudnn.engines.kernel.reduction import Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand, named, output_of
from pycudnn.engines.steps import in_turn
from pycudnn.ops.norm import kernel_groups, kernel_rows
from pycudnn.ops.norm.problem import Norm
from pycudnn.ops.norm.sums import COMPENSATED, ORIGIN, parameter_sums
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem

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


def training_reducer(problem: Problem[Norm], updates: bool = True) -> Reducer:
    """With `updates`, it also moves any running statistics."""
    norm, running = problem.params, named(problem, *problem.updated) if updates else []
    results = named(problem, "mean", "inverse") + running
    defines: dict[str, object] = {"CENTRED": int(norm.centred), "RUNNING": int(bool(running))}
    if norm.per_channel:
        results += _kept(problem, "scale", "bias")
        defines |= {
            "KEPT_SCALE": _reader(problem, "scale", 1),
            "KEPT_BIAS": _reader(problem, "bias", 0),
        }
    return Reducer(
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


def plan_training(problem: Problem[Norm], target: Target) -> Plan:
    if kernel_groups.pays(problem):
        return kernel_groups.plan_training(problem, target)
    if rows := kernel_rows.plan_training(problem, target):
        return rows
    return reduction_plan(training_reducer(problem), target)


def backward_reducer(problem: Problem[Norm]) -> Reducer:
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
    first = reduction_plan(backward_reducer(problem), target)
    if norm.kind == "batch" or not gradients:
        return first
    centred = ["dy * normalised(x, mean, inverse)", "dy"]
    terms = centred if norm.centred else ["dy * (value_t(x) * inverse)"]
    inputs = named(problem, "x", "dy", "mean", "inverse")
    sums = parameter_sums(problem, target, inputs, norm.shared_axes, gradients, terms)
    return in_turn([first, sums], first.algorithm)

"""The norms. Reductions run whatever kernel_rows.py and kernel_groups.py do not."""

from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import Formula
from pycudnn.engines.kernel.reduction import Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand, named, output_of
from pycudnn.engines.steps import in_turn
from pycudnn.ops.norm import kernel_groups, kernel_rows
from pycudnn.ops.norm.problem import Norm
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
        words=4,
        scalars=["eps", "momentum"],
    )
    return reduction_plan(reducer, target)


def plan_backward(problem: Problem[Norm], target: Target) -> Plan:
    if kernel_groups.pays(problem):
        return kernel_groups.plan_backward(problem, target)
    if rows := kernel_rows.plan_backward(problem, target):
        return rows
    norm, gradients = problem.params, named(problem, "dscale", "dbias")
    together = bool(gradients) and norm.kind == "batch"
    results = gradients if together else []
    defines: dict[str, object] = {"CENTRED": int(norm.centred), "PARAMETERS": int(together)}
    if norm.per_channel:
        results = results + _kept(problem, "scale", "mean", "inverse")
        defines["KEPT_SCALE"] = _reader(problem, "scale", 1)
    data = Reducer(
        f"{norm.kind}_norm_backward",
        accumulator(problem.output.dtype),
        named(problem, *problem.inputs),
        norm.axes,
        results,
        output_of(problem),
        defines=defines,
        template=_HERE / "norm_backward.cu",
        words=4,
    )
    first = reduction_plan(data, target)
    if together or not gradients:
        return first
    terms = (
        ["dy * ((value_t(x) - mean) * inverse)", "dy"]
        if norm.centred
        else ["dy * (value_t(x) * inverse)"]
    )
    inputs = named(problem, "x", "dy", "mean", "inverse")
    sums = kernel_rows.parameter_sums(problem, target, inputs, norm.shared_axes, gradients, terms)
    return in_turn([first, sums], first.algorithm)

"""Batch, instance, layer and RMS norm. Sweeps run whatever norm_rows.py does not."""

from dataclasses import replace

from pycudnn.engines import Target
from pycudnn.engines.kernel import norm_rows
from pycudnn.engines.kernel.elementwise import problem_plan
from pycudnn.engines.kernel.source import Operand
from pycudnn.engines.kernel.sweep import Sweep, sweep_plan
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.norm import BACKWARD, INFERENCE, TRAINING, Norm
from pycudnn.problems.plan import Plan, Problem
from pycudnn.problems.sequence import Place, Steps


class _Operands:
    """A problem's operands by name. Those that were left out are passed over."""

    def __init__(self, problem: Problem[Norm], names: tuple[str, ...]) -> None:
        slots = enumerate(zip(names, problem.tensors))
        self._given = {name: Operand(name, slot, t) for slot, (name, t) in slots if t}

    def __call__(self, *names: str) -> list[Operand]:
        return [self._given[name] for name in names if name in self._given]

    def kept(self, *names: str) -> list[Operand]:
        """Inputs with one value for each state, to be listed with the results that `emit` sees."""
        return [operand._replace(name=f"kept_{operand.name}") for operand in self(*names)]

    def reader(self, name: str, absent: int) -> str:
        return f"results.kept_{name}.old()" if name in self._given else str(absent)


def plan_inference(problem: Problem[Norm], target: Target) -> Plan:
    named = _Operands(problem, INFERENCE)
    result = "(x - value_t(mean)) * rsqrt(var + value_t(call.scalars[2]))"
    result += " * scale" * bool(named("scale")) + " + bias" * bool(named("bias"))
    value = accumulator(problem.output.dtype)
    return problem_plan(problem, target, named(*INFERENCE[:-1]), result, value)


def plan_training(problem: Problem[Norm], target: Target) -> Plan:
    norm, named = problem.params, _Operands(problem, TRAINING)
    inputs = named("x", "scale", "bias")
    if rows := norm_rows.plan_training(norm, target, inputs, named("mean", "inverse", "y")):
        return rows
    results = named("mean", "inverse", "running_mean", "running_var")
    defines: dict[str, object] = {
        "CENTRED": int(norm.centred),
        "RUNNING": len(named("running_var")),
    }
    if norm.per_channel:
        results += named.kept("scale", "bias")
        defines |= {"KEPT_SCALE": named.reader("scale", 1), "KEPT_BIAS": named.reader("bias", 0)}
    sweep = Sweep(
        "norm_training.cu",
        words=4,
        value=accumulator(problem.output.dtype),
        inputs=inputs,
        reduced=norm.axes,
        scratch_slot=len(problem.tensors),
        results=results,
        applied=named("y")[0],
        defines=defines,
    )
    return sweep_plan(sweep, target)


def plan_backward(problem: Problem[Norm], target: Target) -> Plan:
    norm, named = problem.params, _Operands(problem, BACKWARD)
    inputs, gradients = named("x", "dy", "scale", "mean", "inverse"), named("dscale", "dbias")
    if rows := norm_rows.plan_backward(norm, target, inputs, gradients, *named("dx")):
        return rows
    together = bool(gradients) and norm.kind == "batch"
    results = gradients if together else []
    defines: dict[str, object] = {"CENTRED": int(norm.centred), "PARAMETERS": int(together)}
    if norm.per_channel:
        results = results + named.kept("scale", "mean", "inverse")
        defines["KEPT_SCALE"] = named.reader("scale", 1)
    data = Sweep(
        "norm_backward.cu",
        words=4,
        value=accumulator(problem.output.dtype),
        inputs=inputs,
        reduced=norm.axes,
        scratch_slot=len(problem.tensors),
        results=results,
        applied=named("dx")[0],
        defines=defines,
    )
    first = sweep_plan(data, target)
    if together or not gradients:
        return first
    parameters = replace(
        data,
        template="norm_parameters.cu",
        words=2,
        inputs=named("x", "dy", "mean", "inverse"),
        reduced=norm.shared_axes,
        results=gradients,
        applied=None,
        defines=(
            {"FOR_SCALE": "dy * ((value_t(x) - mean) * inverse)", "FOR_BIAS": "dy"}
            if norm.centred
            else {"FOR_SCALE": "dy * (value_t(x) * inverse)"}
        ),
    )
    steps = Steps()
    for plan in (first, sweep_plan(parameters, target)):
        steps.add(plan, map(Place, range(len(problem.tensors))))
    return steps.plan(first.algorithm)

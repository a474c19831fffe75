"""Batch, layer and RMS norm as graphs of one operation."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from pycudnn._ffi import ffi, lib
from pycudnn.engines import Target
from pycudnn.engines.graph import backend
from pycudnn.engines.graph.backend import Descriptor, Typed
from pycudnn.engines.graph.planning import search
from pycudnn.problems.norm import BACKWARD, FULL_SIZED, TRAINING, Norm
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.plan import Answer, Plan, Problem, Refusal, Rewrite, changing_plans, stand_ins
from pycudnn.problems.tensor import Layout, Tensor

_ATTRIBUTES = {
    "x": "xdesc",
    "y": "ydesc",
    "dx": "dxdesc",
    "dy": "dydesc",
    "inverse": "inv_variance_desc",
    "running_mean": "input_running_mean_desc",
    "running_var": "input_running_var_desc",
}


def _layout(problem: Problem[Norm]) -> Layout:
    return (problem.params.per_channel and problem.tensor(0).layout) or "channels_first"


def _conform(problem: Problem[Norm], names: tuple[str, ...]) -> Rewrite | Refusal | None:
    norm, x = problem.params, problem.tensor(0)
    given = {name: tensor for name, tensor in zip(names, problem.tensors) if tensor}
    if "scale" not in given or (norm.centred and not given.keys() & {"bias", "dbias"}):
        return Refusal("cuDNN's norms need a scale and, but for RMS norm, a bias")
    if x.dtype == "float64" or x.size >= INT_LIMIT:
        return Refusal("cuDNN's norms take no float64, and at most 2**31 - 1 elements")
    if not norm.per_channel and norm.axes[0] != x.rank - len(norm.axes):
        return Refusal("cuDNN normalises only the last axes")

    def dtype(name: str) -> str:
        if name in FULL_SIZED:
            return x.dtype
        free = not norm.per_channel and name not in ("mean", "inverse")
        shared = given["scale"].dtype == given.get("bias", given["scale"]).dtype
        return given["scale"].dtype if free and shared else "float32"

    wanted = {
        names.index(name): Tensor.laid_out(tensor.shape, dtype(name), _layout(problem))
        for name, tensor in given.items()
    }
    conformed = stand_ins(problem, wanted)
    return Rewrite(conformed) if conformed != problem else None


def _tensors(problem: Problem[Norm], names: tuple[str, ...]) -> dict[str, Descriptor]:
    """Each tensor in four axes, under the name of its attribute."""
    norm = problem.params
    split = 1 if norm.per_channel else norm.axes[0]
    end = 2 if norm.per_channel else len(norm.shape)
    described = {}
    for slot, (name, tensor) in enumerate(zip(names, problem.tensors)):
        if tensor:
            parts = tensor.shape[:split], tensor.shape[split:end], tensor.shape[end:], ()
            flat = Tensor.laid_out(list(map(prod, parts)), tensor.dtype, _layout(problem))
            described[_ATTRIBUTES.get(name, f"{name}_desc")] = backend.tensor(slot, flat)
    return described


def _mode(norm: Norm) -> Typed:
    return Typed("NORM_MODE", getattr(lib, f"CUDNN_{norm.kind.upper()}_NORM"))


def plan_training(problem: Problem[Norm], target: Target) -> Answer:
    if request := _conform(problem, TRAINING):
        return request
    tensors, first = _tensors(problem, TRAINING), len(TRAINING)
    # Beyond the problem's slots come eps, the momentum, and the running statistics as results.
    scalar = Tensor.dense((1, 1, 1, 1), "float32")
    more: tuple[Tensor | None, ...] = (scalar, None, None, None)
    tensors["epsilon_desc"] = backend.by_value(first, scalar)
    if running := problem.updated[0]:
        running = Tensor.laid_out((1, running.size, 1, 1), "float32", _layout(problem))
        more = (scalar, scalar, running, running)
        tensors["exp_avg_factor_desc"] = backend.by_value(first + 1, scalar)
        tensors["output_running_mean_desc"] = backend.tensor(first + 2, running)
        tensors["output_running_var_desc"] = backend.tensor(first + 3, running)
    operation = Descriptor(
        "OPERATION_NORM_FORWARD",
        "OPERATION_NORM_FWD",
        mode=_mode(problem.params),
        phase=Typed("NORM_FWD_PHASE", lib.CUDNN_NORM_FWD_TRAINING),
        **tensors,
    )
    found = search([operation], replace(problem, updated=problem.updated + more), target, False)
    return changing_plans(found, _with_scalars)


def _with_scalars(plan: Plan) -> Plan:
    first = len(TRAINING)
    values, inner = ffi.new("float[8]"), plan.launch
    eps, momentum = (int(ffi.cast("uintptr_t", values + place)) for place in (0, 4))

    def launch(pointers: list[int], scalars: Sequence[float]) -> None:
        values[0], values[4] = scalars[2:]
        inner([*pointers[:first], eps, momentum, *pointers[first - 2 :]], scalars)

    return replace(plan, launch=launch)


def plan_backward(problem: Problem[Norm], target: Target) -> Answer:
    if request := _conform(problem, BACKWARD):
        return request
    operation = Descriptor(
        "OPERATION_NORM_BACKWARD",
        "OPERATION_NORM_BWD",
        mode=_mode(problem.params),
        **_tensors(problem, BACKWARD),
    )
    return search([operation], problem, target, False)

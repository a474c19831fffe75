"""Batch, layer and RMS norm as graphs of one operation."""

from dataclasses import replace
from functools import partial
from math import prod

from pycudnn.engines import Answer, Refusal, Rewrite, Target
from pycudnn.engines.answers import changing_plans, rewrite_to
from pycudnn.engines.graph.operation_graph import OperationGraph
from pycudnn.engines.graph.planning import search
from pycudnn.ops.norm.problem import FULL_SIZED, Norm
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Layout, Tensor

_PORTS = {
    "inverse": "inv_variance",
    "running_mean": "input_running_mean",
    "running_var": "input_running_var",
}


def _layout(problem: Problem[Norm]) -> Layout:
    return (problem.params.per_channel and problem["x"].layout) or "channels_first"


def _conform(problem: Problem[Norm]) -> Rewrite | Refusal | None:
    norm, x, given = problem.params, problem["x"], problem.tensors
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

    wanted = {n: Tensor.laid_out(t.shape, dtype(n), _layout(problem)) for n, t in given.items()}
    return rewrite_to(problem.with_stand_ins(wanted), problem)


def _needs_repair(problem: Problem[Norm]) -> bool:
    """See repair.py."""
    return problem.params.per_channel if "dy" in problem.inputs else problem.params.centred


def plan(problem: Problem[Norm], target: Target) -> Answer:
    if request := _conform(problem):
        return request
    norm, graph, ports = problem.params, OperationGraph(), {}
    split, end = (1, 2) if norm.per_channel else (norm.axes[0], len(norm.shape))
    for name, tensor in problem.tensors.items():
        parts = tensor.shape[:split], tensor.shape[split:end], tensor.shape[end:], ()
        in_four_axes = Tensor.laid_out(list(map(prod, parts)), tensor.dtype, _layout(problem))
        ports[_PORTS.get(name, name)] = graph.array(name, in_four_axes)
        if name in problem.updated:
            ports[f"output_{name}"] = graph.array(f"new {name}", in_four_axes, name)
            ports["exp_avg_factor"] = graph.value("momentum")
    if "dy" in problem.inputs:
        graph.add("NORM_BACKWARD", ports, mode=norm.kind.upper())
    else:
        ports["epsilon"] = graph.value("eps")
        graph.add("NORM_FORWARD", ports, mode=norm.kind.upper(), phase="TRAINING")
    # These kernels may wait for all of their blocks, which another kernel could keep off the GPU.
    marked = partial(replace, runs_alone=True, needs_repair=_needs_repair(problem))
    return changing_plans(search(graph, target), marked)

"""A problem's scales, addends and activation, as pointwise operations after its product."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pycudnn.engines import Answer, Choice, Choices, Rewrite
from pycudnn.engines.graph.operation_graph import OperationGraph
from pycudnn.problems.dtypes import HALVES, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

# cuDNN's function, and the attribute that takes the coefficient.
_ACTIVATIONS = {
    "relu": ("RELU", None),
    "clipped_relu": ("RELU", "relu_upper_clip"),
    "leaky_relu": ("RELU", "relu_lower_clip_slope"),
    "sigmoid": ("SIGMOID", None),
    "tanh": ("TANH", None),
    "elu": ("ELU", "elu_alpha"),
    "gelu": ("GELU", None),
    "gelu_tanh": ("GELU_APPROX_TANH", None),
    "softplus": ("SOFTPLUS", "softplus_beta"),
    "swish": ("SWISH", "swish_beta"),
}


def fuses(problem: Problem[Any]) -> bool:
    """Whether a graph can hold the epilogue. alpha and beta would be part of its plan."""
    mode, coef = problem.activation or ("relu", 0.0)
    # cuDNN 9.19's leaky ReLU is max(x, slope * x), which a slope above 1 turns around.
    known = mode in _ACTIVATIONS and not (mode == "leaky_relu" and coef > 1)
    narrow = problem.output.dtype in (*HALVES, "float32")
    return problem.has_epilogue and problem.scaling == "none" and known and narrow


def is_ready_made(problem: Problem[Any]) -> bool:
    return problem.activation is None or problem.activation[0] == "relu"


def choices(problem: Problem[Any], ask: Callable[[], Answer], pays: bool) -> Choices:
    """One kernel, or the product followed by a kernel of ours. Where fusing `pays` it is first."""
    fused, unfused = Choice("fused", ask), Choice("unfused", partial(Rewrite, problem.plain()))
    # In half types, cuDNN's ready-made fusions are its plain kernels and cost no more.
    fallback = is_ready_made(problem) and problem.output.dtype in HALVES
    return Choices([fused, unfused._replace(fallback=fallback)] if pays else [unfused, fused])


def with_epilogue(
    product: Callable[[OperationGraph, str], None],
    problem: Problem[Any],
    addends: Mapping[str, Tensor],
    output: Tensor,
) -> OperationGraph:
    """`product` adds the first node, given the name of the tensor that it writes.

    Args:
        addends: as cuDNN should see them, after the problem's arrays of scales.
    """
    graph = OperationGraph()
    stages: list[tuple[dict[str, str], dict[str, Any]]] = []
    if problem.scales:
        stages.append(({"b": graph.value("factor", output.rank)}, {"mode": "MUL"}))
    for name, tensor in addends.items():
        mode = "MUL" if name in problem.scales else "ADD"
        stages.append(({"b": graph.array(name, tensor)}, {"mode": mode}))
    if problem.activation:
        mode, coef = problem.activation
        function, attribute = _ACTIVATIONS[mode]
        stages.append(({}, {"mode": f"{function}_FWD"} | ({attribute: coef} if attribute else {})))
    integers = any(tensor and tensor.dtype == "int8" for tensor in problem.inputs.values())
    if integers and not stages:
        # For a bare convolution into int32, cuDNN 9.19 offers an engine that returns garbage.
        stages.append(({}, {"mode": "IDENTITY", "compute": accumulator(output.dtype)}))
    results = [
        graph.virtual(output, "int32" if integers and not place else "float32")
        for place in range(len(stages))
    ]
    results.append(graph.array(problem.output_name, output))
    product(graph, results[0])
    for (ports, options), x, y in zip(stages, results, results[1:]):
        graph.add("POINTWISE", {"x": x, "y": y, **ports}, **options)
    return graph

"""A problem's addends and activation, as pointwise operations that cuDNN fuses onto its product."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from pycudnn._ffi import lib
from pycudnn.engines.graph import backend
from pycudnn.engines.graph.backend import Descriptor, Typed
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.plan import Answer, Choice, Choices, Problem, Rewrite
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
    "softplus": ("SOFTPLUS", "softplus_beta"),
    "swish": ("SWISH", "swish_beta"),
}
_FIRST_VIRTUAL = 100


def fuses(problem: Problem[Any]) -> bool:
    """Whether a graph can hold the epilogue. alpha and beta would be part of its plan."""
    mode, coef = problem.activation or ("relu", 0.0)
    # cuDNN 9.19's leaky ReLU is max(x, slope * x), which a slope above 1 turns around.
    known = mode in _ACTIVATIONS and not (mode == "leaky_relu" and coef > 1)
    narrow = problem.output.dtype != "float64"
    return problem.has_epilogue and problem.scaling == "none" and known and narrow


def is_ready_made(problem: Problem[Any]) -> bool:
    return problem.activation is None or problem.activation[0] == "relu"


def choices(problem: Problem[Any], ask: Callable[[], Answer], pays: bool) -> Choices:
    """One kernel, or the product followed by a kernel of ours. Where fusing `pays` it is first."""
    fused, unfused = Choice("fused", ask), Choice("unfused", partial(Rewrite, problem.plain()))
    # In half types, cuDNN's ready-made fusions are its plain kernels and cost no more.
    spare = is_ready_made(problem) and problem.output.dtype in HALVES
    return Choices([fused, unfused._replace(spare=spare)] if pays else [unfused, fused])


def with_epilogue(
    product: Callable[[Descriptor], Descriptor],
    problem: Problem[Any],
    addends: Sequence[tuple[int, Tensor]],
    output: Tensor,
) -> list[Descriptor]:
    """The operations of a graph. `product` makes the first, given the tensor that it writes."""
    stages: list[tuple[str, dict[str, object], dict[str, object]]] = [
        ("ADD", {}, {"bdesc": backend.tensor(*addend)}) for addend in addends
    ]
    if problem.activation:
        mode, coef = problem.activation
        function, attribute = _ACTIVATIONS[mode]
        given = {attribute: Typed("DOUBLE", coef, "double")} if attribute else {}
        nan = Typed("NAN_PROPOGATION", lib.CUDNN_PROPAGATE_NAN)
        stages.append((f"{function}_FWD", {**given, "nan_propagation": nan}, {}))
    between, virtual = replace(output, dtype="float32"), Typed("BOOLEAN", True, "bool")
    results = [
        backend.tensor(number, between, is_virtual=virtual)
        for number, _ in zip(count(_FIRST_VIRTUAL), stages)
    ]
    results.append(backend.tensor(problem.output_slots[0], output))
    operations = [product(results[0])]
    for (function, own, operands), x, y in zip(stages, results, results[1:]):
        pointwise = Descriptor(
            "POINTWISE",
            mode=Typed("POINTWISE_MODE", getattr(lib, f"CUDNN_POINTWISE_{function}")),
            math_prec=backend.data_type("float32"),
            **own,
        )
        operations.append(
            Descriptor("OPERATION_POINTWISE", pw_descriptor=pointwise, xdesc=x, ydesc=y, **operands)
        )
    return operations

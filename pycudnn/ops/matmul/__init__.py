"""Matrix products."""

from typing import Any

import numpy as np

from pycudnn.engines import Plan
from pycudnn.ops.activation.problem import ActivationDescriptor, ActivationMode, fused
from pycudnn.ops.base import Array, Operations
from pycudnn.ops.complex_steps import if_complex
from pycudnn.ops.matmul import classic, dots, graph, kernel, reference
from pycudnn.ops.matmul.composition import complex_product
from pycudnn.ops.matmul.problem import check_matmul
from pycudnn.problems.dtypes import dtype_option
from pycudnn.problems.messages import naming
from pycudnn.problems.problem import Problem
from pycudnn.runner.operands import LITERALS, literal_array
from pycudnn.runner.operation import Operation
from pycudnn.runner.trial import Probe, on_trial


def _probe(problem: Problem[None], plan: Plan) -> Probe | None:
    """Where cuBLASLt 13.1 splits a long sum 129 ways, it can leave out the last 64 terms. cuDNN
    calls it too. A plan with the workspace for such parts is tried on its last term.

    cuBLASLt does not say what its activations make of NaN, so each kernel with one is tried too.
    """
    *others, k = problem["a"].shape
    if k >= 4096 and plan.workspace >= 8 * problem.output.size:
        return Probe("a", (*(size // 2 for size in others), k - 1))
    doubtful = plan.algorithm.startswith("engine") or (plan.fused and problem.activation)
    return Probe("a", per_kernel=True) if doubtful else None


MATMUL = Operation(
    "matmul",
    ("a", "b", "bias", "residual"),
    check_matmul,
    {
        # cuBLASLt plans a new shape in a millisecond or so, where cuDNN may compile for it.
        "classic": on_trial(classic.plan, _probe),
        "graph": on_trial(graph.plan, _probe),
        "kernel": kernel.plan,
        "reference": reference.plan,
    },
    takes_complex=True,
    recipe=if_complex(complex_product),
    scalars=("coef",),
    optional=frozenset({"bias", "residual"}),
    aliases=frozenset({"residual"}),
    later_addends=frozenset({"residual"}),
    prefers=dots.preferred,
    tuned=("graph", "classic", "kernel"),
)


def _in_dtype(name: str, operand: Array, dtype: str | None) -> Array:
    if type(operand) not in LITERALS:
        return operand
    with naming(f"matmul: {name}"):
        return literal_array(operand, dtype, True)


def _typed_apart(a: Array, b: Array, bias: Array, residual: Array, dtype: str) -> tuple[Array, ...]:
    """The runner gives every list the first array's dtype. Here the factors have one of their own,
    and the addends have the result's.
    """
    if type(a) in LITERALS and type(b) in LITERALS:
        a, b = _in_dtype("a", a, None), _in_dtype("b", b, None)
        a, b = (each.astype(np.result_type(a, b)) for each in (a, b))
    return a, b, _in_dtype("bias", bias, dtype), _in_dtype("residual", residual, dtype)


class MatmulOperations(Operations):
    def matmul(
        self,
        a: Array,
        b: Array,
        bias: Array = None,
        *,
        residual: Array = None,
        activation: ActivationMode | ActivationDescriptor | None = None,
        dtype: Any = None,
        out: Array = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Array:
        """Gives `activation(alpha * (a @ b) + bias + residual + beta * out)`.

        Batches broadcast and vectors gain an axis as in `numpy.matmul`. A transposed view, such as
        `w.T`, is used where it is. Complex arrays are not conjugated, and take no activation.

        Args:
            bias, residual: they broadcast to the result. The residual may be `out` itself.
            dtype: the float type of the result, the bias and the residual, if not that of a and b.
                Half types are summed in float32, or for a float64 result in that.

        >>> dnn.matmul(np.float16([[256, 1]]), np.float16([[256], [1]]), dtype="float32")
        array([[65537.]], dtype=float32)
        """
        last = None if activation is None else fused("matmul", activation)
        options: tuple[object, ...] = (last,)
        if dtype is not None:
            options = last, (dtype := dtype_option(dtype))
            a, b, bias, residual = _typed_apart(a, b, bias, residual, dtype)
        operands = a, b, bias, residual, out
        return self._run(MATMUL, operands, options, alpha, beta, last and last[1:])

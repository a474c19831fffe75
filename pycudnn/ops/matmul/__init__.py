"""Matrix products."""

from pycudnn.engines import Answer, Plan, Target
from pycudnn.ops.activation.problem import ActivationDescriptor, ActivationMode, fused
from pycudnn.ops.arrays import Array, Data, Out, Side
from pycudnn.ops.base import Operations
from pycudnn.ops.complex_steps import if_complex
from pycudnn.ops.matmul import classic, dots, eight_bit, graph, kernel, reference, tf32x3
from pycudnn.ops.matmul.composition import complex_product
from pycudnn.ops.matmul.problem import check_matmul, check_scaled
from pycudnn.ops.quantization.products import ADDENDS, addend_dtype, giving, with_scales
from pycudnn.ops.quantization.scales import split_scales
from pycudnn.ops.tf32x3 import offering
from pycudnn.problems.dtype_like import DTypeLike
from pycudnn.problems.dtypes import dtype_option
from pycudnn.problems.problem import Problem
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


def _in_three(problem: Problem[None], target: Target) -> Answer:
    return tf32x3.plan(MATMUL, problem, target)


_CLASSIC = on_trial(eight_bit.for_library(classic.plan, eight_bit.with_cublaslt), _probe)
MATMUL: Operation = Operation(
    "matmul",
    ("a", "b", "bias", "residual"),
    check_matmul,
    {
        # cuBLASLt plans a new shape in a millisecond or so, where cuDNN may compile for it.
        "classic": offering(_CLASSIC, tf32x3.pays, _in_three),
        "graph": on_trial(eight_bit.for_library(graph.plan, eight_bit.with_cudnn), _probe),
        "kernel": eight_bit.for_kernels(kernel.plan),
        "reference": reference.plan,
    },
    groups={ADDENDS: addend_dtype},
    takes_complex=True,
    takes_float8=True,
    recipe=if_complex(complex_product),
    scalars=("coef",),
    optional=frozenset({"bias", "residual"}),
    aliases=frozenset({"residual"}),
    later_addends=frozenset({"residual"}),
    prefers=dots.preferred,
    tuned=("graph", "classic", "kernel"),
)
SCALED_MATMUL = with_scales(MATMUL, check_scaled)


class MatmulOperations(Operations):
    def matmul(
        self,
        a: Data[Side],
        b: Array,
        bias: Array | None = None,
        *,
        residual: Array | None = None,
        activation: ActivationMode | ActivationDescriptor | None = None,
        dtype: DTypeLike | None = None,
        scales: tuple[Array, Array] | None = None,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Gives `activation(alpha * (a @ b) + bias + residual + beta * out)`.

        Batches broadcast and vectors gain an axis as in `numpy.matmul`. A transposed view, such as
        `w.T`, is used where it is. Complex arrays are not conjugated, and take no activation.

        Args:
            bias, residual: they broadcast to the result. The residual may be `out` itself.
            dtype: the float type of the result, the bias and the residual, if not that of a and b.
                The sums are in float32, or in float64 if the factors or the result are. With no
                scales, int8 gives exact int32. Any other 8-bit product gives float32 by default.
            scales: for a and b of int8, or of 8-bit floats, what each is multiplied by: a number,
                or a float32 array that broadcasts to it and has size 1 on the summed axis.

        Raises:
            ValueError: a (..., M, K) and b (..., K, N) differ in K, or do not broadcast.

        >>> dnn.matmul(np.float16([[256, 1]]), np.float16([[256], [1]]), dtype="float32")
        array([[65537.]], dtype=float32)
        """
        last = None if activation is None else fused("matmul", activation)
        if scales is not None:
            *arrays, factor = split_scales("matmul", SCALED_MATMUL.inputs[2:4], scales)
            op = giving(SCALED_MATMUL, name := dtype_option(dtype) or "float32")
            own = last[1] if last else 0.0, factor
            return self._run(
                op, (a, b, *arrays, bias, residual, out), (last, name), alpha, beta, own
            )
        op = MATMUL
        options: tuple[object, ...] = (last,)
        if dtype is not None:
            options = last, (asked := dtype_option(dtype))
            op = giving(MATMUL, asked)
        operands = a, b, bias, residual, out
        return self._run(op, operands, options, alpha, beta, last and last[1:])

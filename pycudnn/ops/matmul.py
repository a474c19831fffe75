"""Matrix products."""

from pycudnn.engines.classic import matmul as classic
from pycudnn.engines.graph import matmul as graph
from pycudnn.engines.kernel import matmul as kernel
from pycudnn.engines.reference import matmul as reference
from pycudnn.ops.base import Array, Operations
from pycudnn.problems.activation import ActivationDescriptor, ActivationMode, fused
from pycudnn.problems.matmul import check_matmul
from pycudnn.runner.operation import Operation
from pycudnn.runner.trial import on_trial

MATMUL = Operation(
    "matmul",
    ("a", "b", "bias"),
    check_matmul,
    {
        "graph": on_trial(graph.plan, names_kernels=True),
        "classic": classic.plan,
        "kernel": kernel.plan,
        "reference": reference.plan,
    },
    optional=frozenset({"bias"}),
    tuned=("graph", "classic", "kernel"),
    # cuBLASLt takes alpha and beta at launch, where a graph would need a second pass.
    prefers=lambda problem, _: "classic" if problem.scaling != "none" else None,
)


class MatmulOperations(Operations):
    def matmul(
        self,
        a: Array,
        b: Array,
        bias: Array = None,
        *,
        activation: ActivationMode | ActivationDescriptor | None = None,
        out: Array = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Array:
        """Gives `activation(alpha * (a @ b) + bias + beta * out)`.

        Batches broadcast and vectors gain an axis as in `numpy.matmul`, and the bias broadcasts to
        the result. A transposed view, such as `w.T`, is used where it is.
        """
        last = None if activation is None else fused("matmul", activation)
        return self._run(MATMUL, (a, b, bias, out), (last,), alpha, beta, last and last[1:])

"""Matrix products."""

from pycudnn.engines import Plan
from pycudnn.ops.activation.problem import ActivationDescriptor, ActivationMode, fused
from pycudnn.ops.base import Array, Operations
from pycudnn.ops.complex_steps import if_complex
from pycudnn.ops.matmul import classic, graph, kernel, reference
from pycudnn.ops.matmul.composition import complex_product
from pycudnn.ops.matmul.problem import check_matmul
from pycudnn.problems.problem import Problem
from pycudnn.runner.operation import Operation
from pycudnn.runner.trial import Probe, on_trial


def _probe(problem: Problem[None], plan: Plan) -> Probe | None:
    """Where cuBLASLt 13.1 splits a long sum 129 ways, it can leave out the last 64 terms. cuDNN
    calls it too. A plan with the workspace for such parts is tried on its last term.

    cuBLASLt does not say what its ReLU makes of NaN, so each kernel that has one is tried too.
    """
    *others, k = problem["a"].shape
    if k >= 4096 and plan.workspace >= 8 * problem.output.size:
        return Probe("a", (*(size // 2 for size in others), k - 1))
    doubtful = plan.algorithm.startswith("engine") or (plan.fused and problem.activation)
    return Probe("a", per_kernel=True) if doubtful else None


MATMUL = Operation(
    "matmul",
    ("a", "b", "bias"),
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
    optional=frozenset({"bias"}),
    tuned=("graph", "classic", "kernel"),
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
        the result. A transposed view, such as `w.T`, is used where it is. Complex arrays are
        not conjugated, and take no activation.
        """
        last = None if activation is None else fused("matmul", activation)
        return self._run(MATMUL, (a, b, bias, out), (last,), alpha, beta, last and last[1:])

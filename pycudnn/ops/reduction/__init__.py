"""Reductions and their gradients."""

from dataclasses import replace

from pycudnn.ops.arrays import Array, Data, Out, Side
from pycudnn.ops.base import Operations, kernel_first
from pycudnn.ops.complex_steps import if_complex, pairwise
from pycudnn.ops.reduction import classic, kernel, problem, reference
from pycudnn.ops.reduction.problem import ARG_OPS, ReduceOp
from pycudnn.problems.dtype_like import DTypeLike
from pycudnn.problems.dtypes import dtype_option
from pycudnn.problems.options import Ints
from pycudnn.runner.adapters import repairing
from pycudnn.runner.operation import Operation

REDUCE = Operation(
    "reduce",
    ("x",),
    problem.check_forward,
    kernel_first(kernel.forward, repairing(classic.plan, kernel.repair), reference.forward),
    own_dtype=frozenset({"out"}),
    takes_complex=True,
    recipe=if_complex(pairwise),
)
# As floats, large integers in a list would tie.
_LOCATE = replace(REDUCE, floating=False)
REDUCE_BACKWARD = Operation(
    "reduce_backward",
    ("x", "y", "dy"),
    problem.check_backward,
    {"kernel": kernel.backward, "reference": reference.backward},
)


class ReductionOperations(Operations):
    def reduce(
        self,
        x: Data[Side],
        op: ReduceOp,
        axis: Ints | None = None,
        *,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Reduces over an axis, a set of axes, or by default all.

        `dtype` may be a wider float than x, which is then also what it accumulates in. Integers
        and bools have sum, prod, min and max as in NumPy. argmin and argmax give int64: the first
        extreme or NaN, counted through the reduced axes in C order. Complex numbers have sum and
        mean.

        Raises:
            ValueError: an extreme is sought along an empty axis.

        >>> dnn.reduce([[3.0, 4.0], [6.0, 8.0]], "norm2", 1)
        array([ 5., 10.])
        """
        operation = _LOCATE if isinstance(op, str) and op in ARG_OPS else REDUCE
        return self._run(
            operation, (x, out), (op, axis, keepdims, dtype_option(dtype)), alpha, beta
        )

    def reduce_backward(
        self,
        x: Data[Side],
        y: Array,
        dy: Array,
        op: ReduceOp,
        axis: Ints | None = None,
        *,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x, where y is `reduce(x, op, axis)`, with or without `keepdims`.

        Elements that tie for a min or a max share its gradient equally.

        Raises:
            ValueError: `op` is "argmin" or "argmax".

        >>> x = np.array([4.0, 1.0, 4.0])
        >>> dnn.reduce_backward(x, dnn.reduce(x, "max"), 1.0, "max")
        array([0.5, 0. , 0.5])
        """
        return self._run(REDUCE_BACKWARD, (x, y, dy, out), (op, axis), alpha, beta)

"""Pointwise operations and their gradients."""

from collections.abc import Sequence
from dataclasses import replace

from pycudnn.ops.arrays import Array, MaybeNone, Out, Outs, Peer, Side, Slot
from pycudnn.ops.base import Operations, kernel_first, several
from pycudnn.ops.pointwise import classic, kernel, problem, reference
from pycudnn.ops.pointwise.problem import MAX_OPERANDS, NAMES, PointwiseOp, split_numbers
from pycudnn.problems.numbers import halves
from pycudnn.problems.options import flag
from pycudnn.runner.operation import Operation

FORWARD = Operation(
    "pointwise",
    NAMES,
    problem.check_forward,
    kernel_first(kernel.forward, classic.plan, reference.forward),
    scalars=halves(*NAMES),
    optional=frozenset(NAMES),
    aliases=frozenset(NAMES),
    takes_complex=True,
    floating=False,
    formula=kernel.formula,
)
BACKWARD = Operation(
    "pointwise_backward",
    (*NAMES, "dy"),
    problem.check_backward,
    {"kernel": kernel.backward, "reference": reference.backward},
    outputs=tuple(f"out[{place}]" for place in range(MAX_OPERANDS)),
    scalars=halves(*NAMES),
    optional=frozenset(NAMES),
)


def _for_where(op: Operation) -> Operation:
    """`where` has a condition first, which keeps its own dtype."""
    names = ("condition", "a", "b")
    return replace(
        op,
        inputs=names + op.inputs[MAX_OPERANDS:],
        optional=frozenset(names),
        aliases=frozenset(names if op.aliases else ()),
        own_dtype=frozenset({"condition"}),
    )


_WHERE, _WHERE_BACKWARD = _for_where(FORWARD), _for_where(BACKWARD)


class PointwiseOperations(Operations):
    def pointwise(
        self,
        op: PointwiseOp,
        *operands: Peer[Side],
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Applies the NumPy function of that name, with broadcasting. `out` may be an operand.

        Arrays share one dtype, apart from the condition of "where" and an integer exponent of
        "pow". A number is passed at launch. Where it is compared or chosen it takes their dtype,
        and in arithmetic on a half type it keeps the precision of float32. Complex numbers have
        "add", "subtract", "multiply", "divide", "negative", "abs" and "conjugate".
        "rsqrt" is `1 / sqrt`, and "trunc_divide" rounds toward zero. A comparison gives bool.

        Raises:
            TypeError: `op` takes another number of operands, or is not defined for their dtype.

        >>> x = np.array([-2.0, 3.0])
        >>> dnn.pointwise("pow", x, 2)
        array([4., 9.])
        >>> dnn.pointwise("where", dnn.pointwise("less", x, 0), 0, x)
        array([0., 3.])
        """
        arrays, kinds, scalars = split_numbers("pointwise", operands)
        operation = _WHERE if isinstance(op, str) and op == "where" else FORWARD
        return self._run(operation, (*arrays, out), (op, kinds), alpha, beta, scalars)

    def pointwise_backward(
        self,
        op: PointwiseOp,
        operands: Sequence[Peer[Side]],
        dy: Array,
        *,
        accumulate: bool = False,
        out: Sequence[Slot[Outs]] | None = None,
    ) -> tuple[Outs | MaybeNone, ...]:
        """A gradient for each operand, of its shape. It is None for a number or a non-float array.

        With `accumulate`, the gradients are added to the arrays in `out`.

        Raises:
            ValueError: `op` has no gradient, or there is `accumulate` and no `out`.

        >>> dnn.pointwise_backward("multiply", (np.array([1.0, 2.0]), 3), [1.0, 1.0])
        (array([3., 3.]), None)
        """
        method = "pointwise_backward"
        if not isinstance(operands, tuple | list):
            raise TypeError(f"{method}: operands must be a tuple, not {type(operands).__name__}")
        arrays, kinds, scalars = split_numbers(method, operands)
        beta = float(flag(f"{method}: accumulate", accumulate))
        if beta and out is None:
            raise ValueError(f"{method}: accumulate needs out, the gradients to add to")
        outs = (*several(method, out, len(kinds)), None, None, None)[:MAX_OPERANDS]
        operation = _WHERE_BACKWARD if isinstance(op, str) and op == "where" else BACKWARD
        gradients = self._run(operation, (*arrays, dy, *outs), (op, kinds), 1.0, beta, scalars)
        return tuple(gradients[: len(kinds)])

"""Local response normalisation, and its gradient."""

from pycudnn.engines import Engine
from pycudnn.ops.arrays import Array, Data, Out, Side
from pycudnn.ops.base import Operations
from pycudnn.ops.lrn import classic, kernel, problem, reference
from pycudnn.problems.options import scalar
from pycudnn.runner.adapters import repairing
from pycudnn.runner.operation import Operation

_ON_GPU: dict[str, Engine] = {
    "kernel": kernel.plan,
    "classic": repairing(classic.plan, kernel.repair),
}

LRN = Operation(
    "lrn",
    ("x",),
    problem.check_forward,
    {**_ON_GPU, "reference": reference.plan_forward},
    scalars=problem.SCALARS,
)
LRN_BACKWARD = Operation(
    "lrn_backward",
    ("x", "y", "dy"),
    problem.check_backward,
    {**_ON_GPU, "reference": reference.plan_backward},
    scalars=problem.SCALARS,
)


def _scalars(op: Operation, coef: float, power: float, offset: float) -> tuple[float, ...]:
    """The limits are cuDNN's. A plan serves every value, so they hold for every engine."""
    return (
        scalar(op.name, "coef", coef, 0.0),
        scalar(op.name, "power", power, 0.01),
        scalar(op.name, "offset", offset, 1e-5),
    )


class LrnOperations(Operations):
    def lrn(
        self,
        x: Data[Side],
        size: int = 5,
        *,
        coef: float = 1e-4,
        power: float = 0.75,
        offset: float = 1.0,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Gives `x / (offset + coef / size * sum(x**2)) ** power`, for x (N, C, *spatial).

        The sum for channel c is over the channels from `c - (size - 1) // 2` to `c + size // 2`.

        Raises:
            ValueError: `coef` is below 0, `power` below 0.01, or `offset` below 1e-5.

        >>> dnn.lrn([[1.0, 3.0]], 1, coef=1.0, power=1.0)
        array([[0.5, 0.3]])
        """
        return self._run(LRN, (x, out), (size,), alpha, beta, _scalars(LRN, coef, power, offset))

    def lrn_backward(
        self,
        x: Data[Side],
        y: Array,
        dy: Array,
        size: int = 5,
        *,
        coef: float = 1e-4,
        power: float = 0.75,
        offset: float = 1.0,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x. The options are those of the forward call, whose result is y.

        >>> x = np.ones((2, 8, 4, 4))
        >>> dnn.lrn_backward(x, dnn.lrn(x), np.ones_like(x)).shape
        (2, 8, 4, 4)
        """
        own = _scalars(LRN_BACKWARD, coef, power, offset)
        return self._run(LRN_BACKWARD, (x, y, dy, out), (size,), alpha, beta, own)

"""Cumulative sums."""

from pycudnn.ops.arrays import Data, Out, Side
from pycudnn.ops.base import Operations
from pycudnn.ops.cumsum import kernel, problem, reference
from pycudnn.runner.operation import Operation

CUMSUM = Operation(
    "cumsum",
    ("x",),
    problem.check,
    {"kernel": kernel.plan, "reference": reference.plan},
    own_dtype=frozenset({"out"}),
    floating=False,
)


class CumsumOperations(Operations):
    def cumsum(
        self,
        x: Data[Side],
        axis: int,
        *,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The running sums along an axis, as `numpy.cumsum` gives them.

        Half types are summed in float32. Integers and bools give int64, or uint64 if they are
        unsigned. The order of the sums is fixed, so a call always gives the same bits.

        >>> dnn.cumsum([[1, 2, 3], [4, 5, 6]], 1)
        array([[ 1,  3,  6],
               [ 4,  9, 15]])
        """
        return self._run(CUMSUM, (x, out), (axis,), alpha, beta)

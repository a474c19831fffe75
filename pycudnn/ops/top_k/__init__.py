"""The largest elements along an axis."""

from pycudnn.ops.arrays import Data, Outs, Side, Slot
from pycudnn.ops.base import Operations, several
from pycudnn.ops.top_k import kernel, problem, reference
from pycudnn.runner.operation import Operation

TOP_K = Operation(
    "top_k",
    ("x",),
    problem.check,
    {"kernel": kernel.plan, "reference": reference.plan},
    outputs=("out[0]", "out[1]"),
    own_dtype=frozenset({"out[1]"}),
    floating=False,
)


class TopKOperations(Operations):
    def top_k(
        self,
        x: Data[Side],
        k: int,
        axis: int = -1,
        *,
        out: tuple[Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs]:
        """The k largest elements along an axis, from the largest down, and their int64 indices.

        Of equal elements the one with the lowest index comes first. NaN ranks above all numbers.
        x holds floats, integers or bools. Both results have its shape, but for k on that axis.

        Raises:
            ValueError: k is more than the length of the axis.

        >>> dnn.top_k([2.0, 7.0, 1.0, 7.0], 3)
        (array([7., 7., 2.]), array([1, 3, 0]))
        """
        values, indices = self._run(TOP_K, (x, *several("top_k", out, 2)), (k, axis))
        return values, indices

"""Gathers with their gradients, scatter, and concatenation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from pycudnn.ops.arrays import Array, Data, Given, Out, Peer, Side
from pycudnn.ops.base import Operations
from pycudnn.ops.gather import concatenation, kernel, problem, reference, scatter
from pycudnn.problems.options import Ints
from pycudnn.runner.operation import Operation

GATHER = Operation(
    "gather",
    ("x", "indices"),
    problem.check_forward,
    {"kernel": kernel.forward, "reference": reference.forward},
    own_dtype=frozenset({"indices"}),
    floating=False,
)
GATHER_BACKWARD = replace(
    GATHER,
    name="gather_backward",
    inputs=("dy", "indices"),
    check=problem.check_backward,
    engines={"kernel": kernel.backward, "reference": reference.backward},
)
_ELEMENTS = replace(GATHER, name="gather_elements")
_ELEMENTS_BACKWARD = replace(GATHER_BACKWARD, name="gather_elements_backward")
# Most of out keeps its values, so the runner knows it as an operand that is updated in place.
SCATTER = Operation(
    "scatter",
    ("x", "indices"),
    problem.check_scatter,
    {"kernel": scatter.plan, "reference": reference.scatter},
    outputs=(),
    updated=("out",),
    own_dtype=frozenset({"indices"}),
    floating=False,
)


@lru_cache(maxsize=256)
def _concatenation(count: int) -> Operation:
    return Operation(
        "concatenate",
        tuple(f"arrays[{place}]" for place in range(count)),
        problem.check_concatenate,
        {"kernel": concatenation.plan, "reference": reference.concatenate},
        floating=False,
    )


class GatherOperations(Operations):
    def gather(
        self,
        x: Data[Side],
        indices: Array,
        axis: int = 0,
        *,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Takes slices of x along an axis, as `numpy.take` does.

        A negative index counts from the end. One that is out of range reads nothing, and gives
        NaN, the lowest signed integer, the highest unsigned one, or True.
        x holds floats, integers or bools. The indices are integers, whose axes replace `axis`.

        >>> dnn.gather([10.0, 20.0, 30.0], [0, -1, 7])
        array([10., 30., nan])
        """
        return self._run(GATHER, (x, indices, out), (axis, False), alpha, beta)

    def gather_backward(
        self,
        dy: Data[Side],
        indices: Array,
        x_shape: Ints,
        axis: int = 0,
        *,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x. An index that is out of range adds nothing.

        Where indices repeat, the order of the sum is fixed only with `deterministic=True`.

        >>> dnn.gather_backward([1.0, 2.0, 4.0], [0, 2, 0], (3,))
        array([5., 0., 2.])
        """
        return self._run(GATHER_BACKWARD, (dy, indices, out), (x_shape, axis, False), alpha, beta)

    def gather_elements(
        self,
        x: Data[Side],
        indices: Array,
        axis: int = 0,
        *,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """For axis 0, gives `x[indices[i, j], j]` at (i, j). An index is read as in `gather`.

        The indices have the rank of x, and are no longer than x on any other axis.

        >>> dnn.gather_elements([[1, 2], [3, 4]], [[1], [0]], 1)
        array([[2],
               [3]])
        """
        return self._run(_ELEMENTS, (x, indices, out), (axis, True), alpha, beta)

    def gather_elements_backward(
        self,
        dy: Data[Side],
        indices: Array,
        x_shape: Ints,
        axis: int = 0,
        *,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x, as in `gather_backward`.

        >>> dnn.gather_elements_backward([[1.0, 2.0]], [[2, 2]], (1, 3), 1)
        array([[0., 0., 3.]])
        """
        return self._run(_ELEMENTS_BACKWARD, (dy, indices, out), (x_shape, axis, True), alpha, beta)

    def scatter(self, x: Array, indices: Array, axis: int = 0, *, out: Given) -> Given:
        """Writes slices of x into `out` along an axis, and returns `out`, whose rest stays.

        It is the inverse of `gather`, so x has the shape of `gather(out, indices, axis)`. A
        negative index counts from the end, one out of range writes nothing, and of equal ones the
        last wins.
        x and `out` share a float, integer or bool dtype.

        >>> dnn.scatter([1.0, 2.0, 3.0, 4.0], [0, -1, 7, 0], out=np.zeros(3))
        array([4., 0., 2.])
        """
        self._run(SCATTER, (x, indices, out), (axis,))
        return out

    def concatenate(
        self,
        arrays: Sequence[Peer[Side]],
        axis: int = 0,
        *,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Joins arrays of one dtype along an axis. Their gradients are slices of dy.

        They hold floats, integers or bools.

        Raises:
            ValueError: there is no array, or their shapes differ on another axis.

        >>> dnn.concatenate([np.arange(2), np.arange(3)])
        array([0, 1, 0, 1, 2])
        """
        if not isinstance(arrays, tuple | list):
            raise TypeError(f"concatenate: arrays must be a list, not {type(arrays).__name__}")
        if not arrays:
            raise ValueError("concatenate: arrays is empty, but must hold at least one array")
        return self._run(_concatenation(len(arrays)), (*arrays, out), (axis,), alpha, beta)

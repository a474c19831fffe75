"""Arrays that are made of given numbers."""

from pycudnn.ops.arrays import Data, Made, Out, Side
from pycudnn.ops.base import Operations
from pycudnn.ops.fill import kernel, reference
from pycudnn.ops.fill.problem import check_arange, check_full, check_one_hot, progression
from pycudnn.problems.dtype_like import DTypeLike
from pycudnn.problems.dtypes import dtype_option
from pycudnn.problems.numbers import element, halves
from pycudnn.problems.options import Ints
from pycudnn.problems.tensor import Layout
from pycudnn.runner.operation import Operation

FULL = Operation(
    "full",
    (),
    check_full,
    {"kernel": kernel.full, "reference": reference.full},
    scalars=halves("value"),
    formula=kernel.constant,
)
ARANGE = Operation(
    "arange",
    (),
    check_arange,
    {"kernel": kernel.arange, "reference": reference.arange},
    scalars=halves("start", "step"),
)
ONE_HOT = Operation(
    "one_hot",
    ("indices",),
    check_one_hot,
    {"kernel": kernel.one_hot, "reference": reference.one_hot},
    scalars=halves("on", "off"),
    own_dtype=frozenset({"indices"}),
    floating=False,
)


class FillOperations(Operations):
    def full(
        self,
        shape: Ints,
        value: float,
        dtype: DTypeLike,
        *,
        layout: Layout | None = None,
        out: Made | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Made:
        """A DeviceBuffer, or `out`, filled with a number. An integer dtype must hold it exactly.

        >>> dnn.full(3, 7, "int32").to_host()
        array([7, 7, 7], dtype=int32)
        """
        kind, scalars = element("full", "value", value)
        options = (shape, kind, dtype_option(dtype), layout)
        return self._run(FULL, (out,), options, alpha, beta, scalars)

    def arange(
        self,
        start: float,
        stop: float | None = None,
        step: float = 1,
        *,
        dtype: DTypeLike | None = None,
        out: Made | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Made:
        """A DeviceBuffer, or `out`, that holds `numpy.arange(start, stop, step).astype(dtype)`.

        Args:
            dtype: by default int64 if all three are integers, and otherwise float64. An integer
                dtype needs an integer start and step, and must hold every element.

        Raises:
            ValueError: the step is 0, or a number is not finite.

        >>> dnn.arange(10, 0, -3).to_host()
        array([10,  7,  4,  1])
        """
        options, scalars = progression(start, stop, step, dtype_option(dtype))
        return self._run(ARANGE, (out,), options, alpha, beta, scalars)

    def one_hot(
        self,
        indices: Data[Side],
        depth: int,
        axis: int = -1,
        *,
        on: float = 1,
        off: float = 0,
        dtype: DTypeLike = "float32",
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Adds an axis of length `depth`, which is `on` at each index and `off` elsewhere.

        A negative index counts from the end. One that is out of range is `off` everywhere.

        Raises:
            TypeError: the indices are not integers.

        >>> dnn.one_hot([0, 2], 3, dtype="int64")
        array([[1, 0, 0],
               [0, 0, 1]])
        """
        on_kind, on_halves = element("one_hot", "on", on)
        off_kind, off_halves = element("one_hot", "off", off)
        options = (depth, axis, on_kind, off_kind, dtype_option(dtype))
        return self._run(ONE_HOT, (indices, out), options, alpha, beta, on_halves + off_halves)

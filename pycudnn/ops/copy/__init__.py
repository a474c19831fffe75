"""Copies: casts, changes of layout, and transfers."""

from dataclasses import replace

from pycudnn.engines.kernel.copy import formula
from pycudnn.ops.arrays import Data, Out, Side
from pycudnn.ops.base import Operations
from pycudnn.ops.copy import classic
from pycudnn.problems.copy import Copy, check_copy, copy_problem, new_tensor
from pycudnn.problems.dtype_like import DTypeLike
from pycudnn.problems.dtypes import dtype_option
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Layout
from pycudnn.runner.adapters import COPY_ENGINES
from pycudnn.runner.operation import Operation


def _check_zeros(nothing: None, shape: object, dtype: object, layout: object) -> Problem[Copy]:
    return copy_problem(None, new_tensor(shape, dtype, layout))


COPY = Operation(
    "copy",
    ("x",),
    check_copy,
    {**COPY_ENGINES, "classic": classic.plan},
    aliases=frozenset({"x"}),
    takes_complex=True,
    takes_float8=True,
    floating=False,
    formula=formula,
)
TO_DEVICE = replace(COPY, name="to_device", inputs=("array",), transfer_to="device")
TO_HOST = replace(COPY, name="to_host", inputs=("the buffer",), transfer_to="host")
COPY_FROM = replace(
    TO_DEVICE, name="copy_from", outputs=("the buffer",), aliases=frozenset({"array"})
)
ZEROS = replace(TO_DEVICE, name="zeros", check=_check_zeros, optional=frozenset({"array"}))


class CopyOperations(Operations):
    def copy(
        self,
        x: Data[Side],
        *,
        dtype: DTypeLike | None = None,
        layout: Layout | None = None,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Gives `alpha * x + beta * out` as a dense array, cast to `dtype` and in `layout`.

        By default the result keeps the dtype of x and the order of its axes in memory. A real x
        may be cast to a complex dtype, but not the reverse. A cast to an 8-bit float overflows as
        in ml_dtypes, where `quantize` saturates.
        One step of gradient descent is `dnn.copy(dw, out=w, alpha=-rate, beta=1)`.

        >>> w = np.array([1.0, 2.0])
        >>> dnn.copy([10.0, 10.0], out=w, alpha=-0.1, beta=1)
        array([0., 1.])
        """
        return self._run(COPY, (x, out), (dtype_option(dtype), layout), alpha, beta)

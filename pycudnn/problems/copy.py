"""Copies and fills: what `copy` does, and what adapters build their steps from."""

from dataclasses import dataclass

from pycudnn.problems.dtypes import COMPLEX, dtype_name
from pycudnn.problems.options import layout_option, shape_option
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor


@dataclass(frozen=True)
class Copy:
    """The result is the input in the output's dtype, or `fill` where the input is None.

    Both parts of a complex result are filled with it.
    """

    fill: float = 0.0


def copy_problem(x: Tensor | None, out: Tensor, fill: float = 0.0) -> Problem[Copy]:
    return Problem({"x": x}, {"out": out}, Copy(fill))


def check_copy(x: Tensor, dtype: object, layout: object) -> Problem[Copy]:
    name = x.dtype if dtype is None else dtype_name(dtype)
    if x.dtype in COMPLEX and name not in COMPLEX:
        raise TypeError(
            f"a cast from {x.dtype} to {name} would drop the imaginary part. "
            'Take .real, .imag or pointwise "abs" first'
        )
    if layout is None:
        return copy_problem(x, x.packed(name))
    return copy_problem(x, Tensor.laid_out(x.shape, name, layout_option(layout)))


def new_tensor(shape: object, dtype: object, layout: object) -> Tensor:
    checked = layout_option("channels_first" if layout is None else layout)
    return Tensor.laid_out(shape_option("shape", shape), dtype_name(dtype), checked)


def is_verbatim(problem: Problem[object]) -> bool:
    """Whether the problem only moves one unbroken run of bytes."""
    if not isinstance(problem.params, Copy) or not problem.is_plain:
        return False
    x, y = problem.inputs["x"], problem.output
    return x is not None and x.dtype == y.dtype and x.places_like(y) and y.is_dense

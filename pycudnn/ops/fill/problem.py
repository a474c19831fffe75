"""Arrays that are made of numbers passed at launch: `full` and `one_hot`."""

from dataclasses import dataclass

from pycudnn.problems.copy import new_tensor
from pycudnn.problems.dtypes import INTEGERS, dtype_name
from pycudnn.problems.numbers import check_element
from pycudnn.problems.options import axis_option, integer
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor


@dataclass(frozen=True)
class OneHot:
    """The indices have size 1 on `axis`, along which the result counts the classes."""

    axis: int


def expect_indices(indices: Tensor) -> None:
    # An empty list has no numbers to tell NumPy that they are integers.
    if indices.dtype not in INTEGERS and indices.size:
        raise TypeError(f"indices is {indices.dtype}, but must be of an integer type")


def check_full(shape: object, kind: str, dtype: object, layout: object) -> Problem[None]:
    result = new_tensor(shape, dtype, layout)
    check_element("value", kind, result.dtype)
    return Problem({}, {"out": result}, None)


def check_one_hot(
    indices: Tensor, depth: object, axis: object, on: str, off: str, dtype: object
) -> Problem[OneHot]:
    expect_indices(indices)
    place, name = axis_option(axis, indices.rank + 1), dtype_name(dtype)
    check_element("on", on, name)
    check_element("off", off, name)
    before, after = indices.shape[:place], indices.shape[place:]
    result = Tensor.dense((*before, integer("depth", depth, 0), *after), name)
    return Problem(
        {"indices": indices.reshaped((*before, 1, *after))}, {"out": result}, OneHot(place)
    )

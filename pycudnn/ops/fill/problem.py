"""Arrays that are made of numbers passed at launch: `full`, `arange` and `one_hot`."""

from dataclasses import dataclass
from math import ceil, isfinite
from typing import Any

from pycudnn.problems.copy import new_tensor
from pycudnn.problems.dtypes import COMPLEX, FLOATS, INTEGERS, dtype_name
from pycudnn.problems.numbers import check_element, element
from pycudnn.problems.options import axis_option, integer
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import MAX_BYTES, Tensor, ceil_div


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


def _finite(name: str, value: Any) -> float:
    """The value as a Python int or float."""
    kind, (high, low) = element("arange", name, value)
    if kind == "complex":
        raise TypeError(f"arange: {name} is complex, but must be a real number")
    if not isfinite(low):
        raise ValueError(f"arange: {name} is {low}, but must be finite")
    return low if kind == "float" else high * 2**32 + low


def progression(
    start: Any, stop: Any, step: Any, dtype: str | None
) -> tuple[tuple[Any, ...], tuple[float, ...]]:
    """The options of `arange`, and its scalars. Ranges of one length can so share a plan."""
    if stop is None:
        start, stop = 0, start
    stop, start, step = _finite("stop", stop), _finite("start", start), _finite("step", step)
    if not step:
        raise ValueError("arange: step is 0, so the range would never end")
    whole = type(start) is type(stop) is type(step) is int
    steps = ceil_div(stop - start, step) if whole else (stop - start) / step
    if steps > MAX_BYTES:
        raise ValueError(f"arange: {steps:.3g} elements are beyond the limit of 2**48 bytes")
    # The quotient may underflow.
    length = max(ceil(steps), 1) if (start < stop if step > 0 else start > stop) else 0
    dtype = dtype or ("int64" if whole else "float64")
    if dtype in FLOATS or dtype in COMPLEX:
        # NumPy goes on by the distance between its first two elements.
        step = start + step - start if length > 1 else 0
        return (length, dtype), (-0.0, float(start), -0.0, float(step))
    if not type(start) is type(step) is int:
        raise TypeError(f"arange: start and step must be integers to go with {dtype}")
    # The halves are those of 64-bit integers that wrap around.
    scalars = (*divmod(start % 2**64, 2**32), *divmod(step % 2**64, 2**32))
    ends = (start, start + (length - 1) * step) if length else ()
    return (length, dtype, *(element("arange", "stop", end)[0] for end in ends)), scalars


def check_arange(length: int, dtype: str, *ends: str) -> Problem[None]:
    """`ends` are the kinds of the first and the last element, which an integer dtype must hold."""
    for kind in ends:
        check_element("an element", kind, dtype)
    return Problem({}, {"out": Tensor.dense((length,), dtype)}, None)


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

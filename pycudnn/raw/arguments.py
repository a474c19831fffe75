"""Checks and converts the arguments that are on the host."""

import operator
from collections.abc import Sequence
from struct import Struct
from typing import Any

import numpy as np

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.status import call_cudnn
from pycudnn.raw.objects import Native

FACTORS = {np.float32: Struct("f4x").pack, np.float64: Struct("d").pack}
"""A float is padded, so that cuDNN stays within it even where it expects a double."""


def integer(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None


def real(value: Any, name: str) -> float:
    if not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return float(value)


def address(value: object, name: str) -> int:
    return 0 if value is None else integer(value, name)


def refuse_factor(value: object, name: str) -> bytes:
    raise TypeError(
        f"{name} must be a numpy.float32, or for double tensors a numpy.float64, "
        f"not {type(value).__name__}: cuDNN reads it through a pointer, so it needs a width"
    )


def element(value: object, name: str) -> Any:
    """A NumPy scalar in host memory, padded to the widest of cuDNN's types."""
    if not isinstance(value, np.generic):
        raise TypeError(
            f"{name} must be a NumPy scalar of the tensor's type, not {type(value).__name__}: "
            "cuDNN reads it through a pointer, so it needs a width"
        )
    return ffi.new("char[]", value.tobytes().ljust(32, b"\0"))


def count(number: int, name: str) -> int:
    if number < 0:
        raise ValueError(f"the count of {name} is {number}, and cannot be negative")
    return number


def sequence(values: Any, needed: int, name: str) -> Any:
    """A list or a tuple with at least the elements that cuDNN will read."""
    if type(values) not in (tuple, list):
        if isinstance(values, np.ndarray) and values.ndim == 1:
            values = values.tolist()
        elif isinstance(values, Sequence) and not isinstance(values, str | bytes):
            values = list(values)
        else:
            raise TypeError(f"{name} must be a sequence on the host, not {type(values).__name__}")
    if not 0 <= needed <= len(values):
        count(needed, name)
        raise ValueError(f"{name} has {len(values)} elements, and cuDNN would read {needed}")
    return values


def array(ctype: str, values: object, needed: int, name: str) -> Any:
    listed = sequence(values, needed, name)
    try:
        return ffi.new(ctype, listed)
    except TypeError as error:
        raise TypeError(f"{name} must hold values of type {ctype[:-2]}: {error}") from None
    except OverflowError as error:
        raise ValueError(f"{name}: {error}") from None


def room(ctype: str, needed: int, name: str) -> Any:
    """An array for results. Some getters fill one of full rank, whatever was requested."""
    return ffi.new(ctype, max(count(needed, name), 8))


def out_of_range(numbers: Sequence[tuple[str, str, int]]) -> ValueError:
    """The error for the first of these names, types and values that cffi refuses."""
    for name, ctype, value in numbers:
        try:
            ffi.new(f"{ctype} *", value)
        except OverflowError:
            return ValueError(f"{name} is {value}, which a {ctype} cannot hold")
    return ValueError("a number is too large")


def rank(axes: int) -> int:
    """cudnnSetTensorNdDescriptorEx works out strides before it checks their number, and crashes."""
    if not 1 <= axes <= lib.CUDNN_DIM_MAX:
        raise ValueError(f"nbDims is {axes}, but a tensor has 1 to {lib.CUDNN_DIM_MAX} axes")
    return axes


def batch(probabilities: Native) -> int:
    """The number of sequences that a CTC loss reads."""
    sizes, rest = ffi.new("int[8]"), ffi.new("int[10]")
    call_cudnn(
        lib.cudnnGetTensorNdDescriptor, probabilities.value, 8, rest, rest + 1, sizes, rest + 2
    )
    return int(sizes[1])


def windows(queries: Native, current: int = -1) -> int:
    """The number of attention windows that a call reads."""
    if current >= 0:
        return current + 1
    sizes, null = ffi.new("int[8]"), ffi.NULL
    query = null, null, lib.CUDNN_SEQDATA_DIM_COUNT, sizes, null, null, 0, null, null
    call_cudnn(lib.cudnnGetSeqDataDescriptor, queries.value, *query)
    return int(sizes[lib.CUDNN_SEQDATA_TIME_DIM])

"""Turns whatever the caller passes into something that the runner can read."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pycudnn.device.protocols import reader_for
from pycudnn.device.view import View
from pycudnn.problems.dtypes import (
    COMPLEX,
    FLOAT8S,
    FLOATS,
    SHORT_INTEGERS,
    dtype_name,
    numpy_dtype,
)
from pycudnn.problems.tensor import Shape, Tensor, within_limits
from pycudnn.runner.operation import Operation
from pycudnn.runner.slips import several_arrays

LITERALS = (list, tuple, bool, int, float, complex)


class Described(NamedTuple):
    """An operand of the descriptor form."""

    array: object
    tensor: Tensor

    def reading(self, given: Tensor, contiguous: bool) -> Tensor:
        """How to read the array, which is `given`: by index, or as the descriptor's raw memory."""
        wanted = self.tensor
        if given.dtype != wanted.dtype:
            raise TypeError(f"it is {given.dtype}, but its descriptor is {wanted.dtype}")
        if given.shape == wanted.shape:
            return given
        if not contiguous:
            raise ValueError(
                f"it is {given.shape} and not C-contiguous, so it can be read neither by index "
                f"nor as raw memory under a descriptor of {wanted.shape}"
            )
        if given.size < wanted.span:
            raise ValueError(
                f"it has {given.size} elements, but its descriptor {wanted.shape} "
                f"needs {wanted.span}"
            )
        return Tensor(wanted.shape, wanted.strides, wanted.dtype, given.alignment)


class HostForm(NamedTuple):
    """`tensor` is a host array's copy on the device. A `direct` one has the very same bytes."""

    tensor: Tensor
    direct: bool
    key: str


@lru_cache(maxsize=4096)
def host_form(shape: Shape, byte_strides: Shape, dtype: np.dtype[Any]) -> HostForm:
    name = dtype_name(dtype, "it")
    tensor = within_limits(Tensor(shape, byte_strides, name).packed(), "it")
    alike = all(n == 1 or a == b for n, a, b in zip(shape, byte_strides, tensor.byte_strides))
    direct = dtype.isnative and (alike or not tensor.size)
    return HostForm(tensor, direct, f"host {direct} {tensor.key}")


def host_array(value: Any, writing: bool) -> NDArray[Any]:
    """An ndarray over a host operand. Only an input may be converted."""
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(value, masked.MaskedArray):
        raise TypeError("it is a masked array, and pycudnn would ignore the mask; use .filled()")
    try:
        memoryview(value)
        shares = True
    except (TypeError, ValueError):
        shares = isinstance(value, np.ndarray) or hasattr(value, "__array_interface__")
    if isinstance(value, type) or (not shares and (writing or not hasattr(value, "__array__"))):
        kind = "a writable array" if writing else "an array"
        raise TypeError(f"it is of type {type(value).__name__}, but must be {kind}")
    if writing and isinstance(value, np.generic | bytes):
        raise ValueError("it is read-only")
    return np.asarray(value)


def literal_array(value: object, dtype: str | None, floating: bool) -> NDArray[Any]:
    """A list or a Python scalar as an array, of `dtype` if there is one.

    A complex one stays complex, and takes only the precision of a real dtype.
    """
    try:
        array = np.asarray(value)
    except ValueError:
        ragged = "it is a list whose rows differ in length, or nest too deeply"
        raise ValueError(several_arrays(value) or ragged) from None
    except TypeError:  # It holds arrays that refuse to come to the host.
        if refusal := several_arrays(value):
            raise TypeError(refusal) from None
        raise
    natural = dtype_name(array.dtype, "it")
    dtype = dtype or ("float64" if floating else natural)
    if natural in COMPLEX and dtype not in COMPLEX:
        dtype = "complex64" if dtype == "float32" else natural
    with np.errstate(all="ignore"):
        converted = array.astype(numpy_dtype(dtype))
    if dtype not in (*FLOATS, *FLOAT8S, *COMPLEX) and not np.array_equal(array, converted):
        raise TypeError(f"it holds values that the arrays' dtype, {dtype}, cannot")
    return converted


def list_dtype(op: Operation, name: str, operands: Sequence[object], stream: int) -> str | None:
    """The dtype that a list takes as the operand of this name. With None it keeps its own."""
    for names, dtype_for in op.groups.items():
        if name in names:
            return dtype_for(literal_dtype(op, operands, stream))
    return None if name in op.own_dtype else literal_dtype(op, operands, stream)


def literal_dtype(op: Operation, operands: Sequence[object], stream: int) -> str | None:
    """The dtype that lists take: that of the first array, or else complex if one of them is."""
    sharing = [
        (n, v) for n, v in zip(op.names, operands) if v is not None and n not in op.own_dtype
    ]
    # What cannot be read is refused under its own name when its turn comes.
    for name, value in sharing:
        if type(value) not in LITERALS:
            with suppress(TypeError, ValueError, BufferError):
                dtype = _array_dtype(value, stream)
                if name not in op.widens or dtype not in SHORT_INTEGERS:
                    return dtype
    lists: list[Any] = [value for _, value in sharing if type(value) in LITERALS]
    with suppress(TypeError, ValueError):
        if op.takes_complex and len(lists) > 1 and any(map(np.iscomplexobj, lists)):
            return "complex128"
    return None


def _array_dtype(value: object, stream: int) -> str:
    if isinstance(value, View):
        return value._tensor.dtype
    if read := reader_for(value):
        return read(value, stream)[1].tensor.dtype
    return dtype_name(host_array(value, False).dtype)

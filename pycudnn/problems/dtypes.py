"""Element types. Inside pycudnn a dtype is its name, so bfloat16 needs no NumPy support."""

from collections.abc import Hashable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from pycudnn.problems.messages import brief

HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
ITEMSIZE = {"bfloat16": 2} | {
    name: np.dtype(name).itemsize for name in (*FLOATS, *INTEGERS, "bool") if name != "bfloat16"
}
_SPELLINGS = (str, type, np.dtype)


def dtype_name(dtype: object, argument: str = "dtype") -> str:
    """The name of a dtype given as NumPy, ml_dtypes, PyTorch or JAX spell it."""
    name = (str(dtype) if isinstance(dtype, _SPELLINGS) else brief(dtype)).removeprefix("torch.")
    if name not in ITEMSIZE and isinstance(dtype, _SPELLINGS):
        try:
            name = np.dtype(dtype).name
        except (SyntaxError, TypeError, ValueError):  # NumPy parses a string with a comma.
            name = brief(dtype)
    if name not in ITEMSIZE:
        raise TypeError(f"{argument} is {name}, but must be a float, integer or bool type")
    return name


_known_dtype_name = lru_cache(maxsize=256)(dtype_name)


def dtype_option(dtype: Any) -> str | None:
    """A `dtype=` argument as a name that can be part of a plan's key. None stays None."""
    if dtype is None:
        return None
    # A tuple or a slice can hold what has no hash.
    hashable = isinstance(dtype, Hashable) and type(dtype) not in (tuple, slice)
    return _known_dtype_name(dtype) if hashable else dtype_name(dtype)


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(
            "NumPy holds bfloat16 only through ml_dtypes. Run pip install ml_dtypes, "
            "or cast on the device with dnn.copy(x, dtype='float32')"
        ) from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def public_dtype(name: str) -> Any:
    """What `.dtype` shows: the NumPy dtype, or "bfloat16" where ml_dtypes is not installed."""
    try:
        return numpy_dtype(name)
    except TypeError:
        return name


def accumulator(name: str) -> str:
    """The type in which arithmetic on a float type is done."""
    return "float32" if name in HALVES else name

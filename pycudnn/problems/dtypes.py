"""Element types. Inside pycudnn a dtype is its name, so none needs NumPy's support."""

from collections.abc import Hashable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from pycudnn.problems.hints import hint
from pycudnn.problems.messages import brief


class DType(NamedTuple):
    """
    Attributes:
        kind: "float", "float8", "complex", "int", "uint" or "bool".
        accumulator: the dtype in which arithmetic on it is done.
        cuda: its type in CUDA C++. Kernels include no header, so a half type is a bare struct.
            They see a complex array as its real parts, and get the 8-bit floats from float8.cu.
        dlpack: its type code there.
        cudnn, cublas: the ends of its CUDNN_DATA_ and CUDA_R_ constants, where it has them.
    """

    itemsize: int
    kind: str
    accumulator: str
    cuda: str
    dlpack: int
    cudnn: str | None = None
    cublas: str | None = None


_HALF = "struct { unsigned short bits; }"
DTYPES = {
    "float16": DType(2, "float", "float32", _HALF, 2, "HALF", "16F"),
    "bfloat16": DType(2, "float", "float32", _HALF, 4, "BFLOAT16", "16BF"),
    "float32": DType(4, "float", "float32", "float", 2, "FLOAT", "32F"),
    "float64": DType(8, "float", "float64", "double", 2, "DOUBLE", "64F"),
    "float8_e4m3fn": DType(1, "float8", "float32", "", 10, "FP8_E4M3", "8F_E4M3"),
    "float8_e5m2": DType(1, "float8", "float32", "", 12, "FP8_E5M2", "8F_E5M2"),
    "complex64": DType(8, "complex", "complex64", "", 5),
    "complex128": DType(16, "complex", "complex128", "", 5),
    "int8": DType(1, "int", "int8", "signed char", 0, "INT8", "8I"),
    "int16": DType(2, "int", "int16", "short", 0),
    "int32": DType(4, "int", "int32", "int", 0, "INT32", "32I"),
    "int64": DType(8, "int", "int64", "long long", 0, "INT64"),
    "uint8": DType(1, "uint", "uint8", "unsigned char", 1, "UINT8"),
    "uint16": DType(2, "uint", "uint16", "unsigned short", 1),
    "uint32": DType(4, "uint", "uint32", "unsigned", 1),
    "uint64": DType(8, "uint", "uint64", "unsigned long long", 1),
    "bool": DType(1, "bool", "bool", "bool", 6, "BOOLEAN"),
}
FLOATS = tuple(name for name, dtype in DTYPES.items() if dtype.kind == "float")
HALVES = tuple(name for name in FLOATS if DTYPES[name].itemsize == 2)
FLOAT8S = tuple(name for name, dtype in DTYPES.items() if dtype.kind == "float8")
QUANTIZED = {"int8": 127.0, "float8_e4m3fn": 448.0, "float8_e5m2": 57344.0}
"""The 8-bit types that tensor cores multiply, each with its largest finite value."""
ML_DTYPES = ("bfloat16", *FLOAT8S)
"""Those that NumPy holds only through ml_dtypes, and that only DLPack can describe."""
INTEGERS = tuple(name for name, dtype in DTYPES.items() if dtype.kind in ("int", "uint"))
SHORT_INTEGERS = tuple(name for name in INTEGERS if DTYPES[name].itemsize <= 2)
"""Those that float32 holds exactly."""
COMPLEX = {"complex64": "float32", "complex128": "float64"}
"""Each complex dtype, and that of its parts."""

_SPELLINGS = (str, type, np.dtype)


def dtype_name(dtype: object, argument: str = "dtype") -> str:
    """The name of a dtype given as NumPy, ml_dtypes, PyTorch or JAX spell it."""
    name = (str(dtype) if isinstance(dtype, _SPELLINGS) else brief(dtype)).removeprefix("torch.")
    if name not in DTYPES and isinstance(dtype, _SPELLINGS):
        try:
            name = np.dtype(dtype).name
        except (SyntaxError, TypeError, ValueError):  # NumPy parses a string with a comma.
            name = brief(dtype)
    if name not in DTYPES:
        constants = {f"CUDNN_DATA_{each.cudnn}": own for own, each in DTYPES.items() if each.cudnn}
        own = constants.get(dtype) if isinstance(dtype, str) else None
        raise TypeError(
            f"{argument} is {name}, but must be a float, complex, integer or bool type"
            + hint(f"Here it is called {own!r}" if own else "")
        )
    return name


def is_byte_swapped(dtype: object) -> bool:
    """Whether a dtype that `dtype_name` accepts has the other byte order, which its name omits."""
    name = str(dtype).removeprefix("torch.")
    return name not in DTYPES and isinstance(dtype, _SPELLINGS) and not np.dtype(dtype).isnative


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
    if name not in ML_DTYPES:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(
            f"NumPy holds {name} only through ml_dtypes. Run pip install ml_dtypes, "
            "or cast on the device with dnn.copy(x, dtype='float32')"
        ) from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def public_dtype(name: str) -> Any:
    """What `.dtype` shows: the NumPy dtype, or its name where that needs an absent ml_dtypes."""
    try:
        return numpy_dtype(name)
    except TypeError:
        return name


def accumulator(name: str) -> str:
    return DTYPES[name].accumulator


def drifts(name: str, terms: float) -> bool:
    """Whether a result of this dtype needs float64 for so many terms that are added in turn.

    Where the terms are alike, their rounding errors lean one way: in float32, 1024 of them are off
    by 1e-5. A half result hides eight times as much.
    """
    return name in FLOATS and terms > (2**13 if name in HALVES else 2**10)


def product_accumulator(name: str) -> str:
    """The dtype in which a matmul or a convolution sums its products."""
    return "int32" if name == "int8" else DTYPES[name].accumulator

"""The ways to spell a dtype, for a type checker. `dtypes.dtype_name` reads them."""

from typing import Any, Literal, Protocol

import numpy as np

DTypeName = Literal[
    "float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2",
    "complex64", "complex128",
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool",
]  # fmt: skip


class TorchDType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


DTypeLike = DTypeName | np.dtype[Any] | type | TorchDType

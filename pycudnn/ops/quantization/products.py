"""What matmul and conv share of precision: their result's dtype, and operands with scales."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from pycudnn.engines import Target
from pycudnn.ops.quantization.scales import in_float32
from pycudnn.problems.dtypes import FLOAT8S, FLOATS, QUANTIZED, product_accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.operation import Operation

ADDENDS = ("bias", "residual")
FIRST_FP8_ARCHITECTURE = 89
MAX_INT8_DEPTH = 2**17 - 1
"""The most products of int8 whose sum is sure to fit in int32."""


def are_8_bit(first: Tensor, second: Tensor) -> bool:
    """Whether two factors are both int8, or both FP8 of either kind."""
    dtypes = {first.dtype, second.dtype}
    return dtypes == {"int8"} or dtypes <= set(FLOAT8S)


def suits_tensor_cores(dtype: str, depth: int, target: Target) -> bool:
    """Whether this GPU multiplies an 8-bit type as it is, in sums of this length."""
    if dtype == "int8":
        return depth <= MAX_INT8_DEPTH
    return target.gpu_queue.gpu.architecture >= FIRST_FP8_ARCHITECTURE


def result_dtype(factors: str, dtype: str | None, scaled: bool, **addends: Tensor | None) -> str:
    """That of a product whose call may name one, which its addends must have too."""
    if scaled and factors not in QUANTIZED:
        raise TypeError(f"scales need factors of {', '.join(QUANTIZED)}, and these are {factors}")
    usual = "float32" if scaled else addend_dtype(factors) or factors
    allowed = dict.fromkeys((usual, *FLOATS) if factors in (*FLOATS, *QUANTIZED) else (usual,))
    if dtype is not None and dtype not in allowed:
        raise TypeError(
            f"dtype is {dtype}, but a {'scaled ' * scaled}product of {factors} gives "
            f"{', '.join(allowed)}"
        )
    dtype = dtype or usual
    for name, addend in addends.items():
        if addend and addend.dtype != dtype:
            raise TypeError(f"{name} is {addend.dtype}, but must have the result's dtype, {dtype}")
    return dtype


def addend_dtype(factors: str | None) -> str | None:
    """In a call with neither `dtype` nor `scales`."""
    return product_accumulator(factors) if factors in QUANTIZED else factors


@cache
def giving(op: Operation, dtype: str) -> Operation:
    """The product, for calls whose result and addends have this dtype whatever the factors have."""
    return replace(
        op,
        own_dtype=op.own_dtype | {*ADDENDS, *op.outputs},
        groups={**op.groups, ADDENDS: lambda _: dtype},
    )


def with_scales(op: Operation, check: Callable[..., Problem[Any]]) -> Operation:
    """The product, with a scale for each factor. Calls with none keep their shorter keys."""
    scales = tuple(f"{name}_scale" for name in op.inputs[:2])
    return replace(
        op,
        inputs=(*op.inputs[:2], *scales, *op.inputs[2:]),
        check=check,
        scalars=(*op.scalars, "factor"),
        optional=op.optional | set(scales),
        own_dtype=frozenset(scales),
        widens=frozenset(),
        groups={**op.groups, scales: in_float32},
    )

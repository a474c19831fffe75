"""Scales as callers give them. A number is passed at launch, and an array is an operand."""

from collections.abc import Collection
from typing import Any

import numpy as np

from pycudnn.problems.deferred import Deferred
from pycudnn.problems.messages import brief
from pycudnn.problems.options import scalar
from pycudnn.problems.tensor import Tensor

FLOAT32_MAX = float(np.finfo(np.float32).max)
FLOAT32_MIN = float(np.finfo(np.float32).smallest_subnormal)
_NOT_ARRAYS = (float, int, np.generic, Deferred, type(None))


def split_scale(
    method: str, name: str, scale: object, least: float = -FLOAT32_MAX
) -> tuple[Any, float]:
    """The array or None, and the number or 1."""
    if isinstance(scale, _NOT_ARRAYS):
        return None, scalar(method, name, scale, least, FLOAT32_MAX)
    return scale, 1.0


def split_scales(method: str, names: tuple[str, ...], scales: object) -> tuple[Any, Any, float]:
    """For the two factors of a product: their arrays, and the product of their numbers."""
    if not isinstance(scales, tuple | list) or len(scales) != 2:
        raise TypeError(
            f"{method}: scales must be ({', '.join(names)}), each a number or an array, "
            f"not {brief(scales)}"
        )
    first, first_factor = split_scale(method, names[0], scales[0])
    second, second_factor = split_scale(method, names[1], scales[1])
    return first, second, first_factor * second_factor


def in_float32(others: str | None) -> str:
    """The dtype of a list of scales."""
    return "float32"


def lined_up(name: str, scale: Tensor, operand: Tensor, summed: Collection[int] = ()) -> Tensor:
    """A checked scale, with the rank of its operand and size 1 on the `summed` axes."""
    if scale.dtype != "float32":
        raise TypeError(f"{name} is {scale.dtype}, but must be float32")
    most = tuple(1 if axis in summed else n for axis, n in enumerate(operand.shape))
    shape = (1,) * (operand.rank - scale.rank) + scale.shape
    if len(shape) > operand.rank or any(n not in (1, m) for n, m in zip(shape, most)):
        why = ": it must be constant along the axes that the product sums over" * bool(summed)
        raise ValueError(f"{name} is {scale.shape}, but must broadcast to {most}{why}")
    return scale.reshaped(shape)

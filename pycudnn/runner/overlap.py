"""Exact tests of overlap. NumPy solves them from addresses and strides, and reads no memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAX_WORK = 10**6


def overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Whether two arrays share a byte. Strides too tangled to tell count as overlapping."""
    try:
        return bool(np.shares_memory(a, b, _MAX_WORK))  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def overlaps_itself(array: NDArray[Any]) -> bool:
    # Two positions first differ on some axis. Shifted so that the lower has index 0 there and on
    # the axes before, they fall into these two parts.
    for axis in range(array.ndim if array.size else 0):
        rest = array[(0,) * axis]
        if overlap(rest[:1], rest[1:]):
            return True
    return False


def same_view(a: NDArray[Any], b: NDArray[Any]) -> bool:
    start_a, start_b = (array.__array_interface__["data"][0] for array in (a, b))
    return (start_a, a.shape, a.dtype) == (start_b, b.shape, b.dtype) and all(
        size == 1 or p == q for size, p, q in zip(a.shape, a.strides, b.strides)
    )

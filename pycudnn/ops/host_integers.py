"""Lengths and labels that the caller holds on the host, where their values can be checked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycudnn.device.view import View
from pycudnn.problems.messages import brief
from pycudnn.runner.operands import host_array

_DLPACK_HOSTS = (1, 3)
"""Plain and pinned memory."""
_MAX_ENTRIES = 2**24
"""Each is looked at in Python, and a range or a broadcast array can be of any length."""


def on_device(value: Any) -> bool:
    if hasattr(value, "__dlpack_device__") and not isinstance(value, View):
        return value.__dlpack_device__()[0] not in _DLPACK_HOSTS
    return isinstance(value, View) or hasattr(value, "__cuda_array_interface__")


def host_integers(name: str, value: Any, rank: int = 1) -> NDArray[Any]:
    if on_device(value):
        raise TypeError(f"{name} is on a device, but must be integers on the host")
    if isinstance(value, range) and value[_MAX_ENTRIES:]:
        raise ValueError(f"{name} is {brief(value)}, which is longer than the limit of 2**24")
    try:
        listed = isinstance(value, list | tuple | range)
        array = np.asarray(value) if listed else host_array(value, False)
    except (MemoryError, TypeError, ValueError):
        raise TypeError(
            f"{name} must be a list or an array of integers, with no mask, not {brief(value)}"
        ) from None
    if max(array.size, *array.shape, 0) > _MAX_ENTRIES:
        raise ValueError(f"{name} is {array.shape}, which is more than the limit of 2**24")
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} is {array.dtype}, but must be integers")
    if array.ndim != rank:
        raise ValueError(f"{name} is {array.shape}, but must have rank {rank}")
    return array

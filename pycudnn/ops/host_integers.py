"""Lengths and labels that the caller holds on the host, where their values can be checked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycudnn.device.view import View
from pycudnn.runner.operands import host_array

_DLPACK_HOSTS = (1, 3)
"""Plain and pinned memory."""


def on_device(value: Any) -> bool:
    if hasattr(value, "__dlpack_device__") and not isinstance(value, View):
        return value.__dlpack_device__()[0] not in _DLPACK_HOSTS
    return isinstance(value, View) or hasattr(value, "__cuda_array_interface__")


def host_integers(name: str, value: Any, rank: int = 1) -> NDArray[Any]:
    if on_device(value):
        raise TypeError(f"{name} is on a device, but must be integers on the host")
    try:
        array = np.asarray(value) if isinstance(value, list | tuple | range) else None
        array = host_array(value, False) if array is None else array
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a list or an array of integers: {error}") from None
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} is {array.dtype}, but must be integers")
    if array.ndim != rank:
        raise ValueError(f"{name} is {array.shape}, but must have rank {rank}")
    return array

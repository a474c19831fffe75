"""What a device is, and how much of its memory is free."""

import os
from typing import NamedTuple

from pycudnn._ffi import ffi, lib
from pycudnn.device import DeviceName, open_device
from pycudnn.device.cuda.device import Gpu


class DeviceInfo(NamedTuple):
    """A device at one moment. Memory is in bytes, and what a pool keeps for later is not free.

    Attributes:
        compute_capability: (major, minor), which is (0, 0) for the cpu.

    >>> from pycudnn import device_info
    >>> info = device_info("cpu")
    >>> info.name, info.compute_capability
    ('cpu', (0, 0))
    """

    name: str
    compute_capability: tuple[int, int]
    total_memory: int
    free_memory: int


def device_info(device: DeviceName = 0) -> DeviceInfo:
    """Describes a GPU, or the cpu. It needs the driver, and not cuDNN.

    Raises:
        NoDeviceError: there is no driver, or no GPU of that number.

    >>> from pycudnn import device_info
    >>> device_info("cpu").total_memory > 0
    True
    """
    opened = open_device(device)
    if not isinstance(opened, Gpu):
        free = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGESIZE")
        return DeviceInfo("cpu", (0, 0), opened.total_memory, free)
    sizes = ffi.new("size_t[2]")
    opened.call(lib.cuMemGetInfo_v2, sizes, sizes + 1)
    return DeviceInfo(opened.model, divmod(opened.architecture, 10), opened.total_memory, sizes[0])

"""What a device offers: memory, streams and transfers. The cpu is a device like a GPU."""

from typing import Literal

from pycudnn.device.base import Device, Queue
from pycudnn.device.cpu import CPU, CpuQueue
from pycudnn.device.cuda.device import Gpu, device_count, open_gpu
from pycudnn.device.cuda.queue import GpuQueue
from pycudnn.problems.options import integer

DeviceName = int | Literal["cpu"]

__all__ = ["DeviceName", "device_count", "open_device", "open_queue"]


def open_device(name: object) -> Device:
    if isinstance(name, str):
        if name != "cpu":
            raise ValueError(f'device is {name!r}, but must be a GPU\'s number or "cpu"')
        return CPU
    return open_gpu(integer("device", name, 0))


def open_queue(device: Device) -> Queue:
    return GpuQueue(device) if isinstance(device, Gpu) else CpuQueue(device)

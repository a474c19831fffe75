"""Moves bytes between the host and a GPU, through a bounded pool of pinned memory."""

import os
from typing import Any

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.owner import Owned
from pycudnn._ffi.status import call_cuda, cuda_error
from pycudnn.device.base import Device

PIECE = 2**20
SMALL = 2**16
"""Up to this size the driver's own staging of pageable memory is the quicker."""


class Transfers:
    """Lanes are made as transfers need them: at most PC_LANES, with two pinned pieces each."""

    def __init__(self, device: Device, queue: Any) -> None:
        self._device = device
        self._queue = queue
        self._max_lanes = min(lib.PC_LANES, len(os.sched_getaffinity(0)))
        self._lanes = ffi.new("pc_lane[]", self._max_lanes)
        self._owned: list[tuple[Owned, ...]] = []

    @property
    def pinned_bytes(self) -> int:
        return 2 * PIECE * len(self._owned)

    def _add_lane(self) -> None:
        memory = self._device.allocate_pinned(2 * PIECE)
        events = self._device.create_event(), self._device.create_event()
        lane = self._lanes[len(self._owned)]
        lane.slots = [memory.value, memory.value + PIECE]
        lane.events = [event.value for event in events]
        self._owned.append((memory, *events))

    def move(self, address: int, host: int, nbytes: int, upload: bool) -> None:
        pinned = lib.pc_device_of(host) >= 0
        if _is_one_allocation(host, nbytes) if pinned else nbytes <= SMALL:
            stream = self._queue.stream
            if upload:
                call_cuda(lib.cuMemcpyHtoDAsync_v2, address, host, nbytes, stream)
            else:
                call_cuda(lib.cuMemcpyDtoHAsync_v2, host, address, nbytes, stream)
            if pinned:  # Otherwise the driver has finished with the host memory already.
                call_cuda(lib.cuStreamSynchronize, stream)
            return
        count = min(nbytes // PIECE, self._max_lanes) or 1
        while len(self._owned) < count:
            self._add_lane()
        status = lib.pc_transfer(
            self._queue, self._lanes, count, PIECE, address, host, nbytes, upload
        )
        if status:
            raise cuda_error(status, "cuMemcpyHtoDAsync" if upload else "cuMemcpyDtoHAsync")

    def clear(self) -> None:
        self._owned.clear()


def _is_one_allocation(host: int, nbytes: int) -> bool:
    found = lib.pc_locate(host)
    inside = found.start <= host and host + nbytes <= found.start + found.bytes
    return bool(found.memory_type == lib.CU_MEMORYTYPE_HOST and inside)

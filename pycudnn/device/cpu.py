"""The cpu device. Its memory is the host's, and its work is done by the time a call returns."""

import os
import time
from collections.abc import Callable

import numpy as np

from pycudnn._ffi import ffi, native
from pycudnn._ffi.owner import Owned
from pycudnn.device.base import CAPTURING, Device, Launch, Queue
from pycudnn.errors import OutOfMemoryError


class Cpu(Device):
    name = "cpu"
    engines = ("reference",)
    total_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    dlpack = (1, 0)

    def allocate(self, nbytes: int) -> Owned:
        try:
            memory = np.empty(nbytes + 255, np.uint8)
        except MemoryError as error:
            raise OutOfMemoryError(str(error)) from None
        return Owned(-(-native.address_of(memory) // 256) * 256, None, memory)

    def allocate_pinned(self, nbytes: int) -> Owned:
        return self.allocate(nbytes)

    def keep_until_idle(self, objects: object) -> None:
        """It is idle now."""

    def check_stream(self, stream: int) -> None:
        """Any integer will do, since nothing is ever queued."""

    def create_stream(self) -> Owned:
        return Owned(0, None)

    def create_event(self, timing: bool = False) -> Owned:
        moment = ffi.new("double *")
        return Owned(int(ffi.cast("uintptr_t", moment)), None, moment)

    def record(self, event: int, stream: int) -> None:
        ffi.cast("double *", event)[0] = time.perf_counter()

    def wait(self, stream: int, event: int) -> None:
        """Every event has happened already."""

    def stream_done(self, stream: int, block: bool) -> bool:
        return True

    def event_done(self, event: int, block: bool) -> bool:
        return True

    def seconds_between(self, start: int, end: int) -> float:
        return float(ffi.cast("double *", end)[0] - ffi.cast("double *", start)[0])

    def is_capturing(self, stream: int) -> bool:
        return False


class CpuQueue(Queue):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._recorded: list[tuple[Launch, list[int], tuple[float, ...]]] = []
        self._state = 0
        self.enter = lambda: self._state
        self.leave = lambda state: None
        self.is_idle = lambda: True

    def start_engines(self) -> None:
        """The reference needs only NumPy."""

    def wait_for_all_streams(self) -> None:
        """Nothing is ever queued."""

    def upload(self, address: int, host: int, nbytes: int) -> None:
        ffi.memmove(ffi.cast("char *", address), ffi.cast("char *", host), nbytes)

    def download(self, host: int, address: int, nbytes: int) -> None:
        self.upload(host, address, nbytes)

    def begin_capture(self) -> None:
        self._state = CAPTURING

    def record(self, launch: Launch, pointers: list[int], scalars: tuple[float, ...]) -> None:
        self._recorded.append((launch, pointers, scalars))

    def end_capture(self, needs: object) -> Callable[[], None]:
        recorded, self._recorded, self._state = self._recorded, [], 0

        def replay(_needs: object = needs) -> None:
            for launch, pointers, scalars in recorded:
                launch(pointers, scalars)

        return replay

    def abort_capture(self) -> None:
        self._recorded, self._state = [], 0

    def clear(self) -> None:
        """Nothing is kept."""


CPU = Cpu()

"""The cpu device. Its memory is the host's, and its work is done by the time a call returns."""

import os
import time
from collections.abc import Callable
from functools import partial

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
    """A capture is a graph here too, though its replay takes the nodes in turn.

    Attributes:
        nodes: those of the capture under way, each with the places of the ones it waits for.
    """

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.nodes: list[tuple[Callable[[], None], set[int]]] = []
        self._dependencies: set[int] = set()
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
        self._dependencies, self._state = set(), CAPTURING

    def record(self, launch: Launch, pointers: list[int], scalars: tuple[float, ...]) -> None:
        self.nodes.append((partial(launch, pointers, scalars), self._dependencies))
        self._dependencies = {len(self.nodes) - 1}

    def capture_dependencies(self) -> set[int]:
        return self._dependencies

    def set_capture_dependencies(self, nodes: set[int]) -> None:
        self._dependencies = nodes

    def end_capture(self, needs: object) -> Callable[[], None]:
        nodes, self.nodes, self._state = self.nodes, [], 0

        def replay(_needs: object = needs) -> None:
            for run, _ in nodes:
                run()

        return replay

    def abort_capture(self) -> None:
        self.nodes, self._state = [], 0

    def clear(self) -> None:
        """Nothing is kept."""


CPU = Cpu()

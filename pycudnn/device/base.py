"""The interface that the cpu and a GPU share. Streams, events and addresses are integers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

from pycudnn._ffi import lib
from pycudnn._ffi.owner import Owned

Launch = Callable[[list[int], tuple[float, ...]], None]
"""Queues a plan's work. It takes the addresses and the scalars of one call."""

CAPTURING: int = lib.PC_CAPTURING
"""The flag in `Queue.enter`'s result that says that launches are being recorded."""

FORKED = (
    "this process was forked from one that uses pycudnn, and CUDA does not survive a fork. "
    'Start processes with the "spawn" method, and make a handle in each'
)


class Device(ABC):
    """One for each GPU in the process, and one for the cpu. Any thread may call it."""

    name: int | Literal["cpu"]
    engines: tuple[str, ...]
    total_memory: int
    dlpack: tuple[int, int]

    def __str__(self) -> str:
        return describe(self.name)

    @abstractmethod
    def allocate(self, nbytes: int) -> Owned:
        """Memory aligned to 256 bytes. It is freed after all the device's work on it."""

    @abstractmethod
    def allocate_pinned(self, nbytes: int) -> Owned:
        """Host memory that the device reads and writes at the speed of the bus."""

    @abstractmethod
    def keep_until_idle(self, objects: object) -> None:
        """Holds objects until the device's work has ended. A finaliser may call this."""

    @abstractmethod
    def check_stream(self, stream: int) -> None:
        """Raises ValueError for an integer that is no stream of this device."""

    @abstractmethod
    def create_stream(self) -> Owned: ...

    @abstractmethod
    def create_event(self, timing: bool = False) -> Owned: ...

    @abstractmethod
    def record(self, event: int, stream: int) -> None: ...

    @abstractmethod
    def wait(self, stream: int, event: int) -> None: ...

    @abstractmethod
    def stream_done(self, stream: int, block: bool) -> bool: ...

    @abstractmethod
    def event_done(self, event: int, block: bool) -> bool: ...

    @abstractmethod
    def seconds_between(self, start: int, end: int) -> float: ...

    @abstractmethod
    def is_capturing(self, stream: int) -> bool: ...


def describe(name: int | str) -> str:
    return f"GPU {name}" if isinstance(name, int) else "the cpu"


class Queue(ABC):
    """One handle's ordered work on a device. The handle's lock guards it.

    Attributes:
        stream: the handle's stream. It stays so while a capture records on another.
        is_idle: whether all work on the stream has ended. It disturbs nobody's capture.
        enter: selects the device. A result other than 0 must go to `leave`.
    """

    enter: Callable[[], int]
    leave: Callable[[int], None]
    is_idle: Callable[[], int]

    def __init__(self, device: Device) -> None:
        self.device = device
        self.stream = 0
        self._event = device.create_event()

    def order(self, first: int, then: int) -> None:
        """Makes the stream `then` wait for the work that is on `first` now."""
        self.device.record(self._event.value, first)
        self.device.wait(then, self._event.value)

    def use_stream(self, stream: int) -> None:
        self.stream = stream

    @abstractmethod
    def start_engines(self) -> None:
        """Loads what operations need. A queue that only copies can do without."""

    @abstractmethod
    def wait_for_all_streams(self) -> None:
        """Orders later work after everything that is now queued anywhere on the device."""

    def waits_on_host(self) -> bool:
        """Whether `wait_for_all_streams` blocks the caller until the whole device is idle."""
        return False

    @abstractmethod
    def upload(self, address: int, host: int, nbytes: int) -> None:
        """Returns once the host memory has been read."""

    @abstractmethod
    def download(self, host: int, address: int, nbytes: int) -> None:
        """Returns once the host memory has been written."""

    def send(self, address: int, pinned: int, nbytes: int) -> None:
        """`upload` from pinned memory, which must stay as it is until a later `fetch` returns."""
        self.upload(address, pinned, nbytes)

    def fetch(self, pinned: int, address: int, nbytes: int) -> None:
        """`download` into pinned memory."""
        self.download(pinned, address, nbytes)

    @abstractmethod
    def begin_capture(self) -> None: ...

    def record(self, launch: Launch, pointers: list[int], scalars: tuple[float, ...]) -> None:
        """Adds a launch to the capture under way."""
        launch(pointers, scalars)

    @abstractmethod
    def capture_dependencies(self) -> set[int]:
        """The nodes of our own capture that the next recorded work will wait for."""

    @abstractmethod
    def set_capture_dependencies(self, nodes: set[int]) -> None: ...

    @abstractmethod
    def end_capture(self, needs: object) -> Callable[[], None]:
        """Returns the function that replays the capture. `needs` outlives its last replay."""

    @abstractmethod
    def abort_capture(self) -> None:
        """Drops the capture under way, if any, from whatever point its start or end had reached."""

    def capture_id(self) -> int:
        """Tells apart the captures in which other libraries record the stream."""
        return 0

    def is_sound(self) -> bool:
        """False after a fault, such as an illegal address, that makes all later work fail."""
        return True

    @property
    def staging_bytes(self) -> int:
        return 0

    @abstractmethod
    def clear(self) -> None:
        """Drops whatever can be made again."""

    def close(self) -> None:
        self.clear()

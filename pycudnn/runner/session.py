"""A handle's state: its stream, memory and lifetime, under one lock."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NoReturn, TypeVar
from weakref import WeakSet

from pycudnn._ffi.owner import Owned, captures, holding_frees, release_queued
from pycudnn.device import open_queue
from pycudnn.device.base import CAPTURING, FORKED, Device
from pycudnn.device.borrowed import BorrowedArrays
from pycudnn.device.host import HostPool
from pycudnn.device.pool import Block, Memory, Pool, empty_pools
from pycudnn.device.streams import resolve_stream
from pycudnn.device.view import View
from pycudnn.engines import Settings, Target
from pycudnn.errors import CudaError, OutOfMemoryError
from pycudnn.runner import staging

T = TypeVar("T")

_RESIDENT_SCRATCH = 2**20
"""Scratch memory up to this size comes from one block that stays with the handle."""


class Session:
    """
    Attributes:
        enter: the queue's `enter`, or a function that raises once the handle cannot be used.
    """

    def __init__(self, device: Device, settings: Settings) -> None:
        release_queued()
        self.lock = threading.RLock()
        self.queue = open_queue(device)
        self.enter: Callable[[], int] = self.queue.enter
        self.target = Target(self.queue, settings)
        self.pool = Pool(self.queue)
        self.host_pool = HostPool()
        self.borrowed = BorrowedArrays(self.queue)
        self.usable = True
        self.forked = False
        self._scratch: Block | None = None
        self._staging: Owned | None = None
        self._stream_owner: object = None
        _sessions.add(self)

    def scratch(self, size: int) -> Block:
        if size > _RESIDENT_SCRATCH:
            return self.block(size)
        if self._scratch is None:
            self._scratch = self.block(_RESIDENT_SCRATCH)
            self._scratch.session = None  # A cycle would keep a dropped handle alive.
        return self._scratch

    def staging_buffer(self) -> Owned:
        self._staging = self._staging or self.queue.device.allocate_pinned(staging.BUFFER_BYTES)
        return self._staging

    @property
    def pinned_bytes(self) -> int:
        return self.queue.staging_bytes + staging.BUFFER_BYTES * bool(self._staging)

    def wait_for(self, streams: Sequence[int]) -> None:
        """Orders our next work after what producers have queued."""
        for stream in streams:
            if self.queue.device.is_capturing(stream):
                raise ValueError(
                    "an operand's stream is being captured, and the handle's is not. "
                    "Pass the capturing stream to dnn.set_stream first"
                )
            self.queue.order(stream, self.queue.stream)

    def hand_back(self, streams: Sequence[int], borrowed: object, nbytes: int) -> None:
        """Orders the producers' next work after ours, and holds their memory until ours ends."""
        for stream in streams:
            self.queue.order(self.queue.stream, stream)
        if borrowed:
            self.borrowed.hold(borrowed, nbytes)

    def adopt(self, view: View) -> tuple[Memory, int | None]:
        """Admits a buffer. Gives its memory, and the stream of the handle that it belongs to."""
        memory = view._open_memory("it")
        if view._device is not self.queue.device:
            raise ValueError(f"it is on {view._device}, but the handle is on {self.queue.device}")
        if memory.session is None or not memory.session.usable:
            memory.session = self
        return memory, memory.session.queue.stream

    def with_room(self, action: Callable[[], T]) -> T:
        """Runs something that needs device memory, and again after freeing all that can be."""
        try:
            return action()
        except OutOfMemoryError:
            if captures:
                raise
        self.make_room()
        return action()

    def make_room(self) -> None:
        self.finish()
        empty_pools(self.queue.device)

    def block(self, size: int) -> Block:
        """Pooled memory of a size class."""
        try:
            return Block(self.pool, size, self)
        except OutOfMemoryError:
            return self.with_room(lambda: Block(self.pool, size, self))

    @contextmanager
    def selected(self, refusing_capture: str = "") -> Iterator[int]:
        """The lock and the device, for what is not a call. Names what a capture must not do."""
        with self.lock:
            state = self.enter()
            try:
                if state & CAPTURING and refusing_capture:
                    raise ValueError(f"{refusing_capture} is not possible during a capture")
                with capturing(state):
                    yield state
            finally:
                if state:
                    self.queue.leave(state)

    def finish(self) -> None:
        """Waits for our stream, and lets go of what its work was holding."""
        self.queue.device.stream_done(self.queue.stream, block=True)
        self.borrowed.return_all()

    def set_stream(self, stream: object, recording: bool = False) -> None:
        queue, device = self.queue, self.queue.device
        with self.selected("set_stream" if recording else ""):
            number, owner = resolve_stream(stream, device)
            # Pooled memory and scratch pass to the new stream, so it must queue behind the old.
            self._order_across(queue.stream, number)
            queue.use_stream(number)
            self._stream_owner = owner

    def make_wait(self, stream: object) -> None:
        """Orders a consumer's later work on `stream` after ours."""
        queue, device = self.queue, self.queue.device
        with self.selected():
            number = 2 if stream == 2 else resolve_stream(stream, device)[0]
            self._order_across(queue.stream, number)

    def _order_across(self, first: int, then: int) -> None:
        # No event may cross the edge of another library's capture, which starts from an idle GPU.
        is_capturing = self.queue.device.is_capturing
        if first != then and is_capturing(first) == is_capturing(then):
            self.queue.order(first, then)

    def clear(self) -> None:
        self.finish()
        self.target.pins.clear()
        self.target.failed.clear()
        self.target.layers.clear()
        self.target.shared.clear()
        self._scratch = self._staging = None
        self.host_pool.clear()
        self.queue.clear()
        self.pool.trim()

    def close(self) -> None:
        with self.lock:
            if not self.usable:
                return
            with self.selected("close"):
                try:
                    self.clear()
                finally:
                    self._disable(ValueError, "the handle is closed")
                    self._stream_owner = None
                    self.host_pool.close()
                    self.queue.close()
                    self.pool.close()

    def abandon(self) -> None:
        """For a handle that was dropped while its buffers or graphs, which need this, live on.

        It lets go of the memory that was kept for later calls. A finaliser may call it.
        """
        self.pool.close()
        self.host_pool.close()
        self.borrowed = BorrowedArrays(self.queue)
        self._scratch = None

    def _disable(self, kind: type[Exception], message: str) -> None:
        def refuse() -> NoReturn:
            raise kind(message)

        self.enter = refuse
        self.usable = False


def capturing(state: int) -> AbstractContextManager[None]:
    """Holds back frees and waits while another library's capture may be recording our stream."""
    return holding_frees() if state & CAPTURING else nullcontext()


_sessions: "WeakSet[Session]" = WeakSet()


def _after_fork() -> None:
    for session in _sessions:
        session.lock = threading.RLock()  # Its holder may not exist in this process.
        session._disable(CudaError, FORKED)
        session.forked = True


os.register_at_fork(after_in_child=_after_fork)

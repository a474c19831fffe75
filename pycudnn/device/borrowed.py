"""Keeps borrowed arrays alive until the work that uses them has ended."""

from collections import deque
from time import perf_counter

from pycudnn._ffi.owner import Owned
from pycudnn.device.base import Queue

_BATCH_CALLS = 64
_BATCH_BYTES = 2**23
_MAX_BATCHES = 1024
_SHORTEST_WORK = 5e-6
"""No kernel ends within these seconds of its launch, so asking the driver would be wasted."""
_LONG_WORK = 1e-4
"""On a stream that is busy for longer, only an event tells a batch's end from later work's."""


class BorrowedArrays:
    """An event for every call would cost a fifth of a small one, so arrays are let go in batches.

    Attributes:
        batch: the owners of the latest calls, which have no event yet.
        pending: batches whose event is on the stream, the oldest first.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self.batch: list[object] = []
        self._batch_bytes = 0
        self._pending_bytes = 0
        self._latest = 0.0
        self._free_events: list[Owned] = []
        self.pending: deque[tuple[Owned, list[object], int]] = deque()

    def __len__(self) -> int:
        """The number of calls whose arrays are held."""
        return len(self.batch) + sum(len(batch) for _, batch, _ in self.pending)

    def hold(self, owners: object, nbytes: int) -> None:
        """Call this after queueing the work."""
        self.batch.append(owners)
        self._batch_bytes += nbytes
        self._latest = perf_counter()
        if self._batch_bytes > _BATCH_BYTES or len(self.batch) >= _BATCH_CALLS:
            self.seal()

    def poll(self) -> None:
        """Lets go of what finished work was holding. Call this before queueing more.

        A small view can hold a large array, so no batch is too small to look at.
        """
        waited = perf_counter() - self._latest
        if waited < _SHORTEST_WORK:
            return
        if self.batch and self._queue.is_idle():
            self.batch, self._batch_bytes = [], 0
        elif waited > _LONG_WORK:
            self.seal()
        self.return_finished()

    def seal(self) -> None:
        """Ends the open batch with an event."""
        if not self.batch:
            return
        device = self._queue.device
        event = self._free_events.pop() if self._free_events else device.create_event()
        device.record(event.value, self._queue.stream)
        self.pending.append((event, self.batch, self._batch_bytes))
        self._pending_bytes += self._batch_bytes
        self.batch, self._batch_bytes = [], 0
        self.return_finished()
        # A host that runs far ahead of the GPU waits here, rather than hold ever more memory.
        while len(self.pending) > _MAX_BATCHES or (
            len(self.pending) > 2 and self._pending_bytes > device.total_memory // 4
        ):
            self._return_oldest(block=True)

    def _return_oldest(self, block: bool) -> bool:
        event, _, nbytes = self.pending[0]
        if not self._queue.device.event_done(event.value, block):
            return False
        self.pending.popleft()
        self._pending_bytes -= nbytes
        self._free_events.append(event)
        return True

    def return_finished(self) -> None:
        while self.pending and self._return_oldest(block=False):
            pass

    def return_all(self) -> None:
        """Call this once the stream is idle."""
        self.batch, self._batch_bytes = [], 0
        self.return_finished()

    def __del__(self) -> None:
        # The handle was dropped without close(), perhaps with work still queued.
        if self.batch or self.pending:
            self._queue.device.keep_until_idle((self.batch, self.pending))

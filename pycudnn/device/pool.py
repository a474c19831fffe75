"""The pooled allocator. A handle's work is all on one stream, so a block that it drops can be
handed out again at once: the new work queues behind the old."""

import threading
from collections import defaultdict
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from pycudnn._ffi.owner import Owned, captures, release_queued
from pycudnn.device.base import Device, Queue
from pycudnn.errors import OutOfMemoryError

_SMALLEST = 512
MAX_EXPORTED_BLOCKS = 32
MAX_EXPORTED_BYTES = 2**28
"""Where reusing exported blocks stops the host, this many of a size pile up to share one wait."""


def size_class(nbytes: int) -> int:
    """Rounds up by at most an eighth, so that nearby sizes share their blocks."""
    step = max(_SMALLEST, 1 << max(nbytes.bit_length() - 4, 0))
    return max(-(-nbytes // step) * step, _SMALLEST)


class Memory:
    """What the views of one stretch of device memory share.

    Attributes:
        session: that of the handle whose stream holds the latest work on it, if any.
    """

    __slots__ = ("owner", "session")
    session: Any

    def __init__(self, owner: object) -> None:
        self.owner = owner
        self.session = None

    def mark_exported(self) -> None:
        """Notes that streams of which we know nothing may be using the memory."""


class Block(Memory):
    """Memory from a pool. It goes back when its last reference does."""

    __slots__ = ("_exported", "_pool", "address", "size")

    def __init__(self, pool: "Pool", size: int, session: object = None) -> None:
        """`size` must come from `size_class`."""
        try:
            owner = pool._free[size].pop()
        except IndexError:
            owner = pool._obtain(size)
        self.owner = owner
        self.address = owner.value
        self.size = size
        self.session = session
        self._exported = False
        self._pool = pool

    def mark_exported(self) -> None:
        self._exported = True

    def __del__(self) -> None:
        try:
            pool = self._pool
        except AttributeError:  # The allocation failed.
            return
        if pool._open:
            (pool._exported if self._exported else pool._free)[self.size].append(self.owner)


_pools: "WeakSet[Pool]" = WeakSet()
_pools_lock = threading.RLock()


class Pool:
    """Before it grows, a pool gives back the free blocks that exceed `limit`."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._free: defaultdict[int, list[Any]] = defaultdict(list)
        self._exported: defaultdict[int, list[Any]] = defaultdict(list)
        # Also while they are lent. In a garbage cycle, a block's memory would otherwise be freed by
        # its own finaliser, though the block's had just given it back.
        self._owned: set[Owned] = set()
        self._open = True
        self.limit = queue.device.total_memory // 4
        self._lock = threading.RLock()
        with _pools_lock:
            _pools.add(self)

    @property
    def free_bytes(self) -> int:
        bins = [*self._free.copy().items(), *self._exported.copy().items()]
        return sum(size * len(blocks) for size, blocks in bins)

    def has_free(self, size: int) -> bool:
        return bool(self._free[size])

    def _may_reuse_exported(self, size: int) -> bool:
        count = len(self._exported.get(size, ()))
        enough = count >= MAX_EXPORTED_BLOCKS or count * size >= min(MAX_EXPORTED_BYTES, self.limit)
        return not captures and (enough or not self._queue.waits_on_host())

    def _obtain(self, size: int) -> Owned:
        device = self._queue.device
        if size > device.total_memory:
            raise OutOfMemoryError(
                f"{size:,} bytes are needed, and {device} has {device.total_memory:,} in all"
            )
        with self._lock:
            returned = self._exported.pop(size, []) if self._may_reuse_exported(size) else []
            if returned:
                # A consumer may be at work on any stream, not only the one it named.
                owner: Owned = returned.pop()
                self._queue.wait_for_all_streams()
                self._free[size].extend(returned)
                return owner
        if self.free_bytes > self.limit or not self._open:
            self.trim(self.limit // 2)
        owner = device.allocate(size)
        if self._open:
            self._owned.add(owner)
        return owner

    def trim(self, keep: int = 0) -> None:
        """Frees blocks, the largest first, until at most `keep` bytes are pooled.

        Any thread may call this while the pool's handle is at work. Each block is taken off its
        list in one step, so it goes either to that handle or back to the driver.
        """
        with self._lock:
            excess = self.free_bytes - keep
            for bins in (self._exported, self._free):
                for size, owners in sorted(bins.copy().items(), reverse=True):
                    with suppress(IndexError):
                        while excess > 0:
                            self._owned.discard(owners.pop())
                            excess -= size
        release_queued()

    def close(self) -> None:
        """From now on a dropped block is freed. A finaliser may call this."""
        self._open = False
        for kept in (self._owned, self._free, self._exported):
            kept.clear()


def empty_pools(device: Device) -> None:
    """Frees the unused blocks of every handle on a device."""
    with _pools_lock:
        pools = list(_pools)
    for pool in pools:
        if pool._queue.device is device:
            pool.trim()

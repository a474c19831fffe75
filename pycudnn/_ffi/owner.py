"""Ownership of native objects.

A finaliser can run anywhere: in the middle of a graph capture, in a forked child, or at exit.
So it only queues its object, and `release_queued` destroys the queue at a safe moment.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pycudnn._ffi import ffi

_queued: deque[tuple[Callable[[int], object], int, object]] = deque()
os.register_at_fork(after_in_child=_queued.clear)

captures: list[None] = []
"""One entry for each capture under way. Freeing or waiting on the whole GPU would spoil it."""


@contextmanager
def holding_frees() -> Iterator[None]:
    """Marks a capture as under way."""
    captures.append(None)
    try:
        yield
    finally:
        captures.pop()


class Owned:
    """A native object, released after its last reference has gone and before `needs` is.

    `release` is None where dropping `needs` is all that it takes.
    """

    __slots__ = ("_needs", "_process", "_release", "value")

    def __init__(
        self, value: int, release: Callable[[int], object] | None, needs: object = None
    ) -> None:
        self.value = value
        self._release = release
        self._needs = needs
        self._process = os.getpid()

    # Module globals may be gone at exit, so the finaliser carries what it uses.
    def __del__(self, queued: Any = _queued, getpid: Any = os.getpid) -> None:
        if self._release and self._process == getpid():
            queued.append((self._release, self.value, self._needs))


def created(call: Callable[..., None], function: object, *arguments: object) -> int:
    """Calls a C function whose first argument receives a handle, and returns the handle."""
    handle = ffi.new("uintptr_t *")
    call(function, handle, *arguments)
    return int(handle[0])


def release_queued() -> None:
    while _queued and not captures:
        try:
            release, value, _ = _queued.popleft()
        except IndexError:  # Another thread took the last one.
            return
        release(value)
        del _  # Dropping what it needed may queue more.


def release_backlog() -> None:
    """`release_queued` for callers that should seldom block."""
    if len(_queued) > 256:
        release_queued()

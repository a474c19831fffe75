"""Ownership of native objects.

A finaliser can run anywhere: in the middle of a graph capture, in a forked child, or at exit.
So it only queues its object, and `release_queued` destroys the queue at a safe moment.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from pycudnn._ffi import ffi

_queued: deque[tuple[Callable[[int], object], int, object]] = deque()
_needed: dict[int, object] = {}
"""What each live object needs. Held from here, it is never in the same garbage cycle, whose
finalisers would run in any order."""
_releasing = threading.RLock()

captures: "WeakSet[object]" = WeakSet()
"""A token for each capture under way. Freeing or waiting on the whole GPU would spoil it.
The set is weak, so that a token which an interrupt left behind does not stop frees for good."""


def _after_fork() -> None:
    global _releasing
    _releasing = threading.RLock()  # Its holder may not exist in this process.
    _queued.clear()
    captures.clear()


os.register_at_fork(after_in_child=_after_fork)


class _Token:
    pass


def hold_frees(token: object) -> None:
    """Call this before a capture begins, and discard the token from `captures` after it."""
    with _releasing:  # Another thread may be in the middle of a free.
        captures.add(token)


@contextmanager
def holding_frees() -> Iterator[None]:
    token = _Token()
    try:
        hold_frees(token)
        yield
    finally:
        captures.discard(token)


class Owned:
    """A native object, released after its last reference has gone and before `needs` is.

    `release` is None where dropping `needs` is all that it takes. An object that is nothing but
    host memory can be released anywhere, so with `on_host` it is not queued.
    """

    __slots__ = ("_needs", "_on_host", "_process", "_release", "value")

    def __init__(
        self,
        value: int,
        release: Callable[[int], object] | None,
        needs: object = None,
        on_host: bool = False,
    ) -> None:
        self.value = value
        self._release = release
        self._needs = needs
        self._on_host = on_host
        self._process = os.getpid()
        if release and needs is not None:
            _needed[id(self)] = needs

    # Module globals may be gone at exit, so the finaliser carries what it uses.
    def __del__(
        self, queued: Any = _queued, needed: Any = _needed, getpid: Any = os.getpid
    ) -> None:
        needed.pop(id(self), None)
        # Ctrl-C may have cut __init__ short.
        if getattr(self, "_process", None) == getpid() and self._release:
            if self._on_host:
                self._release(self.value)
            else:
                queued.append((self._release, self.value, self._needs))


def created(call: Callable[..., None], function: object, *arguments: object) -> int:
    """Calls a C function whose first argument receives a handle, and returns the handle."""
    handle = ffi.new("uintptr_t *")
    call(function, handle, *arguments)
    return int(handle[0])


def release_queued() -> None:
    while _queued:
        with _releasing:
            if captures or not _queued:
                return
            release, value, _ = _queued.popleft()
            release(value)
        del _  # Dropping what it needed may queue more.


def release_backlog() -> None:
    """`release_queued` for callers that should seldom block."""
    if len(_queued) > 256:
        release_queued()

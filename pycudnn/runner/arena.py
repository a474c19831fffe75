"""The memory of a capture: blocks of the pool, whose ranges pass from one buffer to the next.

A call that takes over a range must wait for its last users. So it looks for a range whose users it
waits for anyway, and within a budget it takes new memory rather than wait for a recent call.
"""

import weakref
from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from pycudnn.device.pool import Block
from pycudnn.device.view import View
from pycudnn.errors import OutOfMemoryError
from pycudnn.runner.accesses import MAX_VIEWS, Access, History
from pycudnn.runner.schedule import NO_CALLS, Clock, Schedule, joined, latest_beyond
from pycudnn.runner.session import Session

MAX_EXTRA_BYTES = 2**27
"""The memory that may be added so that calls need not wait, or a quarter of all if that is more."""
MAX_CANDIDATES = 32
_RECENT_CALLS = 8
"""A call from further back has most likely ended, so waiting for it costs nothing."""
_SMALL = 2**20
"""A small buffer gets no part of a large block, which it would split, and keep after the graph."""
_MAX_SHARES = 16
"""Nor does any other buffer get less than one such share of a block."""


class _Range(NamedTuple):
    low: int
    high: int
    users: Clock


class _Segment(NamedTuple):
    """A block. `free` is by address, and neighbours stay apart there, since their users differ."""

    size: int
    address: int
    block: Block
    free: list[_Range]


class _Candidate(NamedTuple):
    segment: _Segment
    ranges: slice
    users: Clock


@dataclass
class _Contents:
    """What is known of a buffer from `empty`, which may carry values into a replay.

    Attributes:
        nbytes: its size. It is 0 for a result, which its call writes in full.
        carried: a call may read what no earlier one has written, so the memory is never reused.
        writes: recorded writes that share no byte.
    """

    nbytes: int = 0
    carried: bool = False
    writes: list[Access] = field(default_factory=list)

    def note(self, access: Access, reads: bool) -> None:
        if self.carried or sum(write.nbytes for write in self.writes) >= self.nbytes:
            return
        if reads:
            self.carried = not any(write.overwrites(access) for write in self.writes)
            return
        others = [write for write in self.writes if not access.overwrites(write)]
        if len(others) < MAX_VIEWS and not any(map(access.meets, others)):
            self.writes = [*others, access]


class Piece(Block):
    """A range of a block. It keeps the whole block, and may outlive its arena.

    Attributes:
        segment: None while the block is all its own, and no recorded call has used it.
    """

    __slots__ = ("arena", "contents", "segment")
    owner: Block

    def __init__(self, arena: "Arena", block: Block, address: int, size: int) -> None:
        self.owner, self.session, self.address, self.size = block, block.session, address, size
        self._exported, self.contents = False, _Contents()
        self.arena = weakref.ref(arena)
        self.segment: _Segment | None = None

    @property
    def is_untouched(self) -> bool:
        return self.segment is None and not self._exported

    def mark_exported(self) -> None:
        self._exported = True
        self.owner.mark_exported()

    def __del__(self) -> None:
        segment = getattr(self, "segment", None)  # Ctrl-C may have cut __init__ short.
        if segment and (arena := self.arena()) and not (self._exported or self.contents.carried):
            arena.dropped.append((segment, self.address, self.address + self.size))


class Arena:
    """
    Attributes:
        blocks: all that recorded calls use, which the graph must keep.
        dropped: ranges that finalisers have given back.
    """

    def __init__(self, session: Session, schedule: Schedule, history: History) -> None:
        self._session, self._schedule, self._history = session, schedule, history
        self._open: list[_Segment] = []  # Those that have free ranges, by size.
        self.blocks: list[Block] = []
        self.dropped: list[tuple[_Segment, int, int]] = []
        self._total_bytes = self._extra_bytes = 0

    def piece_of(self, array: object) -> Piece | None:
        """The memory of a buffer that was made in this capture."""
        memory = array._memory if isinstance(array, View) else None
        return memory if isinstance(memory, Piece) and memory.arena() is self else None

    def unused(self, size: int, nbytes: int = 0) -> Piece:
        """Memory that no recorded call has used, for a buffer of `nbytes` that are not set."""
        block = self._session.block(size)
        piece = Piece(self, block, block.address, size)
        piece.contents.nbytes = nbytes
        return piece

    def take(self, size: int, after: Clock, unused: Piece | None = None) -> tuple[Piece, Clock]:
        """Memory for a call that waits for `after` to overwrite, and what it waits for then.

        `unused` serves where new memory is called for.
        """
        best = self._best(size, after)
        if best is None or self._is_worth_growing(size, latest_beyond(best.users, after)):
            try:
                piece = unused or self.unused(size)
            except OutOfMemoryError:
                if best is None:
                    raise
            else:
                self._extra_bytes += size if best else 0
                self.admit(piece)
                return piece, after
        assert best
        return self._carve(best, size), joined(after, best.users)

    def admit(self, piece: Piece) -> None:
        """Makes the block of an `unused` piece part of the graph."""
        if piece.segment is None:
            self.blocks.append(piece.owner)
            self._total_bytes += piece.size
            piece.segment = _Segment(piece.size, piece.address, piece.owner, [])

    def _is_worth_growing(self, size: int, awaited: int) -> bool:
        recent = awaited > max(max(self._schedule.ends) - _RECENT_CALLS, 0)
        return recent and self._extra_bytes + size <= max(MAX_EXTRA_BYTES, self._total_bytes // 4)

    def _best(self, size: int, after: Clock) -> _Candidate | None:
        """The free memory in the smallest block that adds no wait, or else the oldest."""
        while self.dropped:
            segment, low, high = self.dropped.pop()
            users = joined(NO_CALLS, *self._history.pop(low, high))
            if not segment.free:
                insort(self._open, segment)
            insort(segment.free, _Range(low, high, users))
        waits = []
        for candidate in islice(self._candidates(size), MAX_CANDIDATES):
            if not (awaited := latest_beyond(candidate.users, after)):
                return candidate
            waits.append((awaited, candidate))
        return min(waits, key=lambda wait: wait[0])[1] if waits else None

    def _candidates(self, size: int) -> Iterator[_Candidate]:
        for segment in islice(self._open, bisect_left(self._open, (size,)), None):
            if segment.size > (_SMALL if size <= _SMALL else _MAX_SHARES * size):
                return
            free, first = segment.free, 0
            for last, (low, high, _) in enumerate(free):
                if last and free[last - 1].high != low:
                    first = last
                while first <= last and high - free[first].low >= size:
                    ranges = slice(first, last + 1)
                    yield _Candidate(segment, ranges, joined(*(r.users for r in free[ranges])))
                    first += 1

    def _carve(self, candidate: _Candidate, size: int) -> Piece:
        segment, ranges, users = candidate
        low, last = segment.free[ranges.start].low, segment.free[ranges.stop - 1]
        segment.free[ranges] = [last._replace(low=low + size)] if last.high > low + size else []
        if not segment.free:
            del self._open[bisect_left(self._open, segment)]
        # The earlier users count even if the call that it is for is never recorded.
        self._history.add(Access.of_bytes(low, size), users)
        piece = Piece(self, segment.block, low, size)
        piece.segment = segment
        return piece

"""Which recorded calls have read and written which bytes.

It goes by address, so it sees through views, exports and the arrays of other libraries.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pycudnn.device.host import untyped_array
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.overlap import overlap
from pycudnn.runner.schedule import Clock, joined

MAX_VIEWS = 128
"""Of one stretch of memory. With more, they count as one view of all of it."""


class Access:
    """The bytes of an array that is not empty, and whether a call writes or only reads them."""

    def __init__(self, address: int, tensor: Tensor, writes: bool) -> None:
        self._address, self._tensor = address, tensor
        self.writes, self.nbytes = writes, tensor.nbytes
        self.low, self.high = address + tensor.extent[0], address + tensor.extent[1]
        self._gapless = self.high - self.low == self.nbytes
        self.view = address, tensor.key

    @staticmethod
    def of_bytes(address: int, nbytes: int, writes: bool = True) -> "Access":
        return Access(address, Tensor((nbytes,), (1,), "uint8"), writes)

    @cached_property
    def _array(self) -> NDArray[Any]:
        return untyped_array(self._address, self._tensor)

    def meets(self, other: "Access") -> bool:
        if other.high <= self.low or self.high <= other.low:
            return False
        return (self._gapless and other._gapless) or overlap(self._array, other._array)

    def overwrites(self, other: "Access") -> bool:
        """True only if this is sure to write every byte of the other."""
        within = self._gapless and self.low <= other.low and other.high <= self.high
        return self.writes and (within or self.view == other.view)


class _Stretch(NamedTuple):
    """The accesses whose extents run into each other, each with the calls that made it."""

    low: int
    high: int
    accesses: list[tuple[Access, Clock]]


class History:
    def __init__(self) -> None:
        self._stretches: list[_Stretch] = []  # Disjoint, and by address.

    def _around(self, low: int, high: int) -> slice:
        first = bisect_right(self._stretches, low, key=attrgetter("high"))
        return slice(first, bisect_left(self._stretches, high, key=attrgetter("low")))

    def conflicts(self, new: Access) -> Iterator[Clock]:
        """The calls that must end before this access begins."""
        for stretch in self._stretches[self._around(new.low, new.high)]:
            for old, clock in stretch.accesses:
                if (new.writes or old.writes) and new.meets(old):
                    yield clock

    def add(self, new: Access, clock: Clock) -> None:
        """`clock` must hold the access's `conflicts`."""
        place, low, high, kept = self._around(new.low, new.high), new.low, new.high, []
        for stretch in self._stretches[place]:
            low, high = min(low, stretch.low), max(high, stretch.high)
            for old, earlier in stretch.accesses:
                if (old.view, old.writes) == (new.view, new.writes):
                    clock = joined(clock, earlier)
                elif not new.overwrites(old):
                    kept.append((old, earlier))
        kept.append((new, clock))
        if len(kept) > MAX_VIEWS:
            kept = [
                (Access.of_bytes(low, high - low, writes), joined(*clocks))
                for writes in (False, True)
                if (clocks := [each for old, each in kept if old.writes == writes])
            ]
        self._stretches[place] = [_Stretch(low, high, kept)]

    def pop(self, low: int, high: int) -> list[Clock]:
        """Forgets an allocation, and gives the calls that used it."""
        place = self._around(low, high)
        clocks = [clock for stretch in self._stretches[place] for _, clock in stretch.accesses]
        del self._stretches[place]
        return clocks

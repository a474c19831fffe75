"""The edges of a captured graph.

Calls lie on a few branches, each of which runs in order. So all that a call waits for is one
number for each branch, its vector clock, and recording a call costs the same in any size of graph.
"""

from collections.abc import Callable
from contextlib import suppress
from operator import eq

from pycudnn.device.base import Queue
from pycudnn.errors import CudaError

MAX_BRANCHES = 4

Clock = tuple[int, ...]
"""A set of calls, with all that they wait for: the number of its latest call on each branch."""

NO_CALLS: Clock = (0,) * MAX_BRANCHES


def joined(first: Clock, *others: Clock) -> Clock:
    return tuple(map(max, first, *others)) if others else first


def latest_beyond(clock: Clock, known: Clock) -> int:
    """The number of the latest call that is in `clock` and not in `known`, or 0."""
    return max((call for call, seen in zip(clock, known) if call > seen), default=0)


class Schedule:
    """Sets the dependencies of the capturing stream around each call.

    Between calls the stream depends on the end of every branch. Work that reaches it by another
    way, as through `Cudnn.handle`, thus follows all before it, and shows as a change in that set.

    Attributes:
        ends: the last call of each branch.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self.ends = self._floor = NO_CALLS
        self._calls: list[tuple[Clock, set[int]]] = [(self.ends, set())]  # With their last nodes.
        self._leaves: set[int] = set()

    def floor(self) -> Clock:
        """What the next call waits for, whatever memory it uses."""
        if self._queue.capture_dependencies() != self._leaves:
            self.barrier()
        return self._floor

    def barrier(self) -> None:
        """Makes every later call wait for all that has been recorded."""
        clock, nodes = (len(self._calls),) * MAX_BRANCHES, self._queue.capture_dependencies()
        self._calls.append((clock, nodes))
        self.ends, self._floor, self._leaves = clock, clock, nodes

    def with_branch(self, after: Clock) -> Clock:
        """`after`, and also the oldest branch if it does not hold the end of any."""
        if any(map(eq, after, self.ends)):
            return after
        return joined(after, self._calls[min(self.ends)][0])

    def add(self, after: Clock, record: Callable[[], None]) -> Clock:
        """Records a call behind `after`, which must come from `with_branch`. Gives its clock."""
        queue, number = self._queue, len(self._calls)
        _, branch = max((end, n) for n, end in enumerate(self.ends) if end == after[n])
        clock = (*after[:branch], number, *after[branch + 1 :])
        try:
            queue.set_capture_dependencies(self._last_nodes(after))
            record()
            self._calls.append((clock, queue.capture_dependencies()))
            self.ends = joined(self.ends, clock)
            self._set_leaves(self._last_nodes(self.ends))
        except BaseException:
            # Part of the call may be in the graph, and the capture may go on.
            with suppress(CudaError):
                self._set_leaves(self._leaves | queue.capture_dependencies())
                self.barrier()
            raise
        return clock

    def _set_leaves(self, nodes: set[int]) -> None:
        self._queue.set_capture_dependencies(nodes)
        self._leaves = nodes

    def _last_nodes(self, clock: Clock) -> set[int]:
        """An edge that others imply is left out, so that a chain of calls stays a plain chain."""
        implied = {other for call in clock for other in self._calls[call][0] if other != call}
        return {node for call in set(clock) - implied for node in self._calls[call][1]}

"""What a capture has recorded, and must keep alive."""

from collections.abc import Sequence
from typing import Any

from pycudnn.device.base import Launch
from pycudnn.device.pool import Block
from pycudnn.device.protocols import lasting_view
from pycudnn.device.view import View
from pycudnn.errors import CudnnError
from pycudnn.runner import fallback
from pycudnn.runner.bound import BoundOperands
from pycudnn.runner.operands import Described
from pycudnn.runner.prepare import Call


class Recording:
    """The calls of a capture that is `ours`, or of all that other libraries have made.

    Attributes:
        launches: the plans' functions, by identity.
        held: the memory, by identity.
        borrowed: a view of each borrowed operand, by the operand's identity and its address.
            Our own replays must be ordered with their producers.
    """

    def __init__(self, ours: bool) -> None:
        self._ours = ours
        self.launches: dict[int, Launch] = {}
        self.held: dict[int, object] = {}
        self.borrowed: dict[tuple[int, int], object] = {}
        self._scratch: Block | None = None
        self._capture_id = 0

    def check(self, bound: BoundOperands, call: Call) -> None:
        if slots := [*bound.hosts, *(slot for slot, _ in call.host_results)]:
            raise ValueError(
                f"{bound.op.names[slots[0]]} is in host memory, which a capture cannot record. "
                "Use to_device before the capture, and copy_from and to_host around each launch"
            )

    def borrow(self, array: object, address: int) -> None:
        if isinstance(array, View):  # The caller may close theirs.
            self.borrowed[id(array._memory), 0] = array._view()
        else:
            self.held[id(array)] = array  # No other operand may take its identity.
            self.borrowed[id(array), address] = lasting_view(array)

    def add(
        self, bound: BoundOperands, call: Call, results: Sequence[Any], scalars: tuple[float, ...]
    ) -> None:
        session, queue = bound.session, bound.session.queue
        # The graphs of other libraries may run at the same time, so each has its own scratch.
        if not self._ours and (number := queue.capture_id()) != self._capture_id:
            self._capture_id, self._scratch = number, None
        if call.scratch and (self._scratch is None or self._scratch.size < call.scratch):
            self._scratch = fallback.scratch_for(call, session.target, session.block)
        self.launches[id(call.launch)] = call.launch
        arrays = [each.array if isinstance(each, Described) else each for each in results]
        memory = [array._memory for array in arrays if isinstance(array, View)]
        for each in (self._scratch, *memory, *bound.borrowed.values()):
            self.held[id(each)] = each
        for slot in bound.borrowed:
            self.borrow(arrays[slot], bound.pointers[slot])
        # Another library's capture starts from an idle GPU, but may span several streams.
        joined = [] if self._ours else list(filter(queue.device.is_capturing, bound.streams))
        for stream in joined:
            queue.order(stream, queue.stream)
        scratch = self._scratch.address if self._scratch else 0
        try:
            queue.record(call.launch, [*bound.pointers, scratch], scalars)
        except CudnnError as error:  # Part of it may be in the graph, so it is not run again.
            fallback.replace_failed(call, session.target, error)
            raise
        for stream in joined:
            queue.order(queue.stream, stream)

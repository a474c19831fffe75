"""What a capture has recorded, and must keep alive."""

from collections.abc import Sequence
from typing import Any

from pycudnn.device.pool import Block
from pycudnn.device.view import View
from pycudnn.runner.operands import Described
from pycudnn.runner.prepare import Call
from pycudnn.runner.visit import Visit


class Recording:
    """
    Attributes:
        calls: the plans, by identity.
        held: the memory, by identity.
        borrowed: operands whose producers a replay must be ordered with, by identity.
    """

    def __init__(self) -> None:
        self.calls: dict[int, Call] = {}
        self.held: dict[int, object] = {}
        self.borrowed: dict[int, object] = {}
        self._scratch: Block | None = None

    def check(self, visit: Visit, call: Call, ours: bool) -> None:
        if slots := [*visit.hosts, *(slot for slot, _ in call.host_results)]:
            raise ValueError(
                f"{visit.op.names[slots[0]]} is in host memory, which a capture cannot record. "
                "Use to_device before the capture, and copy_from and to_host around each launch"
            )
        if visit.streams and not ours:
            # Work from before the capture has ended. Other streams within it are to be joined.
            device = visit.runner.queue.device
            visit.streams = tuple(filter(device.is_capturing, visit.streams))

    def add(
        self,
        visit: Visit,
        call: Call,
        results: Sequence[Any],
        pointers: list[int],
        scalars: Sequence[float],
        ours: bool,
    ) -> None:
        queue = visit.runner.queue
        if call.scratch and (self._scratch is None or self._scratch.size < call.scratch):
            self._scratch = visit.runner.block(call.scratch)
        memory = [value._memory for value in results if isinstance(value, View)]
        self.calls[id(call)] = call
        for each in (self._scratch, *memory, *visit.borrowed):
            self.held[id(each)] = each
        for slot in visit.tensors if ours else ():
            operand = visit.operands[slot]
            array = operand.array if isinstance(operand, Described) else operand
            if isinstance(array, View):
                self.borrowed[id(array._memory)] = array._twin()  # The caller may close theirs.
            else:
                self.borrowed[id(array)] = array
        joined = () if ours else visit.streams
        for stream in joined:
            queue.order(stream, queue.stream)
        queue.record(
            call.launch, [*pointers, self._scratch.address if self._scratch else 0], scalars
        )
        for stream in joined:
            queue.order(queue.stream, stream)

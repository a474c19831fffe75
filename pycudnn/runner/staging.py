"""Small host arrays travel together: one transfer takes the inputs, and one brings the results."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from pycudnn._ffi.owner import Owned
from pycudnn.device.base import Queue
from pycudnn.device.host import array_at
from pycudnn.device.pool import size_class
from pycudnn.problems.tensor import Tensor, padded_size

BUFFER_BYTES = 2**19


def fits(tensors: Sequence[Tensor]) -> bool:
    total = sum(padded_size(tensor.nbytes) for tensor in tensors)
    return total <= BUFFER_BYTES and all(tensor.size for tensor in tensors)


class StagedTransfer:
    """The places of one call's host operands in a pinned staging buffer, and in a device block.

    The buffer is free again once the results are back, so it serves only calls that have some.
    """

    def __init__(
        self, queue: Queue, buffer: Owned, tensors: dict[int, Tensor], outputs: range
    ) -> None:
        self._queue, self._buffer = queue, buffer.value
        self._places: list[tuple[int, int, NDArray[Any]]] = []
        self._total = self._inputs_end = 0
        for slot, tensor in sorted(tensors.items()):
            self._places.append(
                (slot, self._total, array_at(self._buffer + self._total, tensor, buffer))
            )
            self._total += padded_size(tensor.nbytes)
            if slot < outputs.start:
                self._inputs_end = self._total
        self._outputs = outputs
        self._updates = max(tensors) >= outputs.stop
        self.size = size_class(self._total)

    def send(self, address: int, hosts: Any, pointers: list[int], reads_outputs: bool) -> None:
        for slot, offset, view in self._places:
            pointers[slot] = address + offset
            if reads_outputs or slot not in self._outputs:
                view[...] = hosts[slot][0]
        if nbytes := self._total if reads_outputs or self._updates else self._inputs_end:
            self._queue.send(address, self._buffer, nbytes)

    def receive(self, address: int, hosts: Any, results: list[Any]) -> None:
        start = self._inputs_end
        self._queue.fetch(self._buffer + start, address + start, self._total - start)
        for slot, offset, view in self._places:
            if offset < start:
                continue
            if slot in hosts:
                hosts[slot][0][...] = view
            else:
                results[slot] = view.copy("K")

"""Small host arrays travel together: one transfer takes the inputs, and one brings the results."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from pycudnn.device.host import array_at
from pycudnn.device.pool import size_class
from pycudnn.problems.tensor import Tensor

if TYPE_CHECKING:
    from pycudnn.runner.session import Session

MOST_BYTES = 2**19
_GRAIN = 256


def _room(tensor: Tensor) -> int:
    return -(-tensor.nbytes // _GRAIN) * _GRAIN


def fits(tensors: Sequence[Tensor]) -> bool:
    return sum(map(_room, tensors)) <= MOST_BYTES and all(tensor.size for tensor in tensors)


class Parcel:
    """The places of one plan's host operands in the handle's pinned tray, and in a device block.

    The tray is free again once the results are back, so it serves only calls that have some.
    """

    def __init__(self, session: "Session", tensors: dict[int, Tensor], outputs: range) -> None:
        tray = session.tray()
        self._tray = tray.value
        self._places: list[tuple[int, int, NDArray[Any]]] = []
        self._total = self._inputs_end = 0
        for slot, tensor in sorted(tensors.items()):
            self._places.append(
                (slot, self._total, array_at(self._tray + self._total, tensor, tray))
            )
            self._total += _room(tensor)
            if slot < outputs.start:
                self._inputs_end = self._total
        self._outputs = outputs
        self._updates = max(tensors) >= outputs.stop
        self.size = size_class(self._total)

    def send(
        self, session: "Session", address: int, hosts: Any, pointers: list[int], reads_outputs: bool
    ) -> None:
        for slot, offset, view in self._places:
            pointers[slot] = address + offset
            if reads_outputs or slot not in self._outputs:
                view[...] = hosts[slot][0]
        if nbytes := self._total if reads_outputs or self._updates else self._inputs_end:
            session.queue.send(address, self._tray, nbytes)

    def receive(self, session: "Session", address: int, hosts: Any, results: list[Any]) -> None:
        start = self._inputs_end
        session.queue.fetch(self._tray + start, address + start, self._total - start)
        for slot, offset, view in self._places:
            if offset < start:
                continue
            if slot in hosts:
                hosts[slot][0][...] = view
            else:
                results[slot] = view.copy("K")

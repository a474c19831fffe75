"""The borrowed arrays of a graph. Each launch asks whether they have moved, and on which streams
their producers are at work."""

from typing import Any

from pycudnn.device.protocols import lasting_view, reader_for
from pycudnn.device.view import View
from pycudnn.runner.session import Session

_MOVED = "the graph must be captured again: an array in it has been resized or freed"


class Producers:
    """Reading an array through its protocol takes microseconds. PyTorch's tensors all name their
    library's current stream, so one of them is read, and the others only give their addresses.
    """

    def __init__(self) -> None:
        # The operands by identity and address. While they are held, no other takes that identity.
        self._operands: dict[tuple[int, int], object] = {}
        self._buffers: dict[int, View] = {}
        self._arrays: list[tuple[object, int]] = []
        self._tensor_types: set[type] = set()
        self._address_getters: list[Any] = []
        self._addresses: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._buffers or self._arrays)

    def add(self, operand: object, address: int) -> None:
        if isinstance(operand, View):  # The caller may close theirs.
            self._buffers[id(operand._memory)] = operand._view()
            return
        if (id(operand), address) in self._operands:
            return
        array: Any = lasting_view(operand)
        is_tensor = hasattr(array, "untyped_storage") and hasattr(array, "data_ptr")
        if is_tensor and type(array) in self._tensor_types and array.data_ptr() == address:
            self._address_getters.append(array.data_ptr)
            self._addresses.append(address)
        else:
            self._arrays.append((array, address))
            if is_tensor and address:  # An empty one may be on any device.
                self._tensor_types.add(type(array))
        self._operands[id(operand), address] = operand

    def streams(self, session: Session) -> list[int]:
        """The producers' streams, where they are known and are not the session's."""
        if [get() for get in self._address_getters] != self._addresses:
            raise ValueError(_MOVED)
        ours = session.queue.stream
        named = {session.adopt(buffer)[1] for buffer in self._buffers.values()}
        for array, recorded in self._arrays:
            read = reader_for(array)
            assert read
            try:
                address, form, stream, _ = read(array, ours)
            except ValueError as error:
                raise ValueError(f"{_MOVED} ({error})") from None
            # An array that is exported as a copy has a new address each time, and is not writable.
            if address != recorded and form.writable:
                raise ValueError(_MOVED)
            named.add(stream)
        return [stream for stream in named if stream is not None and stream != ours]

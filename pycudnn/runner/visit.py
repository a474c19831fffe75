"""The operands of one call that are not the handle's own buffers.

Host arrays are carried to the device and back. Other memory on the device is borrowed: our work
is ordered with its producer's, both ways, and it is kept alive until that work ends.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pycudnn._ffi import native
from pycudnn.device.base import describe
from pycudnn.device.host import array_at
from pycudnn.device.pool import Block, size_class
from pycudnn.device.protocols import is_writable
from pycudnn.device.view import View
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.operands import (
    LITERALS,
    Described,
    HostForm,
    host_array,
    host_form,
    literal_array,
    literal_dtype,
    reader_for,
)
from pycudnn.runner.operation import Operation
from pycudnn.runner.overlap import overlaps_itself
from pycudnn.runner.prepare import Call, refuse_overlap, written_pairs

if TYPE_CHECKING:
    from pycudnn.runner.runner import Runner


class Visit:
    """
    Attributes:
        tensors: by slot, each admitted operand as the device sees it.
        hosts: by slot, the host arrays.
        borrowed: what keeps borrowed memory alive.
        streams: the producers' streams, where they are known and are not ours.
    """

    __slots__ = ("borrowed", "hosts", "op", "operands", "runner", "streams", "tensors")

    def __init__(self, runner: "Runner", op: Operation, operands: Sequence[Any]) -> None:
        self.runner = runner
        self.op = op
        self.operands = operands
        self.tensors: dict[int, Tensor] = {}
        self.hosts: dict[int, tuple[NDArray[Any], HostForm]] = {}
        self.borrowed: list[object] = []
        self.streams: tuple[int, ...] = ()

    def admit(self, slot: int, value: Any, described: Described | None = None) -> tuple[str, int]:
        """An operand's part of the plan key, and its address, which is 0 for a host array."""
        kind, queue = type(value), self.runner.queue
        if kind is Described:
            return self.admit(slot, value.array, value)
        try:
            if kind is np.ndarray:
                return self._admit_host(slot, value, described)
            if read := reader_for(value) if not isinstance(value, View) else None:
                address, form, producer, owner = read(value, queue.stream)
                tensor, gpu, writable = form
                if not writable and slot >= len(self.op.inputs) and not is_writable(value, form):
                    raise ValueError("it is read-only or immutable, or does not say that it is not")
                if gpu is None:
                    return self._admit_host(slot, array_at(address, tensor, owner), described)
                if gpu != queue.device.name and tensor.size:
                    raise ValueError(
                        f"it is on {describe(gpu)}, but the handle is on {queue.device}"
                    )
            elif isinstance(value, View):
                address, tensor = value._address, value._tensor
                owner, producer = self.runner.adopt(value)
            else:
                return self._admit_host(slot, self._converted(slot, value, described), described)
            if described:
                tensor = described.reading(tensor, tensor.is_in("channels_first"))
        except (TypeError, ValueError, BufferError) as error:
            refusal = TypeError if isinstance(error, TypeError) else ValueError
            raise refusal(_naming(self.op.names[slot], str(error))) from error.__cause__
        if producer != queue.stream and producer is not None and producer not in self.streams:
            self.streams += (producer,)
        self.borrowed.append(owner)
        self.tensors[slot] = tensor
        return tensor.key, address

    def _converted(self, slot: int, value: object, described: Described | None) -> NDArray[Any]:
        op, writing = self.op, slot >= len(self.op.inputs)
        if writing or type(value) not in LITERALS:
            return host_array(value, writing)
        if described:
            return literal_array(value, described.tensor.dtype, op.floating)
        if op.names[slot] in op.own_dtype:
            return literal_array(value, None, op.floating)
        dtype = literal_dtype(op, self.operands, self.runner.queue.stream)
        return literal_array(value, dtype, op.floating)

    def _admit_host(
        self, slot: int, array: NDArray[Any], described: Described | None
    ) -> tuple[str, int]:
        form = host_form(array.shape, array.strides, array.dtype)
        if described:
            raw = described.reading(form.tensor, array.flags.c_contiguous)
            if raw.shape != array.shape:
                array = np.lib.stride_tricks.as_strided(array, raw.shape, raw.byte_strides)
                form = host_form(array.shape, array.strides, array.dtype)
        if slot >= len(self.op.inputs):
            if not array.flags.writeable:
                raise ValueError("it is read-only")
            if not form.direct and overlaps_itself(array):
                raise ValueError(f"it overlaps itself: its strides are {array.strides} bytes")
        self.hosts[slot] = array, form
        self.tensors[slot] = form.tensor
        return form.key, 0

    def refuse_host_overlap(self) -> None:
        if max(self.hosts) >= len(self.op.inputs):
            for i, j in written_pairs(self.op, list(self.hosts)):
                refuse_overlap(self.op, i, j, self.hosts[i][0], self.hosts[j][0])

    def stage(self, call: Call, pointers: list[int], results: list[Any]) -> list[Block]:
        """Makes the host results, and finds device memory for every host array."""
        for slot, tensor in call.host_results:
            results[slot] = self.runner.recycler.empty(tensor)
            self.hosts[slot] = results[slot], HostForm(tensor, True, "")
        blocks = []
        for slot, (_, form) in self.hosts.items():
            if call.verbatim:
                pointers[slot] = pointers[1 - slot]
            else:
                blocks.append(self.runner.block(size_class(form.tensor.nbytes)))
                pointers[slot] = blocks[-1].address
        return blocks

    def upload(self, pointers: list[int], reads_outputs: bool) -> None:
        for slot, (array, (tensor, direct, _)) in self.hosts.items():
            if tensor.size and (reads_outputs or slot not in self.op.output_slots):
                if not direct:
                    array, source = self.runner.recycler.empty(tensor), array
                    array[...] = source
                self.runner.queue.upload(pointers[slot], native.address_of(array), tensor.nbytes)

    def download(self, pointers: list[int]) -> None:
        for slot, (array, (tensor, direct, _)) in self.hosts.items():
            if tensor.size and slot >= len(self.op.inputs):
                landing = array if direct else self.runner.recycler.empty(tensor)
                self.runner.queue.download(
                    native.address_of(landing), pointers[slot], tensor.nbytes
                )
                if not direct:
                    array[...] = landing


def _naming(name: str, message: str) -> str:
    """Readers speak of "it". The caller knows the operand by name."""
    for pronoun, named in (("it ", f"{name} "), ("its ", f"{name}'s ")):
        if message.startswith(pronoun):
            return named + message.removeprefix(pronoun)
    return f"{name}: {message}"

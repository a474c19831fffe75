"""The operands of one call, whatever they are.

Host arrays are carried to the device and back. Other memory on the device is borrowed: our work
is ordered with its producer's, both ways, and it is kept alive until that work ends.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycudnn._ffi import native
from pycudnn.device.base import describe
from pycudnn.device.host import array_at
from pycudnn.device.pool import Block, size_class
from pycudnn.device.protocols import is_writable, reader_for
from pycudnn.device.view import View
from pycudnn.errors import CudaError, CudnnError
from pycudnn.problems.messages import warn
from pycudnn.problems.tensor import Tensor
from pycudnn.runner import fallback
from pycudnn.runner.operands import (
    LITERALS,
    Described,
    HostForm,
    host_array,
    host_form,
    list_dtype,
    literal_array,
)
from pycudnn.runner.operation import Operation
from pycudnn.runner.overlap import overlaps_itself
from pycudnn.runner.prepare import Call, refuse_overlap, written_pairs
from pycudnn.runner.session import Session
from pycudnn.runner.slips import stacked_results


class BoundOperands:
    """
    Attributes:
        tensors: each operand as the device sees it.
        pointers: their addresses on the device.
        hosts: by slot, the host arrays.
        borrowed: by slot, what keeps borrowed memory alive.
        streams: the producers' streams, where they are known and are not ours.
    """

    __slots__ = ("borrowed", "hosts", "op", "operands", "pointers", "session", "streams", "tensors")

    def __init__(self, session: Session, op: Operation, operands: Sequence[Any]) -> None:
        self.session = session
        self.op = op
        self.operands = operands
        self.tensors: list[Tensor | None] = [None] * len(operands)
        self.pointers = [0] * len(operands)
        self.hosts: dict[int, tuple[NDArray[Any], HostForm]] = {}
        self.borrowed: dict[int, object] = {}
        self.streams: tuple[int, ...] = ()

    def bind_all(self) -> list[str | None]:
        """Checks each operand by itself, and returns their part of the plan's key."""
        return [None if v is None else self._bind(s, v) for s, v in enumerate(self.operands)]

    def _bind(self, slot: int, value: Any, described: Described | None = None) -> str:
        kind, queue = type(value), self.session.queue
        if kind is Described:
            return self._bind(slot, value.array, value)
        try:
            if kind is np.ndarray:
                return self._bind_host(slot, value, described)
            if read := reader_for(value):
                address, form, producer, owner = read(value, queue.stream)
                tensor, gpu, writable = form
                if not writable and slot >= len(self.op.inputs) and not is_writable(value, form):
                    raise ValueError("it is read-only or immutable, or does not say that it is not")
                if gpu is None:
                    return self._bind_host(slot, array_at(address, tensor, owner), described)
                if gpu != queue.device.name and tensor.size:
                    raise ValueError(
                        f"it is on {describe(gpu)}, but the handle is on {queue.device}"
                    )
            elif isinstance(value, View):
                address, tensor = value._address, value._tensor
                owner, producer = self.session.adopt(value)
            else:
                return self._bind_host(slot, self._converted(slot, value, described), described)
            if described:
                tensor = described.reading(tensor, tensor.is_in("channels_first"))
        except (TypeError, ValueError, BufferError) as error:
            refusal = TypeError if isinstance(error, TypeError) else ValueError
            raise refusal(_naming(self.op.names[slot], str(error))) from error.__cause__
        if producer != queue.stream and producer is not None and producer not in self.streams:
            self.streams += (producer,)
        if not isinstance(value, View) or value._session is not self.session:
            self.borrowed[slot] = owner
        self.tensors[slot], self.pointers[slot] = tensor, address
        return tensor.key

    def _converted(self, slot: int, value: object, described: Described | None) -> NDArray[Any]:
        op, writing = self.op, slot >= len(self.op.inputs)
        if writing or type(value) not in LITERALS:
            return host_array(value, writing)
        if described:
            return literal_array(value, described.tensor.dtype, op.floating)
        dtype = list_dtype(op, op.names[slot], self.operands, self.session.queue.stream)
        array = literal_array(value, dtype, op.floating)
        if slip := stacked_results(op.names[slot], value):  # No check may refuse the stack.
            warn(f"{op.name}: {slip}")
        return array

    def _bind_host(self, slot: int, array: NDArray[Any], described: Described | None) -> str:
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
        return form.key

    def launch(self, call: Call, results: list[Any], scalars: tuple[float, ...]) -> None:
        """Runs the plan, with the transfers and the ordering around it."""
        session, pointers = self.session, self.pointers
        if call.problem.lengths:
            self._check_lengths(call)
        if self.hosts and max(self.hosts) >= len(self.op.inputs):
            for i, j in written_pairs(self.op, list(self.hosts)):
                refuse_overlap(self.op, i, j, self.hosts[i][0], self.hosts[j][0])
        blocks = list(filter(None, [fallback.scratch_for(call, session.target, session.scratch)]))
        pointers.append(blocks[0].address if blocks else 0)
        staged, reads_outputs = call.staged, bool(scalars[1])
        blocks += [session.block(staged.size)] if staged else self._place_singly(call, results)
        session.wait_for(self.streams)
        try:
            if staged:
                staged.send(blocks[-1].address, self.hosts, pointers, reads_outputs)
                self._run(call, scalars)
                staged.receive(blocks[-1].address, self.hosts, results)
            else:
                self._upload(reads_outputs)
                if not call.verbatim:
                    self._run(call, scalars)
                self._download()
        finally:
            session.hand_back(self.streams, self.borrowed, call.nbytes)

    def _check_lengths(self, call: Call) -> None:
        for slot, name in enumerate(call.problem.operands):
            if slot in self.hosts and (most := call.problem.lengths.get(name)) is not None:
                for length in self.hosts[slot][0].tolist():
                    if not 0 <= length <= most:
                        raise ValueError(
                            f"{self.op.names[slot]} holds {length}, but must lie from 0 to {most}"
                        )

    def _run(self, call: Call, scalars: tuple[float, ...]) -> None:
        try:
            call.launch(self.pointers, scalars)
        except (CudnnError, CudaError) as error:
            fallback.relaunch(call, self.session, error, self.pointers, scalars)

    def _place_singly(self, call: Call, results: list[Any]) -> list[Block]:
        """Makes the new host results, and gives each host array its place on the device."""
        session, pointers, blocks = self.session, self.pointers, []
        for slot, tensor in call.host_results:
            results[slot] = session.host_pool.empty(tensor)
            self.hosts[slot] = results[slot], HostForm(tensor, True, "")
        for slot, (_, form) in self.hosts.items():
            if call.verbatim:
                pointers[slot] = pointers[1 - slot]
            else:
                blocks.append(session.block(size_class(form.tensor.nbytes)))
                pointers[slot] = blocks[-1].address
        return blocks

    def _upload(self, reads_outputs: bool) -> None:
        queue, host_pool = self.session.queue, self.session.host_pool
        for slot, (array, (tensor, direct, _)) in self.hosts.items():
            if tensor.size and (reads_outputs or slot not in self.op.output_slots):
                if not direct:
                    array, source = host_pool.empty(tensor), array
                    array[...] = source
                queue.upload(self.pointers[slot], native.address_of(array), tensor.nbytes)

    def _download(self) -> None:
        queue, host_pool = self.session.queue, self.session.host_pool
        for slot, (array, (tensor, direct, _)) in self.hosts.items():
            if tensor.size and slot >= len(self.op.inputs):
                landing = array if direct else host_pool.empty(tensor)
                queue.download(native.address_of(landing), self.pointers[slot], tensor.nbytes)
                if not direct:
                    array[...] = landing


def _naming(name: str, message: str) -> str:
    """Readers speak of "it". The caller knows the operand by name."""
    for pronoun, named in (("it ", f"{name} "), ("its ", f"{name}'s ")):
        if message.startswith(pronoun):
            return named + message.removeprefix(pronoun)
    return f"{name}: {message}"

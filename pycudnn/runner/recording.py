"""What a capture has recorded, and must keep alive."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from pycudnn.device.base import Launch
from pycudnn.device.pool import Block
from pycudnn.device.view import View
from pycudnn.errors import CudnnError
from pycudnn.runner import fallback
from pycudnn.runner.accesses import Access, History
from pycudnn.runner.arena import Arena, Piece
from pycudnn.runner.bound import BoundOperands
from pycudnn.runner.operands import Described
from pycudnn.runner.prepare import Call
from pycudnn.runner.producers import Producers
from pycudnn.runner.schedule import NO_CALLS, Schedule, joined
from pycudnn.runner.session import Session


class Recording:
    """A call is recorded by `check`, `begin_call`, the allocation of its results, and `add`.

    Attributes:
        launches: the plans' functions, by identity.
        held: the memory, by identity.
        producers: the borrowed operands.
    """

    def __init__(self) -> None:
        self.launches: dict[int, Launch] = {}
        self.held: dict[int, object] = {}
        self.producers = Producers()

    def check(self, bound: BoundOperands, call: Call) -> None:
        if slots := [*bound.hosts, *(slot for slot, _ in call.host_results)]:
            raise ValueError(
                f"{bound.op.names[slots[0]]} is in host memory, which a capture cannot record. "
                "Use to_device before the capture, and copy_from and to_host around each launch"
            )

    def barrier(self) -> None:
        """Makes later calls wait for all earlier ones. In one stream's order they do anyway."""

    def begin_call(self, bound: BoundOperands, call: Call) -> Callable[[int], Block]:
        """Gives the function that finds memory for the call's new results."""
        return bound.session.block

    def _hold(self, bound: BoundOperands, arrays: Sequence[object]) -> None:
        """`arrays` has, by slot, the operands that the graph must keep."""
        memory = [array._memory for array in arrays if isinstance(array, View)]
        for each in (*memory, *bound.borrowed.values()):
            self.held[id(each)] = each
        for slot in bound.borrowed:
            self.producers.add(arrays[slot], bound.pointers[slot])

    def _record(
        self, bound: BoundOperands, call: Call, scratch: Block | None, scalars: tuple[float, ...]
    ) -> None:
        self.launches[id(call.launch)] = call.launch
        pointers = [*bound.pointers, scratch.address if scratch else 0]
        try:
            bound.session.queue.record(call.launch, pointers, scalars)
        except CudnnError as error:  # Part of it may be in the graph, so it is not run again.
            fallback.replace_failed(call, bound.session.target, error)
            raise


class ForeignRecording(Recording):
    """The calls in all the captures that other libraries have made of the handle's stream.

    Those libraries own the order of their graphs, so the calls stay in turn and keep their memory.
    """

    def __init__(self) -> None:
        super().__init__()
        self._scratch: Block | None = None
        self._capture_id = 0

    def add(
        self, bound: BoundOperands, call: Call, results: Sequence[Any], scalars: tuple[float, ...]
    ) -> None:
        session, queue = bound.session, bound.session.queue
        # The graphs may run at the same time, so each has its own scratch.
        if (number := queue.capture_id()) != self._capture_id:
            self._capture_id, self._scratch = number, None
        if call.scratch and (self._scratch is None or self._scratch.size < call.scratch):
            self._scratch = fallback.scratch_for(call, session.target, session.block)
            self.held[id(self._scratch)] = self._scratch
        self._hold(bound, _arrays(results))
        # Such a capture starts from an idle GPU, but may span several streams.
        others = list(filter(queue.device.is_capturing, bound.streams))
        for stream in others:
            queue.order(stream, queue.stream)
        self._record(bound, call, self._scratch, scalars)
        for stream in others:
            queue.order(queue.stream, stream)


class OwnRecording(Recording):
    """The calls of one `Cudnn.capture`. Each waits only for those whose memory it meets."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._schedule, self._history = Schedule(session.queue), History()
        self.arena = Arena(session, self._schedule, self._history)
        self._after = NO_CALLS  # What the call that is being recorded waits for.

    def barrier(self) -> None:
        self._schedule.barrier()

    def begin_call(self, bound: BoundOperands, call: Call) -> Callable[[int], Block]:
        if call.chosen.plan.runs_alone:
            self.barrier()
        given = _accesses(bound, call).values()
        conflicts = [clock for access in given for clock in self._history.conflicts(access)]
        self._after = self._schedule.with_branch(joined(self._schedule.floor(), *conflicts))
        return self._place

    def _place(self, size: int, unused: Piece | None = None) -> Piece:
        piece, self._after = self.arena.take(size, self._after, unused)
        return piece

    def add(
        self, bound: BoundOperands, call: Call, results: Sequence[Any], scalars: tuple[float, ...]
    ) -> None:
        arrays, homes = _arrays(results), list[tuple[View, Piece]]()
        try:
            self._add(bound, call, arrays, scalars, homes)
        except BaseException:
            # The capture may go on, and the call's outputs have not been written after all.
            for buffer, piece in homes:
                buffer._address += piece.address - cast(Piece, buffer._memory).address
                buffer._memory = piece
            for output in filter(None, map(self.arena.piece_of, arrays[len(call.op.inputs) :])):
                output.contents.carried = True
            raise

    def _add(
        self,
        bound: BoundOperands,
        call: Call,
        arrays: list[Any],
        scalars: tuple[float, ...],
        homes: list[tuple[View, Piece]],
    ) -> None:
        """`homes` gains each buffer that is moved, with the memory that it had."""
        arena = self.arena
        scratch = fallback.scratch_for(call, bound.session.target, self._place)
        overwritten = range(0) if scalars[1] else call.op.output_slots
        for slot in overwritten:
            if home := self._move_if_untouched(bound, call, arrays, slot):
                homes.append((arrays[slot], home))
        accesses = _accesses(bound, call)
        # Reads come first, since an operand may be both.
        for slot in sorted(accesses, key=overwritten.__contains__):
            if piece := arena.piece_of(arrays[slot]):
                arena.admit(piece)
                piece.contents.note(accesses[slot], reads=slot not in overwritten)
        self._hold(bound, [None if arena.piece_of(array) else array for array in arrays])
        clock = self._schedule.add(
            self._after, partial(self._record, bound, call, scratch, scalars)
        )
        for access in accesses.values():
            self._history.add(access, clock)
        if scratch:
            self._history.add(Access.of_bytes(scratch.address, scratch.size), clock)
        if call.chosen.plan.runs_alone:
            self.barrier()

    def _move_if_untouched(
        self, bound: BoundOperands, call: Call, arrays: list[Any], slot: int
    ) -> Piece | None:
        """`empty` gives memory that no call has used, since its values may be set between launches.
        Once a call overwrites them all, a buffer whose address nobody knows is as a new result.

        Gives the memory that it had, if it has moved.
        """
        buffer, tensor = arrays[slot], call.tensors[slot]
        piece = self.arena.piece_of(buffer)
        if not (piece and tensor and piece.is_untouched and tensor.nbytes == piece.contents.nbytes):
            return None
        del piece
        # A view or a descriptor would add to the buffer's reference and that of the argument.
        if sys.getrefcount(buffer._memory) > 2 or sum(a is buffer for a in arrays) > 1:
            return None
        old: Piece = buffer._memory
        new = self._place(old.size, old)
        bound.pointers[slot] += new.address - old.address
        buffer._address, buffer._memory = bound.pointers[slot], new
        return old


def _arrays(operands: Sequence[Any]) -> list[Any]:
    return [each.array if isinstance(each, Described) else each for each in operands]


def _accesses(bound: BoundOperands, call: Call) -> dict[int, Access]:
    """By slot, for the operands that have memory so far."""
    return {
        slot: Access(address, tensor, writes=slot >= len(call.op.inputs))
        for slot, (address, tensor) in enumerate(zip(bound.pointers, call.tensors))
        if address and tensor and tensor.size
    }

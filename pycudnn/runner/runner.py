"""arguments -> operands -> key -> cached plan -> launch"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from marshal import dumps
from typing import Any, NoReturn, TypeVar
from weakref import WeakSet

from pycudnn._ffi.owner import captures, release_queued
from pycudnn.device.base import CAPTURING, FORKED, Device
from pycudnn.device.host import Recycler, untyped_array
from pycudnn.device.loans import Loans
from pycudnn.device.pool import Block, Memory, Pool, empty_pools
from pycudnn.device.streams import resolve_stream
from pycudnn.device.view import View
from pycudnn.engines import Target
from pycudnn.errors import CudaError, CudnnError, OutOfMemoryError
from pycudnn.problems.options import real
from pycudnn.problems.plan import UNSCALED, Scaling, Settings
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.cache import PlanCache, exact_key, plain
from pycudnn.runner.operands import Described
from pycudnn.runner.operation import Operation
from pycudnn.runner.prepare import Call, PlanInfo, prepare, refuse_overlap
from pycudnn.runner.recording import Recording
from pycudnn.runner.visit import Visit

T = TypeVar("T")

_RESIDENT_SCRATCH = 2**20
"""Scratch memory up to this size comes from one block that stays with the handle."""

_new = object.__new__


class Runner:
    """A handle's state: its queue, memory and plans, under one lock.

    Attributes:
        enter: the queue's `enter`, or a function that raises once the handle cannot be used.
        recording: the capture that this handle has begun, if any.
    """

    def __init__(self, device: Device, settings: Settings, buffer_type: type[View]) -> None:
        release_queued()
        self.lock = threading.RLock()
        self.queue = device.open_queue()
        self.enter: Callable[[], int] = self.queue.enter
        self.target = Target(self.queue, settings)
        self.pool = Pool(self.queue)
        self.recycler = Recycler()
        self.loans = Loans(self.queue)
        self.plans = PlanCache()
        self.last_plan: PlanInfo | None = None
        self.recording: Recording | None = None
        self.usable = True
        self.forked = False
        self._buffer_type = buffer_type
        self._recorded_by_others = Recording()
        self._scratch: Block | None = None
        self._stream_owner: object = None
        _runners.add(self)

    def run(
        self,
        op: Operation,
        operands: Sequence[Any],
        options: tuple[Any, ...] = (),
        alpha: Any = 1.0,
        beta: Any = 0.0,
        own_scalars: tuple[float, ...] = (),
    ) -> Any:
        """Checks and runs one call, and returns its result or results.

        This is the hot path. It is written flat, because each function call in it would be
        about a twentieth of its time.
        """
        with self.lock:
            state = self.enter()
            visit = None
            try:
                if type(alpha) is not float or type(beta) is not float:
                    alpha, beta = real("alpha", alpha), real("beta", beta)
                scaling: Scaling = "none"
                scalars: tuple[float, ...] = UNSCALED
                if beta or alpha != 1.0:
                    scaling = "accumulate" if alpha == beta == 1.0 else "general"
                    scalars = (alpha, beta)
                try:
                    key: list[Any] = [op, scaling, dumps(options, 2)]
                except ValueError:
                    key = [op, scaling, None]

                pointers = []
                buffer_type = self._buffer_type
                for value in operands:
                    if type(value) is buffer_type and value._home is self:
                        key.append(value._key)
                        pointers.append(value._address)
                    elif value is None:
                        key.append(None)
                        pointers.append(0)
                    else:
                        visit = visit or Visit(self, op, operands)
                        part, address = visit.admit(len(pointers), value)
                        key.append(part)
                        pointers.append(address)

                call = self.plans.get(tuple(key))
                if call is None:
                    call = self._miss(op, operands, options, key, visit, state)
                call.used = True
                for i, j, low, high in call.hazards:
                    if low < pointers[j] - pointers[i] < high:
                        self._refuse_overlap(op, call, pointers, i, j)
                if beta and (call.allocations or call.host_results):
                    raise ValueError(f"beta is {beta}, which needs out: there is nothing to add to")
                results: Sequence[Any]
                if own_scalars:
                    scalars += own_scalars

                if (
                    state & CAPTURING
                    or call.host_results
                    or (visit and (visit.hosts or visit.streams))
                ):
                    results = self._run_with_company(
                        visit or Visit(self, op, operands), call, pointers, scalars, state
                    )
                else:
                    results = (
                        self._allocate(call, operands, pointers) if call.allocations else operands
                    )
                    scratch = self._scratch_for(call.scratch) if call.scratch else None
                    pointers.append(scratch.address if scratch else 0)
                    call.launch(pointers, scalars)
                    if visit:
                        self.loans.hold(visit.borrowed, call.nbytes)
                    if self.loans.pending:
                        self.loans.return_finished()

                self.last_plan = call.info or self.last_plan
                returned = call.returned
                if type(returned) is int:
                    result = results[returned]
                    return result.array if type(result) is Described else result
                return [slot and results[slot] for slot in returned]  # type: ignore[union-attr]
            except (TypeError, ValueError) as error:
                error.args = (f"{op.name}: {error}",)
                raise
            except CudnnError as error:
                tensors = zip(op.names, self._tensors(operands, visit))
                error.operands = "; ".join(f"{name} is {t}" for name, t in tensors if t)
                raise
            finally:
                if state:
                    self.queue.leave(state)

    @staticmethod
    def _tensors(operands: Sequence[Any], visit: Visit | None) -> list[Tensor | None]:
        admitted = visit.tensors if visit else {}
        return [admitted.get(s) or getattr(v, "_tensor", None) for s, v in enumerate(operands)]

    def _miss(
        self,
        op: Operation,
        operands: Sequence[Any],
        options: tuple[Any, ...],
        key: list[Any],
        visit: Visit | None,
        state: int,
    ) -> Call:
        options = plain(options)
        key[2] = exact_key(options)
        if key[2] and (call := self.plans.get(tuple(key))):
            return call
        on_host = (
            {slot: not form.direct for slot, (_, form) in visit.hosts.items()} if visit else {}
        )
        tensors = self._tensors(operands, visit)
        with _capturing(state):
            release_queued()
            call = self._with_room(
                lambda: prepare(op, tensors, on_host, options, key[1], self.target)
            )
        if key[2]:
            self.plans.add(tuple(key), call)
        return call

    @staticmethod
    def _refuse_overlap(op: Operation, call: Call, pointers: list[int], i: int, j: int) -> None:
        a, b = call.tensors[i], call.tensors[j]
        assert a and b
        if pointers[i] != pointers[j] or a.key != b.key or op.names[i] not in op.aliases:
            refuse_overlap(op, i, j, untyped_array(pointers[i], a), untyped_array(pointers[j], b))

    def _allocate(self, call: Call, operands: Sequence[Any], pointers: list[int]) -> list[Any]:
        results = list(operands)
        for slot, tensor, size in call.allocations:
            try:
                block = Block(self.pool, size, self)
            except OutOfMemoryError:
                block = self.block(size)
            results[slot] = buffer = _new(self._buffer_type)
            buffer._fill(block.address, tensor, block, self.queue.device, self)
            pointers[slot] = block.address
        return results

    def _scratch_for(self, size: int) -> Block:
        if size > _RESIDENT_SCRATCH:
            return self.block(size)
        if self._scratch is None:
            self._scratch = self.block(_RESIDENT_SCRATCH)
            self._scratch.home = None  # A cycle would keep a dropped handle alive.
        return self._scratch

    def _run_with_company(
        self, visit: Visit, call: Call, pointers: list[int], scalars: tuple[float, ...], state: int
    ) -> list[Any]:
        """The launch of a call that is captured, or has host arrays or other streams in it."""
        if state & CAPTURING:
            with _capturing(state):
                recording = self.recording or self._recorded_by_others
                recording.check(visit, call, ours=self.recording is not None)
                results = self._allocate(call, visit.operands, pointers)
                recording.add(
                    visit, call, results, pointers, scalars, ours=self.recording is not None
                )
        else:
            if visit.hosts:
                visit.refuse_host_overlap()
            # Nothing is written until all the memory has been found.
            results = self._allocate(call, visit.operands, pointers)
            staging = visit.stage(call, pointers, results)
            scratch = self._scratch_for(call.scratch) if call.scratch else None
            pointers.append(scratch.address if scratch else 0)
            self.wait_for(visit.streams)
            try:
                visit.upload(pointers, reads_outputs=bool(scalars[1]))
                if not call.verbatim:
                    call.launch(pointers, scalars)
                visit.download(pointers)
            finally:
                self.hand_back(visit.streams, visit.borrowed, call.nbytes)
            del staging
        return results

    def wait_for(self, streams: Sequence[int]) -> None:
        """Orders our next work after what producers have queued."""
        for stream in streams:
            if self.queue.device.is_capturing(stream):
                raise ValueError(
                    "an operand's stream is being captured, and the handle's is not. "
                    "Pass the capturing stream to dnn.set_stream first"
                )
            self.queue.order(stream, self.queue.stream)

    def hand_back(self, streams: Sequence[int], borrowed: object, nbytes: int) -> None:
        """Orders the producers' next work after ours, and holds their memory until ours ends."""
        for stream in streams:
            self.queue.order(self.queue.stream, stream)
        if borrowed:
            self.loans.hold(borrowed, nbytes)
        self.loans.return_finished()

    def adopt(self, view: View) -> tuple[Memory, int | None]:
        """Admits a buffer that is not from our pool. Gives its memory, and its owner's stream."""
        memory = view._open_memory("it")
        if view._device is not self.queue.device:
            raise ValueError(f"it is on {view._device}, but the handle is on {self.queue.device}")
        if memory.home is None or not memory.home.usable:
            memory.home = self
        return memory, memory.home.queue.stream

    def _with_room(self, action: Callable[[], T]) -> T:
        """Runs something that needs device memory, and again after freeing all that can be."""
        try:
            return action()
        except OutOfMemoryError:
            if captures:
                raise
        self.finish()
        empty_pools(self.queue.device)
        return action()

    def block(self, size: int) -> Block:
        """Pooled memory of a size class."""
        try:
            return Block(self.pool, size, self)
        except OutOfMemoryError:
            return self._with_room(lambda: Block(self.pool, size, self))

    @contextmanager
    def selected(self, refusing_capture: str = "") -> Iterator[int]:
        """The lock and the device, for what is not a call. Names what a capture must not do."""
        with self.lock:
            state = self.enter()
            try:
                if state & CAPTURING and refusing_capture:
                    raise ValueError(f"{refusing_capture} is not possible during a capture")
                with _capturing(state):
                    yield state
            finally:
                if state:
                    self.queue.leave(state)

    def finish(self) -> None:
        """Waits for our stream, and lets go of what its work was holding."""
        self.queue.device.stream_done(self.queue.stream, block=True)
        self.loans.return_all()

    def set_stream(self, stream: object) -> None:
        queue, device = self.queue, self.queue.device
        with self.selected("set_stream" if self.recording else ""):
            number, owner = resolve_stream(stream, device)
            # Pooled memory and scratch pass to the new stream, so it must queue behind the old.
            self._order_across(queue.stream, number)
            queue.use_stream(number)
            self._stream_owner = owner

    def make_wait(self, stream: object) -> None:
        """Orders a consumer's later work on `stream` after ours."""
        queue, device = self.queue, self.queue.device
        with self.selected():
            number = 2 if stream == 2 else resolve_stream(stream, device)[0]
            self._order_across(queue.stream, number)

    def _order_across(self, first: int, then: int) -> None:
        # No event may cross the edge of another library's capture, which starts from an idle GPU.
        is_capturing = self.queue.device.is_capturing
        if first != then and is_capturing(first) == is_capturing(then):
            self.queue.order(first, then)

    def clear(self) -> None:
        self.finish()
        self.plans.clear()
        self._scratch = None
        self.recycler.clear()
        self.queue.clear()
        self.pool.trim()

    def close(self) -> None:
        with self.lock:
            if not self.usable:
                return
            with self.selected("close"):
                try:
                    self.clear()
                finally:
                    self._disable(ValueError, "the handle is closed")
                    self._recorded_by_others = Recording()
                    self._stream_owner = None
                    self.recycler.close()
                    self.queue.close()
                    self.pool.close()

    def _disable(self, kind: type[Exception], message: str) -> None:
        def refuse() -> NoReturn:
            raise kind(message)

        self.enter = refuse
        self.usable = False


@contextmanager
def _capturing(state: int) -> Iterator[None]:
    """Holds back frees and waits while another library's capture may be recording our stream."""
    if state & CAPTURING:
        captures.append(None)
    try:
        yield
    finally:
        if state & CAPTURING:
            captures.pop()


_runners: "WeakSet[Runner]" = WeakSet()


def _after_fork() -> None:
    captures.clear()
    for runner in _runners:
        runner.lock = threading.RLock()  # Its holder may not exist in this process.
        runner._disable(CudaError, FORKED)
        runner.forked = True


os.register_at_fork(after_in_child=_after_fork)

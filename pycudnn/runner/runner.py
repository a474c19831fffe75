"""arguments -> operands -> key -> cached plan -> launch"""

from collections.abc import Callable, Sequence
from marshal import dumps
from typing import Any, Protocol
from weakref import WeakValueDictionary

from pycudnn._ffi.owner import release_queued
from pycudnn.device.base import CAPTURING, Device
from pycudnn.device.host import untyped_array
from pycudnn.device.pool import Block
from pycudnn.device.protocols import FAST_READERS
from pycudnn.device.view import View
from pycudnn.engines import Settings
from pycudnn.engines.plan import Route
from pycudnn.errors import CudaError, CudnnError, Error, OutOfMemoryError
from pycudnn.problems.hints import hint
from pycudnn.problems.options import real
from pycudnn.problems.tensor import Tensor
from pycudnn.runner import choosing, fallback, staging
from pycudnn.runner.bound import BoundOperands
from pycudnn.runner.cache import PlanCache, exact_key, plain
from pycudnn.runner.operands import Described
from pycudnn.runner.operation import Operation
from pycudnn.runner.prepare import Call, PlanInfo, prepare, refuse_overlap
from pycudnn.runner.recording import ForeignRecording, OwnRecording
from pycudnn.runner.session import Session, capturing
from pycudnn.runner.slips import misplaced

_new = object.__new__

tracing: dict[int, "Runner"] = {}
"""By thread, the runner on which it is tracing a fused function."""


class Tracer(Protocol):
    """Takes a runner's calls in its place, while a fused function is traced under its lock."""

    def call(
        self,
        op: Operation,
        operands: Sequence[Any],
        options: tuple[Any, ...],
        alpha: Any,
        beta: Any,
        own_scalars: tuple[float, ...],
    ) -> Any: ...

    def empty(self, tensor: Tensor) -> Any: ...

    def latest_route(self) -> Route: ...


class Runner(Session):
    """Runs calls. A plan's key holds all that its checks depended on, so a hit needs only the
    checks that depend on addresses and scalars.
    """

    def __init__(self, device: Device, settings: Settings, buffer_type: type[View]) -> None:
        super().__init__(device, settings)
        self.buffer_type = buffer_type
        self.plans = PlanCache[Call]()
        self.programs = WeakValueDictionary[int, PlanCache[Any]]()  # Each fused function's.
        self.last_plan: PlanInfo | None = None
        self.last_call: Call | None = None
        self.recording: OwnRecording | None = None  # The capture that this handle has begun.
        self.recorded_by_others = ForeignRecording()
        self.tracer: Tracer | None = None

    def latest_route(self) -> Route:
        """The choices that led to the latest call's plan. The caller holds the lock since that."""
        if self.tracer:
            return self.tracer.latest_route()
        assert self.last_call
        return self.last_call.chosen.plan.route

    def clear(self) -> None:
        for cache in (self.plans, *self.programs.values()):
            cache.clear()
        self.last_call = None
        super().clear()

    def close(self) -> None:
        super().close()
        self.recorded_by_others = ForeignRecording()
        release_queued()

    def run(
        self,
        op: Operation,
        operands: Sequence[Any],
        options: tuple[Any, ...] = (),
        alpha: Any = 1.0,
        beta: Any = 0.0,
        own_scalars: tuple[float, ...] = (),
    ) -> Any:
        """Checks and runs one call, and returns its result, or a list of its results.

        This is the hot path: a planned call whose operands are all on the device and on our
        stream. It is written flat, because each function call is a twentieth of its time.
        """
        with self.lock:
            if self.tracer:
                return self.tracer.call(op, operands, options, alpha, beta, own_scalars)
            state = self.enter()
            try:
                held = self.borrowed
                if (held.batch or held.pending) and not state & CAPTURING:
                    held.poll()
                if type(alpha) is not float or type(beta) is not float:
                    alpha, beta = real("alpha", alpha), real("beta", beta)
                scaling = "none"
                scalars: tuple[float, ...] = (1.0, 0.0)
                if beta or alpha != 1.0:
                    scaling = "accumulate" if alpha == beta == 1.0 else "general"
                    scalars = (alpha, beta)
                if own_scalars:
                    scalars += own_scalars
                try:
                    key: list[Any] = [op, scaling, dumps(options, 2)]
                except ValueError:
                    key = [op, scaling, None]

                pointers, borrowed, call = [], [], None
                buffer_type, stream = self.buffer_type, self.queue.stream
                for value in operands:
                    if value is None:
                        key.append(None)
                        pointers.append(0)
                    elif (kind := type(value)) is buffer_type and value._session is self:
                        key.append(value._key)
                        pointers.append(value._address)
                    elif (read := FAST_READERS.get(kind)) and (seen := read(value)):
                        address, signature, producer, owner = seen
                        if producer != stream and producer is not None:
                            break
                        key.append(signature)
                        pointers.append(address)
                        borrowed.append(owner)
                    else:
                        break
                else:
                    call = self.plans.get(tuple(key))

                results: Sequence[Any] = operands
                if call is None or state & CAPTURING or call.host_results:
                    call, results = self._run_in_full(op, operands, options, scalars, key, state)
                else:
                    call.used = True
                    for i, j, low, high in call.hazards:
                        if low < pointers[j] - pointers[i] < high:
                            _refuse_overlap(op, call, pointers, i, j)
                    if call.allocations:
                        results = self._allocate(call, operands, pointers, beta)
                    scratch = call.scratch and fallback.scratch_for(call, self.target, self.scratch)
                    pointers.append(scratch.address if scratch else 0)
                    try:
                        call.launch(pointers, scalars)
                    except (CudnnError, CudaError) as error:
                        _describe(error, op, call.tensors)
                        fallback.relaunch(call, self, error, pointers, scalars)
                    finally:
                        if borrowed:
                            held.hold(borrowed, call.nbytes)

                if info := call.info:
                    self.last_plan, self.last_call = info, call
                returned = call.returned
                if type(returned) is int:
                    return results[returned]
                return [s if s is None else results[s] for s in returned]  # type: ignore[union-attr]
            except (TypeError, ValueError) as error:
                advice = misplaced(op, operands, options, str(error))
                error.args = (f"{op.name}: {error}{hint(advice)}",)
                raise
            except OutOfMemoryError as error:
                error.args = (f"{op.name}: {error}",)
                raise
            except MemoryError as error:
                raise OutOfMemoryError(f"{op.name}: the host is out of memory") from error
            finally:
                if state:
                    self.queue.leave(state)

    def _run_in_full(
        self,
        op: Operation,
        operands: Sequence[Any],
        options: tuple[Any, ...],
        scalars: tuple[float, ...],
        fast_key: list[Any],
        state: int,
    ) -> tuple[Call, list[Any]]:
        """Any call: a first one, a captured one, or one with host arrays or other streams."""
        bound = BoundOperands(self, op, operands)
        key, pointers = fast_key[:3], bound.pointers
        key += bound.bind_all()
        try:
            call = self.plans.get(tuple(key)) or self._plan(bound, options, key, state)
            call.used = True
            for i, j, low, high in call.hazards:
                if low < pointers[j] - pointers[i] < high:
                    _refuse_overlap(op, call, pointers, i, j)
            # Nothing is written until all the memory has been found.
            if state & CAPTURING:
                with capturing(state):
                    recording = self.recording or self.recorded_by_others
                    recording.check(bound, call)
                    if call.chosen.uncompiled:
                        call.use(choosing.first(op, call.problem, self.target, call.barred))
                    place = recording.begin_call(bound, call)
                    results = self._allocate(call, operands, pointers, scalars[1], place)
                    recording.add(bound, call, results, scalars)
            else:
                results = self._allocate(call, operands, pointers, scalars[1])
                bound.launch(call, results, scalars)
        except CudnnError as error:
            _describe(error, op, bound.tensors)
            raise
        # The same operands, as the fast readers see them, may now take the hot path.
        foreign = bound.borrowed and not bound.hosts and len(fast_key) == len(key)
        if foreign and fast_key[2] == key[2] and tuple(key) in self.plans:
            self.plans.add(tuple(fast_key), call)
        return call, [each.array if type(each) is Described else each for each in results]

    def _plan(
        self, bound: BoundOperands, options: tuple[Any, ...], key: list[Any], state: int
    ) -> Call:
        options = plain(options)
        key[2] = exact_key(options)
        if key[2] and (call := self.plans.get(tuple(key))):
            return call
        on_host = {slot: not form.direct for slot, (_, form) in bound.hosts.items()}
        with capturing(state):
            release_queued()
            call = self.with_room(
                lambda: prepare(bound.op, bound.tensors, on_host, options, key[1], self.target)
            )
        travelling = {s: form.tensor for s, (_, form) in bound.hosts.items()} | dict(
            call.host_results
        )
        returning = max(travelling, default=-1) >= len(bound.op.inputs)
        if returning and not call.verbatim and staging.fits(list(travelling.values())):
            places = self.staging_buffer(), travelling, bound.op.output_slots
            call.staged = staging.StagedTransfer(self.queue, *places)
        if key[2] and not call.chosen.provisional:
            self.plans.add(tuple(key), call)
        return call

    def _allocate(
        self,
        call: Call,
        operands: Sequence[Any],
        pointers: list[int],
        beta: float,
        place: Callable[[int], Block] | None = None,
    ) -> list[Any]:
        """The operands, with each new device result in its place."""
        if beta and (call.allocations or call.host_results):
            raise ValueError(f"beta is {beta}, which needs out: there is nothing to add to")
        results = list(operands)
        for slot, tensor, size in call.allocations:
            try:
                block = place(size) if place else Block(self.pool, size, self)
            except OutOfMemoryError:
                block = self.block(size)
            results[slot] = buffer = _new(self.buffer_type)
            buffer._fill(block.address, tensor, block, self.queue.device, self)
            pointers[slot] = block.address
        return results


def _describe(error: Error, op: Operation, tensors: Sequence[Tensor | None]) -> None:
    if isinstance(error, CudnnError):
        error.operands = "; ".join(f"{name} is {t}" for name, t in zip(op.names, tensors) if t)


def _refuse_overlap(op: Operation, call: Call, pointers: list[int], i: int, j: int) -> None:
    """The exact test, for two operands whose byte ranges meet."""
    a, b = call.tensors[i], call.tensors[j]
    assert a and b
    if pointers[i] != pointers[j] or a.key != b.key or op.names[i] not in op.aliases:
        refuse_overlap(op, i, j, untyped_array(pointers[i], a), untyped_array(pointers[j], b))

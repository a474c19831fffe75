"""A call of `pycudnn.raw` on a `Cudnn`: under its lock, on its GPU, and in its stream's order."""

from typing import Any

from pycudnn.device.base import CAPTURING, describe
from pycudnn.device.cuda.queue import GpuQueue
from pycudnn.device.view import View
from pycudnn.raw.call import Call, located
from pycudnn.raw.objects import NULL, Native
from pycudnn.runner.recording import Recording
from pycudnn.runner.runner import Runner

NO_HANDLE = 'Cudnn("cpu") runs in NumPy, and has no cudnnHandle_t'


class RawCall(Call):
    """It treats arrays as `BoundOperands` does, or in a capture as `Recording` does."""

    # Most calls change none of these, and setting them would be a tenth of a call's cost.
    _state = _nbytes = 0
    _recording: Recording | None = None
    _borrowed: tuple[object, ...] = ()
    _streams: tuple[int, ...] = ()

    def __init__(self, runner: Runner) -> None:
        self.lock = runner.lock
        self.session = self._runner = runner

    def begin(self) -> int:
        runner = self._runner
        self._state = state = runner.enter()
        queue = runner.queue
        if not isinstance(queue, GpuQueue):
            raise ValueError(NO_HANDLE)
        self._queue, self._stream = queue, queue.stream
        if state & CAPTURING:
            self._recording = runner.recording or runner.recorded_by_others
            self._recording.barrier()  # Nothing says which bytes the call will touch.
            self.session = NULL  # The graph must hold even the handle's own buffers.
        elif runner.borrowed.batch or runner.borrowed.pending:
            runner.borrowed.poll()
        return queue.native.cudnn  # type: ignore[no-any-return]

    def stream(self) -> int:
        return int(self._queue.native.stream)

    def address(self, value: Any, name: str, written: bool = False) -> int:
        runner, queue, recording = self._runner, self._queue, self._recording
        address, gpu, producer, owner = located(value, name, written, queue.stream)
        if gpu is None:
            return address
        if gpu != queue.device.name:
            raise ValueError(f"{name} is on {describe(gpu)}, but the handle is on {queue.device}")
        is_ours = isinstance(value, View)
        if is_ours:
            owner, producer = runner.adopt(value)
        if recording is None:
            self._borrowed += (owner,)
            self._nbytes += value._tensor.nbytes if is_ours else getattr(value, "nbytes", 0)
        else:
            recording.held[id(owner)] = owner
            if not is_ours or value._session is not runner:
                recording.producers.add(value, address)
        if producer is not None and producer != queue.stream and producer not in self._streams:
            self._wait_for(producer)
        return address

    def _wait_for(self, stream: int) -> None:
        queue = self._queue
        if self._recording is None:
            self._runner.wait_for([stream])
        elif not self._runner.recording and queue.device.is_capturing(stream):
            queue.order(stream, queue.stream)  # Another library's capture spans both streams.
        else:
            return  # Each launch of our own graph waits for the producers.
        self._streams += (stream,)

    def use(self, native: Native) -> None:
        if native.holds_code:
            native.kept["gpu"] = self._queue.gpu
        if self._recording:
            self.hold(native)
        if native.reads:
            Call.use(self, native)

    def hold(self, memory: object) -> None:
        if self._recording:
            self._recording.held[id(memory)] = memory

    def end(self) -> None:
        try:
            if self._borrowed or self._streams:
                self._runner.hand_back(self._streams, self._borrowed, self._nbytes)
        finally:
            if self._state:
                self._runner.queue.leave(self._state)

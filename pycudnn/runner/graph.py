"""Graphs: calls that are recorded once and replayed at the cost of one launch."""

from collections.abc import Callable
from typing import NoReturn, Self

from pycudnn._ffi.owner import captures
from pycudnn.device.view import View
from pycudnn.errors import Error
from pycudnn.runner.operands import reader_for
from pycudnn.runner.recording import Recording
from pycudnn.runner.runner import Runner


class Graph:
    """Records the calls of a `with dnn.capture() as graph:` block, and runs none of them.

    The graph owns its plans, workspace and arrays, and its scalars are fixed. Each launch
    overwrites the recorded results, in order with the handle's other work.
    """

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._replay: Callable[[], None] | None = None
        self._state = "has not been recorded: use it in a with statement"
        self._used = False
        self._lenders: list[Callable[[], int | None]] = []
        self._held: object = None

    def __enter__(self) -> Self:
        runner = self._runner
        if self._used:
            raise ValueError("a graph is recorded once. Call dnn.capture() for another")
        with runner.selected("another capture"):
            runner.queue.begin_capture()
            # Until the block ends, other threads wait rather than have their calls recorded.
            runner.lock.acquire()
            runner.recording = Recording()
            captures.append(None)
        self._used, self._state = True, "is still being recorded"
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        runner, recording = self._runner, self._runner.recording
        if not runner.usable or recording is None:  # A forked child is leaving the block.
            return
        self._state = "was not recorded, because its capture failed"
        try:
            with runner.selected():
                replay = runner.queue.end_capture(recording.calls)
            if kind is None:
                self._replay, self._held = replay, recording.held
                self._lenders = [self._lender(each) for each in recording.borrowed.values()]
        except Error:
            if kind is None:  # Otherwise the block's own exception is the cause.
                raise
        finally:
            captures.pop()
            runner.recording = None
            runner.lock.release()

    def _lender(self, array: object) -> Callable[[], int | None]:
        """A function that asks a borrowed array, anew, for the stream of its producer."""
        runner = self._runner
        if isinstance(array, View):
            return lambda: runner.adopt(array)[1]
        read = reader_for(array)
        assert read
        return lambda: read(array, runner.queue.stream)[2]

    def launch(self) -> None:
        """Queues the recorded calls on the handle's stream, and returns at once."""
        runner = self._runner
        with runner.lock:
            if self._replay and runner.usable and not (self._lenders or runner.recording):
                return self._replay()
            with runner.selected("launching a graph"):
                if self._replay is None:
                    raise ValueError(f"the graph {self._state}")
                named = {lender() for lender in self._lenders} - {runner.queue.stream}
                streams = [stream for stream in named if stream is not None]
                runner.wait_for(streams)
                self._replay()
                runner.hand_back(streams, self._held, 0)

    def close(self) -> None:
        """Lets go of the graph and what it owns. Launches that are queued still run."""
        with self._runner.lock:
            if self._replay:
                self._replay, self._held, self._lenders, self._state = None, None, [], "is closed"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Graph belongs to one process and its GPU, and cannot be pickled")

"""Graphs: calls that are recorded once and replayed at the cost of one launch."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import NoReturn, Self

from pycudnn._ffi.owner import captures, hold_frees, release_backlog, release_queued
from pycudnn.device.base import CAPTURING
from pycudnn.runner.producers import Producers
from pycudnn.runner.recording import OwnRecording
from pycudnn.runner.runner import Runner


class _GuardedExit:
    """`Graph.__exit__`, which ends the capture even if Ctrl-C strikes before its first line.

    A with statement fetches `__exit__` before it enters, and drops it however it ends. So each
    statement gets an object of its own, whose finaliser cleans up what is left.
    """

    def __get__(self, graph: "Graph | None", owner: type) -> Callable[..., None]:
        if graph is None:
            return Graph._exit
        guard = partial(graph._exit)
        if not graph._used:
            weakref.finalize(guard, graph._leave).atexit = False
        return guard


class Graph:
    """Records the calls of a `with dnn.capture() as graph:` block, and runs none of them.

    The graph owns its plans, workspace and arrays, and its scalars are fixed. Each launch
    overwrites the recorded results, in order with the handle's other work. Within a launch, calls
    that do not depend on each other may run side by side.

    >>> x = dnn.to_device([1.0])
    >>> with dnn.capture() as graph:
    ...     _ = dnn.pointwise("multiply", x, 2, out=x)
    >>> x.item()
    1.0
    """

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._replay: Callable[[], None] | None = None
        self._state = "has not been recorded: use it in a with statement"
        self._used = self._closed = self._recording = False
        self._producers: Producers | None = None
        self._held: object = None

    def __enter__(self) -> Self:
        runner = self._runner
        if self._used:
            raise ValueError("a graph is recorded once. Call dnn.capture() for another")
        with runner.selected("another capture"):
            release_queued()  # Such as the graphs that were dropped since the last one.
        try:
            self._used = self._recording = True
            # Until the block ends, other threads wait rather than have their calls recorded.
            runner.lock.acquire()
            runner.recording = OwnRecording(runner)
            hold_frees(runner.recording)
            runner.queue.begin_capture()
            self._state = "was not recorded, because its capture failed"
            return self
        except BaseException:
            self._leave()
            raise

    __exit__ = _GuardedExit()

    def _exit(self, kind: type[BaseException] | None, *exception: object) -> None:
        try:
            recording = self._runner.recording if self._recording else None
            if kind is None and recording and self._runner.usable and not self._closed:
                self._producers = recording.producers or None
                self._held = recording.held, recording.arena.blocks, self._producers
                self._replay = self._runner.queue.end_capture(recording.launches)
            self._leave()
        except BaseException:
            self._leave()
            raise

    def _leave(self) -> None:
        """Undoes as much of `__enter__` as has happened. It may be cut short and called again."""
        runner = self._runner
        # A forked child has a new lock, and nothing to undo.
        if self._recording and runner.lock._is_owned():  # type: ignore[attr-defined]
            runner.queue.abort_capture()
            captures.discard(runner.recording or self)
            runner.recording = None
            runner.lock.release()
        self._recording = False

    def launch(self) -> None:
        """Queues the recorded calls on the handle's stream, and returns at once.

        Raises:
            ValueError: the graph is closed or was not recorded, or a capture is under way.

        >>> x = dnn.to_device([1.0])
        >>> with dnn.capture() as graph:
        ...     _ = dnn.pointwise("multiply", x, 2, out=x)
        >>> for step in range(3):
        ...     graph.launch()
        >>> x.item()
        8.0
        """
        runner = self._runner
        with runner.lock:
            busy = (
                self._producers
                or runner.recording
                or runner.borrowed.batch
                or runner.borrowed.pending
            )
            if self._replay and runner.usable and not busy:
                return self._replay()
            state = runner.enter()  # `selected` would take as long as the launch.
            try:
                if state & CAPTURING:
                    raise ValueError("launching a graph is not possible during a capture")
                if self._replay is None:
                    raise ValueError(f"the graph {'is closed' if self._closed else self._state}")
                streams = self._producers.streams(runner) if self._producers else []
                runner.borrowed.poll()
                runner.wait_for(streams)
                self._replay()
                runner.hand_back(streams, self._producers and self._held, 0)
            finally:
                if state:
                    runner.queue.leave(state)

    def close(self) -> None:
        """Lets go of the graph and what it owns. Launches that are queued still run.

        >>> with dnn.capture() as graph:
        ...     y = dnn.full(1, 7, "int32")
        >>> graph.launch()
        >>> graph.close()
        >>> y.item()
        7
        """
        with self._runner.lock:
            self._closed = self._used
            self._replay, self._held, self._producers = None, None, None
        release_backlog()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Graph belongs to one process and its GPU, and cannot be pickled")

"""Graphs: calls that are recorded once and replayed at the cost of one launch."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import NoReturn, Self

from pycudnn._ffi.owner import captures, hold_frees, release_backlog, release_queued
from pycudnn.device.view import View
from pycudnn.runner.operands import reader_for
from pycudnn.runner.recording import Recording
from pycudnn.runner.session import Session

_MOVED = "the graph must be captured again: an array in it has been resized or freed"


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
    overwrites the recorded results, in order with the handle's other work.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._replay: Callable[[], None] | None = None
        self._state = "has not been recorded: use it in a with statement"
        self._used = self._closed = self._recording = False
        self._lenders: list[Callable[[], int | None]] = []
        self._held: object = None

    def __enter__(self) -> Self:
        session = self._session
        if self._used:
            raise ValueError("a graph is recorded once. Call dnn.capture() for another")
        with session.selected("another capture"):
            release_queued()  # Such as the graphs that were dropped since the last one.
        try:
            self._used = self._recording = True
            # Until the block ends, other threads wait rather than have their calls recorded.
            session.lock.acquire()
            session.recording = Recording(ours=True)
            hold_frees(session.recording)
            session.queue.begin_capture()
            self._state = "was not recorded, because its capture failed"
            return self
        except BaseException:
            self._leave()
            raise

    __exit__ = _GuardedExit()

    def _exit(self, kind: type[BaseException] | None, *exception: object) -> None:
        try:
            recording = self._session.recording if self._recording else None
            if kind is None and recording and self._session.usable and not self._closed:
                self._lenders = [
                    self._lender(array, address)
                    for (_, address), array in recording.borrowed.items()
                ]
                self._held = recording.held, recording.borrowed
                self._replay = self._session.queue.end_capture(recording.launches)
            self._leave()
        except BaseException:
            self._leave()
            raise

    def _leave(self) -> None:
        """Undoes as much of `__enter__` as has happened. It may be cut short and called again."""
        session = self._session
        # A forked child has a new lock, and nothing to undo.
        if self._recording and session.lock._is_owned():  # type: ignore[attr-defined]
            session.queue.abort_capture()
            captures.discard(session.recording or self)
            session.recording = None
            session.lock.release()
        self._recording = False

    def _lender(self, array: object, recorded: int) -> Callable[[], int | None]:
        """A function that asks a borrowed array, anew, for the stream of its producer."""
        session = self._session
        if isinstance(array, View):
            return lambda: session.adopt(array)[1]
        read = reader_for(array)
        assert read

        def producer() -> int | None:
            try:
                address, form, stream, _ = read(array, session.queue.stream)
            except ValueError as error:
                raise ValueError(f"{_MOVED} ({error})") from None
            # An array that is exported as a copy has a new address each time, and is not writable.
            if address != recorded and form.writable:
                raise ValueError(_MOVED)
            return stream

        return producer

    def launch(self) -> None:
        """Queues the recorded calls on the handle's stream, and returns at once."""
        session = self._session
        with session.lock:
            busy = (
                self._lenders or session.recording or session.loans.batch or session.loans.pending
            )
            if self._replay and session.usable and not busy:
                return self._replay()
            with session.selected("launching a graph"):
                if self._replay is None:
                    raise ValueError(f"the graph {'is closed' if self._closed else self._state}")
                named = {lender() for lender in self._lenders} - {session.queue.stream}
                streams = [stream for stream in named if stream is not None]
                session.loans.poll()
                session.wait_for(streams)
                self._replay()
                session.hand_back(streams, self._lenders and self._held, 0)

    def close(self) -> None:
        """Lets go of the graph and what it owns. Launches that are queued still run."""
        with self._session.lock:
            self._closed = self._used
            self._replay, self._held, self._lenders = None, None, []
        release_backlog()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Graph belongs to one process and its GPU, and cannot be pickled")

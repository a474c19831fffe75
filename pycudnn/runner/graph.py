"""Graphs: calls that are recorded once and replayed at the cost of one launch."""

from collections.abc import Callable
from typing import NoReturn, Self

from pycudnn._ffi.owner import captures, hold_frees
from pycudnn.device.view import View
from pycudnn.errors import Error
from pycudnn.runner.operands import reader_for
from pycudnn.runner.recording import Recording
from pycudnn.runner.session import Session

_MOVED = "the graph must be captured again: an array in it has been resized or freed"


class Graph:
    """Records the calls of a `with dnn.capture() as graph:` block, and runs none of them.

    The graph owns its plans, workspace and arrays, and its scalars are fixed. Each launch
    overwrites the recorded results, in order with the handle's other work.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._replay: Callable[[], None] | None = None
        self._state = "has not been recorded: use it in a with statement"
        self._used = False
        self._lenders: list[Callable[[], int | None]] = []
        self._held: object = None

    def __enter__(self) -> Self:
        session = self._session
        if self._used:
            raise ValueError("a graph is recorded once. Call dnn.capture() for another")
        with session.selected("another capture"):
            hold_frees()
            try:
                session.queue.begin_capture()
            except BaseException:
                captures.pop()
                raise
            # Until the block ends, other threads wait rather than have their calls recorded.
            session.lock.acquire()
            session.recording = Recording(ours=True)
        self._used, self._state = True, "is still being recorded"
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        session, recording = self._session, self._session.recording
        if not session.usable or recording is None:  # A forked child is leaving the block.
            return
        self._state = "was not recorded, because its capture failed"
        try:
            with session.selected():
                replay = session.queue.end_capture(recording.calls)
            if kind is None:
                self._replay, self._held = replay, (recording.held, recording.borrowed)
                self._lenders = [
                    self._lender(array, address)
                    for (_, address), array in recording.borrowed.items()
                ]
        except Error:
            if kind is None:  # Otherwise the block's own exception is the cause.
                raise
        finally:
            captures.pop()
            session.recording = None
            session.lock.release()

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
            if self._replay and session.usable and not (self._lenders or session.recording):
                return self._replay()
            with session.selected("launching a graph"):
                if self._replay is None:
                    raise ValueError(f"the graph {self._state}")
                named = {lender() for lender in self._lenders} - {session.queue.stream}
                streams = [stream for stream in named if stream is not None]
                session.wait_for(streams)
                self._replay()
                session.hand_back(streams, self._held, 0)

    def close(self) -> None:
        """Lets go of the graph and what it owns. Launches that are queued still run."""
        with self._session.lock:
            if self._replay:
                self._replay, self._held, self._lenders, self._state = None, None, [], "is closed"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Graph belongs to one process and its GPU, and cannot be pickled")

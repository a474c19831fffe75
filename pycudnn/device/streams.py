"""Streams and events."""

from typing import NoReturn, Protocol, Self

from pycudnn._ffi.owner import Owned, release_backlog
from pycudnn.device import DeviceName, open_device
from pycudnn.device.base import Device
from pycudnn.problems.messages import naming
from pycudnn.problems.options import flag, integer


class ForeignStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


StreamLike = ForeignStream | TorchStream | int | None

_PER_THREAD = 2


class _Resource:
    _device: Device
    _native: Owned | None

    @property
    def device(self) -> DeviceName:
        """The GPU's number, or "cpu"."""
        return self._device.name

    def _open(self) -> Owned:
        if self._native is None:
            raise ValueError(f"the {type(self).__name__} is closed")
        return self._native

    def close(self) -> None:
        """Lets go of it. Work that is queued still runs.

        >>> from pycudnn import Stream
        >>> Stream(dnn.device).close()
        """
        self._native = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = f"{self._native.value:#x}" if self._native else "closed"
        return f"<{type(self).__name__} {state} on {self._device}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"this {type(self).__name__} belongs to one process, and cannot be pickled")


class Event(_Resource):
    """A point in a stream's work. With `timing=True`, two of them measure GPU time.

    >>> from pycudnn import Event
    >>> start = Event(dnn.device, timing=True).record(dnn.stream)
    >>> end = Event(dnn.device, timing=True).record(dnn.stream)
    >>> end.seconds_since(start) >= 0
    True
    """

    def __init__(self, device: DeviceName = 0, *, timing: bool = False) -> None:
        self._device = open_device(device)
        self._timing = flag("timing", timing)
        self._recorded = False
        release_backlog()
        self._native = self._device.create_event(self._timing)

    def record(self, stream: StreamLike = None) -> Self:
        """Marks the end of the work that is now on `stream`.

        >>> from pycudnn import Event, Stream
        >>> Stream(dnn.device).wait(Event(dnn.device).record(dnn.stream))
        """
        self._device.record(self._open().value, resolve_stream(stream, self._device)[0])
        self._recorded = True
        return self

    def query(self) -> bool:
        """Whether the marked work has ended.

        >>> from pycudnn import Event
        >>> event = Event(dnn.device).record(dnn.stream)
        >>> dnn.synchronize()
        >>> event.query()
        True
        """
        return self._device.event_done(self._open().value, block=False)

    def synchronize(self) -> None:
        """Waits for the marked work.

        >>> from pycudnn import Event
        >>> Event(dnn.device).record(dnn.stream).synchronize()
        """
        self._device.event_done(self._open().value, block=True)

    def seconds_since(self, start: "Event") -> float:
        """Waits for both events, and gives the time from `start` to this one.

        Raises:
            ValueError: one of them lacks `timing=True`, was not recorded, or is on another device.

        >>> from pycudnn import Event
        >>> start = Event(dnn.device, timing=True).record(dnn.stream)
        >>> y = dnn.zeros(4, "float32")
        >>> seconds = Event(dnn.device, timing=True).record(dnn.stream).seconds_since(start)
        """
        if not isinstance(start, Event):
            raise TypeError(f"start must be an Event, not {type(start).__name__}")
        with naming("seconds_since"):
            for event in (start, self):
                event.synchronize()
                if not (event._timing and event._recorded and event._device is self._device):
                    raise ValueError("both events need timing=True, one device, and to be recorded")
        return self._device.seconds_between(start._open().value, self._open().value)


class Stream(_Resource):
    """A queue of GPU work that does not wait for the default stream.

    Other libraries take it through `__cuda_stream__`, or as `int(stream)`.

    >>> from pycudnn import Cudnn, Stream
    >>> with Stream("cpu") as stream, Cudnn("cpu", stream=stream) as dnn:
    ...     dnn.stream == int(stream)
    True
    """

    def __init__(self, device: DeviceName = 0) -> None:
        self._device = open_device(device)
        release_backlog()
        self._native = self._device.create_stream()

    def __int__(self) -> int:
        return self._open().value

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, int(self)

    def wait(self, other: Event | StreamLike) -> None:
        """Makes later work wait for an event, or for the work that is now on another stream.

        >>> from pycudnn import Stream
        >>> Stream(dnn.device).wait(dnn.stream)
        """
        with naming("wait"):
            event = other if isinstance(other, Event) else Event(self.device).record(other)
            if type(event._device) is not type(self._device):  # A GPU may wait for another.
                raise ValueError(f"other is on {event._device}, and the stream on {self._device}")
            self._device.wait(int(self), event._open().value)

    def query(self) -> bool:
        """Whether all its work has ended.

        >>> from pycudnn import Stream
        >>> Stream(dnn.device).query()
        True
        """
        return self._device.stream_done(int(self), block=False)

    def synchronize(self) -> None:
        """Waits for all its work.

        >>> from pycudnn import Stream
        >>> dnn.set_stream(stream := Stream(dnn.device))
        >>> y = dnn.zeros(4, "float32")
        >>> stream.synchronize()
        """
        self._device.stream_done(int(self), block=True)


def stream_number(stream: object) -> int:
    """The integer of a stream that is not ours, which may be no stream at all."""
    number = 0 if stream is None else stream
    if not isinstance(stream, type) and (protocol := getattr(stream, "__cuda_stream__", None)):
        pair = protocol() if callable(protocol) else protocol
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("stream has a __cuda_stream__ that gives no (version, address)")
        number = pair[1]
    elif not isinstance(stream, type) and hasattr(stream, "cuda_stream"):  # PyTorch before 2.10.
        number = stream.cuda_stream
    elif not hasattr(number, "__index__"):
        raise TypeError(
            f"stream must be a Stream, an object with __cuda_stream__, an integer or None, "
            f"not {type(stream).__name__}"
        )
    return integer("stream", number, 0, 2**64)


def resolve_stream(stream: object, device: Device) -> tuple[int, object]:
    """A stream's number, with 0 for the default stream, and the object that keeps it alive."""
    if isinstance(stream, Stream):
        if stream._device is not device:
            raise ValueError(f"stream is on {stream._device}, but must be on {device}")
        return int(stream), stream._open()
    checked = stream_number(stream)
    if checked == _PER_THREAD:
        raise ValueError(
            "stream is the per-thread default stream, which is another stream in each thread "
            "that shares the handle or copies for it. Give it a stream of its own"
        )
    if checked > _PER_THREAD:
        device.check_stream(checked)
    return (0 if checked == 1 else checked), stream

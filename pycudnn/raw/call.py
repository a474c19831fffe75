"""What surrounds one call: the handle, and the arrays behind its device pointers."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from pycudnn._ffi import lib
from pycudnn.device import device_count
from pycudnn.device.protocols import is_writable, lasting_view, reader_for
from pycudnn.device.streams import Stream, stream_number
from pycudnn.device.view import View
from pycudnn.raw.objects import NULL, Handle, Native, Pointer

_NO_LOCK = nullcontext()


class Call:
    """A call with no `Cudnn`. It finds addresses, and leaves the order of the work to the caller.

    A function takes `lock`, calls `begin`, finds its addresses, calls cuDNN, and then calls `end`.

    Attributes:
        session: buffers of this session need nothing but their address.
    """

    lock: Any
    session: object

    def __init__(self, lock: Any = _NO_LOCK, handle: Native = NULL, stream: int = 0) -> None:
        self.lock, self._handle, self._stream = lock, handle, stream
        self.session = NULL

    def begin(self) -> int:
        """Gives the handle's address."""
        return self._handle.value

    def stream(self) -> int:
        return self._stream

    def address(self, value: object, name: str, written: bool = False) -> int:
        if isinstance(value, View):
            # The pool cannot know when the caller's stream is done with the memory.
            value._open_memory(name).mark_exported()
        return located(value, name, written, self._stream)[0]

    def use(self, native: Native) -> None:
        """Admits a descriptor through which cuDNN may reach device memory or compiled code."""
        session = self.session
        for values in native.reads.values():
            for each in values:
                if type(each) is Native:
                    self.use(each)
                elif not (type(array := each.array) is View and array._session is session):
                    self._admit(each)

    def _admit(self, pointer: Pointer) -> None:
        if self.address(pointer.array, "an array that a descriptor holds") == pointer.address:
            return
        # An array that is exported as a copy has a new address each time, and is not writable.
        read = reader_for(pointer.array)
        if read and read(pointer.array, self._stream)[1].writable:
            raise ValueError("an array has been resized or freed since its descriptor was set")

    def hold(self, memory: object) -> None:
        """Notes host memory that a recorded launch would read again."""

    def end(self) -> None:
        pass


class HandleOwner:
    """What may stand for a cudnnHandle_t or a stream: a `Cudnn`, which lies above this layer."""

    _raw_call: Callable[[], Call]

    def _raw_handle(self) -> Handle:
        raise NotImplementedError


def on_handle(handle: object, own: bool = False) -> Call:
    if isinstance(handle, Handle):
        native = handle._open("handle")
        return Call(handle._lock, native, native.kept.get("stream", (0,))[0])
    if not isinstance(handle, HandleOwner):
        wanted = "a handle from cudnnCreate" if own else "a Cudnn or a handle from cudnnCreate"
        raise TypeError(f"handle must be {wanted}, not {type(handle).__name__}")
    if own:
        raise TypeError(
            "handle must be from cudnnCreate. A Cudnn manages its own: use its set_stream and close"
        )
    return handle._raw_call()


def on_stream(stream: object) -> Call:
    if isinstance(stream, HandleOwner):
        return stream._raw_call()
    return Call(stream=stream_of(stream)[0])


def on_owner(native: Native) -> Call:
    """For a backend descriptor that may use the handle which it, or a part of it, was given."""
    return Call() if native.owner is None else on_handle(native.owner)


def stream_of(stream: object) -> tuple[int, object]:
    """A stream's number, and what keeps it alive."""
    if isinstance(stream, Stream):
        return int(stream), stream._open()
    number = stream_number(stream)
    # The driver follows all but its three default streams as pointers.
    if number > 2 and (number % 8 or not lib.pc_is_mapped(number, 8)):
        raise ValueError(f"stream is {number:#x}, which is not a CUDA stream")
    return number, stream


def located(
    value: Any, name: str, written: bool, stream: int
) -> tuple[int, int | None, int | None, object]:
    """A device pointer's address, and for an array its GPU, its producer's stream and its owner."""
    if value is None:
        return 0, None, None, None
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        if not 0 <= int(value) < 2**64:
            raise ValueError(f"{name} is {value}, which is not an address")
        return int(value), None, None, None
    if isinstance(value, View):
        memory = value._open_memory(name)
        if isinstance(number := value._device.name, int):
            return value._address, number, None, memory
    elif read := reader_for(value):
        device_count()  # The readers ask the driver, which no Cudnn may have opened yet.
        try:
            address, form, producer, owner = read(value, stream)
        except (TypeError, ValueError, BufferError) as error:
            refusal = TypeError if isinstance(error, TypeError) else ValueError
            raise refusal(f"{name}: {error}") from error.__cause__
        if form.gpu is not None:
            if written and not is_writable(value, form):
                raise ValueError(f"{name} is read-only or immutable, and cuDNN would write to it")
            return address, form.gpu if form.tensor.size else None, producer, owner
    on_host = hasattr(value, "shape") or isinstance(value, list | tuple)
    hint = " in host memory. Use dnn.to_device" if on_host else ""
    raise TypeError(
        f"{name} must be an array on a GPU, an int or None, not {type(value).__name__}{hint}"
    )


def pointer(value: object, name: str) -> tuple[int, Pointer | None]:
    """An address for a descriptor to keep, and what that must hold of its array."""
    address, _, _, owner = located(value, name, False, 0)
    if owner is None:
        return address, None
    if isinstance(value, View):  # The caller may close theirs.
        view = object.__new__(View)
        view._fill(address, value._tensor, value._open_memory(), value._device, value._session)
        return address, Pointer(address, view, owner)
    return address, Pointer(address, lasting_view(value), owner)

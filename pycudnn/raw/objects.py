"""Handles and descriptors: who owns each, and what it keeps alive."""

import threading
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self

from pycudnn._ffi import lib
from pycudnn._ffi.owner import Owned, release_backlog, release_queued

_MAY_HOLD_CODE = ("cudnnRNNDescriptor_t", "cudnnFusedOpsPlan_t", "EXECUTION_PLAN", "KERNEL_CACHE")
"""These may own kernels that they compiled, which must outlive the work that is queued."""


class Native(Owned):
    """cuDNN's own object. The user's `Descriptor`, other descriptors and graphs may share it.

    Attributes:
        kind: its C type, or for a backend descriptor the middle of its type's constant.
        kept: what must outlive it, by the parameter or attribute that brought that. A backend
            descriptor also notes here that it is "finalised", or the "source" that filled it.
        reads: the device arrays and descriptors that a launch reaches through it, likewise.
        owner: the `Cudnn` that it was made for, if any.
    """

    __slots__ = ("holds_code", "kept", "kind", "owner", "reads")

    def __init__(self, address: int, kind: str, destroy: Any = None) -> None:
        self.kind = kind
        self.kept: dict[object, Any] = {}
        self.reads: dict[object, list[Any]] = {}
        self.owner: Any = None
        self.holds_code = kind in _MAY_HOLD_CODE
        on_host = not self.holds_code and kind != "cudnnHandle_t"
        if destroy and not on_host:
            release_backlog()
        if self.holds_code:
            destroy = partial(_destroy_after_work, self.kept, destroy)
        Owned.__init__(self, address, destroy, self.kept, on_host)

    def keep(self, key: object, values: list[Any]) -> None:
        self.kept[key] = values
        self.reads[key] = [each for each in values if type(each) in (Pointer, Native)]


def _destroy_after_work(kept: dict[object, Any], destroy: Any, address: int) -> None:
    if gpu := kept.get("gpu"):  # A launch has noted it.
        gpu.status(lib.cuCtxSynchronize)
    destroy(address)


class Pointer(NamedTuple):
    """A device array that a descriptor refers to. `owner` keeps its memory alive."""

    address: int
    array: object
    owner: object


class Descriptor:
    """An object of cuDNN's. Close it, use it in a `with` statement, or drop it.

    `int(descriptor)` is its address.
    """

    __slots__ = ("__weakref__", "_native")
    _native: Native | None

    def __init__(self) -> None:
        raise TypeError(f"a {type(self).__name__} comes from one of the cudnnCreate functions")

    @classmethod
    def _of(cls, native: Native) -> Self:
        made = object.__new__(cls)
        made._native = native
        return made

    def _open(self, name: str = "the descriptor") -> Native:
        if (native := self._native) is None:
            raise ValueError(f"{name} is closed")
        return native

    def close(self) -> None:
        """Lets go of it. It is destroyed once no descriptor, graph or queued work needs it."""
        self._native = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __int__(self) -> int:
        return self._open().value

    def __repr__(self) -> str:
        native = self._native
        return f"<{native.kind} {native.value:#x}>" if native else f"<closed {type(self).__name__}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} belongs to one process, and cannot be pickled")


class Handle(Descriptor):
    """A handle from `cudnnCreate`. Its GPU and the order of its work are the caller's to manage."""

    __slots__ = ("_lock",)
    _lock: threading.RLock

    @classmethod
    def _of(cls, native: Native) -> Self:
        made = super()._of(native)
        made._lock = threading.RLock()
        return made

    def close(self) -> None:
        """Destroys it, once no descriptor needs it. That waits for the GPU."""
        super().close()
        release_queued()


Handle.__name__ = Handle.__qualname__ = "cudnnHandle_t"
TYPES: dict[str, type[Descriptor]] = {"cudnnHandle_t": Handle}


def object_type(name: str) -> type[Descriptor]:
    """The class for a C type. backend.py adds that of backend descriptors."""
    if name not in TYPES:
        members = {"__slots__": (), "__doc__": Descriptor.__doc__, "__module__": "pycudnn.raw"}
        TYPES.setdefault(name, type(name, (Descriptor,), members))
    return TYPES[name]


def borrowed_handle(address: int, owner: object = None) -> Handle:
    """A handle that something else destroys."""
    native = Native(address, "cudnnHandle_t")
    native.kept["owner"] = owner
    return Handle._of(native)


NULL = Native(0, "null")


def native_of(value: object, kind: str, name: str, optional: bool = False) -> Native:
    """The open object of a `Descriptor` whose C type is `kind`, or whose backend kind is."""
    if value is None and optional:
        return NULL
    given = "None" if value is None else type(value).__name__
    if isinstance(value, Descriptor):
        native = value._open(name)
        in_backend = not native.kind.endswith("_t")
        if native.kind == kind or (in_backend and kind == "cudnnBackendDescriptor_t"):
            return native
        given = _described(native.kind)
    raise TypeError(f"{name} must be {_described(kind)}, not {given}")


def _described(kind: str) -> str:
    return f"a {kind}" if kind.endswith("_t") else f"a backend descriptor of type {kind}"


def kept_descriptor(holder: Native, address: int, kind: str) -> Descriptor | None:
    """The descriptor at an address that `holder` has given back."""
    for each in (each for values in holder.reads.values() for each in values):
        if type(each) is Native and address and each.value == address:
            return object_type(kind)._of(each)
    return None

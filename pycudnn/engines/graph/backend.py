"""cuDNN's one generic descriptor. Attributes go by short name, and their type follows the value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.owner import created
from pycudnn._ffi.status import call_cudnn


class Typed(NamedTuple):
    """A value whose attribute type Python's own type does not tell."""

    kind: str
    value: Any
    ctype: str = "int"


def _encode(value: object) -> tuple[str, Any]:
    if isinstance(value, Typed):
        return value.kind, ffi.new(f"{value.ctype}[]", [value.value])
    if isinstance(value, bytes):
        return "CHAR", ffi.new("char[]", value)
    values: list[Any] = list(value) if isinstance(value, Sequence) else [value]
    if isinstance(values[0], Descriptor):
        return "BACKEND_DESCRIPTOR", ffi.new("uintptr_t[]", [each.address for each in values])
    return "INT64", ffi.new("int64_t[]", values)


def _destroy(
    pointer: Any, destroy: Any = lib.cudnnBackendDestroyDescriptor, cast: Any = ffi.cast
) -> None:
    destroy(cast("uintptr_t", pointer))


class Descriptor:
    """`Descriptor("TENSOR", dimensions=...)` sets CUDNN_ATTR_TENSOR_DIMENSIONS and finalises.

    With no attributes it is left blank, for a getter to fill.
    """

    def __init__(self, kind: str, prefix: str = "", /, **attributes: object) -> None:
        code = getattr(lib, f"CUDNN_BACKEND_{kind}_DESCRIPTOR")
        self.address = created(
            lambda f, out: call_cudnn(f, code, out), lib.cudnnBackendCreateDescriptor
        )
        self._owner = ffi.gc(ffi.cast("void *", self.address), _destroy)
        self._prefix = f"CUDNN_ATTR_{prefix or kind}_"
        self._children = attributes
        for name, value in attributes.items():
            kind, values = _encode(value)
            call_cudnn(
                lib.cudnnBackendSetAttribute,
                self.address,
                *self._codes(name, kind),
                len(values),
                values,
            )
        if attributes:
            call_cudnn(lib.cudnnBackendFinalize, self.address)

    def _codes(self, name: str, kind: str) -> tuple[int, int]:
        return getattr(lib, self._prefix + name.upper()), getattr(lib, f"CUDNN_TYPE_{kind}")

    def _get(self, name: str, kind: str, values: Any) -> int:
        count = ffi.new("int64_t *")
        room = len(values) if values else 0
        call_cudnn(
            lib.cudnnBackendGetAttribute,
            self.address,
            *self._codes(name, kind),
            room,
            count,
            values,
        )
        return min(int(count[0]), room) if values else int(count[0])

    def integer(self, name: str) -> int:
        value = ffi.new("int64_t[1]")
        self._get(name, "INT64", value)
        return int(value[0])

    def code(self, name: str) -> int:
        """An attribute whose type is an enumeration of the same name."""
        value = ffi.new("int[1]")
        self._get(name, name.upper(), value)
        return int(value[0])

    def text(self, name: str) -> bytes:
        characters = ffi.new("char[]", self._get(name, "CHAR", ffi.NULL) + 1)
        self._get(name, "CHAR", characters)
        return bytes(ffi.string(characters))

    def notes(self, name: str) -> set[int]:
        values = ffi.new("int[64]")
        return set(values[0 : self._get(name, name.upper(), values)])

    def descriptors(self, name: str, kind: str, most: int = 0) -> list["Descriptor"]:
        """Up to `most` of them, or all. cuDNN may deliver fewer than it first promises."""
        count = most or self._get(name, "BACKEND_DESCRIPTOR", ffi.NULL)
        blanks = [Descriptor(kind) for _ in range(count)]
        for blank in blanks:
            blank._children = {"parent": self}
        return blanks and blanks[: self._get(name, *_encode(blanks))]

"""Compiles the function for a prototype, and loads cuDNN at its first call."""

from collections.abc import Callable
from functools import cache
from typing import Any

from pycudnn._ffi import ffi, lib, loader
from pycudnn._ffi.declarations import Prototype
from pycudnn._ffi.status import cudnn_error, text
from pycudnn.device.view import View
from pycudnn.errors import NotSupportedError
from pycudnn.raw import arguments, call, objects, structures, untyped
from pycudnn.raw.source import Source


def _destroy(value: object, kind: str, name: str) -> None:
    if isinstance(value, objects.object_type(kind)):
        value.close()
    elif kind == "cudnnHandle_t":
        call.on_handle(value, own=True)
    else:
        objects.native_of(value, kind, name)


_NAMES: dict[str, object] = {
    "__name__": "pycudnn.raw",
    "FACTORS": arguments.FACTORS,
    "HandleOwner": call.HandleOwner,
    "Native": objects.Native,
    "View": View,
    "arguments": arguments,
    "batch": arguments.batch,
    "cudnn_error": cudnn_error,
    "destroy": _destroy,
    "ffi": ffi,
    "kept_descriptor": objects.kept_descriptor,
    "lib": lib,
    "native_of": objects.native_of,
    "on_handle": call.on_handle,
    "on_owner": call.on_owner,
    "on_stream": call.on_stream,
    "pointer": call.pointer,
    "rank": arguments.rank,
    "stream_of": call.stream_of,
    "structures": structures,
    "text": text,
    "untyped": untyped,
    "windows": arguments.windows,
}
"""What the text of a function may name."""


def _docstring(source: Source) -> str:
    prototype = source.prototype
    listed = ",".join(f"\n    {each.c}" for each in prototype.parameters)
    names = ", ".join(name for name, _, _ in source.results if name)
    return f"Returns {names}.\n\n" * bool(names) + f"{prototype.returns}{prototype.name}({listed})"


@cache
def function(name: str) -> Callable[..., Any]:
    source = Source(Prototype(name))

    def load() -> None:
        library = loader.cudnn()
        if name in library.absent:
            version = loader.dotted(library.version)
            raise NotSupportedError(
                f"cuDNN {version}, at {library.path}, has no {name}", function=name
            )
        names["function"] = getattr(lib, name)

    def named(error: Exception) -> Exception:
        error.args = (f"{name}: {error}",)
        return error

    names: dict[str, Any] = {**_NAMES, "function": None, "load": load, "named": named}
    names |= {kind: objects.object_type(kind) for kind in source.types}
    exec(compile(f"from __future__ import annotations\n{source.text}", f"<{name}>", "exec"), names)
    made: Callable[..., Any] = names[name]
    made.__doc__ = _docstring(source)
    return made

"""cuDNN's structures, as named tuples, and the logging callback that takes one."""

import atexit
from collections import namedtuple
from functools import cache
from typing import Any

from pycudnn._ffi import declarations, ffi, lib
from pycudnn._ffi.status import text
from pycudnn.raw import arguments
from pycudnn.raw.call import Call


def fields(name: str) -> list[declarations.Parameter]:
    return [field for field in declarations.structures()[name] if field.name != "reserved"]


@cache
def structure_type(name: str) -> Any:
    """A field that is left out is zero, as in C."""
    names = [field.name for field in fields(name)]
    return namedtuple(name, names, defaults=[0] * len(names), module="pycudnn.raw")


def read(name: str, record: Any) -> Any:
    kind = structure_type(name)
    return kind._make([getattr(record, field) for field in kind._fields])


def written(name: str, value: Any, argument: str, call: Call) -> Any:
    if not isinstance(value, structure_type(name)):
        raise TypeError(f"{argument} must be a {name}, not {type(value).__name__}")
    record = ffi.new(f"{name} *")
    for field, given in zip(fields(name), value):
        convert = arguments.real if field.base == "float" else arguments.integer
        number = (call.address if field.on_device else convert)(given, f"{argument}.{field.name}")
        try:
            setattr(record, field.name, number)
        except OverflowError as error:
            raise ValueError(f"{argument}.{field.name}: {error}") from None
    return record


_callbacks: dict[Any, tuple[Any, Any]] = {}
"""By its C function, each Python one. None is freed, since another thread may be inside it."""


def callback(function: Any, name: str) -> Any:
    """A cudnnCallback_t that calls `function(severity, udata, debug, message)`."""
    if function is None:
        return ffi.NULL
    if isinstance(function, ffi.CData) and ffi.typeof(function) is ffi.typeof("cudnnCallback_t"):
        return function  # Another library's, from cudnnGetCallback.
    if not callable(function):
        raise TypeError(f"{name} must be a function or None, not {type(function).__name__}")
    for made, known in _callbacks.items():
        if known[0] is function:
            return made

    def forward(severity: int, udata: int, debug: Any, message: Any) -> None:
        # The message is a run of C strings, one for each line, that ends with an empty one.
        lines = []
        while line := ffi.string(message):
            lines.append(text(message))
            message += len(line) + 1
        function(severity, udata, read("cudnnDebug_t", debug), "\n".join(lines))

    if not _callbacks:  # Descriptors that die with the interpreter would log into it.
        atexit.register(lib.cudnnSetCallback, 0, 0, ffi.NULL)
    made = ffi.callback("cudnnCallback_t", forward)
    _callbacks[made] = function, made
    return made


def callback_at(pointer: Any) -> Any:
    return _callbacks.get(pointer, (pointer,))[0] if pointer else None

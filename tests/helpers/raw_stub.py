"""Run this file to write the type stub of pycudnn.raw from the declarations."""

from pathlib import Path

from pycudnn import raw
from pycudnn._ffi import declarations
from pycudnn.raw import structures
from pycudnn.raw.source import Source

HEAD = """\
# Generated from pycudnn/_ffi/cudnn_*.h by tests/helpers/raw_stub.py.
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pycudnn.device.streams import StreamLike
from pycudnn.handle import Cudnn
from pycudnn.raw.backend import BackendDescriptor as BackendDescriptor
from pycudnn.raw.objects import Descriptor, Handle

DevicePointer: TypeAlias = Any  # Any array on a GPU, an int or None.
Ints: TypeAlias = Sequence[int] | NDArray[np.integer[Any]]
Callback: TypeAlias = Callable[[int, int, cudnnDebug_t, str], object]
cudnnHandle_t: TypeAlias = Handle
cudnnBackendDescriptor_t: TypeAlias = BackendDescriptor
"""


def lines():
    yield HEAD
    for name in declarations.objects():
        if f"\n{name}:" not in HEAD:
            yield f"class {name}(Descriptor): ..."
    for name in declarations.structures():
        yield f"\nclass {name}(NamedTuple):"
        for field in structures.fields(name):
            kind = "float" if field.base == "float" else "int"
            yield f"    {field.name}: {'DevicePointer' if field.on_device else kind} = 0"
    yield ""
    yield from (f"{name}: type[IntEnum]" for name in declarations.enumerations())
    yield ""
    constants = [name for name in dir(raw) if name.startswith("CUDNN_")]
    yield from (f"{name}: Final[{type(getattr(raw, name)).__name__}]" for name in constants)
    yield ""
    for name in declarations.functions():
        yield f"{Source(declarations.Prototype(name)).signature} ..."


def stub():
    return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    Path(raw.__file__).with_suffix(".pyi").write_text(stub())

"""What each name in `pycudnn.raw` stands for."""

from enum import IntEnum
from typing import Any

from pycudnn._ffi import declarations, lib


def public() -> list[str]:
    constants = [name for name in dir(lib) if name.startswith("CUDNN_")]
    types = [*declarations.objects(), *declarations.enumerations(), *declarations.structures()]
    return sorted(["BackendDescriptor", *constants, *types, *declarations.functions()])


def make(name: str) -> Any:
    if name.startswith("CUDNN_") and hasattr(lib, name):
        return getattr(lib, name)
    if name.startswith("cudnn") or name == "BackendDescriptor":
        # These are imported here so that `import pycudnn` does not pay for them.
        from pycudnn.raw import backend, functions, objects, structures

        if name in ("BackendDescriptor", "cudnnBackendDescriptor_t"):
            return backend.BackendDescriptor
        if hasattr(lib, name):
            return functions.function(name)
        if declarations.is_object(name):
            return objects.object_type(name)
        if name in declarations.structures():
            return structures.structure_type(name)
        if members := declarations.enumerations().get(name):
            return IntEnum(name, members, module="pycudnn.raw")
    raise AttributeError(f"module 'pycudnn.raw' has no attribute {name!r}")

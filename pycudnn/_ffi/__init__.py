"""The C layer. A library's functions in `lib` may be called once `loader` has opened it."""

import atexit

from pycudnn._ffi import _native as native
from pycudnn._ffi._native import ffi, lib

if lib.pc_add_functions(id(native)):
    raise ImportError("pycudnn could not finish setting up its C module")
atexit.register(native.finish_deleters)

__all__ = ["ffi", "lib", "native"]

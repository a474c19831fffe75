"""Builds pycudnn._ffi._native. This needs a C compiler and nothing of CUDA.

Each prototype in the library declarations becomes a function pointer of the same name, which
``pc_bind`` fills from a library opened at run time. Run this file to build in place.
"""

import re
import runpy
import shutil
import sysconfig
import tempfile
from pathlib import Path

from cffi import FFI

FOLDER = Path(__file__).resolve().parent / "pycudnn" / "_ffi"
CUDNN = runpy.run_path(str(FOLDER / "declarations.py"))["plain_c"]()
HELPERS = ("loading.c", "launch.c", "transfer.c", "exchange.c")
PROTOTYPE = re.compile(r"^(int |cudnnStatus_t |size_t |void |const char \*)(\w+)\(", re.MULTILINE)
# A free-threaded Python has no stable ABI, so there the module serves one version.
ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")
REAL_MACRO = re.compile(r"^#define (\w+) \d+[.e].*", re.MULTILINE)


def read(*names: str) -> str:
    return "\n".join((FOLDER / name).read_text() for name in names)


def c_source(declarations: str) -> str:
    symbols = "".join(
        f'{{"{name}", (void **)&{name}}},\n' for _, name in PROTOTYPE.findall(declarations)
    )
    return "\n".join(
        [
            "#include <stdint.h>",
            PROTOTYPE.sub(r"static \1(*\2)(", declarations),
            f"static const struct {{ const char *name; void **slot; }} symbols[] = {{{symbols}}};",
            read("helpers.h", *HELPERS),
        ]
    )


libraries = read("driver.h", "nvrtc.h", "cublaslt.h") + CUDNN
builder = FFI()
# cffi takes a macro only if it is an integer.
builder.cdef(REAL_MACRO.sub(r"static const double \1;", libraries) + read("helpers.h"))
builder.set_source(
    "pycudnn._ffi._native",
    c_source(libraries),
    define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
    py_limited_api=ABI3,
    libraries=["dl", "pthread"],
    extra_compile_args=["-O2", "-g0", "-fvisibility=hidden"],
)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        suffix = ".abi3.so" if ABI3 else sysconfig.get_config_var("EXT_SUFFIX")
        shutil.move(builder.compile(tmpdir=scratch), FOLDER / f"_native{suffix}")

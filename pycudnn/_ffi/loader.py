"""Finds and opens the driver, cuDNN and NVRTC, on first use and once per process.

cuDNN aborts the process when one of its parts is missing, and two copies of it do not coexist.
So a copy that is already loaded always wins, and files are checked before any call.
"""

import os
import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.status import call_cuda, call_nvrtc, text
from pycudnn.errors import LibraryError, NoDeviceError

INSTALL = (
    "Install it from pycudnn's folder with: pip install '.[cu12]' "
    "(or '.[cu13]' where PyTorch or JAX for CUDA 13 is installed)."
)

# In dependency order. cuDNN's dispatcher opens these on first use.
_PARTS = ("graph", "engines_precompiled", "engines_runtime_compiled", "heuristic", "ops", "cnn")
_LATER_PARTS = ("adv", "engines_tensor_ir", "ext")
_LATER_FUNCTIONS = "Gnn|Conv1d|Subquadratic|CudaGraph|ExecutionPlanWorkspace"
"""What cuDNN 9.0 lacks. No engine calls one that the loaded version lacks."""


@dataclass(frozen=True)
class Library:
    """An opened library. `absent` lists optional functions that this version lacks."""

    path: Path
    version: tuple[int, ...]
    absent: frozenset[str] = frozenset()


def _open(name: str | Path, *, only_if_loaded: bool = False) -> int:
    return int(lib.pc_open(os.fsencode(name), only_if_loaded))


def _open_file(path: Path) -> int:
    if handle := _open(path):
        return handle
    raise LibraryError(f"{path} could not be loaded: {text(lib.pc_open_error())}. {INSTALL}")


def _path(handle: int) -> Path:
    path = Path(os.fsdecode(ffi.string(lib.pc_path(handle))))
    return path.parent.resolve() / path.name if ".." in path.parts else path


def _bind(handle: int, pattern: str, optional: str = "^$") -> frozenset[str]:
    names = re.findall(rf" ({pattern}\w*)", " " + " ".join(dir(lib)))
    absent = frozenset(name for name in names if not lib.pc_bind(handle, name.encode()))
    if needed := [name for name in absent if not re.search(optional, name)]:
        raise LibraryError(f"{_path(handle)} is too old: it lacks {', '.join(sorted(needed))}.")
    return absent


def _find(name: str, wheel_folders: tuple[str, ...], beside: Path | None = None) -> int:
    """Opens the copy in the process, else one from a wheel, else the system's."""
    if handle := _open(name, only_if_loaded=True):
        return handle
    roots = [Path(entry or ".").absolute() / "nvidia" for entry in sys.path]
    folders = [root / folder / "lib" for root in roots for folder in wheel_folders]
    if beside:
        folders = [*(beside.parent.parent / f / "lib" for f in wheel_folders), beside, *folders]
    for folder in folders:
        if (folder / name).is_file():
            return _open_file(folder / name)
    if handle := _open(name):
        return handle
    places = "".join(f"\n  {folder}" for folder in dict.fromkeys(folders))
    raise LibraryError(
        f"{name} was not found. Looked in this process, in{places}\n"
        f"and on the system's library path ({text(lib.pc_open_error())}).\n{INSTALL}"
    )


@cache
def driver() -> Library:
    """Opens the CUDA driver, without initialising it."""
    handle = _open("libcuda.so.1")
    if not handle:
        raise NoDeviceError(f"There is no NVIDIA driver ({text(lib.pc_open_error())}).")
    absent = _bind(handle, r"cu[A-Z]", optional="cuCtxRecordEvent")
    number = ffi.new("int *")
    call_cuda(lib.cuDriverGetVersion, number)
    return Library(_path(handle), (number[0] // 1000, number[0] % 1000 // 10), absent)


def _secure_parts(dispatcher: Path) -> None:
    """Makes sure that cuDNN will find every part, and all of them in one folder."""
    folder = dispatcher.resolve().parent
    named = dispatcher.read_bytes()
    parts = [*_PARTS, *(part for part in _LATER_PARTS if f"libcudnn_{part}.".encode() in named)]
    files = [folder / f"libcudnn_{part}.so.9" for part in parts]
    if missing := [file.name for file in files if not file.is_file()]:
        raise LibraryError(
            f"The cuDNN in {folder} is incomplete: it lacks {', '.join(missing)}. {INSTALL}"
        )
    for file in files:
        handle = _open(file.name, only_if_loaded=True)
        if handle and _path(handle).resolve() != file.resolve():
            raise LibraryError(
                f"Parts of two copies of cuDNN are in this process: {dispatcher} and "
                f"{_path(handle)}. Take one of them off LD_LIBRARY_PATH, or uninstall it."
            )
    # The dispatcher asks for its parts by name, and LD_LIBRARY_PATH may answer before its own
    # folder does. Parts that are already open answer before either.
    others = [Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":") if entry]
    if any(other.resolve() != folder and any(other.glob("libcudnn_*")) for other in others):
        for file in files:
            _open_file(file)


@cache
def cudnn() -> Library:
    handle = _find("libcudnn.so.9", ("cudnn",))
    path = _path(handle)
    _secure_parts(path)
    absent = _bind(handle, r"cudnn[A-Z]", optional=_LATER_FUNCTIONS)
    number = lib.cudnnGetVersion()
    version = (number // 10000, number % 10000 // 100, number % 100)
    if version[0] != 9:
        raise LibraryError(f"{path} is cuDNN {dotted(version)}, and pycudnn needs 9. {INSTALL}")
    _open_cublaslt(path)
    return Library(path, version, absent)


def _open_cublaslt(cudnn_path: Path) -> Library:
    major = lib.cudnnGetCudartVersion() // 1000
    handle = _find(f"libcublasLt.so.{major}", (f"cu{major}", "cublas"), cudnn_path.parent)
    _bind(handle, r"cublasLt[A-Z]")
    return Library(_path(handle), (major,))


def cublaslt() -> Library:
    """It is opened with cuDNN, which aborts without it."""
    return _open_cublaslt(cudnn().path)


def cuda_major() -> int:
    """The major version of CUDA that the cuDNN in use was built for."""
    cudnn()
    return int(lib.cudnnGetCudartVersion() // 1000)


@cache
def nvrtc() -> Library:
    major = cuda_major()
    handle = _find(f"libnvrtc.so.{major}", (f"cu{major}", "cuda_nvrtc"), cudnn().path.parent)
    _bind(handle, r"nvrtc[A-Z]")
    numbers = ffi.new("int[2]")
    call_nvrtc(lib.nvrtcVersion, numbers, numbers + 1)
    path, version = _path(handle), tuple(numbers)
    # NVRTC asks for this file by name, and some wheels do not look in their own folder.
    _open(path.with_name(f"libnvrtc-builtins.so.{dotted(version)}"))
    return Library(path, version)


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))

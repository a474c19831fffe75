"""Finds and opens the driver, cuDNN and NVRTC, on first use and once per process.

cuDNN aborts the process when one of its parts is missing, and two copies of it do not coexist.
So a copy that is already loaded always wins, and files are checked before any call.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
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
_LATER_PARTS = ("adv", "ext")
_TENSOR_IR = "libcudnn_engines_tensor_ir.so.9"
"""A part that the part "graph" opens, and of which the dispatcher knows nothing."""
_JETSON = Path("/etc/nv_tegra_release")
_LATER_FUNCTIONS = "Gnn|Conv1d|Subquadratic|CudaGraph|ExecutionPlanWorkspace"
"""What cuDNN 9.0 lacks. No engine calls one that the loaded version lacks."""


@dataclass(frozen=True)
class Library:
    """An opened library. `absent` lists optional functions that this version lacks."""

    path: Path
    version: tuple[int, ...]
    absent: frozenset[str] = frozenset()

    @property
    def is_from_wheel(self) -> bool:
        return self.path.parent.parent.parent.name == "nvidia"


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


def _installed_under(*variables: str) -> Iterator[Path]:
    for root in filter(None, map(os.environ.get, variables)):
        yield from (Path(root).absolute() / folder for folder in ("lib", "lib64", ""))


def _places(wheel_folders: tuple[str, ...], beside: Path | None) -> list[Path | None]:
    """The folders to look in, in order. None stands for the system's library path.

    Wheels come first, since PyTorch and JAX will load theirs whatever we do. On a Jetson the
    system's copy does, since it is the one that was built for that GPU.
    """
    roots = [Path(entry or ".").absolute() / "nvidia" for entry in sys.path]
    conda = [Path(sys.prefix, "lib")] * Path(sys.prefix, "conda-meta").is_dir()
    places = [
        *([None] * _JETSON.exists()),
        *([*(beside.parent.parent / f / "lib" for f in wheel_folders), beside] if beside else []),
        *(root / folder / "lib" for root in roots for folder in wheel_folders),
        *_installed_under("CUDNN_PATH"),
        *conda,
        *_installed_under("CONDA_PREFIX"),
        None,
        *_installed_under("CUDA_HOME", "CUDA_PATH"),
    ]
    return list(dict.fromkeys(places))


def _find(name: str, wheel_folders: tuple[str, ...], beside: Path | None = None) -> int:
    """Opens the copy in the process, or else the first in `_places`."""
    if handle := _open(name, only_if_loaded=True):
        return handle
    looked = ""
    for folder in _places(wheel_folders, beside):
        if folder and (folder / name).is_file():
            return _open_file(folder / name)
        if not folder and (handle := _open(name)):
            return handle
        looked += f"\n  {folder or f'the system library path ({text(lib.pc_open_error())})'}"
    raise LibraryError(f"{name} was not found. Looked in this process, and in{looked}\n{INSTALL}")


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


def _library_path() -> list[Path]:
    entries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [Path(entry).resolve() for entry in entries if entry]


def _version_on_disk(dispatcher: Path) -> str:
    """From the file's name or a wheel's header, since asking the dispatcher would open a part."""
    version = dispatcher.name.removeprefix("libcudnn.so.")
    if "." not in version:
        with suppress(OSError):
            header = (dispatcher.parent.parent / "include" / "cudnn_version.h").read_text()
            return ".".join(re.findall(r"#define CUDNN_(?:MAJOR|MINOR|PATCHLEVEL) (\d+)", header))
    return version


def _folder_of_parts(dispatcher: Path) -> Path:
    """The dispatcher first asks for a part by its full version, as NVIDIA's archives and packages
    name their files and its wheels do not. So such a copy of the same version wins over its own.
    """
    if "." not in (version := _version_on_disk(dispatcher)):
        return dispatcher.parent
    name = f"libcudnn_graph.so.{version}"
    for folder in (*_library_path(), dispatcher.parent):
        if (folder / name).is_file():
            return (folder / name).resolve().parent
    handle = _open(name)
    return _path(handle).resolve().parent if handle else dispatcher.parent


def _two_copies(dispatcher: Path, part: int) -> LibraryError:
    return LibraryError(
        f"Parts of two copies of cuDNN are in this process: {dispatcher} and {_path(part)}. "
        "Take one of them off LD_LIBRARY_PATH, or uninstall it."
    )


def _incomplete(folder: Path, missing: list[str]) -> LibraryError:
    return LibraryError(
        f"The cuDNN in {folder} is incomplete: it lacks {', '.join(missing)}. {INSTALL}"
    )


def _secure_parts(dispatcher: Path, folder: Path) -> None:
    """Makes sure that cuDNN will find every part, and all of them in one folder."""
    named = dispatcher.read_bytes()
    parts = [*_PARTS, *(part for part in _LATER_PARTS if f"libcudnn_{part}.".encode() in named)]
    files = [folder / f"libcudnn_{part}.so.9" for part in parts]
    if missing := [file.name for file in files if not file.is_file()]:
        raise _incomplete(folder, missing)
    files += folder.glob(_TENSOR_IR)
    for file in files:
        handle = _open(file.name, only_if_loaded=True)
        if handle and _path(handle).resolve() != file.resolve():
            raise _two_copies(dispatcher, handle)
    # The dispatcher asks for its parts by name, and LD_LIBRARY_PATH may answer before its own
    # folder does. Parts that are already open answer before either.
    if any(other != folder and any(other.glob("libcudnn_*")) for other in _library_path()):
        for file in files:
            _open_file(file)


def _secure_tensor_ir(dispatcher: Path, folder: Path, version: tuple[int, ...]) -> None:
    """cuDNN needs it from 9.21. The wheel of 9.20 has none, and would take another copy's."""
    if version < (9, 20) or (folder / _TENSOR_IR).is_file():
        return
    if stray := _open(_TENSOR_IR):
        raise _two_copies(dispatcher, stray)
    if version >= (9, 21):
        raise _incomplete(folder, [_TENSOR_IR])


def _split(number: int) -> tuple[int, int, int]:
    return number // 10000, number % 10000 // 100, number % 100


@cache
def cudnn() -> Library:
    handle = _find("libcudnn.so.9", ("cudnn",))
    path = _path(handle)
    folder = _folder_of_parts(path.resolve())
    _secure_parts(path, folder)
    absent = _bind(handle, r"cudnn[A-Z]", optional=_LATER_FUNCTIONS)
    version = _split(lib.cudnnGetVersion())
    if version[0] != 9:
        raise LibraryError(f"{path} is cuDNN {dotted(version)}, and pycudnn needs 9. {INSTALL}")
    _secure_tensor_ir(path, folder, version)
    _open_cublaslt(path)
    # cuDNN asks for NVRTC by name, and up to 9.10 its wheels look in a folder that does not exist.
    with suppress(LibraryError):
        _open_nvrtc(path)
    return Library(path, version, absent)


def _cuda_major() -> int:
    return int(lib.cudnnGetCudartVersion() // 1000)


@cache
def _open_cublaslt(cudnn_path: Path) -> Library:
    major = _cuda_major()
    handle = _find(f"libcublasLt.so.{major}", (f"cu{major}", "cublas"), cudnn_path.parent)
    _bind(handle, r"cublasLt[A-Z]")
    return Library(_path(handle), _split(lib.cublasLtGetVersion()))


@cache
def _open_nvrtc(cudnn_path: Path) -> Library:
    major = _cuda_major()
    name = f"libnvrtc.so.{'11.2' if major == 11 else major}"  # Every later CUDA 11 kept that name.
    handle = _find(name, (f"cu{major}", "cuda_nvrtc"), cudnn_path.parent)
    _bind(handle, r"nvrtc[A-Z]")
    numbers = ffi.new("int[2]")
    call_nvrtc(lib.nvrtcVersion, numbers, numbers + 1)
    path, version = _path(handle), tuple(numbers)
    # NVRTC asks for this file by name, and some wheels do not look in their own folder.
    _open(path.with_name(f"libnvrtc-builtins.so.{dotted(version)}"))
    return Library(path, version)


def cublaslt() -> Library:
    """It is opened with cuDNN, which aborts without it."""
    return _open_cublaslt(cudnn().path)


def nvrtc() -> Library:
    return _open_nvrtc(cudnn().path)


def cuda_major() -> int:
    """The major version of CUDA that the cuDNN in use was built for."""
    cudnn()
    return _cuda_major()


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))

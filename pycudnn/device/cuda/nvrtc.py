"""Compiles CUDA C++ at run time. This needs no GPU."""

from pycudnn import disk_cache
from pycudnn._ffi import ffi, lib, loader
from pycudnn._ffi.owner import created
from pycudnn._ffi.status import call_nvrtc
from pycudnn.errors import CudaError, LibraryError


def _fetch(program: int, what: str) -> bytes:
    size = ffi.new("size_t *")
    call_nvrtc(getattr(lib, f"nvrtcGet{what}Size"), program, size)
    buffer = ffi.new("char[]", size[0])
    call_nvrtc(getattr(lib, f"nvrtcGet{what}"), program, buffer)
    return bytes(ffi.buffer(buffer))


def _target(architecture: int) -> tuple[str, str]:
    """Machine code for a GPU that NVRTC knows. For a later one, PTX that the driver finishes."""
    compiler = loader.nvrtc()
    count = ffi.new("int *")
    call_nvrtc(lib.nvrtcGetNumSupportedArchs, count)
    known = ffi.new("int[]", count[0])
    call_nvrtc(lib.nvrtcGetSupportedArchs, known)
    if architecture in list(known):
        return f"sm_{architecture}", "CUBIN"
    if earlier := [number for number in known if number < architecture]:
        return f"compute_{max(earlier)}", "PTX"
    raise LibraryError(
        f"{compiler.path} no longer compiles for this GPU (sm_{architecture}). "
        "Install the cu12-legacy extra."
    )


def compile_kernel(source: str, architecture: int) -> bytes:
    """The kernel's image, from the disk cache if it is there."""
    target, product = _target(architecture)
    words = (f"--gpu-architecture={target}", "--std=c++17", "--device-as-default-execution-space")
    key = loader.nvrtc().version, words, source
    if not (image := disk_cache.read("kernel", key)):
        image = _compile(source, words, product)
        disk_cache.write("kernel", key, image)
    return image


def _compile(source: str, words: tuple[str, ...], product: str) -> bytes:
    options = [ffi.new("char[]", word.encode()) for word in words]
    program = created(
        call_nvrtc, lib.nvrtcCreateProgram, source.encode(), b"pycudnn.cu", 0, ffi.NULL, ffi.NULL
    )
    try:
        if status := lib.nvrtcCompileProgram(program, len(options), options):
            log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            message = f"NVRTC could not compile a kernel:\n{log}"
            raise CudaError(message, status=status, function="nvrtcCompileProgram")
        return _fetch(program, product)
    finally:
        lib.nvrtcDestroyProgram(ffi.new("uintptr_t *", program))

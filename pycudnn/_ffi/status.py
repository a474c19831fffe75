"""Turns status codes into typed errors. Any status but 0 is a failure, known or not."""

from collections.abc import Callable
from typing import Any

from pycudnn._ffi import ffi, lib
from pycudnn.errors import CudaError, CudnnError, Error, NotSupportedError, OutOfMemoryError

_NEARLY_NONE = 2**26
_ALLOCATION_FAILURES = (
    lib.CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED,
    lib.CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,
)


def text(pointer: Any) -> str:
    return str(ffi.string(pointer).decode(errors="replace")) if pointer else ""


def cuda_error(status: int, function: str) -> CudaError:
    name, meaning = ffi.new("const char **"), ffi.new("const char **")
    lib.cuGetErrorName(status, name)
    lib.cuGetErrorString(status, meaning)
    kind = OutOfMemoryError if status == lib.CUDA_ERROR_OUT_OF_MEMORY else CudaError
    message = f"{function} failed with {text(name[0]) or 'an unknown status'} ({status})"
    return kind(f"{message}: {text(meaning[0])}".rstrip(": "), status=status, function=function)


def cudnn_error(status: int, function: str) -> Error:
    # Reading clears cuDNN's message. Left unread, it would be blamed on a later failure.
    buffer = ffi.new("char[]", 2048)
    lib.cudnnGetLastErrorString(buffer, len(buffer))
    explanation = text(buffer).strip()
    message = f"{function} failed with {text(lib.cudnnGetErrorString(status))} ({status})"
    if explanation:
        message += f": {explanation}"
    # cuDNN reports most of its own failed allocations as a plain internal error.
    full = status >= lib.CUDNN_STATUS_INTERNAL_ERROR and lib.pc_free_memory() < _NEARLY_NONE
    if full or status in _ALLOCATION_FAILURES:
        return OutOfMemoryError(message, status=status, function=function)
    unsupported = status // 1000 * 1000 == lib.CUDNN_STATUS_NOT_SUPPORTED
    kind = NotSupportedError if unsupported else CudnnError
    return kind(message, status=status, function=function, explanation=explanation)


def call_cuda(function: Callable[..., int], *arguments: object) -> None:
    if status := function(*arguments):
        raise cuda_error(status, function.__name__)


def call_cudnn(function: Callable[..., int], *arguments: object) -> None:
    if status := function(*arguments):
        raise cudnn_error(status, function.__name__)


def call_cublas(function: Callable[..., int], *arguments: object) -> None:
    if status := function(*arguments):
        kinds: dict[int, type[CudaError] | type[NotSupportedError]] = {
            lib.CUBLAS_STATUS_ALLOC_FAILED: OutOfMemoryError,
            lib.CUBLAS_STATUS_NOT_SUPPORTED: NotSupportedError,
        }
        name = function.__name__
        message = f"{name} failed with {text(lib.cublasLtGetStatusName(status))} ({status})"
        raise kinds.get(status, CudaError)(message, status=status, function=name)


def call_nvrtc(function: Callable[..., int], *arguments: object) -> None:
    if status := function(*arguments):
        name = function.__name__
        message = f"{name} failed with {text(lib.nvrtcGetErrorString(status))} ({status})"
        raise CudaError(message, status=status, function=name)

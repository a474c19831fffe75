"""A GPU: its context, memory, streams and events."""

import os
from collections.abc import Callable
from functools import cache, lru_cache, partial

from pycudnn._ffi import ffi, lib, loader
from pycudnn._ffi.owner import Owned, created
from pycudnn._ffi.status import call_cuda, cuda_error, text
from pycudnn.device.base import FORKED, Device
from pycudnn.device.cuda.nvrtc import compile_kernel
from pycudnn.errors import CudaError, Error, LibraryError, NoDeviceError


@cache
def _initialise() -> tuple[int, int]:
    """Starts the driver. Returns the number of GPUs, and the process that may use them."""
    try:
        loader.driver()
        call_cuda(lib.cuInit, 0)
    except CudaError as error:
        # The driver answers 3, "not initialized", in the fork of a process that had started it.
        cause = f" It may be that {FORKED}." if error.status == 3 else ""
        raise NoDeviceError(f"The NVIDIA driver found no usable GPU: {error}.{cause}") from None
    count = ffi.new("int *")
    call_cuda(lib.cuDeviceGetCount, count)
    return count[0], os.getpid()


def device_count() -> int:
    """The number of GPUs: 0 with no driver or no GPU. It never raises.

    >>> from pycudnn import device_count
    >>> device = 0 if device_count() else "cpu"
    """
    try:
        return _initialise()[0]
    except Error:
        return 0


def open_gpu(number: int) -> "Gpu":
    try:
        count, process = _initialise()
        if number >= count:
            raise NoDeviceError(f"There is no GPU {number}: the driver sees {count}.")
    except NoDeviceError as error:
        advice = 'Cudnn(device="cpu") runs the same calls in NumPy.'
        try:
            loader.cudnn()
        except LibraryError:
            advice += f" A GPU also needs cuDNN, which is missing. {loader.INSTALL}"
        raise NoDeviceError(f"{error} {advice}") from None
    if process != os.getpid():
        raise CudaError(FORKED)
    return _gpus.get(number) or _gpus.setdefault(number, Gpu(number))


_gpus: dict[int, "Gpu"] = {}


class Gpu(Device):
    """It works in the GPU's primary context, which PyTorch, CuPy and JAX use too."""

    engines = ("graph", "classic", "kernel")

    def __init__(self, number: int) -> None:
        self.name = number
        self.dlpack = (2, number)
        value, size, model = ffi.new("int *"), ffi.new("size_t *"), ffi.new("char[256]")
        call_cuda(lib.cuDeviceGet, value, number)
        device = value[0]

        def attribute(name: str) -> int:
            code = getattr(lib, f"CU_DEVICE_ATTRIBUTE_{name}")
            call_cuda(lib.cuDeviceGetAttribute, value, code, device)
            return int(value[0])

        call_cuda(lib.cuDeviceGetName, model, len(model), device)
        call_cuda(lib.cuDeviceTotalMem_v2, size, device)
        self.model = text(model)
        self.total_memory = size[0]
        self.multiprocessors = attribute("MULTIPROCESSOR_COUNT")
        major, minor = (attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.architecture = 10 * major + minor
        self.context = created(call_cuda, lib.cuDevicePrimaryCtxRetain, device)
        self.load_kernel = lru_cache(maxsize=1024)(self._load_kernel)

    def status(self, function: Callable[..., int], *arguments: object) -> int:
        """What a C function returns when it is called with this GPU selected."""
        state = lib.pc_select(self.context)
        try:
            return function(*arguments)
        finally:
            if state:
                lib.pc_leave(state)

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        """Calls the driver with this GPU selected."""
        if status := self.status(function, *arguments):
            raise cuda_error(status, function.__name__)

    def own(self, value: int, destroy: Callable[[int], int], needs: object = None) -> Owned:
        """Owns an object that queued work may still be using."""

        # There is nobody to tell of a failure, and a broken context fails the next call too.
        def release(value: int) -> None:
            self.status(lib.cuCtxSynchronize)
            self.status(destroy, value)

        return Owned(value, release, needs)

    def _load_kernel(self, source: str, name: str) -> Owned:
        """The function of this name in a CUDA C++ source."""
        image = compile_kernel(source, self.architecture)
        module = self.own(created(self.call, lib.cuModuleLoadData, image), lib.cuModuleUnload)
        function = created(self.call, lib.cuModuleGetFunction, module.value, name.encode())
        return Owned(function, None, module)

    def allocate(self, nbytes: int) -> Owned:
        return self.own(created(self.call, lib.cuMemAlloc_v2, nbytes), lib.cuMemFree_v2)

    def allocate_pinned(self, nbytes: int) -> Owned:
        address = created(self.call, lib.cuMemHostAlloc, nbytes, lib.CU_MEMHOSTALLOC_PORTABLE)
        return self.own(address, lib.cuMemFreeHost)

    def keep_until_idle(self, objects: object) -> None:
        self.own(0, int, objects)

    def check_stream(self, stream: int) -> None:
        context = ffi.new("uintptr_t *")
        # The driver follows the number as a pointer, so it gets none that is known to be no stream.
        plausible = stream % 8 == 0 and stream != self.context and lib.pc_is_mapped(stream, 8)
        plausible = plausible and not lib.pc_locate(stream).memory_type
        if not plausible or self.status(lib.cuStreamGetCtx, stream, context):
            raise ValueError(f"stream is {stream:#x}, which is not a CUDA stream")
        if context[0] != self.context:
            raise ValueError(f"stream belongs to another GPU or context than that of {self}")

    def create_stream(self) -> Owned:
        stream = created(self.call, lib.cuStreamCreate, lib.CU_STREAM_NON_BLOCKING)
        return Owned(stream, partial(self.status, lib.cuStreamDestroy_v2))

    def create_event(self, timing: bool = False) -> Owned:
        event = created(self.call, lib.cuEventCreate, 0 if timing else lib.CU_EVENT_DISABLE_TIMING)
        return Owned(event, partial(self.status, lib.cuEventDestroy_v2))

    def record(self, event: int, stream: int) -> None:
        self.call(lib.cuEventRecord, event, stream)

    def wait(self, stream: int, event: int) -> None:
        self.call(lib.cuStreamWaitEvent, stream, event, 0)

    def _done(self, function: Callable[[int], int], value: int) -> bool:
        status = self.status(function, value)
        if status and status != lib.CUDA_ERROR_NOT_READY:
            raise cuda_error(status, function.__name__)
        return not status

    def stream_done(self, stream: int, block: bool) -> bool:
        return self._done(lib.cuStreamSynchronize if block else lib.cuStreamQuery, stream)

    def event_done(self, event: int, block: bool) -> bool:
        return self._done(lib.cuEventSynchronize if block else lib.cuEventQuery, event)

    def seconds_between(self, start: int, end: int) -> float:
        milliseconds = ffi.new("float *")
        self.call(lib.cuEventElapsedTime, milliseconds, start, end)
        return float(milliseconds[0]) / 1000

    def is_capturing(self, stream: int) -> bool:
        status = ffi.new("int *")
        if stream:  # The default stream cannot be captured.
            self.call(lib.cuStreamIsCapturing, stream, status)
        return bool(status[0])

"""One handle's work on a GPU: its stream, its cuDNN handle, and graph capture."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TypeVar

from pycudnn._ffi import ffi, lib, loader
from pycudnn._ffi.owner import Owned, created
from pycudnn._ffi.status import call_cublas, call_cuda, call_cudnn, cuda_error, cudnn_error
from pycudnn.device.base import Queue
from pycudnn.device.cuda.compatibility import check_cudnn
from pycudnn.device.cuda.device import Gpu
from pycudnn.device.cuda.transfer import Transfers

T = TypeVar("T")


class GpuQueue(Queue):
    """`native` is the pc_queue that plans launch on. Its stream is the private one in a capture."""

    def __init__(self, device: Gpu) -> None:
        super().__init__(device)
        self.gpu = device
        self.native = ffi.new("pc_queue *", {"context": self.gpu.context})
        self.enter = partial(lib.pc_enter, self.native)
        self.leave = lib.pc_leave
        self.is_idle = partial(lib.pc_is_idle, self.native)
        self.cudnn: Owned | None = None
        self._capture_stream: Owned | None = None
        self._transfers = Transfers(device, self.native)

    def start_engines(self) -> None:
        check_cudnn(self.gpu.architecture, loader.driver().version)
        self.cudnn = self.gpu.own(created(call_cudnn, lib.cudnnCreate), lib.cudnnDestroy)
        self.native.cudnn = self.cudnn.value

    @cached_property
    def cublas(self) -> Owned:
        return self.gpu.own(created(call_cublas, lib.cublasLtCreate), lib.cublasLtDestroy)

    def run_aside(self, action: Callable[[int], T]) -> T:
        """Runs an action whose plans launch on a stream of their own, even during a capture."""
        before, stream = self.native.stream, self.device.create_stream()
        try:
            self._launch_on(stream.value)
            result = action(stream.value)
            self._launch_on(before)
        except BaseException:  # Unlike `finally`, this also covers an interrupt of the last step.
            self._launch_on(before)
            raise
        self.device.stream_done(stream.value, block=True)
        return result

    def _launch_on(self, stream: int) -> None:
        if self.cudnn and (status := self.gpu.status(lib.cudnnSetStream, self.cudnn.value, stream)):
            raise cudnn_error(status, "cudnnSetStream")
        self.native.stream = stream

    def is_sound(self) -> bool:
        return self.gpu.status(lib.pc_query, self.native) in (0, lib.CUDA_ERROR_NOT_READY)

    def capture_id(self) -> int:
        status, number = ffi.new("int *"), ffi.new("unsigned long long *")
        self.gpu.call(lib.cuStreamGetCaptureInfo_v2, self.stream, status, number, *[ffi.NULL] * 3)
        return int(number[0])

    def use_stream(self, stream: int) -> None:
        self._launch_on(stream)
        super().use_stream(stream)

    def waits_on_host(self) -> bool:
        return "cuCtxRecordEvent" in loader.driver().absent  # It came with driver 555.

    def wait_for_all_streams(self) -> None:
        if self.waits_on_host():
            self.gpu.call(lib.cuCtxSynchronize)
            return
        self.gpu.call(lib.cuCtxRecordEvent, self.gpu.context, self._event.value)
        self.device.wait(self.stream, self._event.value)

    def upload(self, address: int, host: int, nbytes: int) -> None:
        self._transfers.move(address, host, nbytes, True)

    def download(self, host: int, address: int, nbytes: int) -> None:
        self._transfers.move(address, host, nbytes, False)

    def send(self, address: int, pinned: int, nbytes: int) -> None:
        call_cuda(lib.cuMemcpyHtoDAsync_v2, address, pinned, nbytes, self.stream)

    def fetch(self, pinned: int, address: int, nbytes: int) -> None:
        call_cuda(lib.cuMemcpyDtoHAsync_v2, pinned, address, nbytes, self.stream)
        call_cuda(lib.cuStreamSynchronize, self.stream)

    def begin_capture(self) -> None:
        # The default stream cannot be captured, and any other may be in use elsewhere.
        self._capture_stream = self._capture_stream or self.device.create_stream()
        stream = self._capture_stream.value
        self._launch_on(stream)
        self.gpu.call(lib.cuStreamBeginCapture_v2, stream, lib.CU_STREAM_CAPTURE_MODE_RELAXED)

    def capture_dependencies(self) -> set[int]:
        status, nodes, count = ffi.new("int *"), ffi.new("uintptr_t **"), ffi.new("size_t *")
        wanted = status, ffi.NULL, ffi.NULL, nodes, count
        self.gpu.call(lib.cuStreamGetCaptureInfo_v2, self.native.stream, *wanted)
        active = status[0] == lib.CU_STREAM_CAPTURE_STATUS_ACTIVE
        return set(nodes[0][0 : count[0]]) if active and count[0] else set()

    def set_capture_dependencies(self, nodes: set[int]) -> None:
        listed = sorted(nodes) or ffi.NULL, len(nodes), lib.CU_STREAM_SET_CAPTURE_DEPENDENCIES
        self.gpu.call(lib.cuStreamUpdateCaptureDependencies, self.native.stream, *listed)

    def abort_capture(self) -> None:
        if self._capture_stream and self.gpu.is_capturing(self._capture_stream.value):
            graph = ffi.new("uintptr_t *")
            # It fails for a capture that an error has spoiled, and ends that all the same.
            if not self.gpu.status(lib.cuStreamEndCapture, self._capture_stream.value, graph):
                self.gpu.call(lib.cuGraphDestroy, graph[0])
        self._launch_on(self.stream)

    def end_capture(self, needs: object) -> Callable[[], None]:
        graph = ffi.new("uintptr_t *")
        self.gpu.call(lib.cuStreamEndCapture, self.native.stream, graph)
        try:
            self._launch_on(self.stream)
            address = created(self.gpu.call, lib.cuGraphInstantiateWithFlags, graph[0], 0)
        finally:
            self.gpu.call(lib.cuGraphDestroy, graph[0])
        executable = self.gpu.own(address, lib.cuGraphExecDestroy, needs)
        native, launch = self.native, lib.pc_replay

        def replay() -> None:
            if status := launch(native, executable.value):
                raise cuda_error(status, "cuGraphLaunch")

        return replay

    @property
    def staging_bytes(self) -> int:
        return self._transfers.pinned_bytes

    def clear(self) -> None:
        self._transfers.clear()

    def close(self) -> None:
        super().close()
        self.cudnn = self._capture_stream = None
        vars(self).pop("cublas", None)

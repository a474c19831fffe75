"""What a plan is made for."""

from dataclasses import dataclass, field

from pycudnn._ffi import loader
from pycudnn.device.base import Queue
from pycudnn.device.cuda.queue import GpuQueue
from pycudnn.engines.plan import Plan, Route
from pycudnn.raw.objects import Handle, borrowed_handle


@dataclass(frozen=True)
class Settings:
    """The choices of a handle that bear on planning.

    Attributes:
        tf32x3: the handle has `tf32="x3"`. `tf32` is then false, since no input may be rounded.
    """

    tf32: bool = False
    deterministic: bool = False
    autotune: bool = False
    workspace_limit: int = 2**30
    engine: str = "auto"
    tf32x3: bool = False


@dataclass(frozen=True)
class Target:
    """
    Attributes:
        profile: a GPU described in cuDNN's JSON, to plan for in place of the queue's own.
        pins: by the fingerprint of a problem, the engine and route that the user chose.
        failed: the fingerprints of problems for which a library has failed while planning.
        warned: the slow plans and the errata of which the user has been warned.
        layers: the first shapes that each layer has met.
        shared: the latest plans that each serve many shapes, by what they were made for.
        compiles: whether an engine may offer a plan that must be compiled for the problem's shape.
        conditional: kernels are planned for `only_if` in kernel/conditional.py.
    """

    queue: Queue
    settings: Settings
    profile: bytes | None = None
    pins: dict[str, tuple[str, Route]] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)
    warned: set[tuple[str, ...]] = field(default_factory=set)
    layers: dict[object, set[object]] = field(default_factory=dict)
    shared: dict[object, Plan] = field(default_factory=dict)
    compiles: bool = True
    conditional: bool = False

    @property
    def gpu_queue(self) -> GpuQueue:
        assert isinstance(self.queue, GpuQueue)
        return self.queue

    @property
    def architecture(self) -> int:
        """The GPU's compute capability, as 86 for 8.6."""
        return self.gpu_queue.gpu.architecture

    @property
    def has_bfloat16(self) -> bool:
        """Whether NVIDIA's libraries compute in it on this GPU. Our kernels do on any."""
        return self.architecture >= 80

    @property
    def handle(self) -> Handle:
        """The queue's cuDNN handle, for `raw` calls that are already under its lock."""
        return borrowed_handle(self.gpu_queue.native.cudnn, self.gpu_queue.cudnn)

    @property
    def platform(self) -> tuple[object, ...]:
        """All that a result on disk depends on, besides its problem."""
        gpu = self.gpu_queue.gpu
        libraries = loader.cudnn().version, loader.cuda_major()
        return (
            self.profile or (gpu.model, gpu.multiprocessors, loader.driver().version)
        ), libraries

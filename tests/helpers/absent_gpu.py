"""Plans and compiles for a GPU that is not there, with the real cuDNN and the real NVRTC."""

from functools import cache

from support import ROOT

from pycudnn._ffi import loader
from pycudnn._ffi.owner import Owned
from pycudnn.device.cpu import Cpu
from pycudnn.device.cuda.device import Gpu
from pycudnn.device.cuda.nvrtc import compile_kernel
from pycudnn.device.cuda.queue import GpuQueue
from pycudnn.engines import Settings, Target
from pycudnn.runner.prepare import prepare

compiled = cache(compile_kernel)


class AbsentGpu(Cpu):
    engines = Gpu.engines
    context = 0
    multiprocessors = 132
    total_memory = 140 * 2**30

    def __init__(self, architecture):
        self.architecture = architecture
        self.images = []

    def own(self, value, destroy, needs=None):
        return Owned(value, None, needs)

    def load_kernel(self, source, name):
        self.images.append(compiled(source, self.architecture))
        assert name.encode() in self.images[-1]
        return Owned(0, None)


def h200(architecture=90, **settings):
    loader.cudnn()
    profile = (ROOT / "tests/data/h200-profile.json").read_bytes()
    return Target(GpuQueue(AbsentGpu(architecture)), Settings(**settings), profile)


def plan(op, tensors, options, scaling="none", architecture=90, **settings):
    """What `last_plan` would be on an H200, and the kernels that were compiled for it."""
    target = h200(architecture, **settings)
    return prepare(op, tensors, {}, options, scaling, target).info, target.gpu_queue.gpu.images

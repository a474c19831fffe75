"""Plans and compiles for a GPU that is not there, with the real cuDNN and the real NVRTC."""

import json
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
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


class Card(NamedTuple):
    name: str
    multiprocessors: int
    threads: int
    blocks: int
    shared_kib: int


# The last three are the resident threads and blocks of a multiprocessor, and the most shared memory
# of a block, from the table of compute capabilities in NVIDIA's CUDA Programming Guide.
CARDS = {
    75: Card("Tesla T4", 40, 1024, 16, 64),
    80: Card("NVIDIA A100", 108, 2048, 32, 163),
    86: Card("NVIDIA GeForce RTX 3090", 82, 1536, 16, 99),
    89: Card("NVIDIA GeForce RTX 4090", 128, 1536, 24, 99),
    90: Card("NVIDIA H200", 132, 2048, 32, 227),
    100: Card("NVIDIA B200", 148, 2048, 32, 227),
    120: Card("NVIDIA GeForce RTX 5090", 170, 1536, 24, 99),
}
WHOLE_MATRIX = os.environ.get("PYCUDNN_MATRIX") == "whole"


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


class UncompiledGpu(AbsentGpu):
    """It keeps the source of each kernel that a plan asks for, and compiles none."""

    def __init__(self, architecture):
        super().__init__(architecture)
        self.multiprocessors, self.sources = CARDS[architecture].multiprocessors, {}

    def load_kernel(self, source, name):
        self.sources[source] = name
        return Owned(0, None)


def card(architecture, **settings):
    """The target of one of the CARDS. Its clocks, bus, cache and memory stay the H200's."""
    figures = CARDS[architecture]
    profile = json.loads(h200().profile) | {
        "deviceName": figures.name,
        "deviceVer": 10 * architecture,
        "multiProcessorCount": figures.multiprocessors,
        "maxThreadsPerSM": figures.threads,
        "maxCtasPerSM": figures.blocks,
        "maxSharedMemoryPerBlockOptin": 1024 * figures.shared_kib,
        "reservedSharedMemoryPerBlock": 1024 * (architecture >= 80),
    }
    queue = GpuQueue(UncompiledGpu(architecture))
    return Target(queue, Settings(**settings), json.dumps(profile).encode())


def h200(architecture=90, **settings):
    loader.cudnn()
    profile = (ROOT / "tests/data/h200-profile.json").read_bytes()
    return Target(GpuQueue(AbsentGpu(architecture)), Settings(**settings), profile)


def plan(op, tensors, options, scaling="none", architecture=90, **settings):
    """What `last_plan` would be on an H200, and the kernels that were compiled for it."""
    target = h200(architecture, **settings)
    return prepare(op, tensors, {}, options, scaling, target).info, target.gpu_queue.gpu.images


def old_cudnn():
    """The folder into which `make old-cudnn` has put the wheel of cuDNN 9.10.2."""
    folder = os.environ.get("PYCUDNN_OLD_CUDNN")
    if not folder:
        pytest.skip("needs cuDNN 9.10.2, which `make old-cudnn` installs")
    if loader.cuda_major() != 12:
        pytest.skip("cuDNN 9.10.2 needs the cuBLASLt and NVRTC of CUDA 12")
    return Path(folder)


def pass_with_a_stand_in_driver(file, folder, cudnn=None):
    """Runs a file of tests in a new process, perhaps on the cuDNN wheel in another folder.

    cuDNN offers its compiled engines only where it finds a driver, and 9.10.2 crashes without one
    when it plans for capability 10.0. So it gets one that does nothing.
    """
    (header,) = {p for entry in sys.path for p in Path(entry).glob("nvidia/*/include/cuda.h")}
    # The CUDA runtime within cuDNN must give up, and its compiler must get a library and a kernel.
    bodies = dict.fromkeys(re.findall(r"\bcu[A-Z]\w+", header.read_text()), "return 0;")
    bodies |= dict.fromkeys(["cuLibraryLoadData", "cuLibraryGetKernel"], "*p = p; return 0;")
    bodies |= {
        name: "return 100;" for name in bodies if re.match("cuInit|cuGet(Proc|Export)", name)
    }
    source = "".join(f"int {name}(void **p) {{ {body} }}\n" for name, body in bodies.items())
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    paths = {"PYTHONPATH": [cudnn, ROOT], "LD_LIBRARY_PATH": [folder]}
    environment = {
        name: os.pathsep.join(str(each) for each in (*first, os.environ.get(name)) if each)
        for name, first in paths.items()
    }
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", file],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert " passed" in finished.stdout

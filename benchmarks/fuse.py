"""Functions under `dnn.fuse`, beside PyTorch's eager calls, its fused AdamW and torch.compile."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import measure
import torch
from torch.nn.functional import conv2d, silu

from pycudnn import Cudnn

LAYERS = [
    ((64, 64, 56, 56), 64, 3),
    ((64, 64, 56, 56), 256, 1),
    ((32, 256, 14, 14), 256, 3),
    ((16, 96, 40, 40), 192, 3),
]
"""The shape of x, the output channels and the taps."""
CACHES = "PYCUDNN_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"


def adamw() -> None:
    dnn, betas, decay, eps = Cudnn(), (0.9, 0.999), 0.01, 1e-8

    @dnn.fuse
    def update(w: Any, m: Any, v: Any, dw: Any, rate: float, step: float) -> None:
        dnn.copy(betas[0] * m + (1 - betas[0]) * dw, out=m)
        dnn.copy(betas[1] * v + (1 - betas[1]) * dw * dw, out=v)
        size = dnn.pointwise("sqrt", v) / (1 - betas[1] ** step) ** 0.5 + eps
        dnn.copy(w * (1 - rate * decay) - rate / (1 - betas[0] ** step) * m / size, out=w)

    measure.heading("AdamW, float32", "µs", "PyTorch with fused=True", "launches")
    for size in (2**26, 3_000_001):
        theirs = measure.random((size,), torch.float32)
        theirs.grad = measure.random((size,), torch.float32)
        optimiser = torch.optim.AdamW([theirs], 0.1, betas, eps, decay, fused=True, capturable=True)
        arrays = [dnn.to_device(a) for a in (theirs, theirs * 0, theirs * 0, theirs.grad)]
        for step in (1.0, 2.0):
            update(*arrays, 0.1, step)
            optimiser.step()
        measure.check(arrays[0], theirs, 1e-5)
        launches = str(len(dnn.last_plan.steps))
        times = measure.gpu_times(dnn, partial(update, *arrays, 0.1, 3.0), optimiser.step)
        measure.row(f"{size:,} values", *times, launches)


def block_arrays(shape: tuple[int, ...], outputs: int, taps: int) -> list[torch.Tensor]:
    w = measure.random((outputs, shape[1], taps, taps), torch.float16, True)
    gain, shift = (measure.random((1, outputs, 1, 1), torch.float16) for _ in range(2))
    skip = measure.random((shape[0], outputs, *shape[2:]), torch.float16, True)
    return [measure.random(shape, torch.float16, True), w / (8 * taps), gain, shift, skip]


def their_block(x: Any, w: Any, gain: Any, shift: Any, skip: Any) -> torch.Tensor:
    return silu(conv2d(x, w, padding=w.shape[2] // 2) * gain + shift + skip)


def our_block(dnn: Cudnn) -> Callable[..., Any]:
    @dnn.fuse
    def block(x: Any, w: Any, gain: Any, shift: Any, skip: Any) -> Any:
        y = dnn.conv(x, w, padding=w.shape[2] // 2)
        return dnn.activation(y * gain + shift + skip, "swish")

    return block


def block() -> None:
    title = "conv, scale, shift, residual and swish, float16 channels-last"
    measure.heading(title, "µs", "eager", "torch.compile, µs", "ratio", "launches")
    for shape, outputs, taps in LAYERS:
        dnn, arrays = Cudnn(), block_arrays(shape, outputs, taps)
        ours, compiled = our_block(dnn), torch.compile(their_block, dynamic=False)
        buffers = list(map(dnn.to_device, arrays))
        measure.check(ours(*buffers), their_block(*arrays), 2e-3)
        launches = str(len(dnn.last_plan.steps))
        graphs = [measure.our_graph(dnn, partial(ours, *buffers))]
        graphs += [measure.their_graph(partial(f, *arrays)) for f in (their_block, compiled)]
        own, eager, best = measure.replay_times(*graphs)
        more = measure.figure(best), f"{own / best:.2f}", launches
        measure.row(f"{shape}, {taps}x{taps} to {outputs}", own, eager, *more)


def first_call_here(library: str) -> None:
    """Prints its seconds. The GPU has been used, but by no convolution."""
    arrays = block_arrays(*LAYERS[0])
    torch.cuda.synchronize()
    start = time.perf_counter()
    function = torch.compile(their_block) if library == "torch" else our_block(Cudnn())
    result = function(*arrays)
    torch.cuda.synchronize()
    print(time.perf_counter() - start)
    measure.check(result, their_block(*arrays), 2e-3)


def first_call() -> None:
    def seconds(library: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            caches = os.environ | {name: f"{folder}/{name}" for name in CACHES}
            command = [sys.executable, "-c", f"import fuse; fuse.first_call_here({library!r})"]
            return float(subprocess.check_output(command, env=caches, cwd=Path(__file__).parent))

    measure.heading("the first of those layers", "s", "torch.compile")
    measure.row("its first call, with empty caches", seconds("pycudnn"), seconds("torch"))


def host() -> None:
    dnn = Cudnn()

    def chain(x: Any, y: Any, gain: Any) -> Any:
        return abs((x * y + x - y) * gain + 1) * x / 3 - y + 0.5

    tensors = [measure.random((1024,), torch.float32) for _ in range(2)]
    fused = dnn.fuse(chain)
    measure.heading("host time of ten pointwise calls, fused", "µs", "one pointwise call")
    for name, (x, y) in [("buffers", map(dnn.to_device, tensors)), ("PyTorch's tensors", tensors)]:
        measure.check(fused(x, y, 0.5), chain(*tensors, 0.5), 1e-6)
        works = partial(fused, x, y, 0.5), partial(dnn.pointwise, "add", x, y)
        measure.row(name, *measure.host_times(*works))


if __name__ == "__main__":
    measure.main(__doc__, adamw, block, first_call, host)

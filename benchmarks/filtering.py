"""Images beside cupyx.scipy.ndimage, and depthwise layers beside PyTorch."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence

import cupy
import measure
import numpy as np
import torch
from cupyx.scipy import ndimage
from torch.nn.functional import conv2d

from pycudnn import Cudnn

IMAGE, VOLUME, SIGNAL = (4096, 4096), (256, 256, 256), (2**24,)
ONE_CHANNEL = [
    *((IMAGE, taps, torch.float32) for taps in [(3, 3), (7, 7), (15, 15), (1, 31), (31, 1)]),
    (IMAGE, (7, 7), torch.float64),
    *((VOLUME, (n, n, n), torch.float32) for n in (3, 7)),
    *((SIGNAL, (n,), torch.float32) for n in (9, 101)),
]
DEPTHWISE = [(96, 56, 7), (384, 14, 7), (144, 56, 3), (240, 28, 5)]
"""The channels, the size and the filter's size, at batch 64."""

torch.backends.cudnn.allow_tf32 = False


def _times(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def _cupy_time(work: measure.Work) -> float:
    """Each of these kernels outlasts the next call's host time, so the GPU never waits."""
    return measure.replay_times(lambda: [work() for _ in range(4)], calls=4, rounds=3)[0]


def _one_channel_times(
    dnn: Cudnn, shape: Sequence[int], taps: Sequence[int], dtype: torch.dtype
) -> list[float]:
    """Ours: forward, with a boundary, and the gradients. Then CuPy's two."""
    x, dy, w = (measure.random((1, 1, *each), dtype) for each in (shape, shape, taps))
    y, dw = torch.empty_like(x), torch.empty_like(w)
    image, filter_, slope = (cupy.from_dlpack(each[0, 0]) for each in (x, w, dy))
    result = cupy.empty_like(image)

    def check(ours: object, theirs: cupy.ndarray) -> None:
        measure.check(ours, torch.from_dlpack(theirs)[None, None], 5e-5)

    ours = [
        lambda: dnn.conv(x, w, padding="same", out=y),
        lambda: dnn.conv(x, w, padding="same", boundary="symmetric", out=y),
        lambda: dnn.conv_backward_data(w, dy, x.shape, padding="same", out=y),
        lambda: dnn.conv_backward_filter(x, dy, w.shape, padding="same", out=dw),
    ]
    theirs = [
        lambda mode=mode: ndimage.correlate(image, filter_, result, mode)
        for mode in ("constant", "reflect")
    ]
    for place, work in enumerate(theirs):
        work()
        check(ours[place](), result)
    check(ours[2](), ndimage.convolve(slope, filter_, mode="constant"))
    padded = cupy.pad(image, [(n // 2, n // 2) for n in taps])
    sums = [
        (padded[tuple(slice(i, i + n) for i, n in zip(tap, shape))] * slope).sum(dtype="f8")
        for tap in np.ndindex(*taps)
    ]
    check(ours[3](), cupy.stack(sums).reshape(taps))
    graphs = [measure.our_graph(dnn, work) for work in ours]
    return measure.replay_times(*graphs, rounds=3) + [_cupy_time(work) for work in theirs]


def one_channel() -> None:
    dnn, ratios = Cudnn(), []
    more = "with a boundary", "data gradient", "filter gradient"
    measure.heading("GPU time of one channel", "µs", "CuPy", *(f"{n}, ratio" for n in more))
    for shape, taps, dtype in ONE_CHANNEL:
        forward, mirrored, *gradients, peer, reflected = _one_channel_times(dnn, shape, taps, dtype)
        others = [mirrored / reflected, *(taken / peer for taken in gradients)]
        name = f"{_times(shape)} by {_times(taps)}, {measure.type_name(dtype)}"
        measure.row(name, forward, peer, *(f"{ratio:.2f}" for ratio in others))
        ratios.append(forward / peer)
    print(f"\nThe geometric mean is {statistics.geometric_mean(ratios):.2f}.")


def _depthwise_times(
    dnn: Cudnn, channels: int, size: int, taps: int, dtype: torch.dtype
) -> np.ndarray:
    """For each of the three passes, our time and PyTorch's."""
    last, pad = dtype == torch.float16, taps // 2
    x, dy = (measure.random((64, channels, size, size), dtype, last) for _ in range(2))
    w = measure.random((channels, 1, taps, taps), dtype, last) / taps
    options = {"padding": pad, "groups": channels}
    y, dw = torch.empty_like(x), torch.empty_like(w)

    def gradient(which: int) -> torch.Tensor:
        geometry = [1, 1], [pad] * 2, [1, 1], False, [0, 0], channels
        wanted = [which == 0, which == 1, False]
        return torch.ops.aten.convolution_backward(dy, x, w, None, *geometry, wanted)[which]

    times = []
    for ours, theirs in [
        (lambda: dnn.conv(x, w, **options, out=y), lambda: conv2d(x, w, **options)),
        (lambda: dnn.conv_backward_data(w, dy, x.shape, **options, out=y), lambda: gradient(0)),
        (lambda: dnn.conv_backward_filter(x, dy, w.shape, **options, out=dw), lambda: gradient(1)),
    ]:
        measure.check(ours(), theirs(), 5e-3 if last else 1e-4)
        times.append(measure.gpu_times(dnn, ours, theirs))
    return np.array(times)


def depthwise() -> None:
    dnn = Cudnn()
    measure.heading("GPU time of depthwise layers, three passes", "µs", "PyTorch", "each pass")
    for name, dtype in [("float16 channels-last", torch.float16), ("float32", torch.float32)]:
        total = np.zeros(2)
        for layer in DEPTHWISE:
            times = _depthwise_times(dnn, *layer, dtype)
            passes = ", ".join(f"{ours:.0f} / {theirs:.0f}" for ours, theirs in times)
            measure.row(f"{name}, {layer}", *times.sum(0), passes)
            total += times.sum(0)
        measure.row(f"{name}, all four", *total, "")


def from_numpy() -> None:
    dnn, random = Cudnn(), np.random.default_rng(0)
    x, w = random.integers(0, 256, IMAGE, np.uint8), random.standard_normal((7, 7), np.float32)
    works = [
        lambda: dnn.conv(x, w, padding="same"),
        lambda: ndimage.correlate(cupy.asarray(x), cupy.asarray(w), np.float32, "constant").get(),
    ]
    measure.check(works[0](), torch.from_numpy(works[1]()), 1e-5)
    times: list[list[float]] = [[], []]
    for _ in range(9):
        for work, taken in zip(works, times):
            start = time.perf_counter()
            work()
            taken.append((time.perf_counter() - start) * 1e3)
    measure.heading("from NumPy to NumPy", "ms", "CuPy")
    measure.row(f"{_times(IMAGE)} uint8 by 7x7", *map(statistics.median, times))


_FIRST_CALLS = """
import time, pycudnn
dnn = pycudnn.Cudnn()
x = dnn.full((1, 1, 1024, 1024), 1, "float32")  # This loads NVRTC.
for taps in (3, 15, 63, 255):
    w = dnn.full((1, 1, taps, taps), 1, "float32")
    for call in (
        lambda: dnn.conv(x, w, padding="same"),
        lambda: dnn.conv_backward_filter(x, x, w.shape, padding="same"),
    ):
        start = time.perf_counter()
        call()
        dnn.synchronize()
        print(time.perf_counter() - start)
"""


def first_call() -> None:
    cold = os.environ | {"PYCUDNN_CACHE": "off", "CUDA_CACHE_DISABLE": "1"}
    printed = subprocess.check_output([sys.executable, "-c", _FIRST_CALLS], env=cold)
    longest = max(map(float, printed.split()))
    print(f"\nThe longest first call, 3x3 to 255x255, takes {longest:.2f} s.")


if __name__ == "__main__":
    measure.main(__doc__, one_channel, depthwise, from_numpy, first_call)

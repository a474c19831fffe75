"""Convolution beside PyTorch: host time, ResNet-50's GPU time, and the time to a first result."""

import itertools
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import measure
import numpy as np
import resnet50
import torch
from torch.nn.functional import conv2d

from pycudnn import ConvolutionDescriptor, Cudnn, FilterDescriptor, TensorDescriptor

SMALL_X, SMALL_W = (1, 32, 16, 16), (32, 32, 3, 3)


def small_operands() -> list[list[torch.Tensor]]:
    """Eight sets of x, w and y."""
    shapes = SMALL_X, SMALL_W, SMALL_X
    return [[measure.random(shape, torch.float16, True) for shape in shapes] for _ in range(8)]


def host() -> None:
    dnn, tensors = Cudnn(), small_operands()
    theirs = itertools.cycle(tensors)
    ours = itertools.cycle([[dnn.to_device(tensor) for tensor in each] for each in tensors])
    x_desc = TensorDescriptor(SMALL_X, "float16", layout="channels_last")
    w_desc = FilterDescriptor(SMALL_W, "float16", layout="channels_last")
    conv, alphas = ConvolutionDescriptor(padding=1), itertools.count(0.5, 1e-6)

    def pytorch() -> object:
        x, w, _ = next(theirs)
        return conv2d(x, w, padding=1)

    def with_out() -> object:
        x, w, y = next(ours)
        return dnn.conv(x, w, padding=1, out=y)

    def allocating() -> object:
        x, w, _ = next(ours)
        return dnn.conv(x, w, padding=1)

    def short_form() -> object:
        x, w, _ = next(ours)
        return dnn.Forward(x, w, conv)

    def long_form() -> object:
        x, w, y = next(ours)
        return dnn.Forward(x_desc, x, w_desc, w, conv, x_desc, y)

    def new_alpha() -> object:
        x, w, y = next(ours)
        return dnn.conv(x, w, padding=1, out=y, alpha=next(alphas))

    cases = [
        ("with `out=`", with_out),
        ("allocating its result", allocating),
        ("through `Forward(x, w, conv)`", short_form),
        ("through `Forward` with descriptors", long_form),
        ("with a new `alpha` at every call", new_alpha),
    ]
    for _, work in cases:
        measure.check(work(), pytorch() * (0.5 if work is new_alpha else 1), 2e-3)
    peer, *times = measure.host_times(pytorch, *(work for _, work in cases))
    measure.heading("host time of the small convolution", "µs")
    for (name, _), taken in zip(cases, times):
        measure.row(name, taken, peer)
    measure.heading("GPU time of the small convolution", "µs")
    measure.row("plain", *measure.gpu_times(dnn, with_out, pytorch))
    measure.row("with `alpha`", *measure.gpu_times(dnn, new_alpha, pytorch))


def layer_times(
    dnn: Cudnn, layer: resnet50.Layer, dtype: torch.dtype, with_benchmark: bool
) -> np.ndarray:
    """For each of the three passes, our time, PyTorch's, and perhaps its time with `benchmark`."""
    tolerance = 5e-3 if dtype == torch.float16 or torch.backends.cudnn.allow_tf32 else 1e-4
    last, pad = dtype == torch.float16, layer.taps // 2
    x = measure.random((32, layer.inputs, layer.size, layer.size), dtype, last)
    w = measure.random((layer.outputs, layer.inputs, layer.taps, layer.taps), dtype, last) / 16
    options = {"stride": layer.stride, "padding": pad}
    dy = torch.randn_like(conv2d(x, w, **options))
    y, dx, dw = map(torch.empty_like, (dy, x, w))

    def gradient(which: int) -> torch.Tensor:
        geometry = [layer.stride] * 2, [pad] * 2, [1, 1], False, [0, 0], 1
        wanted = [which == 0, which == 1, False]
        return torch.ops.aten.convolution_backward(dy, x, w, None, *geometry, wanted)[which]

    times = []
    for ours, theirs in [
        (lambda: dnn.conv(x, w, **options, out=y), lambda: conv2d(x, w, **options)),
        (lambda: dnn.conv_backward_data(w, dy, x.shape, **options, out=dx), lambda: gradient(0)),
        (lambda: dnn.conv_backward_filter(x, dy, w.shape, **options, out=dw), lambda: gradient(1)),
    ]:
        measure.check(ours(), theirs(), tolerance)
        graphs = [measure.our_graph(dnn, ours), measure.their_graph(theirs)]
        if with_benchmark:
            # PyTorch keeps one plan for a shape in each thread, however that was chosen.
            torch.backends.cudnn.benchmark = True
            with ThreadPoolExecutor(1) as thread:
                graphs.append(thread.submit(measure.their_graph, theirs).result())
            torch.backends.cudnn.benchmark = False
        times.append(measure.replay_times(*graphs))
    return np.array(times)


def network_times(dnn: Cudnn, dtype: torch.dtype, with_benchmark: bool = False) -> np.ndarray:
    """The sums of `layer_times` over the network."""
    total = 0
    for layer, count in resnet50.layers().items():
        times = layer_times(dnn, layer, dtype, with_benchmark)
        total += count * times.sum(0)
        if os.environ.get("VERBOSE"):
            print(tuple(layer), count, times.round().astype(int).tolist())
    return total


def resnet() -> None:
    measure.heading("GPU time of ResNet-50's convolutions, batch 32, three passes", "µs")
    for name, dtype, tf32 in [
        ("float16 channels-last", torch.float16, False),
        ("TF32 channels-first", torch.float32, True),
        ("float32 channels-first", torch.float32, False),
    ]:
        torch.backends.cudnn.allow_tf32 = tf32
        with Cudnn(tf32=tf32) as dnn:
            measure.row(name, *network_times(dnn, dtype))


FIRST_RESULT = {
    "ours": "import numpy as np, pycudnn\n"
    f"x, w = np.ones({SMALL_X}, 'f2'), np.ones({SMALL_W}, 'f2')\n"
    "y = pycudnn.Cudnn().conv(x, w)\n",
    "theirs": "import torch\n"
    f"x, w = torch.ones({SMALL_X}).half().cuda(), torch.ones({SMALL_W}).half().cuda()\n"
    "y = torch.nn.functional.conv2d(x, w).cpu()\n",
}


def start() -> None:
    def seconds(code: str) -> float:
        ending = "assert y[0, 0, 0, 0] == 288\nprint(time.perf_counter() - start)"
        program = f"import time\nstart = time.perf_counter()\n{code}{ending}"
        return float(subprocess.check_output([sys.executable, "-c", program]))

    runs = [[seconds(code) for code in FIRST_RESULT.values()] for _ in range(3)]
    measure.heading("a new process", "s")
    measure.row("from import to first result", *map(statistics.median, zip(*runs)))


if __name__ == "__main__":
    measure.main(__doc__, host, resnet, start)

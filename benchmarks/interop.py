"""NumPy to NumPy, PyTorch's and CuPy's arrays, and graphs, beside PyTorch."""

import itertools

import cupy
import measure
import numpy as np
import torch
from convolution import small_operands
from torch.nn.functional import conv2d

from pycudnn import Cudnn


def numpy_case(dnn: Cudnn, shape: tuple[int, ...], calls: int) -> None:
    random = np.random.default_rng(0)
    x = random.standard_normal(shape, np.float32)
    w = random.standard_normal((shape[1], shape[1], 3, 3), np.float32)

    def ours() -> np.ndarray:
        return dnn.conv(x, w, padding=1)

    def theirs() -> np.ndarray:
        return (
            conv2d(torch.from_numpy(x).cuda(), torch.from_numpy(w).cuda(), padding=1).cpu().numpy()
        )

    measure.check(ours(), torch.from_numpy(theirs()), 1e-5)
    times = [t / 1e3 for t in measure.host_times(ours, theirs, calls=calls, rounds=7)]
    measure.row(f"{shape}, results dropped", *times)
    if shape[0] < 128:
        return

    kept: list[np.ndarray] = []
    dnn.clear()
    keeping = (lambda work=work: kept.append(work()) for work in (ours, theirs))
    measure.row(
        f"{shape}, results kept",
        *(t / 1e3 for t in measure.host_times(*keeping, calls=1, rounds=7)),
    )
    kept.clear()

    source, result = dnn.pinned_empty(shape, "float32"), dnn.pinned_empty(shape, "float32")
    source[...] = x
    pinned_x, pinned_y = torch.from_numpy(x).pin_memory(), torch.empty(shape).pin_memory()
    pinned, limit = (
        t / 1e3
        for t in measure.host_times(
            lambda: dnn.conv(source, w, padding=1, out=result),
            lambda: pinned_y.copy_(conv2d(pinned_x.cuda(), torch.from_numpy(w).cuda(), padding=1)),
            calls=calls,
            rounds=7,
        )
    )
    measure.check(result, pinned_y, 1e-5)
    measure.row(f"{shape}, results dropped, against PyTorch on pinned memory", times[0], limit)
    measure.row(f"{shape}, both on pinned memory", pinned, limit)


def device_arrays(dnn: Cudnn) -> None:
    sets = small_operands()
    theirs, tensors = itertools.cycle(sets), itertools.cycle(sets)
    arrays = itertools.cycle([[cupy.from_dlpack(tensor) for tensor in each] for each in sets])
    xd, wd = map(dnn.to_device, sets[0][:2])
    with dnn.capture() as graph:
        yd = dnn.conv(xd, wd, padding=1)

    def pytorch() -> object:
        x, w, _ = next(theirs)
        return conv2d(x, w, padding=1)

    def on_tensors() -> object:
        x, w, y = next(tensors)
        return dnn.conv(x, w, padding=1, out=y)

    def on_arrays() -> object:
        x, w, y = next(arrays)
        return dnn.conv(x, w, padding=1, out=y)

    graph.launch()
    for result in (yd, on_tensors(), on_arrays()):
        measure.check(result, conv2d(*sets[0][:2], padding=1), 2e-3)
    peer, *times = measure.host_times(pytorch, on_tensors, on_arrays, graph.launch)
    measure.heading("host time of the small convolution", "µs")
    measure.row("on PyTorch tensors, with `out=`", times[0], peer)
    measure.row("on CuPy arrays, with `out=`", times[1], peer)
    measure.row("`graph.launch()`", times[2], peer)


def main() -> None:
    measure.describe_machine()
    torch.backends.cudnn.allow_tf32 = False
    with Cudnn() as dnn:
        device_arrays(dnn)
        measure.heading("NumPy to NumPy, float32, 3x3", "ms")
        numpy_case(dnn, (1, 32, 16, 16), 100)
        numpy_case(dnn, (32, 64, 56, 56), 5)
        numpy_case(dnn, (128, 64, 56, 56), 2)


if __name__ == "__main__":
    main()

"""The host's time for a call of pycudnn.raw, beside the bare cffi call with the same arguments."""

import statistics
import time
from collections.abc import Callable

import numpy as np

from pycudnn import Cudnn, device_count, device_info, raw
from pycudnn._ffi import ffi, lib

FLOAT, NCHW = raw.CUDNN_DATA_FLOAT, raw.CUDNN_TENSOR_NCHW
SHAPE, STRIDES = (1, 8, 8, 8), (512, 64, 8, 1)
CALLS, ROUNDS = 200, 41


def compare(name: str, *works: Callable[[], object], wait: Callable[[], object] = int) -> None:
    """Prints the medians of rounds that take the two works in turn."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(ROUNDS):
        for work, taken in zip(works, times):
            wait()
            start = time.perf_counter()
            for _ in range(CALLS):
                work()
            taken.append((time.perf_counter() - start) / CALLS * 1e6)
    ours, bare = map(statistics.median, times)
    print(f"| `{name}` | {ours:.2f} | {bare:.2f} | {ours - bare:.2f} |", flush=True)


def main() -> None:
    print(device_info(0 if device_count() else "cpu").name, f"cuDNN {raw.cudnnGetVersion()}\n")
    print("| function | raw, µs | bare, µs | difference |\n|---|---|---|---|")
    x_desc, w_desc = raw.cudnnCreateTensorDescriptor(), raw.cudnnCreateFilterDescriptor()
    conv = raw.cudnnCreateConvolutionDescriptor()
    raw.cudnnSetFilter4dDescriptor(w_desc, FLOAT, NCHW, 8, 8, 3, 3)
    raw.cudnnSetConvolution2dDescriptor(conv, 1, 1, 1, 1, 1, 1, raw.CUDNN_CROSS_CORRELATION, FLOAT)
    c_x, c_w, c_conv = map(int, (x_desc, w_desc, conv))
    compare(
        "cudnnSetTensorNdDescriptor",
        lambda: raw.cudnnSetTensorNdDescriptor(x_desc, FLOAT, 4, SHAPE, STRIDES),
        lambda: lib.cudnnSetTensorNdDescriptor(c_x, FLOAT, 4, SHAPE, STRIDES),
    )
    n, k, h, w = (ffi.new("int *") for _ in range(4))
    compare(
        "cudnnGetConvolution2dForwardOutputDim",
        lambda: raw.cudnnGetConvolution2dForwardOutputDim(conv, x_desc, w_desc),
        lambda: lib.cudnnGetConvolution2dForwardOutputDim(c_conv, c_x, c_w, n, k, h, w),
    )
    if not device_count():
        return
    with Cudnn() as dnn:
        algo = raw.CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM
        size = raw.cudnnGetConvolutionForwardWorkspaceSize(dnn, x_desc, w_desc, conv, x_desc, algo)
        x, w, y, work = (dnn.zeros(s, "float32") for s in (SHAPE, (8, 8, 3, 3), SHAPE, size + 1))
        one, zero = np.float32(1), np.float32(0)
        c_one, c_zero = ffi.new("float *", 1), ffi.new("float *", 0)
        ours = dnn, one, x_desc, x, w_desc, w, conv, algo, work, size, zero, x_desc, y
        bare = dnn.handle, c_one, c_x, x.ptr, c_w, w.ptr, c_conv, algo, work.ptr, size
        bare += c_zero, c_x, y.ptr
        raw.cudnnConvolutionForward(*ours)
        assert lib.cudnnConvolutionForward(*bare) == raw.CUDNN_STATUS_SUCCESS
        compare(
            "cudnnConvolutionForward",
            lambda: raw.cudnnConvolutionForward(*ours),
            lambda: lib.cudnnConvolutionForward(*bare),
            wait=dnn.synchronize,
        )


if __name__ == "__main__":
    main()

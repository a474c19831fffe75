"""A convolution and its three gradients in cuDNN's own calls, as a C program would make them."""

import sys
from typing import Any

import numpy as np

from pycudnn import Cudnn, device_count, raw

FLOAT, NCHW = raw.CUDNN_DATA_FLOAT, raw.CUDNN_TENSOR_NCHW
ONE, ZERO = np.float32(1), np.float32(0)


def tensor(shape: tuple[int, ...]) -> raw.cudnnTensorDescriptor_t:
    descriptor = raw.cudnnCreateTensorDescriptor()
    raw.cudnnSetTensor4dDescriptor(descriptor, NCHW, FLOAT, *shape)
    return descriptor


def fastest(search: tuple[int, list[Any]]) -> Any:
    """A search lists the algorithms by their time, and also those that cannot run."""
    _, results = search
    return next(each for each in results if each.status == raw.CUDNN_STATUS_SUCCESS)


def passes(dnn: Cudnn, x: Any, w: Any, dy: Any) -> list[Any]:
    """y, dx, dw and db, from arrays on the GPU."""
    x_desc, w_desc = tensor(x.shape), raw.cudnnCreateFilterDescriptor()
    raw.cudnnSetFilter4dDescriptor(w_desc, FLOAT, NCHW, *w.shape)
    conv = raw.cudnnCreateConvolutionDescriptor()
    raw.cudnnSetConvolution2dDescriptor(conv, 1, 1, 1, 1, 1, 1, raw.CUDNN_CROSS_CORRELATION, FLOAT)
    raw.cudnnSetConvolutionMathType(conv, raw.CUDNN_FMA_MATH)  # The default permits TF32.
    y_shape = raw.cudnnGetConvolution2dForwardOutputDim(conv, x_desc, w_desc)
    y_desc, db_desc = tensor(y_shape), tensor((1, y_shape[1], 1, 1))
    y, dx, dw, db = (dnn.empty(s, "float32") for s in (y_shape, x.shape, w.shape, y_shape[1]))

    algo = fastest(
        raw.cudnnFindConvolutionForwardAlgorithm(dnn, x_desc, w_desc, conv, y_desc, 8)
    ).algo
    size = raw.cudnnGetConvolutionForwardWorkspaceSize(dnn, x_desc, w_desc, conv, y_desc, algo)
    work = dnn.empty(size, "uint8")
    raw.cudnnConvolutionForward(
        dnn, ONE, x_desc, x, w_desc, w, conv, algo, work, size, ZERO, y_desc, y
    )

    described = w_desc, y_desc, conv, x_desc
    algo = fastest(raw.cudnnFindConvolutionBackwardDataAlgorithm(dnn, *described, 8)).algo
    size = raw.cudnnGetConvolutionBackwardDataWorkspaceSize(dnn, *described, algo)
    work = dnn.empty(size, "uint8")
    raw.cudnnConvolutionBackwardData(
        dnn, ONE, w_desc, w, y_desc, dy, conv, algo, work, size, ZERO, x_desc, dx
    )

    described = x_desc, y_desc, conv, w_desc
    algo = fastest(raw.cudnnFindConvolutionBackwardFilterAlgorithm(dnn, *described, 8)).algo
    size = raw.cudnnGetConvolutionBackwardFilterWorkspaceSize(dnn, *described, algo)
    work = dnn.empty(size, "uint8")
    raw.cudnnConvolutionBackwardFilter(
        dnn, ONE, x_desc, x, y_desc, dy, conv, algo, work, size, ZERO, w_desc, dw
    )

    raw.cudnnConvolutionBackwardBias(dnn, ONE, y_desc, dy, ZERO, db_desc, db)
    return [y, dx, dw, db]


def main() -> None:
    if not device_count():
        sys.exit("cuDNN's own calls need a GPU.")
    random = np.random.default_rng(0)
    shapes = (4, 3, 16, 16), (8, 3, 3, 3), (4, 8, 16, 16)
    x, w, dy = (random.standard_normal(shape, np.float32) for shape in shapes)
    with Cudnn() as dnn:
        results = [each.to_host() for each in passes(dnn, *map(dnn.to_device, (x, w, dy)))]

    with Cudnn("cpu") as reference:
        expected = {
            "y": reference.conv(x, w, padding=1),
            "dx": reference.conv_backward_data(w, dy, x.shape, padding=1),
            "dw": reference.conv_backward_filter(x, dy, w.shape, padding=1),
            "db": reference.conv_backward_bias(dy),
        }
    for result, (name, right) in zip(results, expected.items()):
        error = abs(result - right).max() / abs(right).max()
        print(f"{name} differs from the reference by {error:.1e}")


if __name__ == "__main__":
    main()

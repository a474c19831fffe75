"""FP8, int8 and tf32="x3" beside PyTorch, each with its error against float64."""

import os
from functools import partial

import measure
import numpy as np
import resnet50
import torch
from torch.nn.functional import conv2d

from pycudnn import Cudnn

ERRORS = "our error", "its error"


def error(result: object, exact: torch.Tensor) -> float:
    """Relative to the result in the 2-norm."""
    return ((torch.from_dlpack(result).double() - exact).norm() / exact.norm()).item()


def checked(bound: float, ours: float, theirs: float) -> list[str]:
    if not ours <= bound:
        raise AssertionError(f"the result is off by {ours:.1e}, more than {bound:.0e}")
    return [f"{each:.1e}" if each else "0" for each in (ours, theirs)]


def quantized(
    dnn: Cudnn, x: torch.Tensor, dtype: torch.dtype, scale: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """q, its scale, and the values that they stand for in float64."""
    q, scale = map(torch.from_dlpack, dnn.quantize(x, dtype, scale=scale))
    return q, scale, q.double() * scale.double()


def fp8_matmul(dnn: Cudnn, size: int, per_row: bool) -> None:
    def factor() -> tuple[torch.Tensor, ...]:
        x = measure.random((size, size), torch.float32)
        rows = x.abs().amax(1, keepdim=True) / 448 if per_row else None
        return quantized(dnn, x, torch.float8_e4m3fn, rows)

    (a, a_scale, a_wide), (b, b_scale, b_wide) = factor(), (each.t() for each in factor())

    def ours() -> object:
        return dnn.matmul(a, b, scales=(a_scale, b_scale), dtype="bfloat16")

    def theirs() -> torch.Tensor:
        return torch._scaled_mm(a, b, a_scale, b_scale, out_dtype=torch.bfloat16)

    exact = a_wide @ b_wide
    errors = checked(1e-2, error(ours(), exact), error(theirs(), exact))
    name = f"FP8 to bfloat16, {size}³, a scale for each {'row and column' if per_row else 'matrix'}"
    measure.row(name, *measure.gpu_times(dnn, ours, theirs), *errors)


def int8_matmul(dnn: Cudnn, size: int) -> None:
    a, b = (
        quantized(dnn, measure.random((size, size), torch.float32), torch.int8)[0] for _ in "ab"
    )
    b = b.t()  # By rows, PyTorch takes six times as long.
    exact = a.double() @ b.double()
    errors = checked(0, error(dnn.matmul(a, b), exact), error(torch._int_mm(a, b), exact))
    times = measure.gpu_times(dnn, lambda: dnn.matmul(a, b), lambda: torch._int_mm(a, b))
    measure.row(f"int8 to int32, {size}³", *times, *errors)


def matmul() -> None:
    measure.heading(
        "GPU time of matmul, beside `_scaled_mm` and `_int_mm`", "µs", "PyTorch", *ERRORS
    )
    with Cudnn() as dnn:
        for size in (4096, 8192):
            fp8_matmul(dnn, size, per_row=False)
            fp8_matmul(dnn, size, per_row=True)
            int8_matmul(dnn, size)


def quantized_conv(dnn: Cudnn, dtype: torch.dtype) -> None:
    shapes = (64, 256, 56, 56), (256, 256, 3, 3)
    x, w = (measure.random(shape, torch.bfloat16, True) for shape in shapes)
    (xq, x_scale, x_wide), (wq, w_scale, w_wide) = (quantized(dnn, each, dtype) for each in (x, w))

    def ours() -> object:
        return dnn.conv(xq, wq, padding=1, scales=(x_scale, w_scale), dtype="bfloat16")

    def theirs() -> torch.Tensor:
        return conv2d(x, w, padding=1)

    our_error = error(ours(), conv2d(x_wide, w_wide, padding=1))
    errors = checked(1e-2, our_error, error(theirs(), conv2d(x.double(), w.double(), padding=1)))
    name = f"{measure.type_name(dtype)} to bfloat16"
    measure.row(name, *measure.gpu_times(dnn, ours, theirs), *errors)


def convolution() -> None:
    title = "GPU time of a 3x3 convolution of (64, 256, 56, 56), channels-last"
    measure.heading(title, "µs", "PyTorch in bfloat16", *ERRORS)
    with Cudnn() as dnn:
        quantized_conv(dnn, torch.int8)
        quantized_conv(dnn, torch.float8_e4m3fn)


def layer_figures(dnn: Cudnn, layer: resnet50.Layer) -> np.ndarray:
    """For each of the three passes: our time, PyTorch's, our error and PyTorch's."""
    x = measure.random((32, layer.inputs, layer.size, layer.size), torch.float32)
    w = measure.random((layer.outputs, layer.inputs, layer.taps, layer.taps), torch.float32)
    options = {"stride": layer.stride, "padding": layer.taps // 2}
    dy = torch.randn_like(conv2d(x, w, **options))

    def gradient(which: int, x: torch.Tensor, w: torch.Tensor, dy: torch.Tensor) -> torch.Tensor:
        geometry = [layer.stride] * 2, [layer.taps // 2] * 2, [1, 1], False, [0, 0], 1
        wanted = [which == 0, which == 1, False]
        return torch.ops.aten.convolution_backward(dy, x, w, None, *geometry, wanted)[which]

    figures = []
    for ours, theirs in [
        (lambda: dnn.conv(x, w, **options), lambda x, w, dy: conv2d(x, w, **options)),
        (
            lambda: dnn.conv_backward_data(w, dy, x.shape, **options),
            partial(gradient, 0),
        ),
        (
            lambda: dnn.conv_backward_filter(x, dy, w.shape, **options),
            partial(gradient, 1),
        ),
    ]:
        exact = theirs(x.double(), w.double(), dy.double())
        errors = error(ours(), exact), error(theirs(x, w, dy), exact)
        figures.append([*measure.gpu_times(dnn, ours, partial(theirs, x, w, dy)), *errors])
    return np.array(figures)


def three_products() -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    measure.heading('GPU time with `tf32="x3"`', "µs", "PyTorch with TF32 off", *ERRORS)
    with Cudnn(tf32="x3") as dnn:
        times, errors = np.zeros((3, 2)), np.zeros((3, 2))
        for layer, count in resnet50.layers().items():
            figures = layer_figures(dnn, layer)
            times, errors = times + count * figures[:, :2], np.maximum(errors, figures[:, 2:])
            if os.environ.get("VERBOSE"):
                print(
                    tuple(layer), count, figures[:, :2].round().astype(int).tolist(), figures[:, 2]
                )
        name = "ResNet-50's convolutions, batch 32, channels-first, three passes"
        measure.row(name, *times.sum(0), *checked(5e-5, *errors.max(0)))
        for name, taken, worst in zip(
            ("forward", "data gradient", "filter gradient"), times, errors
        ):
            measure.row(f"its {name}", *taken, *checked(5e-5, *worst))
        a, b = (measure.random((4096, 4096), torch.float32) for _ in "ab")
        exact = a.double() @ b.double()
        errors = checked(5e-5, error(dnn.matmul(a, b), exact), error(a @ b, exact))
        times = measure.gpu_times(dnn, lambda: dnn.matmul(a, b), lambda: a @ b)
        measure.row("matmul, 4096³", *times, *errors)


if __name__ == "__main__":
    measure.main(__doc__, matmul, convolution, three_products)

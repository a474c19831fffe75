"""Pad, resize, transpose and gather on tensors of 100 MB, beside PyTorch."""

import measure
import torch
from torch.nn import functional

from pycudnn import Cudnn

BYTES = 100 * 10**6
TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-3}
PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}
RESIZE_MODES = {
    "nearest": {"coordinates": "asymmetric", "rounding": "floor"},
    "bilinear": {"mode": "linear"},
}
FILTERS = {
    ("bicubic", False): {"mode": "cubic"},
    ("bilinear", True): {"mode": "linear", "exclude_outside": True},
    ("bicubic", True): {"mode": "cubic", "exclude_outside": True, "cubic_coef": -0.5},
}
"""By PyTorch's mode and antialias."""


def compare(dnn: Cudnn, name: str, ours, theirs: measure.Work, exact: bool = True) -> None:
    """`ours` takes its `out`, so that a graph of ten calls does not hold ten results."""
    expected = theirs()
    out = torch.empty_like(expected)
    measure.check(ours(out), expected, 0 if exact else TOLERANCE[expected.dtype])
    name = f"{name}, {str(expected.dtype).removeprefix('torch.')}"
    measure.row(name, *measure.gpu_times(dnn, lambda: ours(out), theirs))


def images(dtype: torch.dtype, side: int, last: bool, nbytes: int = BYTES) -> torch.Tensor:
    batch = round(nbytes / (64 * side * side * dtype.itemsize))
    return measure.random((batch, 64, side, side), dtype, last)


def pad(dnn: Cudnn, dtype: torch.dtype, last: bool, mode: str) -> None:
    x = images(dtype, 112, last)
    compare(
        dnn,
        f"pad by 1, {mode}, channels-{'last' if last else 'first'}",
        lambda out: dnn.pad(x, (1, 1), mode=mode, out=out),
        lambda: functional.pad(x, (1, 1, 1, 1), PAD_MODES[mode]),
    )


def resize(dnn: Cudnn, dtype: torch.dtype, last: bool, mode: str, side: int, size: int) -> None:
    """The larger of the input and the result has 100 MB."""
    x = images(dtype, side, last, BYTES * side**2 // max(side, size) ** 2)
    compare(
        dnn,
        f"resize {side} to {size}, {mode}, channels-{'last' if last else 'first'}",
        lambda out: dnn.resize(x, size, out=out, **RESIZE_MODES[mode]),
        lambda: functional.interpolate(x, size, mode=mode),
        exact=mode == "nearest",
    )


def filtered(
    dnn: Cudnn, x: torch.Tensor, size: int, mode: str, antialias: bool, backward: bool = False
) -> None:
    """PyTorch adds a gradient with atomics, so only in float32 is it fit to check ours."""
    options = FILTERS[mode, antialias] | {"antialias": antialias}
    name = f"{tuple(x.shape)} to {size}, {'antialiased ' * antialias}{mode}"
    name += "" if x.is_contiguous() else ", channels-last"
    if not backward:
        return compare(
            dnn,
            f"resize {name}",
            lambda out: dnn.resize(x, size, out=out, **options),
            lambda: functional.interpolate(x, size, mode=mode, antialias=antialias),
            exact=False,
        )
    dy = measure.random((*x.shape[:2], size, size), x.dtype)
    theirs = f"_upsample_{mode}2d_aa_backward" if antialias else f"upsample_{mode}2d_backward"
    compare(
        dnn,
        f"gradient of resize {name}",
        lambda out: dnn.resize_backward(dy, x.shape, out=out, **options),
        lambda: getattr(torch.ops.aten, theirs)(dy, [size, size], list(x.shape), False),
        exact=False,
    )


def transpose(
    dnn: Cudnn, dtype: torch.dtype, shape: tuple[int, ...], axes: tuple[int, ...]
) -> None:
    x = measure.random((*shape[:-1], shape[-1] * 4 // dtype.itemsize), dtype)
    view = x.permute(axes)
    compare(
        dnn,
        f"transpose {tuple(x.shape)} by {axes}",
        lambda out: dnn.copy(view, out=out),
        view.contiguous,
    )


def gather(dnn: Cudnn, dtype: torch.dtype, axis: int) -> None:
    x = measure.random((BYTES // (1024 * dtype.itemsize), 1024), dtype)
    size = x.shape[axis]
    slices, elements = (torch.randint(size, shape, device="cuda") for shape in ((size,), x.shape))
    compare(
        dnn,
        f"gather {'columns' if axis else 'rows'} of {tuple(x.shape)}",
        lambda out: dnn.gather(x, slices, axis, out=out),
        lambda: x.index_select(axis, slices),
    )
    compare(
        dnn,
        f"gather elements of {tuple(x.shape)} along axis {axis}",
        lambda out: dnn.gather_elements(x, elements, axis, out=out),
        lambda: x.gather(axis, elements),
    )


def resampling() -> None:
    """Cubic and antialiased resize. PyTorch refuses much wider filters than these."""
    measure.heading("GPU time", "µs")
    single, half = torch.float32, torch.float16
    with Cudnn() as dnn:
        for shape, dtype, last, size, mode, antialias in [
            ((8, 64, 56, 56), single, False, 112, "bicubic", False),
            ((16, 64, 56, 56), half, True, 112, "bicubic", False),
            ((32, 3, 512, 512), single, False, 224, "bilinear", True),
            ((32, 3, 512, 512), single, True, 224, "bicubic", True),
            ((1, 3, 2048, 2048), single, False, 64, "bicubic", True),
            ((1, 3, 64, 64), single, False, 32, "bicubic", True),
        ]:
            filtered(dnn, measure.random(shape, dtype, last), size, mode, antialias)
        for shape, size, mode, antialias in [
            ((8, 64, 56, 56), 112, "bicubic", False),
            ((1, 3, 16, 16), 512, "bicubic", False),
            ((32, 3, 512, 512), 224, "bilinear", True),
            ((1, 3, 2048, 2048), 64, "bicubic", True),
        ]:
            filtered(dnn, measure.random(shape, single), size, mode, antialias, backward=True)


def moves() -> None:
    measure.heading("GPU time", "µs")
    with Cudnn() as dnn:
        for mode in PAD_MODES:
            pad(dnn, torch.float32, False, mode)
        for last in (False, True):
            pad(dnn, torch.float16, last, "constant")
        for mode in RESIZE_MODES:
            resize(dnn, torch.float32, False, mode, 56, 112)
            resize(dnn, torch.float32, False, mode, 128, 96)
            resize(dnn, torch.float16, True, mode, 56, 112)
        for dtype in TOLERANCE:
            transpose(dnn, dtype, (5000, 5000), (1, 0))
            transpose(dnn, dtype, (32, 64, 112, 112), (0, 2, 3, 1))
            transpose(dnn, dtype, (48, 1024, 16, 32), (0, 2, 1, 3))
        for dtype in TOLERANCE:
            for axis in (0, 1):
                gather(dnn, dtype, axis)


if __name__ == "__main__":
    measure.main(__doc__, moves, resampling)

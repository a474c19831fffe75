"""NVRTC accepts the kernels of pad, resize, the gathers, the fills and the draws, with no GPU."""

import pytest
from absent_gpu import plan

from pycudnn.ops import convolution, dropout, fill, gather, remap
from pycudnn.problems.dtypes import FLOATS
from pycudnn.problems.tensor import Tensor

NEAREST = ("nearest", "half_pixel", "floor", None)
LINEAR = ("linear", "tf_crop_and_resize", "floor", None)


@pytest.mark.parametrize(
    ("dtype", "layout", "batch", "architecture"),
    [
        ("float16", "channels_last", 8, 90),
        ("float64", "channels_first", 2**18, 80),
        ("int8", "channels_first", 8, 75),
    ],
)
def test_kernels_compile(dtype, layout, batch, architecture):
    x = Tensor.laid_out((batch, 16, 30, 30), dtype, layout)
    indices, state = Tensor.dense((16,), "int64"), Tensor.dense((2,), "uint64")
    calls = [
        (remap.PAD, (x, None), ((1, 1), "constant", "bool")),
        (remap.PAD_BACKWARD, (x, None), ((1, 1), "reflect")),
        (remap.RESIZE, (x, None), ("bool", 64, None, *NEAREST)),
        (gather.GATHER, (x, indices, None), (1, False)),
        (gather.GATHER_BACKWARD, (x, indices, None), (x.shape, 1, False)),
        (fill.ONE_HOT, (indices, None), (16, -1, "bool", "bool", dtype)),
    ]
    if dtype in FLOATS:
        calls += [
            (remap.RESIZE, (x, None), ("bool", 64, None, *LINEAR)),
            (remap.RESIZE_BACKWARD, (x, None), ((batch, 16, 9, 9), None, *LINEAR)),
            (dropout.RANDOM_NORMAL, (None, state), (x.shape, dtype, layout)),
            (dropout.DROP_BLOCK, (x, None, None, state), (3,)),
        ]
    else:
        x, w = Tensor.dense((2, 4, 9), "int32"), Tensor.dense((4, 4, 3), "int32")
        options = (1, 0, 1, 1, "convolution", None, None)
        calls.append((convolution.CONV, (x, w, None, None, None), options))
    for op, tensors, options in calls:
        _, kernels = plan(op, tensors, options, architecture=architecture, engine="kernel")
        assert {image[:4] for image in kernels} == {b"\x7fELF"}


def test_one_kernel_serves_every_size_and_value():
    kernels = {
        plan(remap.PAD, (Tensor.dense(shape, "int64"), None), (padding, "constant", kind))[1][0]
        for shape, padding, kind in [((4, 6), (1, 1), "bool"), ((90, 10), (7, -2), "-63")]
    }
    assert len(kernels) == 1

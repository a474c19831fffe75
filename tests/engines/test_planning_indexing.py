"""NVRTC accepts the kernels of pad, resize, the gathers, the fills and the draws, with no GPU."""

import pytest
from absent_gpu import plan

from pycudnn.ops import convolution, dropout, fill, gather, remap
from pycudnn.problems.dtypes import FLOATS
from pycudnn.problems.tensor import Tensor

NEAREST = ("nearest", "half_pixel", "floor", None, False, -0.75, False)
LINEAR = ("linear", "tf_crop_and_resize", "floor", None, False, -0.75, False)
CUBIC = ("cubic", "tf_crop_and_resize", "floor", [(-0.5, 1.5)], False, -0.75, False)
SMOOTH = ("linear", "half_pixel", "floor", None, True, -0.75, True)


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
        (fill.ARANGE, (None,), (x.size + 1, dtype)),
    ]
    if dtype in FLOATS:
        calls += [
            (remap.RESIZE, (x, None), ("bool", 64, None, *LINEAR)),
            (remap.RESIZE_BACKWARD, (x, None), ((batch, 16, 9, 9), None, *LINEAR)),
            (remap.RESIZE, (x, None), ("bool", 64, None, *CUBIC)),
            (remap.RESIZE_BACKWARD, (x, None), ((batch, 16, 9, 9), None, *CUBIC)),
            (remap.RESIZE, (x, None), ("bool", 7, None, *SMOOTH)),
            (remap.RESIZE_BACKWARD, (x, None), ((batch, 16, 40, 9), None, *SMOOTH)),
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


@pytest.mark.parametrize("shape", [(1, 3, 4096, 4096), (1, 1, 2, 2**22)])
def test_a_wide_filter_is_shared_among_threads_in_linear_memory(shape):
    """x to one pixel, and the gradient of 2 x 2 pixels that were enlarged to x."""
    x, cubic = Tensor.dense(shape, "float32"), ("cubic", *SMOOTH[1:])
    for op, options in [
        (remap.RESIZE, ("bool", 1, None, *cubic)),
        (remap.RESIZE_BACKWARD, ((*shape[:2], 2, 2), None, *cubic)),
    ]:
        info, kernels = plan(op, (x, None), options)
        assert any(b"sum_readers" in image for image in kernels)
        assert info.workspace + info.temporaries < 3 * x.nbytes

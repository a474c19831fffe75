"""The tiled kernels, on small integers, so that every sum is exact."""

import numpy as np
import pytest
from absent_gpu import plan
from support import BFLOAT16, REFERENCE, assert_equal, small_integers, viewed, wide

from pycudnn import Cudnn
from pycudnn.ops import convolution
from pycudnn.problems.tensor import Tensor

SAME = {"padding": "same"}
LAYERS = {
    "image": ((1, 1, 700, 900), (1, 1, 5, 4), SAME),
    "large filter": ((1, 1, 90, 70), (1, 1, 37, 19), {"padding": "full", "mode": "convolution"}),
    "row filter": ((1, 1, 40, 3000), (1, 1, 1, 31), SAME),
    "signal": ((1, 1, 600_011), (1, 1, 9), SAME),
    "long signal filter": ((2, 1, 9000), (1, 1, 701), {"stride": 2, "dilation": 3}),
    "template": ((2, 2, 70, 90), (3, 2, 60, 41), {"mode": "convolution", "dilation": (1, 2)}),
    "two signals": ((1, 1, 30_100), (1, 1, 30_000), {"padding": 2, "stride": 3}),
    "filter wider than the image": ((1, 1, 200, 200), (1, 1, 3, 3), {**SAME, "dilation": 10**6}),
    "stride wider than the image": ((2000, 1, 9, 9), (1, 1, 3, 3), {"stride": 10**7}),
    "volume": ((1, 1, 21, 30, 45), (1, 1, 3, 5, 2), {**SAME, "dilation": (2, 1, 3)}),
    "RGB": ((2, 3, 50, 61), (3, 3, 3, 3), {"padding": ((2, 0), (1, 3))}),
    "filter bank": ((2, 1, 60, 47), (8, 1, 7, 7), {"stride": (2, 3), "padding": 3}),
    "depthwise": ((16, 96, 28, 28), (96, 1, 7, 7), {**SAME, "groups": 96}),
    "strided depthwise": ((3, 22, 17, 16), (22, 1, 3, 3), {**SAME, "groups": 22, "stride": 2}),
    "multiplied depthwise": ((3, 12, 17, 16), (24, 1, 3, 5), {"groups": 12, "dilation": 2}),
}


def passes(x, w, dy):
    return {
        "conv": (x, w),
        "conv_backward_data": (w, dy, x.shape),
        "conv_backward_filter": (x, dy, w.shape),
    }


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "view"), [("float32", "first"), ("float16", "last")])
@pytest.mark.parametrize("name", LAYERS)
def test_it_is_the_default_and_exact(gpu, name, dtype, view):
    x_shape, w_shape, options = LAYERS[name]
    x, w = small_integers(x_shape, dtype, 0, 1), small_integers(w_shape, dtype, 1, 1)
    dy = small_integers(REFERENCE.conv(x, w, **options).shape, dtype, 2, 1)
    placed = passes(*(viewed(each, view, gpu) for each in (x, w, dy)))
    for method, arguments in passes(wide(x), wide(w), wide(dy)).items():
        expected = getattr(REFERENCE, method)(*arguments, **options).astype(dtype)
        assert_equal(getattr(gpu, method)(*placed[method], **options), expected)
        assert gpu.last_plan.algorithm == "tiled"


@pytest.mark.gpu
@pytest.mark.parametrize("stride", [1, 2**31 - 1])
def test_the_largest_stride_and_dilation(stride):
    x, w = small_integers((3, 1, 200)), small_integers((2, 1, 1), seed=1)
    options = {"stride": stride, "dilation": 2**31 - 2}
    dy = small_integers(REFERENCE.conv(x, w, **options).shape, seed=2)
    with Cudnn(engine="kernel") as dnn:
        for method, arguments in passes(x, w, dy).items():
            expected = getattr(REFERENCE, method)(*arguments, **options)
            assert_equal(getattr(dnn, method)(*arguments, **options), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["RGB", "template", "strided depthwise"])
def test_it_runs_without_a_workspace(name):
    x_shape, w_shape, options = LAYERS[name]
    x, w = small_integers(x_shape), small_integers(w_shape, seed=1)
    dy = small_integers(REFERENCE.conv(x, w, **options).shape, seed=2)
    with Cudnn(workspace_limit=0) as dnn:
        for method, arguments in passes(x, w, dy).items():
            expected = getattr(REFERENCE, method)(*arguments, **options)
            assert_equal(getattr(dnn, method)(*arguments, **options), expected)
            assert (dnn.last_plan.algorithm, dnn.last_plan.workspace) == ("tiled", 0)


@pytest.mark.gpu
def test_a_half_sum_that_has_no_room_to_be_shared():
    x, w = (small_integers((1, 1, 2**20 + n), "float16", n, 1) for n in (3, 1))
    expected = np.correlate(wide(x)[0, 0], wide(w)[0, 0])[None, None]
    with Cudnn(engine="kernel", workspace_limit=0) as dnn:
        assert_equal(dnn.conv(x, w, [1], alpha=0.5), (expected / 2 + 1).astype("float16"))
        assert dnn.last_plan.algorithm == "direct"


@pytest.mark.gpu
@pytest.mark.parametrize("boundary", ["edge", "reflect", "symmetric", "wrap"])
def test_an_integer_image_with_a_boundary_is_read_in_place(gpu, boundary):
    x = np.random.default_rng(0).integers(0, 256, (300, 1100), np.uint8)
    w = small_integers((6, 7))
    y = gpu.conv(gpu.to_device(x), gpu.to_device(w), boundary=boundary, **SAME)
    assert (gpu.last_plan.algorithm, gpu.last_plan.temporaries) == ("tiled", 0)
    assert_equal(y, REFERENCE.conv(x, w, boundary=boundary, **SAME))


@pytest.mark.gpu
@pytest.mark.parametrize("view", ["first", "last"])
def test_its_epilogue_is_fused(gpu, view):
    x, w, bias = (small_integers(s, BFLOAT16) for s in ((2, 16, 19, 20), (16, 1, 3, 3), (16,)))
    options = {**SAME, "groups": 16, "activation": "relu", "alpha": 2}
    placed = viewed(x, view, gpu)
    y = gpu.conv(placed, w, bias, residual=placed, **options)
    assert (gpu.last_plan.algorithm, gpu.last_plan.fused) == ("tiled", True)
    assert_equal(y, REFERENCE.conv(x, w, bias, residual=x, **options))


@pytest.mark.gpu
def test_an_infinity_reaches_only_the_results_that_read_it(gpu):
    x, w = np.ones((1, 1, 101, 130), "f4"), np.ones((1, 1, 19, 3), "f4")
    x[0, 0, 50, 60] = x[0, 0, -1, -1] = np.inf
    dy = np.ones_like(REFERENCE.conv(x, w, stride=(2, 1)))
    for method, arguments in passes(x, w, dy).items():
        expected = getattr(REFERENCE, method)(*arguments, stride=(2, 1))
        assert_equal(getattr(gpu, method)(*arguments, stride=(2, 1)), expected)


@pytest.mark.gpu
def test_it_is_a_candidate_where_cudnn_is_the_default():
    x, w = small_integers((2, 8, 30, 30)), small_integers((32, 8, 3, 3))
    with Cudnn() as dnn:
        expected = dnn.conv(x, w)
        assert dnn.last_plan.engine == "graph"
        (tiled,) = (each for each in dnn.candidates() if each.engine == "kernel")
        dnn.pin(tiled)
        assert_equal(dnn.conv(x, w), expected)
        assert dnn.last_plan.algorithm == "tiled"


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_its_code_does_not_grow_with_the_filter(rank):
    """That is what bounds the time to compile it."""

    def code(taps):
        x, w = (Tensor.dense((1, 1, *[n] * rank), "float32") for n in (400, taps))
        options = 1, "same", 1, 1, "cross_correlation", None
        forward = plan(convolution.CONV, (x, w, None, None, None), (*options, None))
        gradient = plan(convolution.BACKWARD_FILTER, (x, x, None), (w.shape, *options))
        assert (forward[0].algorithm, gradient[0].algorithm) == ("tiled", "tiled")
        return len(forward[1][0]) + len(gradient[1][0])

    assert code([301, 101, 61][rank - 1]) < 1.5 * code([255, 16, 16][rank - 1])

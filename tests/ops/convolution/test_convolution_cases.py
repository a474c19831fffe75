"""Cases that have bitten cuDNN's users, on the reference and on each GPU engine."""

import numpy as np
import pytest
from support import (
    FLOATS,
    REFERENCE,
    VIEWS,
    assert_equal,
    assert_within,
    host,
    normal,
    put,
    small_integers,
    viewed,
    wide,
)

from pycudnn import Cudnn, DeviceBuffer, NotSupportedError

ONE = (1, 1, 1, 1)


@pytest.mark.parametrize(("old", "beta", "expected"), [(10, 1, 16), (np.nan, 0, 6)])
def test_beta_decides_whether_out_is_read(convolver, side, old, beta, expected):
    x, w, out = (put(convolver, side, np.full(ONE, v, np.float32)) for v in (2, 3, old))
    assert convolver.conv(x, w, out=out, alpha=1, beta=beta) is out
    assert_equal(out, expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_alpha_and_beta_in_each_type(convolver, side, dtype):
    x, w, out = (
        np.ones((1, 1, 3, 3), dtype),
        np.ones((1, 1, 2, 2), dtype),
        np.full((1, 1, 2, 2), 4, dtype),
    )
    out = put(convolver, side, out)
    assert_equal(convolver.conv(x, w, out=out, alpha=0.5, beta=0.25), 3)
    poisoned = put(convolver, side, np.full(out.shape, np.nan, dtype))
    assert_equal(convolver.conv(x, w, out=poisoned, alpha=0.5), 2)


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
def test_float32_is_true_float32(convolver, layout):
    value = np.float32(1 + 2**-12)
    x = convolver.to_device(np.full((8, 64, 16, 16), value), layout=layout)
    identity = np.eye(64, dtype=np.float32).reshape(64, 64, 1, 1)
    assert_equal(convolver.conv(x, identity), value)
    assert_equal(convolver.conv_backward_data(identity, x, x.shape), value)
    impulse = np.zeros(x.shape, np.float32)
    impulse[0, :, 0, 0] = 1
    assert_equal(convolver.conv_backward_filter(x, impulse, identity.shape), value)


def test_float16_accumulates_in_float32(convolver):
    ones = np.ones((1, 4096, 1, 1), np.float16)
    assert_equal(convolver.conv(ones, ones), 4096)


@pytest.mark.parametrize("groups", [1, 2])
def test_float16_is_scaled_in_float32(convolver, groups):
    row = np.ones((groups, 131072, 1, 1), np.float16)
    x, column = row.reshape(1, -1, 1, 1), row.reshape(-1, 1, 1, 1)
    options = {"alpha": 1 / 1024, "groups": groups}
    assert_equal(convolver.conv(x, row, **options), 128)
    assert_equal(convolver.conv_backward_data(column, x, (1, groups, 1, 1), **options), 128)
    batch = row.transpose(1, 0, 2, 3)
    assert_equal(convolver.conv_backward_filter(batch, batch, (groups, 1, 1, 1), **options), 128)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("taps", "stride", "pair"), [(3, 2, (0, 1)), (4, 1, (1, 2)), (3, 1, (2, 0))]
)
def test_filter_gradient_with_uneven_padding(convolver, dtype, taps, stride, pair):
    x, w_shape = normal((8, 32, 20, 20), dtype), (16, 32, taps, taps)
    dy = normal((8, 16, 20 // stride, 20 // stride), dtype)
    dw = convolver.conv_backward_filter(x, dy, w_shape, stride=stride, padding=(pair, pair))
    padded = np.pad(wide(x), ((0, 0), (0, 0), pair, pair))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (taps, taps), (2, 3))
    terms = windows[:, :, ::stride, ::stride], wide(dy)
    expected, magnitude = (
        np.einsum("nchwij,nkhw->kcij", *map(f, terms), optimize=True) for f in (np.asarray, abs)
    )
    assert_within(dw, expected, magnitude)


def test_a_broadcast_filter(convolver):
    assert_equal(convolver.conv([1, 2, 3, 4], np.broadcast_to(2.0, 3)), [12, 18])
    two = convolver.to_device([2.0])
    w = DeviceBuffer.from_pointer(two.ptr, 3, float, strides=(0,), owner=two)
    assert_equal(convolver.conv([1, 2, 3, 4], w), [12, 18])


def test_a_zero_stride_on_an_axis_of_one(convolver):
    flat, w = small_integers((64,)), small_integers((3, 8, 1, 2))
    x = np.lib.stride_tricks.as_strided(flat, (2, 8, 1, 4), (128, 4, 0, 32))
    memory = convolver.to_device(flat)
    xd = DeviceBuffer.from_pointer(memory.ptr, x.shape, x.dtype, strides=x.strides, owner=memory)
    for operand in (x, xd):
        assert_equal(convolver.conv(operand, w), REFERENCE.conv(x.copy(), w))


def test_one_handle_tells_strides_alignment_dtypes_and_groups_apart(convolver, side):
    owner = convolver if side == "device" else None
    for dtype in (np.float32, np.float16):
        for groups in (1, 2):
            x = small_integers((2, 8, 6, 8), dtype)
            w = small_integers((8, 8 // groups, 3, 3), dtype)
            expected = REFERENCE.conv(wide(x), wide(w), groups=groups)
            for view in VIEWS:
                assert_equal(convolver.conv(viewed(x, view, owner), w, groups=groups), expected)


@pytest.mark.parametrize("stride", [1.0, True, (1, 1.0), np.float64(1), "1", None])
def test_a_planned_call_still_checks_its_options(convolver, stride):
    x, w = small_integers((1, 2, 5, 5)), small_integers((3, 2, 3, 3))
    for good in (1, (1, 1), np.int64(1)):
        convolver.conv(x, w, stride=good)
    with pytest.raises(TypeError, match="conv: stride must be an integer"):
        convolver.conv(x, w, stride=stride)


def test_lists_and_numpy_integers_serve_as_tuples(convolver):
    x, w = small_integers((1, 2, 5, 5)), small_integers((3, 2, 3, 3))
    expected, padding = convolver.conv(x, w, padding=(1, 1)), [1, 1]
    for same in (padding, np.array(padding), [[1, 1], np.int32(1)]):
        assert_equal(convolver.conv(x, w, padding=same), expected)
    padding[0] = 0
    assert convolver.conv(x, w, padding=padding).shape == (1, 3, 3, 5)


def test_x_and_out_may_be_channels_of_one_array(convolver, side):
    values, w = small_integers((2, 8, 5, 5)), small_integers((4, 4, 3, 3))
    a = put(convolver, side, values)
    convolver.conv(a[:, :4], w, padding=1, out=a[:, 4:])
    assert_equal(a, np.concatenate([values[:, :4], REFERENCE.conv(values[:, :4], w, padding=1)], 1))


def test_an_empty_batch(convolver, side):
    x, w = (put(convolver, side, np.ones(s, np.float32)) for s in ((0, 2, 5, 5), (3, 2, 3, 3)))
    y = convolver.conv(x, w)
    assert y.shape == (0, 3, 3, 3)
    assert convolver.conv_backward_data(w, y, x.shape).shape == x.shape
    assert_equal(convolver.conv_backward_filter(x, y, w.shape), np.zeros(w.shape))
    assert_equal(convolver.conv_backward_filter(x, y, w.shape, out=w, beta=3), np.full(w.shape, 3))
    assert_equal(convolver.conv_backward_bias(y), [0, 0, 0])


def test_no_channels_leave_the_bias(convolver):
    y = convolver.conv(np.ones((1, 0, 3)), np.ones((2, 0, 2)), [5, 7])
    assert_equal(y, [[[5, 5], [7, 7]]])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_and_infinity_reach_only_their_windows(convolver, dtype):
    x, w = np.ones((4, 32, 28, 28), dtype), np.ones((32, 32, 3, 3), dtype)
    x[1, 3, 9, 9], x[2, 5, 20, 3] = np.nan, np.inf
    expected = np.full((4, 32, 26, 26), 288.0)
    expected[1, :, 7:10, 7:10], expected[2, :, 18:21, 1:4] = np.nan, np.inf
    assert_equal(convolver.conv(x, w), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("algorithm", [None, "winograd_nonfused", "fft"])
def test_transforms_do_not_spread_nan(gpu, algorithm):
    x, w = normal((32, 128, 28, 28)), normal((128, 128, 3, 3))
    x[1, 3, 9, 9], x[2, 5, 0, 3] = np.nan, np.inf
    options = {"padding": 1, "algorithm": algorithm}
    clean = np.nan_to_num(x, posinf=0)
    for method, arguments in [
        ("conv", lambda a, b: (a, w)),
        ("conv_backward_data", lambda a, b: (w, a, a.shape)),
        ("conv_backward_filter", lambda a, b: (a, b, w.shape)),
    ]:
        result = getattr(gpu, method)(*arguments(x, clean), **options)
        direct = "implicit_gemm" if method == "conv" else "algo_1"
        expected = getattr(gpu, method)(*arguments(x, clean), padding=1, algorithm=direct)
        assert 0 < np.isnan(expected).sum() < expected.size // 50
        # The terms of the filter gradient add up to 25,000 in size.
        np.testing.assert_allclose(result, expected, atol=0.1 if "filter" in method else 0.02)


@pytest.mark.gpu
def test_a_transform_keeps_a_filter_gradient_that_is_all_nan(gpu):
    x, dy = np.full((4, 32, 12, 12), np.nan, "f4"), normal((4, 32, 10, 10))
    dw = gpu.conv_backward_filter(x, dy, (32, 32, 3, 3), algorithm="winograd_nonfused")
    assert np.isnan(dw).all()


def test_a_batch_over_65535(convolver):
    x, w = small_integers((65537, 2, 2, 2), most=1), small_integers((2, 2, 2, 1))
    y = convolver.conv(x, w, alpha=2)
    assert_equal(y, 2 * np.einsum("nchw,kch->nkw", x, w[..., 0])[:, :, None])
    dx = convolver.conv_backward_data(w, y, x.shape)
    assert_equal(dx, np.einsum("nkw,kch->nchw", y[:, :, 0], w[..., 0]))
    dw = convolver.conv_backward_filter(x, y, w.shape, out=w.copy(), alpha=2, beta=3)
    assert_equal(dw, 2 * np.einsum("nchw,nkw->kch", x, y[:, :, 0])[..., None] + 3 * w)


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["graph", "classic"])
def test_more_than_2_to_the_31_elements(engine):
    with Cudnn(engine=engine) as dnn:
        x, w = dnn.zeros((2, 1, 32769, 32768), np.float16), np.full(ONE, 3, np.float16)
        row = small_integers((32768,), np.float16)
        x[1, 0, -1].copy_from(row)
        y = dnn.conv(x, w, np.ones(1, np.float16))
        assert_equal(y[1, 0, -1], 3 * row + 1)
        assert_equal(y[0, 0, -1], 1)
        with pytest.raises(NotSupportedError, match=r"limit for one sample.*2\*\*31"):
            dnn.conv(x.reshape(1, 1, -1, 32768), w)


def test_a_changing_alpha_builds_no_plan(convolver):
    x, w = convolver.to_device([1.0, 2.0]), convolver.to_device([3.0])
    out = convolver.conv(x, w)
    convolver.conv(x, w, out=out, alpha=0.5)
    expected, plans = host(out), convolver.usage().plans
    for step in range(20):
        convolver.conv(x, w, out=out, alpha=step + 2, beta=step % 3)
        expected = (step + 2) * np.array([3, 6]) + step % 3 * expected
    assert convolver.usage().plans == plans
    assert_equal(out, expected)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "full_x", "full_w"),
    [
        ((9,), (3,), (1, 1, 9), (1, 1, 3)),
        ((6, 7), (3, 2), (1, 1, 6, 7), (1, 1, 3, 2)),
        ((2, 9), (4, 2, 3), (1, 2, 9), (4, 2, 3)),
        ((2, 6, 7), (4, 2, 3, 2), (1, 2, 6, 7), (4, 2, 3, 2)),
    ],
)
def test_unbatched_and_plain_operands(convolver, x_shape, w_shape, full_x, full_w):
    x, w = small_integers(x_shape), small_integers(w_shape)
    big_x, big_w = x.reshape(full_x), w.reshape(full_w)
    y, big_y = convolver.conv(x, w), REFERENCE.conv(big_x, big_w)
    assert_equal(y, big_y.reshape(big_y.shape[-x.ndim :]))
    dx = REFERENCE.conv_backward_data(big_w, big_y, full_x).reshape(x_shape)
    assert_equal(convolver.conv_backward_data(w, y, x_shape), dx)
    assert_equal(convolver.conv_transpose(y, w), dx)
    dw = REFERENCE.conv_backward_filter(big_x, big_y, full_w).reshape(w_shape)
    assert_equal(convolver.conv_backward_filter(x, y, w_shape), dw)


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
def test_a_result_follows_its_input_and_needs_no_copy(convolver, layout):
    x = convolver.to_device(normal((2, 8, 6, 6)), layout=layout)
    w = convolver.to_device(normal((8, 8, 3, 3)), layout=layout)
    y = convolver.conv(x, w, padding=1)
    assert (y.strides, convolver.last_plan.copies) == (x.strides, ())
    assert convolver.conv_backward_data(w, y, x.shape, padding=1).strides == x.strides
    assert convolver.conv_backward_filter(x, y, w.shape, padding=1).strides == w.strides
    assert convolver.conv(x.to_host(), w, padding=1).strides == x.strides
    assert convolver.last_plan.transfers == ("x", "out")

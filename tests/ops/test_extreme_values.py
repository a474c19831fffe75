"""Inputs at the edges of their types, each with its right value."""

import ml_dtypes
import numpy as np
import pytest
from against_reference import each_engine
from support import BFLOAT16, FLOATS, REFERENCE, assert_equal, host, normal, wide

from pycudnn import RnnDescriptor

held = each_engine("kernel", "classic")
INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("x", "old", "expected"),
    [
        (np.uint8([200]), np.float32([1000.5]), 1200.5),
        (np.int32([1]), np.float32([0.5]), 1.5),
        (np.float32([1]), np.float64([1e300]), 1e300),
        (np.array([True]), np.float16([2.5]), 3.5),
        (np.float16([1]), np.float64([2**-40]), 1 + 2**-40),
    ],
)
def test_a_casting_copy_adds_in_the_wider_type(dnn, x, old, expected):
    assert_equal(dnn.copy(x, dtype=old.dtype, out=old.copy(), beta=1), expected)


@pytest.mark.parametrize("source", FLOATS, ids=str)
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_a_cast_of_a_float_to_an_integer_saturates(dnn, source, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([-3, 300, NAN, INF, -INF, 2.75, -0.5], source)
    expected = [max(-3, low), min(300, high), 0, high, low, 2, 0]
    assert dnn.copy(x, dtype=dtype).tolist() == expected
    assert dnn.copy(np.float64([high + 1, low - 1]), dtype=dtype).tolist() == [high, low]


def test_a_cast_between_integers_wraps(dnn):
    assert dnn.copy(np.int32([-3, 300]), dtype="uint8").tolist() == [253, 44]


@pytest.mark.parametrize("length", [3, 1000, 1024, 70000])
@pytest.mark.parametrize(("dtype", "value"), [("f4", 1000000.1), ("f8", 1e15 + 0.3), ("f2", 999.5)])
def test_the_norm_of_a_constant_is_zero(dnn, dtype, value, length):
    x = np.full((2, 2, length), value, dtype)
    for y, saved in (dnn.layer_norm(x), dnn.instance_norm(x), dnn.layer_norm(x.T, axis=0)):
        assert_equal(y, 0)
        assert_equal(saved.mean, x.flat[0])


@pytest.mark.parametrize(
    ("dtype", "unit"),
    [("f4", 1e19), ("f4", 1e-30), ("f8", 1e160), ("f8", 1e-200), (BFLOAT16, 2.0**100)],
)
def test_norm2_neither_overflows_nor_vanishes(held, dtype, unit):
    x = np.zeros((4, 5000))
    x[0, :2], x[1], x[2, 0], x[3, :2] = (3, 4), 1, INF, (NAN, 1)
    y = held.reduce((x * unit).astype(dtype), "norm2", 1)
    expected = np.array([5, 5000**0.5, INF, NAN]) * unit
    np.testing.assert_allclose(wide(y), expected, rtol=4e-3 if y.itemsize == 2 else 5e-5)


def test_the_gradient_of_arctan2_neither_overflows_nor_vanishes(dnn):
    a = np.float32([3e25, 3e-25])
    da, _ = dnn.pointwise_backward("arctan2", (a, a), np.ones(2, "f4"))
    np.testing.assert_allclose(da, 0.5 / wide(a), rtol=1e-5)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([1e-30, 1e-30, 1e30], [1, 1, 0]),
        ([1e30, 1e30, 1e-30], [1, 1, INF]),
        ([INF, 2, -3], [-6, -INF, INF]),
        ([NAN, 2, 3], [6, NAN, NAN]),
        ([0, INF, 2], [INF, 0, NAN]),
        ([0, 0, 2], [0, 0, 0]),
    ],
)
def test_the_gradient_of_a_product_is_the_product_of_the_others(dnn, x, expected):
    dx = dnn.reduce_backward(np.float32(x), np.float32(0), np.float32(1), "prod")
    np.testing.assert_allclose(dx, expected, rtol=1e-6)


@pytest.mark.parametrize(("steps", "width"), [(20000, 5), (3000, 200)])
@pytest.mark.gpu
def test_the_ctc_gradient_of_a_long_sequence(held, steps, width):
    x, labels = np.zeros((steps, 1, 12), "f4"), [[1 + place % 11 for place in range(width)]]
    loss, dx = held.ctc_loss(x, labels)
    expected = REFERENCE.ctc_loss(wide(x), labels)
    np.testing.assert_allclose(loss, expected[0], rtol=1e-6)
    assert abs(dx - expected[1]).max() < 1e-3


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_ctc_loss_is_never_negative_and_ignores_a_common_offset(held, dtype):
    for score in (15, 17, 30):
        assert 0 <= held.ctc_loss(np.array([[[0, score]]] * 2, dtype), [[1]])[0] < 1e-6
    for offset in (-1e9, 1e30):
        loss, dx = held.ctc_loss(np.full((1, 1, 3), offset, dtype), [[1]])
        np.testing.assert_allclose([*loss, *dx.flat], [np.log(3), 1 / 3, -2 / 3, 1 / 3], rtol=1e-5)


X, MASK = np.float32([-4, 1]), np.array([False, True])
FLAT_AT_FIRST = {
    **{
        mode: lambda dnn, dy, mode=mode: dnn.activation_backward(X, X, dy, mode)
        for mode in ("relu", "clipped_relu", "hard_sigmoid", "hard_swish")
    },
    "clip": lambda dnn, dy: dnn.pointwise_backward("clip", (X, 0, 6), dy)[0],
    "maximum": lambda dnn, dy: dnn.pointwise_backward("maximum", (X, 0), dy)[0],
    "minimum": lambda dnn, dy: dnn.pointwise_backward("minimum", (-X, 0), dy)[0],
    "where": lambda dnn, dy: dnn.pointwise_backward("where", (MASK, X, 0), dy)[1],
    "dropout": lambda dnn, dy: dnn.dropout_backward(dy, MASK, 0.5),
    "drop_block": lambda dnn, dy: dnn.drop_block_backward(dy, MASK),
}


@pytest.mark.parametrize("name", FLAT_AT_FIRST)
def test_a_flat_slope_selects(dnn, name):
    expected = FLAT_AT_FIRST[name](REFERENCE, np.float32([1, 0.25]))
    assert expected[0] == 0 < expected[1]
    for value in (INF, NAN):
        dx = FLAT_AT_FIRST[name](dnn, np.float32([value, 0.25]))
        np.testing.assert_allclose(dx, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        *((op, [[100, 1000, INF]]) for op in ("exp", "expm1", "sinh", "cosh")),
        *((op, [[1e-30, 1e-35, 0]]) for op in ("reciprocal", "rsqrt")),
        ("pow", [[10, 10, INF], [50, 500, 2]]),
        ("divide", [[1, 1, 1], [1e-20, 1e-30, 0]]),
    ],
)
def test_a_dy_of_zero_gives_zero_where_a_slope_has_only_overflowed(dnn, op, operands):
    for gradient in dnn.pointwise_backward(op, list(np.float32(operands)), np.zeros(3, "f4")):
        assert_equal(gradient, [0, 0, NAN])


@pytest.mark.parametrize(("mode", "x"), [("silu", [-87.5, -88.5, -90]), ("gelu_tanh", [-10.05])])
def test_an_activation_keeps_its_tail_while_that_is_a_normal_float(dnn, mode, x):
    x = np.float32(x)
    np.testing.assert_allclose(dnn.activation(x, mode), REFERENCE.activation(wide(x), mode), 1e-4)


def test_swish_keeps_its_tail_in_float64(dnn):
    np.testing.assert_allclose(dnn.activation([-711.0], "swish"), -711 * np.exp(-711), 1e-12)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    "mode",
    ["relu", "leaky_relu", "elu", "swish", "gelu", "gelu_tanh", "mish", "softplus", "hard_swish"],
)
def test_a_ramp_is_the_identity_up_to_the_largest_float(dnn, mode, dtype):
    top = float(ml_dtypes.finfo(dtype).max)
    x = np.array([*np.geomspace(50, top / 2, 500), top]).astype(dtype)
    assert_equal(dnn.activation(x, mode), x)
    np.testing.assert_allclose(wide(dnn.activation_backward(x, x, np.ones_like(x), mode)), 1, 1e-6)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("mode", ["swish", "softplus"])
def test_a_sharp_ramp_holds_where_its_coefficient_times_x_overflows(dnn, mode, dtype):
    x = (np.array([-1, -0.5, 0.5, 1]) * float(ml_dtypes.finfo(dtype).max)).astype(dtype)
    y = dnn.activation(x, mode, coef=4.0)
    assert_equal(y, np.maximum(x, 0).astype(dtype))
    slope = dnn.activation_backward(x, y, np.ones_like(x), mode, coef=4.0)
    assert_equal(wide(slope), [0, 0, 1, 1])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("coef", [1, 1.702, -3.3, 1e12])
def test_the_slope_of_swish_is_1_far_up_its_ramp(held, coef, dtype):
    far = np.geomspace(50, float(ml_dtypes.finfo(dtype).max) / 2, 500) * np.sign(coef)
    x = np.concatenate([far, -far, [INF, -INF, NAN]]).astype(dtype)
    y = held.activation(x, "swish", coef=coef)
    slope = held.activation_backward(x, y, np.ones_like(x), "swish", coef=coef)
    np.testing.assert_allclose(wide(slope), [1] * 500 + [0] * 500 + [NAN] * 3, atol=1e-5)


def test_only_the_extreme_gets_an_infinite_gradient(dnn):
    assert_equal(dnn.reduce_backward(X, np.float32(1), np.float32(INF), "max"), [0, INF])


def test_a_number_in_arithmetic_keeps_the_precision_of_float32(dnn):
    x = np.float16([0.25])
    assert_equal(dnn.pointwise("multiply", x, 65536), 16384)
    assert_equal(dnn.pointwise("divide", x * 4096, 2**20), 2**-10)
    assert_equal(dnn.pointwise("subtract", np.float16([2048]), 2049), -1)
    assert_equal(dnn.pointwise_backward("multiply", (x, 65536), x)[0], 16384)
    assert_equal(dnn.pointwise("equal", np.float16([0.1]), 0.1), True)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(("dtype", "far"), [("f4", 1e7), ("f4", -1e30), ("f8", 1e17)])
def test_cubic_weights_sum_to_one_far_outside(dnn, dtype, far, align_corners):
    x, grid = np.ones((1, 1, 8, 8), dtype), np.array([[[[far, 0]]]], dtype)
    y = dnn.grid_sample(x, grid, mode="cubic", padding="reflection", align_corners=align_corners)
    np.testing.assert_allclose(y, 1, rtol=1e-6)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_a_float32_grid_addresses_every_column_of_a_half_image(held, dtype):
    x = normal((1, 1, 2, 3840), dtype)
    grid = np.float32([[[(column, -1) for column in np.linspace(-1, 1, 3840)]]])
    y = held.grid_sample(x, grid, align_corners=True)
    assert y.dtype == dtype
    np.testing.assert_allclose(wide(y), wide(x[:, :, :1]), atol=4e-3)
    dx, dgrid = held.grid_sample_backward(x, grid, y, align_corners=True)
    assert (dx.dtype, dgrid.dtype) == (dtype, np.float32)
    np.testing.assert_allclose(wide(dx[:, :, :1]), wide(y), atol=4e-3)


def test_large_integers_in_a_list_do_not_tie(dnn):
    assert dnn.reduce([2**60, 2**60 + 1], "argmax") == 1
    assert dnn.reduce([2**60 + 1, 2**60], "argmin") == 1


def test_the_slope_of_a_relu_layer_at_zero_is_one(dnn):
    rnn, x = RnnDescriptor("relu", 1, 1, bias=False), np.float32([[[0], [-1], [1]]])
    *_, saved = dnn.rnn_training(x, np.ones(2, "f4"), rnn)
    assert host(dnn.rnn_backward(np.ones_like(x), saved)[0]).ravel().tolist() == [1, 0, 1]

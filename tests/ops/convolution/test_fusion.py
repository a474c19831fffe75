"""Products with their addends and activation, as one kernel or as a sequence."""

import numpy as np
import pytest
from against_reference import check, each_engine, method
from support import FLOATS, REFERENCE, assert_equal, normal, small_integers, viewed, wide

from pycudnn import ActivationDescriptor, Cudnn
from pycudnn.ops.activation.problem import MODES
from pycudnn.runner import trial

held = each_engine("graph", "classic", "kernel")
ACTIVATIONS = [
    *MODES,
    ActivationDescriptor("leaky_relu", coef=2),
    *(
        ActivationDescriptor(mode, coef=0.5)
        for mode in ("clipped_relu", "elu", "swish", "softplus")
    ),
]


def layer(dtype, channels=32, make=normal):
    shapes = (4, channels, 12, 12), (32, channels, 3, 3), (32,), (4, 32, 12, 12)
    x, w, bias, residual = (make(shape, dtype, seed) for seed, shape in enumerate(shapes))
    return x, w / w.dtype.type(16), bias, residual


def conv(activation):
    def call(dnn, x, w, bias=None, residual=None, **more):
        return dnn.conv(x, w, bias, padding=1, residual=residual, activation=activation, **more)

    return call


@pytest.mark.parametrize("view", ["first", "last", "offset"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.gpu
def test_each_part_of_the_epilogue(held, dtype, view):
    x, w, bias, residual = layer(dtype)
    terms = REFERENCE.conv(abs(wide(x)), abs(wide(w)), padding=1) if x.itemsize > 2 else 4
    for activation in (None, "relu"):
        for addends in [(bias,), (None, residual), (bias, residual), ()]:
            check(conv(activation), held, x, w, *addends, views=[view], terms=terms)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
@pytest.mark.gpu
def test_each_activation(gpu, activation):
    x, w, bias, residual = layer(np.float16)
    x[0, 0, 0, 0] = np.nan
    check(conv(activation), gpu, x, w, bias, residual, views=["last"], terms=4)
    unfused = "hard_sigmoid", "hard_swish", "mish", ActivationDescriptor("leaky_relu", coef=2)
    assert gpu.last_plan.fused == (activation not in unfused)


@pytest.mark.parametrize("with_bias", [False, True])
@pytest.mark.parametrize(
    ("product", "dtype"), [("conv", "float16"), ("matmul", "float16"), ("matmul", "float32")]
)
@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh"])
@pytest.mark.gpu
def test_no_candidate_takes_one_gelu_for_the_other(activation, product, dtype, with_bias):
    """They differ by up to 4.7e-4, which shows only where the product itself is exact."""
    rows = (np.arange(2**14) % 1024 / 128 - 4).astype(dtype).reshape(256, 64)
    x, w, layout = rows, np.eye(64, dtype=dtype), "channels_first"
    if product == "conv":
        x, w, layout = rows.reshape(4, 64, 8, 8), w.reshape(64, 64, 1, 1), "channels_last"
    expected, bias = REFERENCE.activation(wide(x), activation), [np.zeros(64, dtype)] * with_bias
    with Cudnn(tf32=True) as dnn:
        operands = [dnn.to_device(array, layout=layout) for array in (x, w)]
        operands += map(dnn.to_device, bias)
        getattr(dnn, product)(*operands, activation=activation)
        candidates = dnn.candidates()
        assert any(each.fused for each in candidates)
        for candidate in candidates:
            dnn.pin(candidate)
            y = getattr(dnn, product)(*operands, activation=activation).to_host()
            np.testing.assert_allclose(wide(y), expected, 1e-3, 5e-5, err_msg=str(candidate))


@pytest.mark.parametrize("shape", [(8, 12, 12), (4, 8, 1, 1), (12,), ()])
@pytest.mark.parametrize(("view", "channels", "dtype"), [("first", 1, "f4"), ("last", 32, "f2")])
def test_the_residual_broadcasts(held, view, channels, dtype, shape):
    x, w, bias, _ = layer(dtype, channels, small_integers)
    w, bias, residual = w[:8], bias[:8], small_integers(shape, dtype, 5)
    total = REFERENCE.conv(wide(x), wide(w), wide(bias), padding=1) + residual
    y = conv("relu")(held, viewed(x, view, held), w, bias, held.to_device(residual))
    assert_equal(y, np.maximum(total, 0))


def test_a_residual_that_does_not_broadcast_is_refused(dnn):
    x, w, bias, residual = layer(np.float32)
    for wrong in (residual[:2], residual[None]):
        with pytest.raises(ValueError, match=r"residual is .* must broadcast to the result"):
            conv(None)(dnn, x, w, bias, wrong)


@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("channels", [1, 64])
def test_fused_relu_keeps_nan(held, dtype, view, channels):
    x = np.zeros((2, channels, 8, 3), dtype)
    x[:, 0] = [np.nan, -1, 2]
    w, bias = np.ones((channels, channels, 1, 1), dtype), np.zeros(channels, dtype)
    y = held.conv(viewed(x, view, held), w, bias, activation="relu")
    assert_equal(y, np.broadcast_to([np.nan, 0, 2], x.shape))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_order_is_scaling_then_addends_then_activation(held, dtype):
    x, w, bias, residual = layer(dtype, 8, small_integers)
    plain = REFERENCE.conv(wide(x), wide(w), padding=1)
    for alpha, beta in [(1, 1), (-2, 0.5)]:
        out = viewed(residual[::-1], "last", held)
        conv("relu")(held, x, w, bias, residual, out=out, alpha=alpha, beta=beta)
        total = alpha * plain + bias[:, None, None] + residual + beta * residual[::-1]
        assert_equal(out, np.maximum(total, 0))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_residual_may_be_the_output(held, dtype):
    arrays = layer(dtype, make=small_integers)
    x, w, bias, y = (viewed(each, "last", held) for each in arrays)
    conv("relu")(held, x, w, bias, y, out=y)
    assert_equal(y, conv("relu")(REFERENCE, *arrays))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.gpu
def test_a_depthwise_layer(held, dtype):
    x, w, bias, _ = layer(dtype, make=small_integers)
    operands = x, w[:, :1].copy(), bias
    check(method("conv", groups=32, activation="clipped_relu"), held, *operands, views=["last"])


@pytest.mark.gpu
def test_last_plan_says_whether_it_was_one_kernel(gpu):
    x, w, bias, residual = (viewed(each, "last", gpu) for each in layer(np.float16))
    for activation, fused in [("relu", True), (None, True), ("hard_swish", False)]:
        conv(activation)(gpu, x, w, bias, residual)
        assert (gpu.last_plan.engine, gpu.last_plan.fused) == ("graph", fused)
        assert not (fused and gpu.last_plan.copies)
    conv(None)(gpu, x, w)
    assert not gpu.last_plan.fused


@pytest.mark.gpu
@pytest.mark.parametrize("activation", [None, "relu", "gelu", "tanh"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_matmul(activation, dtype):
    a, b, bias = (
        normal((2, 40, 64), dtype),
        normal((64, 48), dtype) / dtype.type(8),
        normal((48,), dtype),
    )
    a[0, 0, 0] = np.nan
    with Cudnn() as dnn:

        def call(dnn, *arrays, **more):
            return dnn.matmul(*arrays, activation=activation, **more)

        check(call, dnn, a, b, bias, terms=4)
        assert dnn.last_plan.engine == "classic"
        if activation != "relu":  # That one is fused only where its kernel keeps NaN.
            assert dnn.last_plan.fused == (activation is None and a.itemsize < 8)


@pytest.mark.gpu
def test_a_first_fused_call_may_be_captured(gpu):
    arrays = layer(FLOATS[1], 40, small_integers)
    operands = [viewed(each, "last", gpu) for each in arrays]
    trial._verdicts.clear()
    with gpu.capture() as graph:
        y = conv("relu")(gpu, *operands)
    graph.launch()
    assert gpu.last_plan.fused
    assert_equal(y, conv("relu")(REFERENCE, *arrays))


@pytest.mark.gpu
def test_a_stem_is_run_with_padded_channels(gpu):
    x, w = (
        small_integers((8, 3, 256, 256), "f2", most=1),
        small_integers((64, 3, 7, 7), "f2", most=1),
    )
    dy, options = small_integers((8, 64, 128, 128), "f2", most=1), {"stride": 2, "padding": 3}
    on_x, on_w, on_dy = (viewed(each, "last", gpu) for each in (x, w, dy))
    assert_equal(gpu.conv(on_x, on_w, **options)[-1], REFERENCE.conv(x[-1], w, **options))
    assert "x: padded" in gpu.last_plan.copies
    dx = gpu.conv_backward_data(on_w, on_dy, x.shape, **options)
    assert_equal(dx[-1], REFERENCE.conv_backward_data(w, dy[-1], x.shape[1:], **options))
    dw = gpu.conv_backward_filter(on_x, on_dy, w.shape, **options)
    assert_equal(dw, REFERENCE.conv_backward_filter(x, dy, w.shape, **options))


@pytest.mark.gpu
@pytest.mark.parametrize("activation", [None, "relu"])
def test_odd_counts_of_channels_are_padded_to_whole_vectors(gpu, activation):
    x, w, bias = (small_integers(s, "f2") for s in ((4, 20, 60, 70), (30, 20, 3, 3), (30,)))
    x[1, 19, 5, 5], options = -np.inf, {"padding": 1, "activation": activation}
    bias = bias if activation else None
    y = gpu.conv(viewed(x, "last", gpu), viewed(w, "last", gpu), bias, **options)
    assert "out: padded" in gpu.last_plan.copies
    assert_equal(y, REFERENCE.conv(x, w, bias, **options))

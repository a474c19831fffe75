import pickle

import numpy as np
import pytest
from support import REFERENCE, assert_equal, host, normal, put, small_integers, viewed

from pycudnn import (
    ActivationDescriptor,
    ConvolutionDescriptor,
    FilterDescriptor,
    PoolingDescriptor,
    SoftmaxDescriptor,
    TensorDescriptor,
)

X, W, DY = small_integers((2, 4, 6, 5)), small_integers((3, 4, 3, 3)), small_integers((2, 3, 3, 3))
OPTIONS = {"padding": 1, "stride": 2}
CONV = ConvolutionDescriptor(**OPTIONS)
X_DESC, W_DESC, Y_DESC = (
    TensorDescriptor.like(X),
    FilterDescriptor.like(W),
    TensorDescriptor.like(DY),
)
Y = REFERENCE.conv(X, W, **OPTIONS)
DX = REFERENCE.conv_backward_data(W, DY, X.shape, **OPTIONS)
DW = REFERENCE.conv_backward_filter(X, DY, W.shape, **OPTIONS)
DB = DY.sum((0, 2, 3))


def test_short_forms(dnn, side):
    x, w, dy = (put(dnn, side, array) for array in (X, W, DY))
    assert type(dnn.Forward(x, w, CONV)) is type(x)
    assert_equal(dnn.Forward(x, w, conv=CONV), Y)
    assert_equal(dnn.Forward(x, w), REFERENCE.conv(X, W))
    assert_equal(dnn.BackwardData(w, dy, x.shape, CONV), DX)
    assert_equal(dnn.BackwardFilter(x, dy, w.shape, CONV), DW)
    assert_equal(dnn.BackwardBias(dy), DB)


@pytest.mark.parametrize("accumulate", [False, True])
def test_long_forms(dnn, side, accumulate):
    x, w, dy = (put(dnn, side, array) for array in (X, W, DY))
    for call, arguments, expected in [
        (dnn.Forward, (X_DESC, x, W_DESC, w, CONV, CONV.output(X_DESC, W_DESC)), Y),
        (dnn.BackwardData, (W_DESC, w, Y_DESC, dy, CONV, X_DESC), DX),
        (dnn.BackwardFilter, (X_DESC, x, Y_DESC, dy, CONV, W_DESC), DW),
        (dnn.BackwardBias, (Y_DESC, dy, TensorDescriptor(3, "float32")), DB),
        (
            dnn.BackwardBias,
            (Y_DESC, dy, TensorDescriptor((1, 3, 1, 1), "f4")),
            DB.reshape(1, 3, 1, 1),
        ),
    ]:
        out = put(dnn, side, np.full_like(expected, 5))
        assert call(*arguments, out, accumulate=accumulate) is out
        assert_equal(out, expected + 5 * accumulate)
        assert_equal(call(*arguments, out, True), 2 * expected + 5 * accumulate)


def test_an_array_of_another_shape_is_raw_memory(dnn, side):
    x_desc = TensorDescriptor(X.shape, np.float32, layout="channels_last")
    y_desc = TensorDescriptor(Y.shape, np.float32, element_strides=(60, 20, 6, 2))
    x = put(dnn, side, np.ascontiguousarray(X.transpose(0, 2, 3, 1)))
    y = put(dnn, side, np.full(130, 9, np.float32))
    assert dnn.Forward(x_desc, x, W_DESC, put(dnn, side, W.ravel()), CONV, y_desc, y) is y
    expected = np.full(130, 9, np.float32)
    np.lib.stride_tricks.as_strided(expected, Y.shape, (240, 80, 24, 8))[...] = Y
    assert_equal(y, expected)


def test_an_array_of_the_descriptors_shape_is_read_by_index(dnn, side):
    owner = dnn if side == "device" else None
    y = viewed(np.zeros_like(Y), "flipped", owner)
    assert_equal(dnn.Forward(X_DESC, viewed(X, "fortran", owner), W_DESC, W, CONV, Y_DESC, y), Y)


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"x": X.ravel()[:-1]}, ValueError, "x has 239 elements, but its descriptor .* needs 240"),
        ({"y": np.zeros(Y.size - 1, np.float32)}, ValueError, "has 53 elements"),
        ({"x_desc": TensorDescriptor(X.shape, float)}, TypeError, "x is float32, but its descr"),
        ({"x": np.zeros((30, 20), np.float32).T}, ValueError, "not C-contiguous"),
        ({"y_desc": TensorDescriptor((2, 3, 3, 2), "f4")}, ValueError, r"result is \(2, 3, 3, 3\)"),
        ({"w_desc": (3, 4, 3, 3)}, TypeError, "w_desc must be a FilterDescriptor"),
        ({"conv": OPTIONS}, TypeError, "conv must be a ConvolutionDescriptor"),
    ],
)
def test_bad_input_leaves_the_output_untouched(dnn, side, change, kind, words):
    arguments = {"x_desc": X_DESC, "x": X, "w_desc": W_DESC, "w": W, "conv": CONV, "y_desc": Y_DESC}
    arguments |= {"y": np.zeros_like(Y)} | change
    for name in "xwy":
        arguments[name] = put(dnn, side, arguments[name])
    with pytest.raises(kind, match=words):
        dnn.Forward(*arguments.values())
    assert not host(arguments["y"]).any()


def test_a_call_of_neither_form_is_refused(cpu):
    with pytest.raises(TypeError, match=r"Forward takes \(x, w, conv\), or 7 arguments"):
        cpu.Forward(X_DESC, X, W_DESC, W, CONV)
    with pytest.raises(TypeError, match="accumulate needs an output"):
        cpu.BackwardFilter(X, DY, W.shape, CONV, accumulate=True)


def test_descriptors_are_values():
    for descriptor, twin in [
        (X_DESC, TensorDescriptor(list(X.shape), "float32")),
        (W_DESC, FilterDescriptor(W.shape, np.float32)),
        (CONV, ConvolutionDescriptor(stride=np.int8(2), padding=1)),
    ]:
        assert {descriptor, twin, pickle.loads(pickle.dumps(descriptor))} == {descriptor}
        assert eval(repr(descriptor)) == descriptor
        with pytest.raises(AttributeError):
            descriptor.shape = descriptor.groups = 3
    assert FilterDescriptor.like(X) != X_DESC


def test_descriptors_follow_layouts(cpu):
    x = cpu.to_device(X, layout="channels_last")
    x_desc = TensorDescriptor.like(x)
    assert x_desc == TensorDescriptor(X.shape, X.dtype, layout="channels_last")
    assert CONV.output(x_desc, W_DESC) == TensorDescriptor(Y.shape, "f4", layout="channels_last")
    assert FilterDescriptor.like(viewed(W, "last")).layout == "channels_last"


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda: TensorDescriptor((2, -1), "f4"), ValueError, "shape is -1"),
        (lambda: TensorDescriptor((1,) * 9, "f4"), ValueError, "rank 9"),
        (lambda: TensorDescriptor((2, 2), object), TypeError, "dtype is object"),
        (lambda: TensorDescriptor((2, 2), "f4", layout="NHWC"), ValueError, "channels_last"),
        (lambda: TensorDescriptor((2, 2), "f4", element_strides=(1,)), ValueError, "strides"),
        (lambda: ConvolutionDescriptor(stride=0), ValueError, "stride is 0"),
        (lambda: ConvolutionDescriptor(stride=(1, 1), dilation=(1,)), ValueError, "must agree"),
        (lambda: ConvolutionDescriptor(padding=((1, 2, 3),)), ValueError, "before, after"),
        (lambda: CONV.output(X_DESC, FilterDescriptor(W.shape, "f8")), TypeError, "w is float64"),
    ],
)
def test_descriptors_are_checked_when_made(make, kind, words):
    with pytest.raises(kind, match=words):
        make()


@pytest.mark.parametrize(
    ("op", "name", "arguments", "options"),
    [
        (PoolingDescriptor(3, mode="avg", stride=2), "pool", (3,), {"mode": "avg", "stride": 2}),
        (ActivationDescriptor("elu", coef=2), "activation", ("elu",), {"coef": 2}),
        (SoftmaxDescriptor(), "softmax", (1,), {}),
        (
            SoftmaxDescriptor(mode="instance", algorithm="log"),
            "softmax",
            ((1, 2, 3),),
            {"log": True},
        ),
    ],
)
def test_layers_match_the_array_form(dnn, side, op, name, arguments, options):
    x = normal((2, 3, 5, 7), np.float64)
    y = getattr(dnn, name)(x, *arguments, **options)
    dy, needs_x = normal(y.shape, np.float64, 1), [x] * (name != "softmax")
    dx = getattr(dnn, f"{name}_backward")(*needs_x, y, dy, *arguments, **options)
    x_desc = TensorDescriptor.like(x)
    y_desc = op.output(x_desc) if name == "pool" else x_desc
    assert y_desc.shape == y.shape
    assert_equal(dnn.Forward(op, put(dnn, side, x)), y)
    assert_equal(dnn.Backward(op, y, dy, *needs_x), dx)

    raw_x, raw_y, raw_dx = (put(dnn, side, a.ravel()) for a in (x, y * np.nan, np.ones_like(x)))
    assert dnn.Forward(op, x_desc, raw_x, y_desc, raw_y) is raw_y
    assert_equal(raw_y, y.ravel())
    described_x = (x_desc, raw_x) * len(needs_x)
    dnn.Backward(op, y_desc, raw_y, y_desc, dy, *described_x, x_desc, raw_dx, accumulate=True)
    np.testing.assert_allclose(host(raw_dx), dx.ravel() + 1)
    with pytest.raises(TypeError, match="Backward takes"):
        dnn.Backward(op, y)

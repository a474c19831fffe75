"""Boundaries and integer images, against SciPy and numpy.pad."""

import pickle

import numpy as np
import pytest
from scipy import ndimage
from support import REFERENCE, assert_close, assert_equal, complex_normal, normal, viewed

from pycudnn import ConvolutionDescriptor, Cudnn, FilterDescriptor, TensorDescriptor

IN_NDIMAGE = {
    "zeros": "constant",
    "edge": "nearest",
    "reflect": "mirror",
    "symmetric": "reflect",
    "wrap": "wrap",
}
BOUNDARIES = [name for name in IN_NDIMAGE if name != "zeros"]
LAYER = {"stride": (2, 1), "padding": ((3, 1), (0, 4)), "dilation": (1, 2), "groups": 2}
X, W, Y_SHAPE = normal((2, 4, 7, 6)), normal((6, 2, 3, 2)), (2, 6, 5, 8)


def image(shape, dtype):
    """Integers over their whole range, with both of its ends."""
    limits = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype, True)
    values.flat[:2] = limits.min, limits.max
    return values


def by_padding(x, w, boundary, *more, padding, **options):
    """In float64, with the padding that NumPy makes."""
    padded = np.pad(x.astype("f8"), ((0, 0), (0, 0), *padding), boundary)
    return REFERENCE.conv(padded, w.astype("f8"), *more, **options)


@pytest.mark.parametrize("boundary", IN_NDIMAGE)
@pytest.mark.parametrize(
    ("shape", "taps", "dtype"),
    [
        ((50,), (6,), "float64"),
        ((3,), (9,), "float32"),  # The padding is longer than the signal.
        ((13, 17), (3, 5), "float32"),
        ((1, 9), (3, 4), "float16"),
        ((9, 8), (2, 3), "complex64"),
        ((5, 6, 7), (3, 2, 3), "float32"),
    ],
)
def test_results_match_ndimage(dnn, boundary, shape, taps, dtype):
    make, exact = (complex_normal, "c16") if "complex" in dtype else (normal, "f8")
    x, w = make(shape, dtype), make(taps, dtype, 1)
    expected = ndimage.convolve(x.astype(exact), w.astype(exact), mode=IN_NDIMAGE[boundary])
    y = dnn.conv(x[None], w[None, None], padding="same", mode="convolution", boundary=boundary)
    assert_close(y[0], expected, dtype)


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_a_layer_and_its_adjoints(dnn, boundary):
    x, w, dy = X.astype("f8"), W.astype("f8"), normal(Y_SHAPE, "f8")
    y = by_padding(x, w, boundary, **LAYER)
    assert_close(dnn.conv(x, w, boundary=boundary, **LAYER), y, "f8")
    dx = dnn.conv_backward_data(w, dy, x.shape, boundary=boundary, **LAYER)
    dw = dnn.conv_backward_filter(x, dy, w.shape, boundary=boundary, **LAYER)
    np.testing.assert_allclose([np.vdot(dx, x), np.vdot(dw, w)], np.vdot(dy, y), 1e-11)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("size", [1, 2, 5])
def test_the_data_gradient_is_the_transposed_matrix(dnn, boundary, size):
    w, padding = np.int32([[[1, 10, 100]]]), ((7, 4),)
    units = np.eye(size, dtype="i4")[:, None]
    matrix = by_padding(units, w, boundary, padding=padding)[:, 0]
    assert_equal(dnn.conv(units, w, padding=padding, boundary=boundary)[:, 0], matrix)
    dy = np.eye(size + 9, dtype="i4")[:, None]
    dx = dnn.conv_backward_data(w, dy, (size + 9, 1, size), padding=padding, boundary=boundary)
    assert_equal(dx[:, 0], matrix.T)


@pytest.mark.parametrize(("dtype", "view"), [("float32", "last"), ("uint8", "flipped")])
def test_the_epilogue_follows_the_boundary(dnn, dtype, view):
    x, bias, old = X if dtype == "float32" else image(X.shape, dtype), normal((6,)), normal(Y_SHAPE)
    out, options = viewed(old, view, dnn), {"boundary": "wrap", "activation": "elu", **LAYER}
    dnn.conv(viewed(x, view, dnn), W, bias, residual=out, out=out, alpha=0.5, beta=2, **options)
    total = 0.5 * by_padding(x, W, "wrap", **LAYER) + bias[:, None, None] + 3 * old
    assert_close(out, np.where(total > 0, total, np.expm1(np.minimum(total, 0))), "f4")


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (0.5, 0), (-2, 0.25)])
def test_the_gradients_scale(dnn, alpha, beta):
    dy, options = normal(Y_SHAPE), {"boundary": "symmetric", **LAYER}
    for name, known, old in ("conv_backward_data", W, X), ("conv_backward_filter", X, W):
        plain = getattr(REFERENCE, name)(known, dy, old.shape, **options)
        out = viewed(old if beta else old * np.nan, "sliced", dnn)
        getattr(dnn, name)(known, dy, old.shape, out=out, alpha=alpha, beta=beta, **options)
        assert_close(out, alpha * plain + beta * old, "f4")


def test_a_half_result_is_scaled_before_it_is_rounded(dnn):
    x, w = np.full(8, 256, "f2"), np.full(3, 256, "f2")
    options = {"padding": 1, "boundary": "wrap", "alpha": 2**-10}
    assert_equal(dnn.conv(x, w, **options), 192)
    assert_equal(dnn.conv_backward_data(w, x, (8,), **options), 192)


def test_the_descriptor_form_has_boundaries(dnn):
    conv = pickle.loads(pickle.dumps(ConvolutionDescriptor(boundary="edge", **LAYER)))
    assert conv != ConvolutionDescriptor(**LAYER)
    x, dy, options = image(X.shape, "uint8"), normal(Y_SHAPE), {"boundary": "edge", **LAYER}
    y_desc = conv.output(TensorDescriptor.like(x), FilterDescriptor.like(W))
    assert y_desc == TensorDescriptor(Y_SHAPE, "float32")
    assert_close(dnn.Forward(x, W, conv), by_padding(x, W, "edge", **LAYER), "f4")
    dx = REFERENCE.conv_backward_data(W, dy, x.shape, **options)
    assert_close(dnn.BackwardData(W, dy, x.shape, conv), dx, "f4")
    dw = REFERENCE.conv_backward_filter(x, dy, W.shape, **options)
    assert_close(dnn.BackwardFilter(x, dy, W.shape, conv), dw, "f4")


def test_with_no_padding_a_boundary_changes_nothing(dnn):
    dnn.conv(X, W, groups=2)
    plain = dnn.last_plan
    dnn.conv(X, W, groups=2, boundary="wrap")
    assert dnn.last_plan == plain


@pytest.mark.parametrize(
    ("dtype", "result"), [("uint8", "f4"), ("int8", "f8"), ("uint16", "f4"), ("int16", "f8")]
)
def test_an_integer_image_is_widened_exactly(dnn, dtype, result):
    x, w, dy = image((13, 17), dtype), normal((3, 5), result), normal((13, 17), result)
    same = dnn.conv(x, np.ones((1, 1), result))
    assert same.dtype == result
    assert_equal(same, x)
    options = {"padding": "same", "boundary": "symmetric"}
    assert_close(dnn.conv(x, w, **options), ndimage.correlate(x, w, "f8"), result)
    dw = REFERENCE.conv_backward_filter(x.astype("f8"), dy.astype("f8"), w.shape, **options)
    assert_close(dnn.conv_backward_filter(x, dy, w.shape, **options), dw, result)


def test_lists_beside_an_integer_image_are_floats(dnn):
    x = np.uint8([0, 255, 255])
    assert_close(dnn.conv(x, [-0.5, 1]), [255, 127.5], "f8")
    assert_close(dnn.conv(x, np.float32([-0.5, 1]), [0.5]), [255.5, 128], "f4")


def test_it_can_be_captured(dnn):
    x, w = dnn.zeros(4, "uint8"), dnn.to_device(np.float32([1, 10, 100]))
    with dnn.capture() as graph:
        y = dnn.conv(x, w, padding=1, boundary="reflect")
    x.copy_from([1, 2, 3, 4])
    graph.launch()
    assert_equal(y, [212, 321, 432, 343])


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["graph", "classic", "kernel"])
def test_a_handle_that_is_held_to_an_engine_runs_them(engine):
    x, z, w = image((13, 17), "uint8"), complex_normal((13, 17)), normal((3, 5))
    with Cudnn(engine=engine) as dnn:
        y = dnn.conv(x, w, padding="same", boundary="wrap")
        assert_close(y, ndimage.correlate(x, w, "f8", "wrap"), "f4")
        y = dnn.conv(z, w.astype("c8"), padding="same", boundary="wrap")
        assert_close(y, ndimage.correlate(z, w, "c16", "wrap"), "c8")


@pytest.mark.parametrize(
    ("x", "w", "options", "error", "words"),
    [
        (X, W, {"boundary": "mirror"}, ValueError, "boundary is 'mirror', but must be one of 'ze"),
        (X, W, {"boundary": None}, TypeError, "boundary is None"),
        (X[..., :0], W, {"boundary": "edge", "padding": 2}, ValueError, "nothing to pad with"),
        (X, W, {"boundary": "wrap", "padding": 2**29, "stride": 2**29}, ValueError, "2..30 - 1"),
        (X.astype("i1"), W.astype("f2"), {}, TypeError, "w must be float32 or float64"),
        (X.astype("i2"), W.astype("i2"), {}, TypeError, "w must be float32 or float64"),
        (X.astype("i4"), W, {}, TypeError, "w is float32, but x is int32"),
        (X, W.astype("i1"), {}, TypeError, "w is int8, but x is float32"),
        (X.astype("i1"), W, {"bias": np.ones(6)}, TypeError, "bias is float64, but w is float32"),
    ],
)
def test_bad_input(dnn, x, w, options, error, words):
    with pytest.raises(error, match=words):
        dnn.conv(x, w, groups=2, **options)

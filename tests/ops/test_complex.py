"""Complex numbers, against NumPy and SciPy."""

import numpy as np
import pytest
from against_reference import SCALINGS
from scipy import signal
from support import REFERENCE, assert_close, assert_equal, complex_normal, normal, viewed

from pycudnn.ops.pointwise.problem import COMPLEX_OPS, SIGNATURES

COMPLEX = ["complex64", "complex128"]
Z = complex_normal((2, 3, 4, 5))
LAYER = {"stride": (2, 1), "padding": ((2, 1), (0, 1)), "groups": 2}
X, W, Y_SHAPE = complex_normal((2, 4, 7, 6)), complex_normal((6, 2, 3, 2)), (2, 6, 4, 6)


def by_parts(product, a, b):
    """A product of complex arrays, from four real ones in float64."""
    (p, q), (r, s) = ((z.real.astype("f8"), z.imag.astype("f8")) for z in (a, b))
    return product(p, r) - product(q, s) + 1j * (product(p, s) + product(q, r))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_buffers_and_their_parts(dnn, dtype):
    z = Z.astype(dtype)
    buffer = dnn.to_device(z)
    assert (buffer.dtype, buffer.nbytes, buffer[1, 2, 3, 4].item()) == (dtype, z.nbytes, z.flat[-1])
    assert_equal(buffer.T[::-2], z.T[::-2])
    assert (buffer.real.strides, buffer.imag.dtype) == (z.real.strides, z.imag.dtype)
    assert_equal(buffer.real.real, z.real)
    assert_equal(buffer[1].imag, z[1].imag)
    buffer.imag.copy_from(z.real)
    assert_equal(buffer, z.real + 1j * z.real)
    assert_equal(dnn.zeros(3, dtype), 0)
    assert dnn.pinned_empty(3, dtype).dtype == dtype
    with pytest.raises(AttributeError, match="no imaginary parts"):
        _ = buffer.real.imag


@pytest.mark.parametrize("dtype", COMPLEX)
def test_dlpack_both_ways(cpu, dtype):
    z = Z.astype(dtype)
    assert_equal(np.from_dlpack(cpu.to_device(z).T), z.T)

    class Foreign:
        __dlpack__, __dlpack_device__ = z.__dlpack__, z.__dlpack_device__

    assert_equal(cpu.copy(Foreign()), z)


@pytest.mark.parametrize("dtype", ["int64", "float32", "uint8", "complex128"])
def test_a_view_as_another_dtype_is_numpys(dnn, dtype):
    z = complex_normal((3, 4, 6))
    view, expected = dnn.to_device(z)[::-1, 1:, 2:].view(dtype), z[::-1, 1:, 2:].view(dtype)
    assert (view.dtype, view.strides) == (expected.dtype, expected.strides)
    assert_equal(view, expected)


@pytest.mark.parametrize(
    ("index", "words"),
    [
        (np.s_[0, 0], "contiguous"),
        (np.s_[0, :4:2], "contiguous"),
        (np.s_[0, :3], "12 bytes"),
        (np.s_[0, 1:3], "multiples of 8"),
        (np.s_[:, :2], "multiples of 8"),
    ],
)
def test_a_view_that_cannot_be(dnn, index, words):
    with pytest.raises(ValueError, match=words):
        dnn.zeros((2, 5), "float32")[index].view("complex64")


@pytest.mark.parametrize(("alpha", "beta"), SCALINGS)
def test_copies_cast_and_scale(dnn, alpha, beta):
    old = complex_normal(Z.shape, "c16", 1)
    for x in Z, Z.real.copy():
        out = viewed(old if beta else old * np.nan, "sliced", dnn)
        dnn.copy(viewed(x, "last", dnn), dtype="c16", out=out, alpha=alpha, beta=beta)
        assert_close(out, alpha * x.astype("c16") + beta * old, "c16")


@pytest.mark.parametrize("dtype", COMPLEX)
@pytest.mark.parametrize("op", COMPLEX_OPS)
def test_pointwise(dnn, op, dtype):
    operands = [Z.astype(dtype), complex_normal((3, 1, 5), dtype)][: SIGNATURES[op].arity]
    expected = getattr(np, op)(*operands)
    placed = [viewed(each, view, dnn) for each, view in zip(operands, ("last", "flipped"))]
    assert_close(dnn.pointwise(op, *placed), expected, expected.dtype)


@pytest.mark.parametrize("view", ["offset", "sliced"])
def test_a_product_in_place(dnn, view):
    z = complex_normal((37, 41))
    buffer = viewed(z, view, dnn)
    dnn.pointwise("multiply", buffer, buffer, out=buffer, alpha=2, beta=-1)
    assert_close(buffer, 2 * z * z - z, "c8")


def test_numbers_and_lists(dnn):
    for number in 2 - 3j, np.complex64(0.5j), -7, 0.25:
        assert_close(dnn.pointwise("multiply", Z, number), Z * number, "c8")
        assert_close(dnn.pointwise("divide", number, Z), number / Z, "c8")
    assert_close(dnn.pointwise("subtract", 1j, 2), -2 + 1j, "c16")
    assert_close(dnn.pointwise("abs", [3 + 4j], out=np.empty(1, "f4")), [5], "f4")
    assert_close(dnn.pointwise("add", np.complex64([1j, 2]), [1, 2j]), [1 + 1j, 2 + 2j], "c8")
    assert_close(dnn.conv([1, 2, 3], [1j, 1]), [2 + 1j, 3 + 2j], "c16")


def test_division_and_abs_at_the_ends_of_the_range(dnn):
    a = np.complex64([3e30 + 4e30j, 3e-30 + 4e-30j, 1 + 1j, 1 + 1j])
    b = np.complex64([1e30 + 2e30j, 2e-30 + 1e-30j, np.inf, 0])
    quotients = dnn.pointwise("divide", a, b)
    assert_close(quotients[:3], [2.2 - 0.4j, 2 + 1j, 0], "c8")
    assert quotients[3] == complex(np.inf, np.inf)
    np.testing.assert_allclose(dnn.pointwise("abs", a[:2]), [5e30, 5e-30], 1e-6)


@pytest.mark.parametrize(("op", "axis"), [("sum", None), ("sum", (0, 3)), ("mean", 1)])
def test_reductions(dnn, op, axis):
    expected = getattr(np, op)(Z.astype("c16"), axis)
    assert_close(dnn.reduce(viewed(Z, "last", dnn), op, axis), expected, "c8")
    assert_close(dnn.reduce(Z, op, axis, dtype="c16", alpha=2), 2 * expected, "c16")


def test_eight_axes_and_empty_arrays(dnn):
    z = complex_normal((2,) * 8)
    assert_equal(dnn.copy(dnn.to_device(z).T, layout="channels_first"), z.T)
    assert_close(dnn.reduce(z, "sum", (1, 7)), z.sum((1, 7)), "c8")
    assert_close(dnn.matmul(z, z), z @ z, "c8")
    nothing = np.ones((2, 0), "c8")
    assert np.isnan(dnn.reduce(nothing, "mean", 1).view("f4")).all()
    assert_equal(dnn.matmul(nothing, nothing.T, [1j, 2]), [[1j, 2]] * 2)
    assert_equal(dnn.pad(nothing, (1,), value=1j), np.full((2, 2), 1j))


@pytest.mark.parametrize("mode", ["constant", "edge", "symmetric", "wrap"])
def test_pad_and_its_adjoint(dnn, mode):
    z, padding = Z.astype("c16"), ((0, 0), (0, 0), (1, 2), (6, 0))
    y = np.pad(z, padding, mode)
    assert_equal(dnn.pad(z, padding, mode=mode), y)
    dy = complex_normal(y.shape, "c16")
    dx = dnn.pad_backward(dy, padding, mode=mode)
    np.testing.assert_allclose(np.vdot(dx, z), np.vdot(dy, y), 1e-11)


@pytest.mark.parametrize("value", [-3, 0.5, 2 - 3j])
def test_a_constant_pads_each_part_with_its_own(dnn, value):
    assert_equal(dnn.pad(Z, 1, value=value, alpha=2), 2 * np.pad(Z, 1, constant_values=value))


@pytest.mark.parametrize(
    ("a", "b", "view", "dtype"),
    [
        ((5, 7), (7, 3), "first", "c8"),
        ((5, 7), (7, 3), "fortran", "c16"),
        ((2, 1, 4, 6), (3, 6, 5), "sliced", "c8"),
        ((7,), (7,), "flipped", "c8"),
    ],
)
def test_matmul(dnn, a, b, view, dtype):
    a, b = complex_normal(a, dtype), complex_normal(b, dtype, 1)
    expected = a.astype("c16") @ b
    old, bias = (complex_normal(shape, dtype) for shape in (expected.shape, expected.shape[-1:]))
    a, b, out = (viewed(each, view, dnn) for each in (a, b, old))
    assert_close(dnn.matmul(a, b), expected, dtype)
    dnn.matmul(a, b, bias, out=out, alpha=0.5, beta=2)
    assert_close(out, 0.5 * expected + bias + 2 * old, dtype)


@pytest.mark.parametrize("dtype", COMPLEX)
@pytest.mark.parametrize(("shape", "taps"), [((40,), (7,)), ((9, 8), (2, 3))])
def test_convolution_matches_scipy(dnn, shape, taps, dtype):
    x, w = complex_normal(shape, dtype), complex_normal(taps, dtype, 1)
    expected = signal.convolve(x.astype("c16"), w, method="direct")
    assert_close(dnn.conv(x, w, padding="full", mode="convolution"), expected, dtype)
    assert_close(dnn.conv_transpose(x, w), expected, dtype)


@pytest.mark.parametrize(("view", "boundary"), [("first", "zeros"), ("last", "reflect")])
def test_a_layer_and_its_adjoints(dnn, view, boundary):
    options, dy = {"boundary": boundary, **LAYER}, complex_normal(Y_SHAPE)
    y = by_parts(lambda x, w: REFERENCE.conv(x, w, **options), X, W)
    dx = by_parts(lambda w, d: REFERENCE.conv_backward_data(w, d, X.shape, **options), W.conj(), dy)
    dw = by_parts(
        lambda x, d: REFERENCE.conv_backward_filter(x, d, W.shape, **options), X.conj(), dy
    )
    np.testing.assert_allclose([np.vdot(dx, X), np.vdot(dw, W)], np.vdot(dy, y), 1e-11)
    db = dy.sum((0, 2, 3))
    x, w, dy = (viewed(each, view, dnn) for each in (X, W, dy))
    assert_close(dnn.conv(x, w, **options), y, "c8")
    assert_close(dnn.conv_backward_data(w, dy, X.shape, **options), dx, "c8")
    assert_close(dnn.conv_backward_filter(x, dy, W.shape, **options), dw, "c8")
    assert_close(dnn.conv_backward_bias(dy), db, "c8")


def test_a_layer_with_its_epilogue(dnn):
    bias, old = complex_normal((6,)), complex_normal(Y_SHAPE)
    y, out = by_parts(lambda x, w: REFERENCE.conv(x, w, **LAYER), X, W), dnn.to_device(old)
    dnn.conv(X, W, bias, residual=out, out=out, alpha=0.5, beta=2, **LAYER)
    assert_close(out, 0.5 * y + bias[:, None, None] + 3 * old, "c8")


def test_a_transposed_layer_conjugates_nothing(dnn):
    x, bias, options = complex_normal(Y_SHAPE), complex_normal((4,)), {"output_padding": (1, 0)}
    y = by_parts(lambda x, w: REFERENCE.conv_transpose(x, w, **options, **LAYER), x, W)
    assert_close(dnn.conv_transpose(x, W, bias, **options, **LAYER), y + bias[:, None, None], "c8")


REAL = normal(Z.shape)
REFUSED = {
    "dnn.copy(Z, dtype='float32')": "would drop the imaginary part",
    "dnn.to_device([1j], dtype='float64')": "would drop the imaginary part",
    "dnn.copy([1j], out=np.ones(1))": "out is float64, but the result is complex128",
    "dnn.to_device(REAL).copy_from(Z)": "is float32, but the result is complex64",
    "dnn.conv(X, W.real, groups=2)": "w is float32, but x is complex64.*cast one of them",
    "dnn.conv(np.ones(3, 'f4'), [1j])": "w is complex64, but x is float32",
    "dnn.conv(X, W, groups=2, activation='relu')": "relu needs a floating result",
    "dnn.matmul(Z, Z.swapaxes(2, 3), activation='relu')": "relu needs a floating result",
    "dnn.copy(Z, alpha=1j)": "alpha must be a real number",
    "dnn.pointwise('add', REAL, 1j)": "b is complex, but must be a real number",
    "dnn.pointwise('exp', 1j)": "not defined for complex128",
    "dnn.pointwise_backward('add', (Z, Z), Z)": "takes no complex numbers",
    "dnn.pointwise_backward('negative', (1j,), 1.0)": "a is complex",
    "dnn.pad(REAL, 1, value=1j)": "value is complex",
    "dnn.reduce(Z, 'max')": "only sum and mean",
    "dnn.reduce(Z, 'argmax')": "only sum and mean",
    "dnn.reduce(Z, 'sum', dtype='float32')": "gives complex64 or complex128",
    "dnn.reduce(REAL, 'sum', dtype='complex64')": "gives float32 or float64",
    "dnn.full(3, 0, 'complex64')": "the result is complex64, but this operation takes no complex",
    "dnn.softmax([1j, 2])": "takes no complex numbers",
    "dnn.activation(Z, 'relu')": "takes no complex numbers",
    "dnn.pool(Z, 2)": "takes no complex numbers",
    "dnn.tile(Z, 2)": "takes no complex numbers",
    "dnn.resize(Z, 2)": "takes no complex numbers",
    "dnn.resize_backward(Z, Z.shape)": "takes no complex numbers",
    "dnn.gather(Z, [0])": "takes no complex numbers",
    "dnn.concatenate([Z, Z])": "takes no complex numbers",
    "dnn.layer_norm(Z)": "takes no complex numbers",
}


@pytest.mark.parametrize("call", REFUSED)
def test_nothing_drops_an_imaginary_part(dnn, call):
    with pytest.raises(TypeError, match=REFUSED[call]):
        eval(call)


def test_the_other_pointwise_operations_refuse(cpu):
    for op in SIGNATURES.keys() - COMPLEX_OPS:
        operands = [REAL > 0, Z, Z] if op == "where" else [Z] * SIGNATURES[op].arity
        with pytest.raises(TypeError, match=f"{op} is not defined for complex64"):
            cpu.pointwise(op, *operands)

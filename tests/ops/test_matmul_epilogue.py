"""The residual, the tanh GELU and the result's dtype of a matrix product."""

import numpy as np
import pytest
from against_reference import each_engine
from support import (
    FLOATS,
    REFERENCE,
    VIEWS,
    assert_equal,
    assert_within,
    normal,
    small_integers,
    viewed,
    wide,
)

from pycudnn import Cudnn

# The graph engine has no float32 but TF32, in which small integers are still exact.
multiplier = each_engine("graph", "classic", "kernel", tf32=True)


def layer(dtype, a=(3, 72, 16), b=(16, 24), result=None):
    """a, b, a bias, a residual, and the product with the bias in float64."""
    a, b = small_integers(a, dtype), small_integers(b, dtype, 1)
    bias = small_integers(b.shape[-1:], result or dtype, 2)
    biased = wide(a) @ wide(b) + wide(bias)
    return a, b, bias, small_integers(biased.shape, result or dtype, 3), biased


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_order_is_scaling_then_addends_then_activation(multiplier, dtype):
    a, b, bias, residual, biased = layer(dtype)
    for alpha, beta in [(1, 0), (1, 1), (-2, 0.5)]:
        out, scaling = residual[::-1].copy(), {"alpha": alpha, "beta": beta}
        multiplier.matmul(a, b, bias, residual=residual, activation="relu", out=out, **scaling)
        total = alpha * (biased - bias) + bias + residual + beta * residual[::-1]
        assert_equal(out, np.maximum(total, 0))


@pytest.mark.parametrize("shape", [(72, 24), (3, 1, 24), (72, 1), (24,), ()])
def test_the_residual_broadcasts(multiplier, shape):
    a, b, bias, _, biased = layer(np.float16)
    residual = small_integers(shape, np.float16, 4)
    assert_equal(multiplier.matmul(a, b, bias, residual=residual), biased + residual)


def test_a_residual_of_products_with_a_vector(multiplier):
    a, b, _, residual, _ = layer(np.float32, (8, 16))
    assert_equal(multiplier.matmul(a[0], b, residual=residual[0]), a[0] @ b + residual[0])
    assert_equal(multiplier.matmul(a, b[:, 0], residual=a[:, 0]), a @ b[:, 0] + a[:, 0])


@pytest.mark.parametrize("view", VIEWS)
def test_the_residual_has_any_strides_and_may_be_out(multiplier, view):
    a, b, bias, residual, biased = layer(np.float16)
    out = viewed(residual, view, multiplier)
    assert_equal(multiplier.matmul(a, b, bias, residual=out), biased + residual)
    assert multiplier.matmul(a, b, bias, residual=out, out=out) is out
    assert_equal(out, biased + residual)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "result"), [*((each, each) for each in FLOATS[:3]), (FLOATS[0], FLOATS[2])], ids=str
)
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((1, 1, 64), (64, 96)),
        ((4, 1, 64), (64, 96)),
        ((2, 197, 64), (64, 96)),
        ((3, 8, 16), (3, 16, 8)),
    ],
)
def test_cublaslt_adds_a_bias_and_a_residual_in_one_launch(gpu, a, b, dtype, result):
    a, b, bias, residual, biased = layer(dtype, a, b, result)
    on_a, on_b, on_bias, stream = map(gpu.to_device, (a, b, bias, residual))
    parted = gpu.to_device(np.concatenate([residual, residual], -1))[..., b.shape[-1] :]
    cases = [(on_bias, stream, None), (None, stream, None), (on_bias, parted, None)]
    if a.shape[-2] > 1:
        cases.append((on_bias, stream[0], None))
    for added, skip, out in [*cases, (on_bias, stream, stream)]:
        expected = biased - wide(bias) * (added is None) + wide(skip)
        assert_equal(gpu.matmul(on_a, on_b, added, residual=skip, dtype=result, out=out), expected)
        plan = gpu.last_plan
        assert (plan.engine, plan.fused, plan.copies) == ("classic", True, ())


@pytest.mark.gpu
@pytest.mark.parametrize(("k", "n", "fused"), [(16, 512, True), (11, 512, False), (16, 514, False)])
def test_a_large_residual_is_added_afterwards_where_rows_are_not_aligned(gpu, k, n, fused):
    a, b, bias, residual, biased = layer(np.float16, (2048, k), (k, n))
    stream = gpu.to_device(residual)
    for out in (None, stream):
        assert_equal(gpu.matmul(a, b, bias, residual=stream, out=out), biased + residual)
        assert (gpu.last_plan.engine, gpu.last_plan.fused) == ("classic", fused)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_tanh_gelu(dnn, dtype):
    """The sums are exact. Only a half result may take cuBLASLt's own, less precise, GELU."""
    a, b, bias, residual, biased = layer(dtype)
    b, product = b / b.dtype.type(4), (biased - wide(bias)) / 4
    for added, skip in [(None, None), (bias, None), (bias, residual)]:
        total = product + sum(wide(each) for each in (added, skip) if each is not None)
        y = dnn.matmul(a, b, added, residual=skip, activation="gelu_tanh")
        assert_within(y, tanh_gelu(total), abs(total))
        assert dnn.last_plan.fused == (dnn.last_plan.engine == "classic" and a.itemsize == 2)


@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh"])
def test_the_two_gelus_are_told_apart_in_float16(dnn, activation):
    x, bias = np.full((16, 16), -2, "f2"), np.full(16, -1, "f2")
    y = dnn.matmul(x, np.eye(16, dtype="f2"), bias, activation=activation)
    np.testing.assert_allclose(y, {"gelu": -0.0040497, "gelu_tanh": -0.0036374}[activation], 0.05)


@pytest.mark.parametrize("activation", [None, "relu", "gelu_tanh"])
def test_nan_in_the_residual_is_kept(dnn, activation):
    a, b, bias, residual, _ = layer(np.float16)
    residual[1, 5, 7] = np.nan
    y = dnn.matmul(a, b, bias, residual=residual, activation=activation)
    assert np.argwhere(np.isnan(y)).tolist() == [[1, 5, 7]]


@pytest.mark.parametrize("result", FLOATS, ids=str)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_dtype_of_the_result(multiplier, dtype, result):
    a, b, bias, residual, biased = layer(dtype, result=result)
    plain = multiplier.matmul(a, b, dtype=result)
    assert plain.dtype == result
    assert_equal(plain, biased - wide(bias))
    y = multiplier.matmul(a, b, bias, residual=residual, activation="relu", dtype=result)
    assert_equal(y, np.maximum(biased + wide(residual), 0))
    multiplier.matmul(a, b, dtype=result, out=plain, alpha=2, beta=-1)
    assert_equal(plain, biased - wide(bias))


@pytest.mark.parametrize("result", ["float32", "float64"])
def test_a_wider_result_has_its_own_precision(multiplier, result):
    """The sums are beyond the range of float16."""
    a, b = (abs(100 * normal(shape, np.float16)) for shape in [(24, 64), (64, 16)])
    bias = normal((16,), result)
    assert_within(multiplier.matmul(a, b, bias, dtype=result), wide(a) @ wide(b) + bias, ulps=16)


@pytest.mark.gpu
def test_a_half_result_of_float32_has_no_tf32():
    a = np.float32([[2**12 + 1, -(2**12)] * 8] * 16)
    with Cudnn() as dnn:
        assert_equal(dnn.matmul(a, np.ones((16, 16), "f4"), dtype="float16"), 8)


def test_lists_take_the_dtype_of_their_part(dnn):
    y = dnn.matmul(np.float16([[1, 2]]), [[1], [1]], [1e5], residual=0.5, dtype="float32")
    np.testing.assert_array_equal(y, np.float32([[100003.5]]), strict=True)


@pytest.mark.parametrize(
    "more", [{"bias": [0]}, {"residual": np.float16([0])}, {"out": np.float16([[0]])}], ids=str
)
def test_lists_of_factors_do_not_take_the_dtype_of_the_result(dnn, more):
    assert_equal(dnn.matmul([[1e5]], [[1e-3]], dtype="float16", **more), 100)


def test_a_complex_residual_and_an_empty_sum(dnn):
    assert_equal(dnn.matmul([[1j]], [[2j]], residual=[[3 + 1j]]), [[1 + 1j]])
    assert_equal(dnn.matmul(np.ones((2, 0)), np.ones((0, 1)), [1], residual=[[2], [3]]), [[3], [4]])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"residual": np.ones(3)}, ValueError, r"residual is \(3,\), but must broadcast"),
        ({"residual": np.ones((1, 2, 2))}, ValueError, r"residual is \(1, 2, 2\)"),
        ({"residual": np.ones(2, "f4")}, TypeError, "residual is float32, but a is float64"),
        ({"bias": np.ones(2), "dtype": "f4"}, TypeError, "bias is float64, but must have the res"),
        ({"dtype": "int32"}, TypeError, "dtype is int32, but a product of float64 gives"),
        ({"dtype": "float32"}, TypeError, "out is float64, but the result is float32"),
    ],
)
def test_bad_input_writes_nothing(dnn, options, error, message):
    out = np.full((2, 2), 7.0)
    with pytest.raises(error, match=f"matmul: {message}"):
        dnn.matmul(np.ones((2, 2)), np.ones((2, 2)), out=out, **options)
    assert_equal(out, 7)


def test_a_part_of_out_cannot_be_the_residual(dnn):
    a, out = np.ones((2, 2)), dnn.zeros((2, 2), "float64")
    with pytest.raises(ValueError, match="out overlaps residual, and is not the very same view"):
        dnn.matmul(a, a, residual=out[0], out=out)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.parametrize(
    ("a_shape", "w_shape"),
    [
        ((768,), (70, 768)),
        ((3, 1, 264), (3, 5, 264)),
        ((90, 512), (1, 512)),
        ((2, 1, 2**17), (2, 1, 2**17)),
    ],
)
def test_one_row_or_column_is_one_kernel_with_its_epilogue(gpu, a_shape, w_shape, dtype):
    a, b = normal(a_shape, dtype) / dtype.type(16), normal(w_shape, dtype, 1).swapaxes(-1, -2)
    product, terms = wide(a) @ wide(b), abs(wide(a)) @ abs(wide(b)) / 8
    bias, residual = normal(product.shape[-1:], dtype, 2), normal(product.shape, dtype, 3)
    out = gpu.to_device(residual)
    gpu.matmul(a, b, bias, residual=out, activation="leaky_relu", out=out)
    assert gpu.last_plan.algorithm == "dot products"
    assert gpu.last_plan.fused or a_shape[-1] == 2**17  # Blocks share so long a sum.
    expected = REFERENCE.activation(product + wide(bias) + wide(residual), "leaky_relu")
    assert_within(out, expected, terms + 4)
    scaled = gpu.matmul(a, b, dtype="float32", out=np.ones(product.shape, "f4"), alpha=2, beta=3)
    assert gpu.last_plan.algorithm == "dot products"
    assert_within(scaled, 2 * product + 3, 2 * terms + 4)

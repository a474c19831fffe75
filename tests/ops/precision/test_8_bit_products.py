"""matmul and conv of int8 and FP8. Most data is such that every engine must be exact."""

import numpy as np
import pytest
from eight_bits import (
    E4M3,
    E5M2,
    INT8,
    QUANTIZED,
    exact_factor,
    powers_of_two,
    relative_error,
    spread,
)
from support import BFLOAT16, REFERENCE, assert_equal, host, small_integers, viewed, wide

from pycudnn import Cudnn
from pycudnn.ops.convolution import ranking
from pycudnn.ops.quantization import products
from pycudnn.runner import compiling

each_type = pytest.mark.parametrize("dtype", QUANTIZED, ids=str)
fast_types = pytest.mark.parametrize("dtype", [INT8, E4M3], ids=str)
BOUNDS = {INT8: 5e-5, E4M3: 2e-3, E5M2: 2e-3}


@pytest.fixture(
    params=[
        "cpu",
        *(pytest.param(e, marks=pytest.mark.gpu) for e in ("graph", "classic", "kernel")),
    ]
)
def held(request):
    with Cudnn("cpu") if request.param == "cpu" else Cudnn(engine=request.param) as dnn:
        yield dnn


def needs_fp8(dnn, dtype):
    if dtype != INT8 and dnn._runner.queue.device.architecture < products.FIRST_FP8_ARCHITECTURE:
        pytest.skip("this GPU has no FP8")


def assert_rounded(result, exact, dtype):
    assert host(result).dtype == dtype
    assert_equal(wide(result), wide(exact.astype(dtype)))


def factors(dnn, dtype, m=48, k=64, n=32, other=None):
    """On the device as tensor cores want them, and their exact product."""
    a, b = exact_factor((m, k), dtype), exact_factor((k, n), other or dtype, 1)
    return dnn.to_device(a), viewed(b, "fortran", dnn), wide(a) @ wide(b)


# matmul


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "views"),
    [
        ((64, 4096), (4096, 32), ("first", "fortran")),
        ((37, 1301), (1301, 19), ("sliced", "first")),
        ((3, 5, 48), (48, 8), ("offset", "flipped")),
        ((2, 1, 5, 20), (3, 20, 7), ("first", "first")),
        ((300,), (300,), ("first", "first")),
    ],
)
def test_int8_gives_exact_int32(dnn, a_shape, b_shape, views):
    a, b = (
        abs(spread(a_shape, INT8) // 2) + np.int8(63),
        abs(spread(b_shape, INT8, 1) // 2) - np.int8(127),
    )
    result = host(dnn.matmul(viewed(a, views[0], dnn), viewed(b, views[1], dnn)))
    assert result.dtype == np.int32
    assert_equal(result, a.astype("i8") @ b.astype("i8"))


def test_int32_addends_are_exact(held):
    a, b, product = factors(held, INT8)
    bias = np.arange(32, dtype="i4") + 2**30
    assert_equal(held.matmul(a, b, bias, residual=[1]), product.astype("i8") + bias + 1)


def test_a_sum_beyond_int32_wraps_unless_it_is_scaled(dnn):
    a = np.full((2, 2**17 + 16), -128, INT8)
    exact = a.shape[1] * 2**14
    assert_equal(dnn.matmul(a, a.T), np.int32(exact - 2**32))
    np.testing.assert_allclose(dnn.matmul(a, a.T, scales=(1, 1)), exact, 1e-3)


SCALES = {
    "numbers": lambda m, n: (0.5, -4),
    "tensors": lambda m, n: (np.asarray(0.25, "f4"), np.full((1, 1), 2, "f4")),
    "vectors": lambda m, n: (powers_of_two((m, 1)), powers_of_two((n,), 1)),
    "a number and columns": lambda m, n: (0.5, powers_of_two((1, n))),
    "a tensor and columns": lambda m, n: (np.asarray(2, "f4"), powers_of_two((n,))),
    "rows and a tensor": lambda m, n: (powers_of_two((m, 1)), np.asarray(2, "f4")),
}


@fast_types
@pytest.mark.parametrize("result", [BFLOAT16, np.dtype("f4")], ids=str)
@pytest.mark.parametrize("kind", SCALES)
def test_matmul_with_scales_and_an_epilogue(held, kind, result, dtype):
    (a, b, product), scales = factors(held, dtype), SCALES[kind](48, 32)
    bias, scaled = small_integers((32,), result), product * scales[0] * scales[1]
    assert_rounded(held.matmul(a, b, scales=scales, dtype=result), scaled, result)
    found = held.matmul(a, b, bias, scales=scales, dtype=result, activation="relu")
    assert_rounded(found, np.maximum(scaled + wide(bias), 0), result)


@each_type
@pytest.mark.parametrize("result", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (1, 1), (-2, 0.5)])
def test_matmul_with_a_residual_alpha_and_beta(dnn, dtype, result, alpha, beta):
    a, b, product = factors(dnn, dtype)
    residual, old = small_integers((48, 32), result), small_integers((48, 32), result, 1)
    for added in (None, residual):
        out = dnn.to_device(old)
        given = {"out": out, "alpha": alpha, "beta": beta, "residual": added}
        dnn.matmul(a, b, scales=(0.5, np.asarray(4, "f4")), dtype=result, **given)
        exact = 2 * alpha * product + beta * wide(old) + (0 if added is None else wide(added))
        assert_rounded(out, exact, result)


@each_type
@pytest.mark.parametrize("view", ["first", "fortran", "sliced", "offset"])
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((5, 7), (7, 3)), ((3, 16, 32), (32, 16)), ((3, 16, 32), (3, 32, 16)), ((32,), (2, 32, 9))],
)
def test_matmul_in_any_layout_and_size(dnn, dtype, view, a_shape, b_shape):
    a, b = exact_factor(a_shape, dtype), exact_factor(b_shape, dtype, 1)
    a_scale = powers_of_two((*a_shape[:-1], 1))
    b_scale = powers_of_two((*b_shape[:-2], 1, b_shape[-1]), 1)
    exact = (wide(a) * a_scale) @ (wide(b) * b_scale)
    *arrays, out = (viewed(each, view, dnn) for each in (a, b, np.full(exact.shape, np.nan, "f2")))
    dnn.matmul(*arrays, scales=(a_scale, b_scale), dtype="float16", out=out)
    assert_rounded(out, exact, "f2")


@pytest.mark.parametrize(
    "dtypes", [(E4M3, E5M2), (E5M2, E4M3), (E5M2, E5M2), (E4M3, E4M3)], ids=str
)
def test_the_two_kinds_of_fp8_mix(held, dtypes):
    a, b, product = factors(held, dtypes[0], other=dtypes[1])
    assert_rounded(held.matmul(a, b), product, "f4")


@fast_types
@pytest.mark.parametrize("kind", ["tensors", "vectors"])
def test_a_batch_that_shares_its_weights_and_its_residual(dnn, dtype, kind):
    a, b, product = factors(dnn, dtype, m=192)
    a_scale, b_scale = SCALES[kind](192, 32)
    exact, residual = (product * a_scale * b_scale).reshape(3, 64, 32), small_integers((64, 32))
    scales = a_scale.reshape(3, 64, 1) if a_scale.ndim else a_scale, b_scale
    scales = tuple(viewed(each, "offset", dnn) for each in scales)
    assert_equal(dnn.matmul(a.reshape(3, 64, 64), b, scales=scales), exact)
    found = dnn.matmul(a.reshape(3, 64, 64), b, scales=scales, residual=residual)
    assert_equal(found, exact + residual)


@each_type
@pytest.mark.parametrize("result", ["float16", "float32", "float64"])
@pytest.mark.parametrize("mode", ["sigmoid", "leaky_relu"])
def test_an_unscaled_product_is_activated_as_a_float(held, mode, result, dtype):
    a, b = small_integers((6, 16), dtype), small_integers((16, 5), dtype)
    expected = REFERENCE.activation(wide(a) @ wide(b), mode)
    close = {"rtol": 1e-3, "atol": 1e-6}
    np.testing.assert_allclose(held.matmul(a, b, activation=mode, dtype=result), expected, **close)
    y = held.conv(a.T[None], b.T[..., None], activation=mode, dtype=result)
    np.testing.assert_allclose(y[0].T, expected, **close)


@each_type
def test_a_half_result_is_scaled_before_it_is_rounded(held, dtype):
    a = np.full((16, 64), 96, dtype)
    found = held.matmul(a, a.T, [1], scales=(2**-5, 2**-5), dtype="float16", activation="gelu")
    assert_equal(found, 577)
    x, w = a.reshape(1, 4, 4, 64).transpose(0, 3, 1, 2), a.reshape(16, 64, 1, 1)
    assert_equal(held.conv(x, w, scales=(2**-5, 2**-5), dtype="float16"), 576)


@fast_types
@pytest.mark.parametrize("rows", [1, 48])
def test_a_scale_of_zero_leaves_the_bias(dnn, dtype, rows):
    (a, b, _), bias = factors(dnn, dtype, m=rows), small_integers((32,), "f2")
    found = dnn.matmul(a, b, bias, scales=(0, 1), dtype="float16")
    assert_equal(found, np.tile(bias, (rows, 1)))


@pytest.mark.parametrize(("dtype", "value"), [(E4M3, np.nan), (E5M2, np.inf), (E5M2, np.nan)])
def test_what_is_not_finite_is_kept(held, dtype, value):
    a, b = np.ones((16, 32), dtype), np.ones((16, 32), E4M3)
    a[5, 3] = value
    exact = wide(a) @ wide(b).T
    given = {"scales": (1, 1), "dtype": "float16", "activation": "relu"}
    assert_equal(held.matmul(a, b.T, **given), exact)
    found = held.conv(a.reshape(1, 4, 4, 32).transpose(0, 3, 1, 2), b[..., None, None], **given)
    assert_equal(found.reshape(16, 16).T, exact)


def test_a_product_of_nothing_is_its_addends(dnn):
    a, b = np.ones((2, 0), E4M3), np.ones((0, 3), E4M3)
    assert dnn.matmul(a, b, [1, 2, 3], scales=(2, [1, 1, 1])).tolist() == [[1, 2, 3]] * 2


@fast_types
def test_scales_are_read_at_launch(dnn, dtype):
    (a, b, product), scale = factors(dnn, dtype), dnn.to_device(np.float32(1))
    x, w = a.reshape(1, 6, 8, 64).transpose(0, 3, 1, 2), b.T.reshape(32, 64, 1, 1)
    for number in (1.0, 2.0):
        with dnn.capture() as graph:
            y, z = dnn.matmul(a, b, scales=(scale, number)), dnn.conv(x, w, scales=(scale, number))
        scale.copy_from(np.float32(4 * number))
        graph.launch()
        assert_equal(y, 4 * number**2 * product)
        assert_equal(host(z).reshape(32, 48).T, 4 * number**2 * product)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [None, "numbers", "tensors"])
@fast_types
def test_a_well_laid_matmul_is_one_call_of_cublaslt(gpu, dtype, kind):
    needs_fp8(gpu, dtype)
    a, b, _ = factors(gpu, dtype, 256, 256, 256)
    if kind and dtype != INT8:
        gpu.matmul(
            a, b, gpu.zeros(256, "bfloat16"), scales=SCALES[kind](256, 256), dtype="bfloat16"
        )
    else:
        gpu.matmul(a, b)
    plan = gpu.last_plan
    assert (plan.engine, plan.copies, plan.fused) == ("classic", (), bool(kind and dtype != INT8))


@pytest.mark.gpu
@fast_types
@pytest.mark.parametrize("shape", [(256, 512, 256), (16, 2**16, 16)])
def test_every_plan_of_a_matmul_meets_the_contract(gpu, dtype, shape):
    a, b = spread(shape[:2], dtype), spread(shape[1:], dtype, 1)
    operands, exact = (gpu.to_device(a), viewed(b, "fortran", gpu)), wide(a) @ wide(b) / 8
    gpu.matmul(*operands, scales=(0.5, 0.25))
    for candidate in gpu.candidates():
        gpu.pin(candidate)
        error = relative_error(gpu.matmul(*operands, scales=(0.5, 0.25)), exact)
        assert gpu.last_plan.chosen_by == "pin"
        assert error < BOUNDS[dtype], candidate


# conv

LAYERS = {
    "aligned": ((2, 32, 8, 8), (16, 32, 3, 3), "last", {"padding": 1}),
    "channels first": ((2, 32, 8, 8), (16, 32, 3, 3), "first", {"stride": 2}),
    "odd": ((2, 19, 7, 6), (13, 19, 2, 3), "sliced", {"padding": "same", "mode": "convolution"}),
    "flipped": ((2, 16, 9, 9), (16, 16, 2, 3), "last", {"padding": "same", "mode": "convolution"}),
    "dilated": ((2, 16, 9, 9), (16, 16, 3, 3), "last", {"dilation": 2, "stride": (1, 2)}),
    "groups": ((2, 32, 6, 6), (32, 16, 3, 3), "last", {"groups": 2}),
    "depthwise": ((2, 16, 16, 16), (16, 1, 3, 3), "last", {"groups": 16}),
    "signal": ((2, 16, 40), (24, 16, 5), "last", {"padding": 2}),
    "volume": ((1, 16, 4, 5, 6), (16, 16, 3, 3, 3), "last", {"padding": 1}),
    "boundary": ((2, 16, 6, 6), (16, 16, 3, 3), "last", {"padding": 1, "boundary": "reflect"}),
}


@fast_types
@pytest.mark.parametrize("layer", LAYERS)
def test_conv_with_scales_and_an_epilogue(dnn, dtype, layer):
    x_shape, w_shape, view, options = LAYERS[layer]
    x, w = exact_factor(x_shape, dtype), exact_factor(w_shape, dtype, 1)
    w_scale = powers_of_two((w_shape[0], *(1,) * (len(w_shape) - 1)))
    exact = REFERENCE.conv(wide(x) / 2, wide(w) * w_scale, **options)
    bias, residual = small_integers(w_shape[:1], "f2"), small_integers(exact.shape, "f2")
    exact = np.maximum(exact + wide(bias).reshape(w_scale.shape[:-1]) + residual, 0)
    x, w, residual = (viewed(each, view, dnn) for each in (x, w, residual))
    given = {"residual": residual, "activation": "relu", "dtype": "float16", **options}
    assert_rounded(dnn.conv(x, w, bias, scales=(0.5, w_scale), **given), exact, "f2")


@each_type
def test_conv_with_a_scale_for_each_sample_alpha_and_beta(held, dtype):
    x, w = exact_factor((3, 16, 6, 6), dtype), exact_factor((16, 16, 3, 3), dtype, 1)
    x_scale, out = powers_of_two((3, 1, 1, 1)), small_integers((3, 16, 4, 4))
    exact = REFERENCE.conv(wide(x) * x_scale, wide(w) * 2)
    arrays = viewed(x, "last", held), viewed(w, "last", held)
    assert_equal(held.conv(*arrays, scales=(x_scale, 2)), exact)
    exact = out / 2 - exact
    assert_equal(held.conv(*arrays, scales=(x_scale, 2), out=out, alpha=-1, beta=0.5), exact)


@pytest.mark.parametrize("compiles", [True, False])
@pytest.mark.parametrize(
    ("w_shape", "groups"), [((16, 256, 3, 3), 1), ((13, 48, 3, 3), 1), ((16, 256, 3, 3), 2)]
)
def test_conv_of_int8_gives_exact_int32(dnn, w_shape, groups, compiles, monkeypatch):
    """The deep sums pass 2**24, from where float32 would round them."""
    monkeypatch.setattr(compiling, "FIRST_SHAPES", 4 * compiles)
    x = np.int8(127) - abs(spread((2, groups * w_shape[1], 6, 6), INT8) // 8)
    w, bias = (
        abs(spread(w_shape, INT8, 1) // 8) - np.int8(127),
        np.full(w_shape[0], 2**30 + 1, "i4"),
    )
    exact = REFERENCE.conv(wide(x), wide(w), groups=groups).astype("i4")
    x, w = viewed(x, "last", dnn), viewed(w, "last", dnn)
    found = dnn.conv(x, w, groups=groups)
    assert found.dtype == np.int32
    assert_equal(found, exact)
    assert_equal(dnn.conv(x, w, bias, groups=groups), exact + bias[0])


@pytest.mark.gpu
@fast_types
@pytest.mark.parametrize("channels", [64, 2048])
def test_every_plan_of_a_conv_meets_the_contract(gpu, dtype, channels):
    x, w = spread((2, channels, 12, 12), dtype), spread((128, channels, 3, 3), dtype, 1)
    exact = REFERENCE.conv(wide(x), wide(w)) / 8
    operands = viewed(x, "last", gpu), viewed(w, "last", gpu)
    gpu.conv(*operands, scales=(0.5, 0.25))
    for candidate in gpu.candidates():
        gpu.pin(candidate)
        assert relative_error(gpu.conv(*operands, scales=(0.5, 0.25)), exact) < BOUNDS[dtype], (
            candidate
        )


@pytest.mark.gpu
def test_the_kernel_that_wins_for_fp8_meets_the_contract_on_long_sums(gpu):
    needs_fp8(gpu, E4M3)
    x, w = spread((32, 1024, 14, 14), E4M3), spread((128, 1024, 3, 3), E4M3, 1)
    assert 32 * 12 * 12 * w.size >= ranking.WORTH_TIMING
    found = host(gpu.conv(viewed(x, "last", gpu), viewed(w, "last", gpu), scales=(0.5, 0.25)))
    assert (gpu.last_plan.fused, gpu.last_plan.copies) == (True, ())
    assert relative_error(found[::8], REFERENCE.conv(wide(x[::8]), wide(w)) / 8) < BOUNDS[E4M3]


@pytest.mark.gpu
@fast_types
def test_a_layer_is_fused_until_its_sizes_keep_changing(gpu, dtype, monkeypatch):
    needs_fp8(gpu, dtype)
    monkeypatch.setattr(compiling, "FIRST_SHAPES", 1)
    w, plans = viewed(exact_factor((32, 32, 3, 3), dtype), "last", gpu), []
    for size in (8, 9):
        x = exact_factor((2, 32, size, size), dtype)
        found = gpu.conv(viewed(x, "last", gpu), w, scales=(0.5, 2), dtype="float16")
        assert_equal(found, REFERENCE.conv(wide(x), wide(w)))
        plans.append(gpu.last_plan)
    assert (plans[0].engine, plans[0].fused, plans[0].copies) == ("graph", True, ())
    assert {"x: held as float32", "w: held as float32"} <= set(plans[1].copies)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [E4M3, E5M2], ids=str)
def test_a_gpu_without_fp8_widens_it(gpu, dtype, monkeypatch):
    monkeypatch.setattr(products, "FIRST_FP8_ARCHITECTURE", 10**6)
    a, b, bias = spread((64, 96), dtype), spread((32, 96), E4M3, 1), small_integers((32,))
    exact, given = np.maximum(wide(a) @ wide(b).T / 8 + bias, 0), {"activation": "relu"}
    assert relative_error(gpu.matmul(a, b.T, bias, scales=(0.5, 0.25), **given), exact) < 5e-6
    assert {"a: held as float16", "b: held as float16"} <= set(gpu.last_plan.copies)
    x, w = a.reshape(1, 8, 8, 96).transpose(0, 3, 1, 2), b[..., None, None]
    found = gpu.conv(x, w, bias, scales=(0.5, 0.25), **given)
    assert relative_error(found.reshape(32, 64).T, exact) < 5e-6
    assert {"x: held as float32", "w: held as float32"} <= set(gpu.last_plan.copies)


# Arguments

A, F = np.ones((4, 4), INT8), np.ones((4, 4), E4M3)
X, W = np.ones((2, 3, 4, 4), INT8), np.ones((5, 3, 2, 2), INT8)


def test_lists_take_the_dtype_of_their_group(cpu):
    assert cpu.matmul(A, [1, 2, 3, 4], [1000]).tolist() == [1010] * 4
    assert cpu.matmul(F, [1, 2, 3, 4], [0.1]).tolist() == [np.float32(10.1)] * 4
    found = cpu.matmul(A, A, [0.5], scales=([[1], [2], [3], [4]], 0.5), dtype="float16")
    assert (found.dtype, found[:, 0].tolist()) == (np.float16, [2.5, 4.5, 6.5, 8.5])
    assert cpu.conv(A, [[1, 2]], scales=([2], 0.25)).tolist() == [[1.5] * 3] * 4
    assert cpu.conv(X, W, [1000] * 5)[0, 0, 0, 0] == 1012


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda d: d.matmul(A, F), TypeError, "b is float8_e4m3fn, but a is int8"),
        (lambda d: d.matmul(F, F, dtype=E4M3), TypeError, "dtype is float8_e4m3fn, but a product"),
        (lambda d: d.matmul(F, F, dtype="int32"), TypeError, "dtype is int32"),
        (lambda d: d.matmul(A, A, scales=(1, 1), dtype="int32"), TypeError, "a scaled product"),
        (lambda d: d.matmul(A, A, A), TypeError, "bias is int8, but must have the result's"),
        (lambda d: d.matmul(A, A, activation="relu"), TypeError, "needs a floating result"),
        (lambda d: d.matmul(A, A, alpha=2), TypeError, "need a floating result"),
        (lambda d: d.matmul(wide(A), wide(A), scales=(1, 1)), TypeError, "scales need factors"),
        (lambda d: d.matmul(A, A, scales=1.0), TypeError, r"must be \(a_scale, b_scale\)"),
        (lambda d: d.matmul(A, A, scales=(1, np.inf)), ValueError, "b_scale is inf"),
        (lambda d: d.matmul(A, A, scales=(np.ones(1), 1)), TypeError, "a_scale is float64"),
        (lambda d: d.matmul(A, A, scales=([1] * 4, 1)), ValueError, r"to \(4, 1\): it must be con"),
        (lambda d: d.matmul(A, A, scales=(1, [[1]] * 4)), ValueError, r"broadcast to \(1, 4\)"),
        (lambda d: d.conv(X, W, scales=(1, [1] * 5)), ValueError, r"to \(5, 1, 1, 1\)"),
        (lambda d: d.conv(X, W, scales=([[[1]]] * 3, 1)), ValueError, r"to \(2, 1, 1, 1\)"),
        (lambda d: d.conv(X, wide(W), scales=(1, 1)), TypeError, "scales need factors"),
        (lambda d: d.conv(F, A), TypeError, "w is int8, but x is float8_e4m3fn"),
        (lambda d: d.conv_backward_data(F, F, (7, 7)), TypeError, "dy is float8_e4m3fn, but must"),
    ],
)
def test_refusals(cpu, call, error, words):
    with pytest.raises(error, match=words):
        call(cpu)

import numpy as np
import pytest
from against_reference import each_engine
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    FLOATS,
    VIEWS,
    assert_equal,
    assert_within,
    finite_difference,
    normal,
    small_integers,
    viewed,
    wide,
)

from pycudnn import Cudnn, NotSupportedError
from pycudnn.ops.activation.problem import ActivationDescriptor

# The graph engine has no float32 but TF32, in which small integers are still exact.
multiplier = each_engine("graph", "classic", "kernel", tf32=True)


def exact(dnn, a_shape, b_shape, dtype, views=("first",) * 3):
    """Multiplies small integers into a poisoned output."""
    a, b = small_integers(a_shape, dtype, most=1), small_integers(b_shape, dtype, 1, most=1)
    expected = wide(a) @ wide(b)
    out = viewed(np.full(expected.shape, np.nan, dtype), views[2], dnn)
    dnn.matmul(viewed(a, views[0], dnn), viewed(b, views[1], dnn), out=out)
    assert_equal(out, expected)


def test_the_gradients_of_a_fully_connected_layer(cpu):
    x, w, bias, dy = (normal(shape, np.float64) for shape in [(4, 3), (5, 3), (5,), (4, 5)])
    for gradient, function, value in [
        (cpu.matmul(dy, w), lambda v: cpu.matmul(v, w.T, bias), x),
        (cpu.matmul(dy.T, x), lambda v: cpu.matmul(x, v.T, bias), w),
        (cpu.reduce(dy, "sum", 0), lambda v: cpu.matmul(x, w.T, v), bias),
    ]:
        np.testing.assert_allclose(gradient, finite_difference(function, value, dy), atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((4, 1), (1, 6)),
        ((2, 3, 4, 5), (5, 6)),
        ((4, 5), (3, 5, 6)),
        ((2, 3, 4, 5), (2, 3, 5, 6)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((70000, 1, 2), (70000, 2, 1)),
    ],
)
def test_batches_and_vectors_follow_numpy(multiplier, a, b, dtype):
    if (multiplier._runner.target.settings.engine, a, dtype) == ("graph", (4, 1), np.float64):
        with pytest.raises(NotSupportedError, match="offers nothing"):
            exact(multiplier, a, b, dtype)
    else:
        exact(multiplier, a, b, dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_transposed_views_are_not_copied(multiplier, dtype):
    for views in ["fortran first first", "first fortran first", "fortran fortran fortran"]:
        exact(multiplier, (40, 72), (72, 24), dtype, views.split())
        assert multiplier.last_plan.copies == ()


@pytest.mark.parametrize("view", ["sliced", "offset"])
def test_a_shared_matrix_is_packed_once(multiplier, view):
    exact(multiplier, (512, 1, 64), (64, 64), np.float16, ("first", view, "first"))
    assert multiplier.last_plan.temporaries <= 2 * 64 * 64


def test_parts_of_larger_matrices_are_not_copied(multiplier):
    a, b = small_integers((3, 24, 40), np.float16), small_integers((3, 32, 48), np.float16)
    out = multiplier.zeros((3, 32, 32), np.float16)
    on_a, on_b = multiplier.to_device(a)[:, :16, 8:], multiplier.to_device(b)[..., :24]
    multiplier.matmul(on_a, on_b, out=out[:, 8:24, :24])
    assert multiplier.last_plan.copies == ()
    assert_equal(out, np.pad(a[:, :16, 8:] @ b[..., :24], [(0, 0), (8, 8), (0, 8)]))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["auto", "graph", "classic", "kernel"])
def test_precision(engine, dtype):
    """The bound is far below what TF32, or sums in a half type, would give."""
    a, b = abs(normal((136, 520), dtype)), abs(normal((520, 264), dtype))
    with Cudnn(engine=engine) as dnn:
        if (engine, dtype) == ("graph", np.float32):
            with pytest.raises(NotSupportedError, match="tf32=True"):
                dnn.matmul(a, b)
        else:
            assert_within(dnn.matmul(a, b), wide(a) @ wide(b), ulps=1 if a.itemsize == 2 else 24)


@pytest.mark.gpu
def test_tf32_is_used_when_allowed():
    a = normal((512, 512))
    with Cudnn(tf32=True) as dnn:
        error = np.linalg.norm(dnn.matmul(a, a) - wide(a) @ a) / np.linalg.norm(wide(a) @ a)
    assert 1e-5 < error < 2e-3


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("a", "b", "dtype", "views"),
    [
        ((1536, 32), (32, 1536), np.float32, "first first first"),
        ((1530, 21), (21, 1541), np.float32, "fortran fortran first"),
        ((3, 500, 40), (3, 40, 444), np.float64, "first first first"),
    ],
)
def test_the_larger_tiles_of_the_kernel(a, b, dtype, views):
    with Cudnn(engine="kernel") as dnn:
        exact(dnn, a, b, dtype, views.split())


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["auto", "classic", "kernel"])
@settings(max_examples=12)
@given(
    sizes=st.tuples(*[st.integers(1, 70)] * 3),
    batches=st.tuples(*[st.sampled_from([(), (3,), (2, 1), (2, 3)])] * 2),
    dtype=st.sampled_from(FLOATS),
    views=st.tuples(*[st.sampled_from(VIEWS)] * 3),
)
def test_any_strides(engine, sizes, batches, dtype, views):
    with Cudnn(engine=engine) as dnn:
        exact(dnn, batches[0] + sizes[:2], batches[1] + sizes[1:], dtype, views)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_bias_scaling_and_activation(multiplier, dtype):
    a, b, old = (small_integers(shape, dtype) for shape in [(2, 8, 16), (16, 8), (2, 8, 8)])
    leaky = ActivationDescriptor("leaky_relu", coef=0.25)
    for shape in [(8,), (8, 1), ()]:
        bias, out = small_integers(shape, dtype), old.copy()
        assert_equal(multiplier.matmul(a, b, bias, activation="relu"), np.maximum(a @ b + bias, 0))
        multiplier.matmul(a, b, bias, activation=leaky, out=out, alpha=0.5, beta=-2)
        total = 0.5 * (a @ b) + bias - 2 * old
        assert_equal(out, np.maximum(total, total / 4))
    assert_equal(multiplier.matmul(a, b[:, 0], b[0]), a @ b[:, 0] + b[0])
    assert_equal(multiplier.matmul(a, b, out=old.copy(), beta=1), a @ b + old)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_cublaslt_scales_then_adds_then_activates(gpu, dtype):
    for a_shape, b_shape in [((40, 16), (16, 24)), ((1, 16), (16, 24)), ((3, 9, 7), (3, 7, 5))]:
        a, b = small_integers(a_shape, dtype, most=1), small_integers(b_shape, dtype, 1, most=1)
        product = wide(a) @ wide(b)
        old = small_integers(product.shape, dtype, 2)
        on_a, on_b = gpu.to_device(a), gpu.to_device(b)
        # The last three calls share a plan, and each must read its own bias.
        biases = [gpu.to_device(small_integers(b_shape[-1:], dtype, seed)) for seed in range(5)]
        for bias, (alpha, beta) in zip(biases, [(1, 0), (1, 1), (-2, 0.5), (2, 0), (0, 1)]):
            total = alpha * product + wide(bias) + beta * wide(old)
            for activation, expected in [(None, total), ("relu", np.maximum(total, 0))]:
                out = gpu.to_device(old if beta else np.full_like(old, np.nan))
                gpu.matmul(on_a, on_b, bias, activation=activation, out=out, alpha=alpha, beta=beta)
                assert_equal(out, expected)
                assert gpu.last_plan.engine == "classic"


@pytest.mark.gpu
def test_gelu_is_the_erf_one(gpu):
    x, bias = np.full((16, 16), -2, "f4"), np.full(16, -1, "f4")
    y = gpu.matmul(x, np.eye(16, dtype="f4"), bias, activation="gelu")
    np.testing.assert_allclose(y, -0.0040497, rtol=1e-3)  # The tanh one gives -0.00364.


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_relu_keeps_nan_at_any_size(gpu, dtype):
    b, bias = np.ones((128, 256), dtype), np.ones(256, dtype)
    for rows in (1, 2, 33, 200, 1500):
        a = np.zeros((rows, 128), dtype)
        a[-1, 0] = np.nan
        assert_equal(gpu.matmul(a, b, bias, activation="relu"), wide(a) @ wide(b) + 1)


@pytest.mark.gpu
def test_an_unfused_plan_keeps_the_route_that_users_have_stored():
    a, bias = small_integers((32, 32), np.float16), small_integers((32,), np.float16)
    with Cudnn(engine="classic") as dnn:
        dnn.matmul(a, a, bias)
        fused = {each.route: each.fused for each in dnn.candidates()}
    assert (fused["fused", "cublasLtMatmul 0"], fused["cublasLtMatmul 0",]) == (True, False)


def test_a_half_product_is_scaled_before_it_is_rounded(multiplier):
    a = np.full((8, 8), 256, np.float16)
    assert_equal(multiplier.matmul(a, a, alpha=2.0**-10), 512)


def test_nan_reaches_only_its_row(multiplier):
    a, b = np.ones((3, 5), np.float16), np.ones((5, 2), np.float16)
    a[0, 0], a[1, 4] = np.nan, np.inf
    assert_equal(multiplier.matmul(a, b, activation="relu"), [[np.nan] * 2, [np.inf] * 2, [5, 5]])


def test_empty_arrays(dnn):
    assert_equal(dnn.matmul(np.ones((2, 0)), np.ones((0, 3)), [1, 2, 3]), [[1, 2, 3]] * 2)
    assert dnn.matmul(np.ones((0, 2, 4)), np.ones((4, 3))).shape == (0, 2, 3)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 3), (4, 5)], r"a has 3 columns, but b has 4 rows \(a is \(2, 3\), b is \(4, 5\)\)$"),
        ([(2, 3), (4, 3)], "pass b.T"),
        ([(), (3,)], "at least one axis"),
        ([(2, 2, 3), (3, 3, 4)], "do not broadcast"),
        ([(2, 3), (3, 4), (2,)], r"bias is \(2,\)"),
        ([(2, 3), (3, 4), (1, 2, 4)], r"bias is \(1, 2, 4\)"),
    ],
)
def test_bad_shapes_write_nothing(dnn, shapes, message):
    out = np.full((2, 4), 7.0)
    with pytest.raises(ValueError, match=message):
        dnn.matmul(*map(np.ones, shapes), out=out)
    assert_equal(out, 7)


def test_bad_types(dnn):
    a = np.ones((2, 2), "f4")
    with pytest.raises(TypeError, match="b is float64, but a is float32"):
        dnn.matmul(a, a.astype("f8"))
    with pytest.raises(TypeError, match="a is int32"):
        dnn.matmul(a.astype("i4"), a.astype("i4"))
    with pytest.raises(ValueError, match="activation is 'rleu'"):
        dnn.matmul(a, a, activation="rleu")


@pytest.mark.gpu
def test_a_scaled_sum_into_a_view_that_runs_backwards():
    a, bias = small_integers((40, 40)), small_integers((40,))
    with Cudnn(engine="kernel") as dnn:
        out = dnn.matmul(a, a, bias, out=viewed(a, "flipped", dnn), alpha=-2, beta=0.25)
        assert_equal(out, -2 * a @ a + bias + 0.25 * a)

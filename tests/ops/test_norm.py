"""The norms: what they mean, what they refuse, and each engine against the reference."""

import numpy as np
import pytest
from against_reference import each_engine
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    FLOATS,
    REFERENCE,
    VIEWS,
    assert_equal,
    assert_within,
    finite_difference,
    host,
    normal,
    put,
    viewed,
    wide,
)

from pycudnn import Cudnn, DeviceBuffer, NotSupportedError

KINDS = ["batch", "instance", "layer", "rms"]


batcher = each_engine("kernel", "classic")


def forward(dnn, kind, x, scale, bias, axis=-1, **options):
    if kind == "batch":
        return dnn.batch_norm_training(x, scale, bias, **options)
    if kind == "instance":
        return dnn.instance_norm(x, scale, bias, **options)
    if kind == "layer":
        return dnn.layer_norm(x, scale, bias, axis=axis, **options)
    return dnn.rms_norm(x, scale, axis=axis, **options)


def backward(dnn, kind, x, dy, scale, saved, axis=-1, **options):
    options |= {"axis": axis} if kind in ("layer", "rms") else {}
    return getattr(dnn, f"{kind}_norm_backward")(x, dy, scale, saved, **options)


def own_axes(kind, rank, axis):
    """Those that scale and bias lie along."""
    return [1] if kind in ("batch", "instance") else sorted(np.atleast_1d(axis) % rank)


def parameters(kind, shape, dtype, axis=-1):
    sizes = tuple(shape[a] for a in own_axes(kind, len(shape), axis))
    return normal(sizes, dtype, 1), normal(sizes, dtype, 2)


def poison(dnn, like, dtype, view="first"):
    return None if like is None else viewed(np.full(like.shape, np.nan, dtype), view, dnn)


def compare(dnn, kind, shape, dtype, axis=-1, views=("first",) * 3, affine="float32"):
    """Runs both passes into poisoned outputs, and holds them against the reference."""
    x, dy = (normal(shape, np.float64) + 3).astype(dtype), normal(shape, dtype, 3)
    scale, bias = parameters(kind, shape, affine, axis) if affine else (None, None)
    exact = [a if a is None else wide(a) for a in (x, dy, scale, bias)]
    y, saved = forward(REFERENCE, kind, exact[0], *exact[2:], axis, eps=0.01)
    gradients = backward(REFERENCE, kind, *exact[:3], saved, axis)

    wider = np.result_type(np.float32, x.dtype if x.itemsize > 2 else np.float32)
    on_x, on_dy = viewed(x, views[0], dnn), viewed(dy, views[1], dnn)
    on_scale, on_bias = (a if a is None else dnn.to_device(a) for a in (scale, bias))
    out = poison(dnn, y, dtype, views[2]), (*(poison(dnn, a, wider) for a in saved[:2]), None)
    got_y, got = forward(dnn, kind, on_x, on_scale, on_bias, axis, eps=0.01, out=out)
    engine = dnn.last_plan.engine
    out = (
        poison(dnn, y, dtype, views[2]),
        *(poison(dnn, each, affine) for each in gradients[1:]),
    )
    dx, *rest = backward(dnn, kind, on_x, on_dy, on_scale, got, axis, out=out)
    assert dnn.last_plan.engine == engine

    # x lies about 3 from zero, and the terms of x - mean are of that size.
    inverse, gain = saved.inverse_deviation.max(), abs(exact[2]).max() if affine else 1
    terms = 1 + 6 * inverse * (x.itemsize > 2)
    assert_within(got_y, y, abs(y) + gain * terms)
    assert_within(got.inverse_deviation, saved.inverse_deviation, ulps=16 + 8 * inverse)
    if kind != "rms":
        assert_within(got.mean, saved.mean, 4)
    assert_within(dx, gradients[0], abs(gradients[0]) + gain * inverse * terms)
    for result, expected in zip(rest, gradients[1:]):
        assert (result is None) == (expected is None)
        if expected is not None:
            sums = (x.size / expected.size) ** 0.5 * (1 + 6 * inverse * (result.dtype.itemsize > 2))
            assert_within(result, expected, abs(expected) + sums)
    return engine


@pytest.mark.parametrize(
    ("kind", "shape", "axis"),
    [
        *(("batch", shape, None) for shape in [(5, 3), (2, 3, 4), (2, 2, 2, 1, 3)]),
        ("instance", (2, 3, 2, 3), None),
        *((kind, (2, 3, 4), axis) for kind in ("layer", "rms") for axis in (-1, 1, (2, 0))),
    ],
)
def test_gradients_by_finite_differences(cpu, kind, shape, axis):
    operands = [normal(shape, np.float64), *parameters(kind, shape, np.float64, axis)]
    dy = normal(shape, np.float64, 3)
    _, saved = forward(cpu, kind, *operands, axis, eps=0.1)
    for place, gradient in enumerate(
        backward(cpu, kind, operands[0], dy, operands[1], saved, axis)
    ):

        def function(value, place=place):
            changed = [*operands[:place], value, *operands[place + 1 :]]
            return forward(cpu, kind, *changed, axis, eps=0.1)[0]

        expected = finite_difference(function, operands[place], dy)
        np.testing.assert_allclose(gradient, expected, atol=1e-7, strict=True)


def test_one_value_per_channel_is_refused(batcher, side):
    mean, var = put(batcher, side, np.zeros(3)), put(batcher, side, np.ones(3))
    with pytest.raises(ValueError, match="more than one value per channel"):
        batcher.batch_norm_training(np.ones((1, 3, 1, 1)), np.ones(3), np.ones(3), mean, var)
    assert_equal(mean, 0)
    assert_equal(var, 1)


def test_the_running_variance_is_unbiased(batcher, side):
    mean, var = (put(batcher, side, np.float32([7])) for _ in range(2))
    x = put(batcher, side, np.float32([1, 3]).reshape(2, 1, 1, 1))
    y, saved = batcher.batch_norm_training(x, [1], [0], mean, var, momentum=1, eps=0)
    assert {type(y), type(saved.mean)} == {DeviceBuffer if side == "device" else np.ndarray}
    results = [host(each).ravel() for each in (y, mean, var, *saved[:2])]
    assert_within(np.concatenate(results), np.array([-1.0, 1, 2, 2, 2, 1]))
    batcher.batch_norm_training(np.float32([[0], [4]]), [1], [0], mean, var, momentum=0.25)
    assert_within(var, np.array([0.75 * 2 + 0.25 * 8]))


def test_eps_is_not_clamped(batcher):
    y = batcher.batch_norm_inference(np.float32([[0.001]]), [1], [0], [0], [1e-6], eps=1e-8)
    assert y.item() == pytest.approx(0.9950, abs=1e-4)


def test_a_batch_over_65535(batcher):
    x = normal((65537, 2, 1, 1))
    y = batcher.batch_norm_inference(x, [1, 2], [0, 1], [1, 0], [4, 1], eps=0)
    assert_within(y[:, :, 0, 0], wide(x)[:, :, 0, 0] * [0.5, 2] + [-0.5, 1], 8)
    y, _ = batcher.batch_norm_training(x, [1, 1], [0, 0], eps=0)
    assert_within(y, (wide(x) - wide(x).mean(0)) / wide(x).std(0), 8)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
@pytest.mark.gpu
def test_half_parameters_and_statistics(batcher, dtype):
    x = normal((4, 3, 4, 4), dtype)
    scale, bias, mean, var = (abs(normal((3,), dtype, seed)) for seed in range(4))
    exact = [wide(each) for each in (x, scale, bias, mean, var)]
    expected = REFERENCE.batch_norm_inference(*exact)
    assert_within(
        batcher.batch_norm_inference(x, scale, bias, mean, var), expected, 1 + abs(expected)
    )
    expected, _ = REFERENCE.batch_norm_training(*exact)
    y, saved = batcher.batch_norm_training(x, scale, bias, mean, var)
    assert (y.dtype, saved.mean.dtype) == (dtype, np.float32)
    for result, wanted in zip((y, mean, var), (expected, *exact[3:])):
        assert_within(result, wanted, 1 + abs(wanted))


def test_dy_in_another_layout_or_broadcast(batcher):
    x, scale, row = normal((4, 3, 4, 4)), normal((3,)), normal((4,))
    _, saved = batcher.batch_norm_training(x, scale, scale)
    dy = np.broadcast_to(row, x.shape)
    expected = REFERENCE.batch_norm_backward(x, dy.copy(), scale, saved)
    on_device = batcher.to_device(row)
    spread = DeviceBuffer.from_pointer
    views = [dy, viewed(dy, "last", batcher)]
    if batcher.device != "cpu":
        views.append(spread(on_device.ptr, x.shape, "f4", strides=(0, 0, 0, 4), owner=on_device))
    for view in views:
        for result, wanted in zip(batcher.batch_norm_backward(x, view, scale, saved), expected):
            assert_within(result, wide(wanted), 16)


@pytest.mark.parametrize(("dtype", "view"), list(zip(FLOATS, ["last", "first", "sliced", "last"])))
def test_inference_scales_and_accumulates(batcher, dtype, view):
    x, old = normal((3, 8, 2, 3, 4), dtype), normal((3, 8, 2, 3, 4), dtype, 1)
    scale, bias, mean, var = (abs(normal((8,), seed=seed)) + 0.5 for seed in range(4))
    s, b, m, v = (wide(each).reshape(8, 1, 1, 1) for each in (scale, bias, mean, var))
    expected = 0.5 * ((wide(x) - m) / np.sqrt(v + 1e-5) * s + b) - 2 * wide(old)
    out, x = viewed(old, view, batcher), viewed(x, view, batcher)
    batcher.batch_norm_inference(x, scale, bias, mean, var, out=out, alpha=0.5, beta=-2)
    assert_within(out, expected, abs(expected) + 4)


@pytest.mark.gpu
@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("engine", ["kernel", "classic"])
def test_batch_norm_engines(engine, dtype, view):
    affine = "float64" if dtype == np.float64 else "float32"
    with Cudnn(engine=engine) as dnn:
        assert compare(dnn, "batch", (5, 24, 6, 4), dtype, None, (view,) * 3, affine) == engine


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kind", "shape", "dtype", "view"),
    [
        ("batch", (8, 32, 6, 6), np.float16, "last"),
        ("batch", (8, 32, 2, 3, 6), FLOATS[1], "last"),
        ("batch", (5, 8, 7, 2), np.float32, "last"),
        ("layer", (3, 9, 256), np.float16, "first"),
        ("layer", (37, 100), np.float32, "sliced"),
        ("rms", (3, 9, 256), FLOATS[1], "first"),
    ],
)
def test_the_graph_engine(kind, shape, dtype, view):
    with Cudnn(engine="graph") as dnn:
        assert compare(dnn, kind, shape, dtype, -1, (view,) * 3) == "graph"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kind", "shape", "axis", "dtype", "view", "affine"),
    [
        ("batch", (40, 16, 32, 32), None, np.float16, "last", "float32"),
        ("batch", (40, 2, 64, 64), None, np.float32, "first", "float32"),
        ("batch", (30011, 3), None, np.float32, "first", None),
        ("instance", (2, 8, 128, 96), None, np.float32, "last", "float32"),
        ("instance", (3, 5, 7), None, FLOATS[1], "first", FLOATS[1]),
        ("layer", (37, 4096), -1, np.float16, "first", "float16"),
        ("layer", (1100, 2048), -1, np.float32, "first", "float32"),
        ("layer", (2, 200003), -1, np.float32, "first", "float32"),
        ("layer", (1001,), -1, np.float32, "first", "float32"),
        ("layer", (3, 24, 8, 8), 1, np.float32, "first", "float32"),
        ("layer", (2001, 6, 4), (1, 2), np.float64, "first", None),
        ("rms", (700, 320), -1, FLOATS[1], "first", "float32"),
        ("rms", (3, 100000), -1, np.float64, "first", "float64"),
    ],
)
def test_each_shape_of_kernel(kind, shape, axis, dtype, view, affine):
    with Cudnn(engine="kernel") as dnn:
        compare(dnn, kind, shape, dtype, axis, (view,) * 3, affine)
        assert dnn.last_plan.copies == ()


@pytest.mark.gpu
@settings(max_examples=12)
@given(
    kind=st.sampled_from(KINDS),
    shape=st.lists(st.integers(2, 9), min_size=3, max_size=5).map(tuple),
    dtype=st.sampled_from(FLOATS),
    axis=st.sampled_from([-1, 1, (0, 2), (-2, -1)]),
    views=st.tuples(*[st.sampled_from(VIEWS)] * 3),
)
def test_any_strides(kind, shape, dtype, axis, views):
    with Cudnn() as dnn:
        compare(dnn, kind, shape, dtype, axis, views, dtype)


@pytest.mark.gpu
def test_large_half_batches_with_their_channels_last(gpu):
    """These go to cuDNN's own kernels, of which the gradient's is said to overflow."""
    shape = 32, 64, 64, 64
    x = (normal(shape) * 200 + 5000).astype("f2")
    dy, scale = (normal(shape, seed=1) * 2000 + 4000).astype("f2"), normal((64,))
    on_x, on_dy = viewed(x, "last", gpu), viewed(dy, "last", gpu)
    y, saved = gpu.batch_norm_training(on_x, scale, scale)
    assert gpu.last_plan.engine == "graph"
    gradients = gpu.batch_norm_backward(on_x, on_dy, scale, saved)
    assert gpu.last_plan.algorithm == "cudnnBatchNormalizationBackwardEx"
    x, dy, scale = wide(x[:, :4]), wide(dy[:, :4]), wide(scale[:4])
    expected, saved = REFERENCE.batch_norm_training(x, scale, scale)
    assert_within(y[:, :4], expected, abs(expected) + 1)
    dx, dscale, dbias = REFERENCE.batch_norm_backward(x, dy, scale, saved)
    assert_within(gradients[0][:, :4], dx, abs(dx) + 10)
    for result, wanted in zip(gradients[1:], (dscale, dbias)):
        assert_within(result[:4], wanted, dbias, ulps=128)


@pytest.mark.parametrize("view", ["first", "last"])
def test_a_large_mean_or_a_first_outlier_does_not_cancel(dnn, view):
    x = normal((16, 4, 32, 32))
    x[:, :2] += 1e4
    x[0, 1:3, 0, 0] = 3e4
    _, saved = dnn.batch_norm_training(viewed(x, view, dnn), None, None, eps=0)
    assert_within(saved.inverse_deviation, 1 / wide(x).std((0, 2, 3)), ulps=256)


@pytest.mark.parametrize("kind", ["batch", "layer"])
def test_what_is_not_finite_stays_with_its_own_statistic(dnn, kind):
    rows = normal((4, 64))
    rows[0, 0], rows[1, 9], rows[2] = np.inf, np.nan, 5
    y, saved = forward(dnn, kind, rows.T if kind == "batch" else rows, None, None)
    y = y.T if kind == "batch" else y
    assert np.isnan(y[:2]).all()
    assert_equal(y[2], 0)
    assert np.isfinite(y[3]).all()
    assert_equal(saved.mean.ravel()[:3], [np.inf, np.nan, 5])


def test_scalars_make_no_new_plan(batcher):
    x, scale, mean, var = normal((8, 2)), np.ones(2, "f4"), np.zeros(2, "f4"), np.ones(2, "f4")
    for eps, momentum in [(1e-5, 0.1), (0.5, 0.7), (np.float32(2), 1)]:
        expected = (1 - momentum) * wide(mean) + momentum * wide(x).mean(0)
        _, saved = batcher.batch_norm_training(
            x, scale, scale, mean, var, eps=eps, momentum=momentum
        )
        assert_within(saved.inverse_deviation, 1 / np.sqrt(wide(x).var(0) + eps))
        assert_within(mean, expected, 1)
    assert batcher.usage().plans == 1


@pytest.mark.gpu
def test_the_graph_engine_reads_scalars_at_each_launch():
    x = normal((8, 32, 6, 6), np.float16)
    with Cudnn(engine="graph") as dnn:
        on_x, scale, out = viewed(x, "last", dnn), dnn.to_device(np.ones(32, "f4")), None
        running = dnn.zeros(32, "f4"), dnn.zeros(32, "f4")
        for eps, momentum in [(1e-5, 0.1), (0.5, 0.7), (2.0, 0.3)]:
            expected = [wide(each) for each in running]
            options = {"eps": eps, "momentum": momentum}
            _, saved = REFERENCE.batch_norm_training(wide(x), None, None, *expected, **options)
            out = dnn.batch_norm_training(on_x, scale, scale, *running, **options, out=out)
            for result, wanted in zip((*running, *out[1][:2]), (*expected, *saved[:2])):
                assert_within(result, wanted, 2)


def test_each_replay_updates_the_running_statistics(batcher):
    x, ones = batcher.to_device(np.float32([[6], [10]])), batcher.to_device(np.float32([1]))
    mean, var = batcher.zeros(1, "f4"), batcher.zeros(1, "f4")
    with batcher.capture() as graph:
        batcher.batch_norm_training(x, ones, ones, mean, var, momentum=0.5)
    for expected in (4.0, 6.0, 7.0):
        graph.launch()
        assert (mean.item(), var.item()) == pytest.approx((expected, expected))


def test_empty_arrays(dnn):
    x, scale = np.ones((0, 3)), np.ones(3)
    assert dnn.batch_norm_inference(x, scale, scale, scale, scale).shape == (0, 3)
    y, saved = dnn.layer_norm(x, scale, scale)
    assert (y.shape, saved.mean.shape) == ((0, 3), (0, 1))
    assert_equal(dnn.layer_norm_backward(x, x, scale, saved)[1], np.zeros(3))
    assert_equal(dnn.layer_norm(x.T)[1].mean, np.full((3, 1), np.nan))


X, C = np.ones((2, 3, 4), "f4"), np.ones(3, "f4")
SAVED = (C, C, 1e-5)


@pytest.mark.parametrize(
    ("method", "arguments", "options", "error", "message"),
    [
        ("batch_norm_training", (X.astype(int), C, C), {}, TypeError, "x is int64"),
        ("batch_norm_training", (C, C, C), {}, ValueError, "rank 2 to 5"),
        ("batch_norm_training", (X[:0], C, C), {}, ValueError, "more than one value"),
        ("batch_norm_training", (X, C[:2], C), {}, ValueError, r"scale is \(2,\), but must be"),
        ("batch_norm_training", (X, C, C.astype("f8")), {}, TypeError, "bias is float64"),
        ("batch_norm_training", (X, C, C, C.copy()), {}, ValueError, "go together"),
        ("batch_norm_training", (X, C, C, [0] * 3, [1] * 3), {}, TypeError, "running_mean is of"),
        ("batch_norm_training", (X, C, C, *[C.copy()] * 2), {}, ValueError, "running_var overlaps"),
        ("batch_norm_training", (X, C, C), {"momentum": 1.5}, ValueError, "momentum is 1.5"),
        ("batch_norm_training", (X, C, C), {"eps": -1}, ValueError, "eps is -1.0"),
        ("batch_norm_training", (X, C, C), {"eps": np.nan}, ValueError, "eps is nan"),
        ("batch_norm_training", (X, C, C), {"eps": "0"}, TypeError, "eps must be a real"),
        ("batch_norm_backward", (X, X[:1], C, SAVED), {}, ValueError, r"dy is \(1, 3, 4\)"),
        ("batch_norm_backward", (X, X, C, C), {}, TypeError, "saved must be"),
        ("batch_norm_backward", (X, X, C, (None, C, 0)), {}, TypeError, "saved.mean is None"),
        ("instance_norm", (X[0],), {}, ValueError, "rank 3 to 5"),
        ("instance_norm_backward", (X, X, C, SAVED), {}, ValueError, r"saved.mean is \(3,\)"),
        ("layer_norm", (X, C), {}, ValueError, r"scale is \(3,\), but must be \(4,\)"),
        ("layer_norm", (X,), {"axis": 3}, ValueError, "axis is 3"),
        ("layer_norm", (X,), {"axis": (2, -1)}, ValueError, "none twice"),
        ("rms_norm", (X,), {"axis": None}, TypeError, "axis must be an integer"),
        ("rms_norm_backward", (X, X, None, SAVED), {}, ValueError, "not come from rms_norm"),
    ],
)
def test_bad_input_writes_nothing(dnn, method, arguments, options, error, message):
    out = np.full(arguments[0].shape, 7, "f4")
    others = (None, None) if method.endswith("backward") and "rms" not in method else (None,)
    with pytest.raises(error, match=f"{method}: .*{message}"):
        getattr(dnn, method)(*arguments, **options, out=(out, *others))
    assert_equal(out, 7)


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["classic", "graph"])
def test_cudnn_needs_a_scale(engine):
    with Cudnn(engine=engine) as dnn, pytest.raises(NotSupportedError, match="need a scale"):
        dnn.batch_norm_training(X, None, None)

"""Sums whose rounding errors all lean one way, or whose terms are far larger than their result."""

import numpy as np
import pytest
from support import REFERENCE, assert_within, normal, viewed, wide

from pycudnn import Cudnn
from pycudnn.ops.norm import kernel


@pytest.fixture(params=[2**30, 0], ids=["workspace", "no workspace"])
def limited(request, device):
    """With no workspace there are no slices, so each thread has many more terms."""
    with Cudnn(device, workspace_limit=request.param) as handle:
        yield handle


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shape", "axis"), [((2**23,), 0), ((2**18, 32), 0), ((3, 2**21 + 1), 1)])
def test_a_sum_of_one_value_does_not_drift(limited, shape, axis, dtype):
    x = np.full(shape, 0.1, dtype)
    expected = wide(x).take(0, axis) * shape[axis]
    assert_within(limited.reduce(x, "sum", axis), np.asarray(expected), ulps=128)


@pytest.mark.gpu
def test_the_columns_of_a_huge_matrix_do_not_drift(gpu):
    """Even with slices that fill a Hopper card, a thread would have some 2000 terms."""
    x = np.full((540_000, 1001), 0.1, np.float32)
    assert_within(gpu.reduce(x, "sum", 0), wide(x[0]) * len(x), ulps=128)


@pytest.mark.parametrize("axis", [0, 1])
def test_runs_lose_no_element(limited, axis):
    x = np.ascontiguousarray(np.moveaxis(np.rint(3 * normal((2**20 + 4, 4))), 0, axis))
    np.testing.assert_array_equal(limited.reduce(x, "sum", axis), wide(x).sum(axis))
    np.testing.assert_array_equal(limited.reduce(x, "argmax", axis), x.argmax(axis))
    expected = REFERENCE.softmax(wide(x), axis)
    assert_within(limited.softmax(x, axis), expected, ulps=128)


def test_a_cumulative_sum_of_one_value_does_not_drift(dnn):
    x = np.full(70000, 1e6 + 0.1)
    assert_within(dnn.cumsum(x, 0), x * np.arange(1, 70001), ulps=32)


def test_the_gradient_of_a_large_affine_grid_does_not_drift(dnn):
    dtheta = dnn.affine_grid_backward(np.full((1, 1000, 1000, 2), 0.1))
    assert_within(dtheta[..., 2], np.full((1, 2), 1e5), ulps=128)


def test_the_gradient_of_a_long_ctc_walk_does_not_drift(dnn):
    _, dx = dnn.ctc_loss(np.zeros((600, 1, 5)), [[1]], None, [0])
    assert_within(dx, np.broadcast_to([-0.8, 0.2, 0.2, 0.2, 0.2], dx.shape))


@pytest.mark.parametrize("view", ["first", "last", "fortran"])
@pytest.mark.parametrize(("shape", "groups"), [((3, 16, 32, 32), 1), ((3, 8, 96, 128), 2)])
def test_a_mean_near_zero_keeps_its_digits(limited, shape, groups, view):
    x = normal(shape)
    x[:, 0, 0, 0] = 30
    rows = wide(x).reshape(3, groups, -1)
    _, saved = limited.group_norm(viewed(x, view, limited), groups)
    assert_within(saved.mean, rows.mean(-1), rows.shape[-1] ** -0.5, ulps=32)


def assert_a_constant_dy_cancels(dnn, kind, x, view, value, *groups):
    """y has a mean of 0 whatever x is, so dx is 0, and so is dscale where a channel is a group."""
    scale, dy = np.ones(x.shape[1], np.result_type(x, np.float32)), np.full_like(x, value)
    forward = getattr(REFERENCE, f"{kind}_norm" + "_training" * (kind == "batch"))
    _, saved = forward(x, *groups, scale, scale)
    given = viewed(x, view, dnn), viewed(dy, view, dnn)
    dx, dscale, dbias = getattr(dnn, f"{kind}_norm_backward")(*given, *groups, scale, saved)
    exact = getattr(REFERENCE, f"{kind}_norm_backward")(
        wide(x), wide(dy), *groups, wide(scale), (*map(wide, saved[:2]), saved.eps)
    )
    size = abs(value) * np.finfo(scale.dtype).eps
    assert abs(wide(dx) - exact[0]).max() <= 4 * size + np.finfo(x.dtype).smallest_subnormal
    assert_within(dscale, exact[1], abs(value) * (x.size / scale.size) ** 0.5, ulps=32)
    assert_within(dbias, exact[2], ulps=4)


@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize(("dtype", "value"), [("f2", 1), ("f4", 1000.1), ("f8", 1000.1)])
@pytest.mark.parametrize("kind", [("batch",), ("instance",), ("group", 2), ("group", 8)], ids=str)
def test_a_constant_dy_cancels(limited, kind, dtype, value, view):
    x = normal((2, 8, 128, 257), dtype)
    assert_a_constant_dy_cancels(limited, kind[0], x, view, value, *kind[1:])


@pytest.mark.gpu
@pytest.mark.parametrize("value", [1, -0.1])
@pytest.mark.parametrize(
    ("engine", "dtype", "view"),
    [("graph", "f2", "last"), ("classic", "f2", "last"), ("classic", "f4", "first")],
)
def test_a_constant_dy_cancels_after_cudnn(engine, dtype, view, value):
    with Cudnn(engine=engine) as dnn:
        assert_a_constant_dy_cancels(dnn, "batch", normal((11, 32, 56, 56), dtype), view, value)
        assert dnn.last_plan.engine == engine


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["graph", "classic"])
def test_cudnns_gradient_stands_unless_dy_is_mostly_its_mean(monkeypatch, engine):
    monkeypatch.setattr(kernel, "ORIGIN", "value_t(NAN)")  # It marks what our kernel computes.
    x, dy = (normal((8, 32, 16, 16), np.float16, seed) for seed in range(2))
    scale = np.ones(32, np.float32)
    _, saved = REFERENCE.batch_norm_training(x, scale, scale)
    with Cudnn(engine=engine) as dnn:
        for given, again in [(dy, False), (dy + 20, True), (dy + 1, False), (dy * (dy > 2), False)]:
            arrays = (viewed(each, "last", dnn) for each in (x, given))
            _, dscale, _ = dnn.batch_norm_backward(*arrays, scale, saved)
            np.testing.assert_array_equal(np.isnan(wide(dscale)), again)


@pytest.fixture(params=["auto", "classic"])
def either(request):
    with Cudnn(engine=request.param) as handle:
        yield handle


def repeating(shape, dtype):
    """So few values that the rounding errors of their sums lean one way."""
    return np.rint(1.5 * normal(shape)).astype(dtype)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 3000, 32), "f4"),
        ((2, 4096, 256), "f4"),
        ((1, 2**16, 32), "f8"),
        ((1, 2**21, 2), "f4"),
        ((2, 2**21, 1), "f4"),
    ],
)
def test_a_long_softmax_does_not_drift(either, shape, dtype):
    x, dy = repeating(shape, dtype), np.full(shape, 0.1, dtype)
    y, logs = (REFERENCE.softmax(x, 1, log=log) for log in (False, True))
    assert_within(either.softmax(x, 1), REFERENCE.softmax(wide(x), 1), ulps=128)
    expected = REFERENCE.softmax_backward(wide(y), wide(dy), 1)
    assert_within(either.softmax_backward(y, dy, 1), expected, y * dy, ulps=128)
    expected = REFERENCE.softmax_backward(wide(logs), wide(dy), 1, log=True)
    dx = either.softmax_backward(logs, dy, 1, log=True)
    assert_within(dx, expected, dy * (1 + y * shape[1]), ulps=128)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((1, 2, 1024, 1024), (1024, 1024)),
        ((32, 32, 64, 64), (64, 64)),
        ((1, 2, 127, 127), (64, 64)),
        ((1, 2, 255, 255), (128, 128)),
        ((1, 2, 8191), (4096,)),
        ((1, 2, 2**15), (2**14,)),
        ((1, 2, 4096), (4096,)),
        ((1, 2, 16, 16, 16), (16, 16, 16)),
    ],
)
def test_a_large_pooling_window_does_not_drift(either, shape, window):
    x = np.full(shape, 0.1, np.float32)
    y = either.pool(x, window, mode="avg", stride=1)
    assert_within(y, np.full(y.shape, wide(x).flat[0]), ulps=128)
    y, expected = np.full_like(y, 0.1), wide(x).flat[0]
    for taps, outputs in zip(window, y.shape[2:]):
        expected = np.multiply.outer(expected, np.convolve(np.ones(taps), np.ones(outputs)) / taps)
    dx = either.pool_backward(x, y, y, window, mode="avg", stride=1)
    assert_within(dx, np.broadcast_to(expected, x.shape), ulps=128)


@pytest.mark.gpu
@pytest.mark.parametrize("taps", [64, 128])
def test_the_gradient_of_a_maximum_that_wins_every_window_does_not_drift(either, taps):
    x = np.zeros((1, 2, 2 * taps - 1, 2 * taps - 1), np.float32)
    y = np.full((1, 2, taps, taps), 0.1, np.float32)
    x[..., taps - 1, taps - 1] = 0.1
    assert_within(either.pool_backward(x, y, y, taps, stride=1), wide(x) * taps**2, ulps=128)


@pytest.mark.gpu
def test_the_gradients_of_a_million_sampled_points_do_not_drift(either):
    grid, x = np.full((1, 1000, 1000, 2), 0.1, np.float32), np.ones((1, 1, 2, 2), np.float32)
    dtheta = either.affine_grid_backward(grid, align_corners=True)
    assert_within(dtheta[..., 2], wide(grid)[:, 0, 0] * 1e6, ulps=128)
    dy = np.full((1, 1, 1000, 1000), 0.1, np.float32)
    dx, _ = either.grid_sample_backward(x, grid, dy, align_corners=True)
    expected, _ = REFERENCE.grid_sample_backward(*map(wide, (x, grid, dy)), align_corners=True)
    assert_within(dx, expected)
    assert "Sampler" not in either.last_plan.algorithm  # cuDNN's takes many seconds for this.


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((2**21, 2), "f4"), ((2**21, 2), "f2"), ((2**19, 8, 2, 1), "f2"), ((2**17, 64, 2, 1), "f2")],
)
def test_the_norm_of_a_long_batch_does_not_drift(either, shape, dtype):
    x, ones = ((repeating(shape, "f8") + 1) / 10).astype(dtype), np.ones(shape[1], np.float32)
    _, exact = REFERENCE.batch_norm_training(wide(x), wide(ones), wide(ones))
    given, running = viewed(x, "last", either), {"running_mean": 0 * ones, "running_var": ones + 0}
    _, saved = either.batch_norm_training(given, ones, ones, **running, momentum=1)
    assert_within(saved.inverse_deviation, exact.inverse_deviation, ulps=128)
    assert_within(running["running_mean"], exact.mean.ravel(), ulps=128)
    found = either.batch_norm_backward(given, given, ones, saved)
    expected = REFERENCE.batch_norm_backward(wide(x), wide(x), wide(ones), exact)
    for result, sums in zip(found[1:], expected[1:]):
        assert_within(result, sums, ulps=128)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_the_gradient_of_a_few_rows_gathered_often_does_not_drift(device, dtype, deterministic):
    dy, indices = np.full((2**20, 4), 0.1, dtype), np.arange(2**20) % 2
    with Cudnn(device, deterministic=deterministic) as dnn:
        assert_within(dnn.gather_backward(dy, indices, (2, 4), 0), wide(dy[:2]) * 2**19)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(
    ("shape", "axis", "count"), [((1,), 0, 9001), ((3, 5, 4), 1, 45001), ((2, 300), 0, 17000)]
)
def test_a_crowded_gather_gradient_loses_no_term(limited, shape, axis, count, dtype):
    dy = repeating((*shape[:axis], count, *shape[axis + 1 :]), dtype)
    indices, old = np.random.default_rng(0).integers(shape[axis], size=count), np.ones(shape, dtype)
    expected = np.stack(
        [wide(dy).compress(indices == i, axis).sum(axis) for i in range(shape[axis])], axis
    )
    np.testing.assert_array_equal(limited.gather_backward(dy, indices, shape, axis), expected)
    out = viewed(old, "fortran", limited)
    limited.gather_backward(dy, indices, shape, axis, out=out, alpha=2, beta=1)
    np.testing.assert_array_equal(wide(out), 2 * expected + 1)


def test_the_gradients_of_one_pixel_spread_widely_do_not_drift(dnn):
    dy = np.full((1, 2, 1001, 1001), 0.1, np.float32)
    expected = wide(dy[..., :1, :1]) * 1001**2
    assert_within(dnn.pad_backward(dy, (500, 500), mode="edge"), expected, ulps=128)
    assert_within(dnn.resize_backward(dy, (1, 2, 1, 1)), expected, ulps=128)

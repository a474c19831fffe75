"""Group norm, against its formula in NumPy and against finite differences."""

import numpy as np
import pytest
from support import (
    FLOATS,
    REFERENCE,
    VIEWS,
    assert_equal,
    assert_within,
    finite_difference,
    normal,
    viewed,
    wide,
)

BY_CHANNELS = (2, 40, 57, 59)
"""With its channels last, an x this large takes the steps of kernel_groups.py."""


def formula(x, groups, scale=None, bias=None, eps=0.01):
    """y, the mean and the inverse deviation, in float64."""
    rows, spread = wide(x).reshape(len(x), groups, -1), (-1, *[1] * (x.ndim - 2))
    mean, inverse = rows.mean(2), 1 / np.sqrt(rows.var(2) + eps)
    y = ((rows - mean[..., None]) * inverse[..., None]).reshape(x.shape)
    y = y if scale is None else y * wide(scale).reshape(spread)
    return y if bias is None else y + wide(bias).reshape(spread), mean, inverse


def compare(dnn, shape, groups, dtype, views=("first",) * 3, affine="float32"):
    """Runs both passes into poisoned outputs, and gives the algorithms that ran."""
    # Each channel has its own mean, so a mix-up of channels or groups shows.
    means = 3 + normal(shape[:2] + (1,) * (len(shape) - 2), np.float64, 4)
    x, dy = (normal(shape, np.float64) + means).astype(dtype), normal(shape, dtype, 3)
    scale, bias = (affine and normal(shape[1:2], affine, seed) for seed in (1, 2))
    y, mean, inverse = formula(x, groups, scale, bias)
    exact = wide(x), wide(dy), groups, affine and wide(scale), (mean, inverse, 0.01)
    dx, *sums = REFERENCE.group_norm_backward(*exact)

    on_x, on_dy = viewed(x, views[0], dnn), viewed(dy, views[1], dnn)
    outs = [viewed(np.full(shape, np.nan, dtype), views[2], dnn) for _ in range(2)]
    got_y, saved = dnn.group_norm(on_x, groups, scale, bias, eps=0.01, out=(outs[0], None))
    plans = [dnn.last_plan]
    got_dx, *got = dnn.group_norm_backward(
        on_x, on_dy, groups, scale, saved, out=(outs[1], None, None)
    )
    plans.append(dnn.last_plan)

    # x lies about 3 from zero, and the terms of x - mean are of that size.
    most, gain = inverse.max(), abs(wide(scale)).max() if affine else 1
    terms = 1 + 6 * most * (x.itemsize > 2)
    assert_within(got_y, y, abs(y) + gain * terms)
    assert_within(saved.mean, mean, 4)
    assert_within(saved.inverse_deviation, inverse, ulps=16 + 8 * most)
    assert_within(got_dx, dx, abs(dx) + gain * most * terms)
    assert affine or got == [None, None]
    for result, expected in zip(got, sums) if affine else ():
        assert result.dtype == affine
        size = (x.size / shape[1]) ** 0.5 * (1 + 6 * most * (result.dtype.itemsize > 2))
        assert_within(result, expected, abs(expected) + size)
    assert [plan.copies for plan in plans] == [(), ()]
    return {plan.algorithm for plan in plans}


@pytest.mark.parametrize(("shape", "groups"), [((3, 6), 2), ((2, 6, 3), 3), ((2, 4, 2, 3), 1)])
def test_gradients_by_finite_differences(cpu, shape, groups):
    operands = [normal(each, np.float64, n) for n, each in enumerate([shape, *[shape[1:2]] * 2])]
    x, scale, bias = operands
    dy, (_, saved) = normal(shape, np.float64, 3), cpu.group_norm(x, groups, scale, bias, eps=0.01)
    for place, gradient in enumerate(cpu.group_norm_backward(x, dy, groups, scale, saved)):

        def function(value, place=place):
            x, *parameters = [*operands[:place], value, *operands[place + 1 :]]
            return formula(x, groups, *parameters)[0]

        expected = finite_difference(function, operands[place], dy)
        np.testing.assert_allclose(gradient, expected, atol=1e-7, strict=True)


@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize(
    ("shape", "groups", "dtype", "affine"),
    [
        ((50, 48), 3, "float32", "float32"),
        ((50, 48), 3, "float16", None),
        ((3, 12, 7), 12, "float64", "float64"),
        ((4, 32, 8, 8), 8, "bfloat16", "bfloat16"),
        ((4, 32, 8, 8), 8, "float32", None),
        ((1, 6, 40, 40, 40), 1, "float32", "float32"),
        ((1, 256, 36, 36), 2, "float16", "float32"),
        ((2, 4, 2, 1, 3, 2, 2, 3), 2, "float32", "float32"),
    ],
)
def test_each_shape_of_kernel(dnn, shape, groups, dtype, affine, view):
    compare(dnn, shape, groups, dtype, (view,) * 3, affine)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "groups", "dtype", "affine", "others"),
    [
        (BY_CHANNELS, 4, "float16", "float16", "last"),
        (BY_CHANNELS, 8, "bfloat16", "float32", "first"),
        (BY_CHANNELS, 20, "float32", None, "last"),
        (BY_CHANNELS, 4, "float64", "float32", "sliced"),
        ((1, 9, 30_001), 3, "float32", "float32", "last"),
        ((130, 64, 6, 6), 32, "float16", "float32", "last"),
    ],
)
def test_narrow_groups_with_their_channels_last(gpu, shape, groups, dtype, affine, others):
    assert compare(gpu, shape, groups, dtype, ("last", others, others), affine) == {"by channels"}


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype"), [((35, 62, 1095), "float16"), ((140, 62, 129), "float32")]
)
def test_many_groups_of_an_odd_length(gpu, shape, dtype):
    """Their packs are single elements, of which a thread then takes more than four."""
    assert compare(gpu, shape, 31, dtype) == {"sweep"}


@pytest.mark.gpu
def test_one_large_group_is_shared_among_blocks(gpu):
    assert all("slices" in each for each in compare(gpu, (1, 4, 512, 512), 1, "float32"))


@pytest.mark.parametrize("turn", range(len(VIEWS)))
def test_any_strides(dnn, turn):
    compare(dnn, (3, 6, 5, 8), 2, FLOATS[turn % 4], (VIEWS * 2)[turn : turn + 3])


@pytest.mark.parametrize("view", ["first", "last"])
def test_a_large_mean_or_a_first_outlier_does_not_cancel(dnn, view):
    x = normal(BY_CHANNELS) + normal((40, 1, 1))
    x[:, :20] += 1e4
    x[0, 10:30, 0, 0] = 3e4
    _, saved = dnn.group_norm(viewed(x, view, dnn), 4, eps=0)
    assert_within(saved.inverse_deviation, formula(x, 4, eps=0)[2], ulps=256)


@pytest.mark.parametrize("view", ["first", "last"])
def test_what_is_not_finite_stays_in_its_group(dnn, view):
    x = normal(BY_CHANNELS)
    x[0, 0, 0, 0], x[0, 13, 9, 9], x[0, 20:30] = np.inf, np.nan, 5.1
    y, saved = dnn.group_norm(viewed(x, view, dnn), 4)
    assert_equal(y[0, :20], np.nan)
    assert_equal(y[0, 20:30], 0)
    assert np.isfinite(wide(y).reshape(8, -1)[3:]).all()
    assert_equal(saved.mean[0, :3], np.float32([np.inf, np.nan, 5.1]))


def test_empty_arrays(dnn):
    x, scale = np.ones((0, 4, 3)), np.ones(4)
    y, saved = dnn.group_norm(x, 2, scale)
    assert (y.shape, saved.mean.shape) == ((0, 4, 3), (0, 2))
    assert_equal(dnn.group_norm_backward(x, x, 2, scale, saved)[1], np.zeros(4))


@pytest.mark.parametrize(
    ("x", "groups", "scale", "error", "message"),
    [
        (np.ones((2, 6)), 4, None, ValueError, "groups is 4, but must divide the 6 channels"),
        (np.ones((2, 6)), 0, None, ValueError, "groups is 0, but must be at least 1"),
        (np.ones((2, 6)), np.ones(6), None, TypeError, "groups must be an integer"),
        (np.ones((2, 6)), 2, np.ones(2), ValueError, r"scale is \(2,\), but must be \(6,\)"),
        (np.ones(6), 2, None, ValueError, r"x is \(6,\), but must be \(N, C"),
        (np.ones((2, 6), int), 2, None, TypeError, "x is int64"),
    ],
)
def test_bad_input_writes_nothing(dnn, x, groups, scale, error, message):
    out = np.full((2, 6), 7.0)
    with pytest.raises(error, match=f"group_norm: {message}"):
        dnn.group_norm(x, groups, scale, out=(out, None))
    assert_equal(out, 7)


def test_the_gradient_refuses_what_was_saved_for_other_groups(dnn):
    x = normal((2, 6, 4))
    with pytest.raises(ValueError, match=r"saved.mean is \(2, 2\), but must be \(2, 3\)"):
        dnn.group_norm_backward(x, x, 3, None, dnn.group_norm(x, 2)[1])

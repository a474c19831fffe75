"""Pad, tile and resize: against NumPy and exact fractions, and the kernel against the reference."""

from fractions import Fraction
from math import ceil, floor

import numpy as np
import pytest
from against_reference import SCALINGS, check, method
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    BFLOAT16,
    REFERENCE,
    assert_equal,
    assert_within,
    host,
    normal,
    small_integers,
    viewed,
    wide,
)

PAD_MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]
ROUNDINGS = {
    "floor": floor,
    "ceil": ceil,
    "round_prefer_floor": lambda position: ceil(position - Fraction(1, 2)),
    "round_prefer_ceil": lambda position: floor(position + Fraction(1, 2)),
}
POSITIONS = {
    "half_pixel": lambda j, n, m: Fraction((2 * j + 1) * n - m, 2 * m),
    "asymmetric": lambda j, n, m: Fraction(j * n, m),
    "align_corners": lambda j, n, m: Fraction(j * (n - 1), max(m - 1, 1)),
}
LAYOUTS = [
    ("float32", "first", "first"),
    ("float16", "last", "last"),
    (BFLOAT16, "offset", "first"),
    ("float64", "flipped", "sliced"),
]


def assert_adjoint(x, y, dy, dx):
    """Both operations are linear, so the gradient is right if <y, dy> is <x, dx>."""
    np.testing.assert_allclose(np.sum(wide(y) * dy), np.sum(x * wide(dx)), 1e-12, 1e-12)


@pytest.mark.parametrize("mode", PAD_MODES)
def test_pad_is_numpys_after_a_crop(dnn, mode):
    @settings(max_examples=60)
    @given(
        st.lists(st.tuples(st.integers(1, 5), *[st.integers(-2, 12)] * 2), min_size=2, max_size=2)
    )
    def check(axes):
        x, padding = normal([n for n, _, _ in axes], np.float64), [pair for _, *pair in axes]
        cropped = x[tuple(slice(max(-a, 0), max(n + min(b, 0), 0)) for n, a, b in axes)]
        if cropped.size:
            y = dnn.pad(x, padding, mode=mode)
            assert_equal(y, np.pad(cropped, np.maximum(padding, 0), mode))
            dy = normal(y.shape, np.float64, 1)
            assert_adjoint(x, y, dy, dnn.pad_backward(dy, padding, mode=mode))

    check()


@pytest.mark.parametrize("mode", PAD_MODES)
@pytest.mark.parametrize(("dtype", "view", "out_view"), LAYOUTS)
def test_pad_in_any_layout(dnn, mode, dtype, view, out_view):
    x, padding = small_integers((3, 8, 19, 13), dtype), ((0, 0), (0, 0), (3, 1), (2, 1))
    expected = np.pad(
        wide(x), padding, mode, **{"constant_values": 7} if mode == "constant" else {}
    )
    out = viewed(np.full(expected.shape, np.nan, dtype), out_view, dnn)
    assert dnn.pad(viewed(x, view, dnn), padding[2:], mode=mode, value=7, out=out) is out
    assert_equal(out, expected)
    assert dnn.last_plan.copies == ()
    dx = viewed(x, view, dnn)
    dnn.pad_backward(out, padding, mode=mode, out=dx, alpha=0.5, beta=2)
    assert_within(dx, REFERENCE.pad_backward(expected, padding, mode=mode) / 2 + 2 * wide(x))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int64", -(2**63) + 1), ("uint64", 2**64 - 1), ("int8", -128), ("bool", 1), ("f4", np.inf)],
)
def test_pad_values_are_exact(dnn, dtype, value):
    x, edge = np.ones(14, dtype), np.array([value], dtype)
    assert_equal(dnn.pad(x, 1, value=value), np.concatenate([edge, x, edge]))


def test_pad_of_nothing_and_by_nothing(dnn):
    assert_equal(dnn.pad(np.ones((0, 2)), 1, value=3), np.full((2, 4), 3.0))
    assert_equal(dnn.pad(np.ones(3), [(-4, 3)], value=3), [3.0, 3.0])
    assert_equal(dnn.pad_backward(np.ones(2), [(-4, 3)]), np.zeros(3))
    assert_equal(dnn.pad_backward(np.ones(0), [(-3, 0)]), np.zeros(3))
    assert dnn.pad(np.ones((0, 2)), [1], mode="edge").shape == (0, 4)
    assert_equal(dnn.pad(np.float64(2), 1, alpha=3), 6)


def test_integer_gradients_wrap_around(dnn):
    assert_equal(dnn.pad_backward(np.int8([100, 100, 1, -2]), 1, mode="edge"), np.int8([-56, -1]))


@pytest.mark.parametrize(
    ("shape", "repeats"),
    [((3, 8), (5, 1)), ((3, 5), 3), ((2,), (2, 1, 3)), ((), 4), ((2, 3), (0, 2)), ((0, 3), 2)],
)
def test_tile_is_numpys(dnn, shape, repeats):
    x = small_integers(shape, np.int16, most=99)
    assert_equal(dnn.tile(x, repeats), np.tile(x, repeats))


@pytest.mark.parametrize("coordinates", POSITIONS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_is_exact_in_a_tie(dnn, coordinates, rounding):
    options = {"coordinates": coordinates, "rounding": rounding}
    for n, m in [(1, 5), (5, 1), (3, 9), (6, 9), (14, 21), (9, 3), (10, 7), (4, 13), (770, 2695)]:
        expected = [ROUNDINGS[rounding](POSITIONS[coordinates](j, n, m)) for j in range(m)]
        expected = np.clip(expected, 0, n - 1)
        assert_equal(dnn.resize(np.arange(n), m, **options), expected)
        counts = dnn.resize_backward(np.ones(m), n, **options)
        assert_equal(counts, np.bincount(expected, minlength=n))


def test_a_decimal_scale_means_what_it_says(dnn):
    y = dnn.resize(np.arange(50), scale=0.1, coordinates="asymmetric", rounding="floor")
    assert_equal(y, [0, 10, 20, 30, 40])


@pytest.mark.parametrize("coordinates", POSITIONS)
def test_linear_is_numpys_interp(dnn, coordinates):
    options = {"mode": "linear", "coordinates": coordinates}
    for n, m in [(1, 5), (5, 1), (3, 9), (9, 3), (10, 7), (4, 13), (501, 333)]:
        x, dy = normal((n,), np.float64), normal((m,), np.float64, 1)
        positions = [float(POSITIONS[coordinates](j, n, m)) for j in range(m)]
        y = dnn.resize(x, m, **options)
        np.testing.assert_allclose(y, np.interp(positions, np.arange(n), x), 0, 1e-12)
        assert_adjoint(x, y, dy, dnn.resize_backward(dy, n, **options))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_region_that_leaves_the_input(dnn, mode):
    x, dy = normal((4, 5), np.float64), normal((7, 3), np.float64, 1)
    options = {"mode": mode, "coordinates": "tf_crop_and_resize", "region": [(-0.5, 1), (0.5, 1.5)]}
    y = dnn.resize(x, (7, 3), value=np.nan, **options)
    assert_equal(~np.isnan(y), np.outer(np.arange(7) >= 2, [True, True, False]))
    assert_equal(y[[2, 6], :2], x[[0, 3]][:, [2, 4]])
    assert_adjoint(x, np.nan_to_num(y), dy, dnn.resize_backward(dy, x.shape, **options))


def test_a_weight_of_zero_spreads_no_nan(dnn):
    options = {"mode": "linear", "coordinates": "align_corners"}
    assert_equal(dnn.resize([1, np.inf, 3], 5, **options), [1, np.inf, np.inf, np.inf, 3])
    assert_equal(dnn.resize_backward([np.inf, 2, 1, 2, 1], 3, **options), [np.inf, 3, 2])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("dtype", "view", "out_view"), LAYOUTS)
@pytest.mark.gpu
def test_resize_in_any_layout(dnn, mode, dtype, view, out_view):
    x, old = normal((2, 8, 5, 11, 7), dtype), normal((2, 8, 7, 5, 16), dtype, 1)
    out = viewed(old, out_view, dnn)
    dnn.resize(viewed(x, view, dnn), scale=(1.5, 0.5, 2.3), mode=mode, out=out, alpha=2, beta=-1)
    options = {"scale": (1.5, 0.5, 2.3), "mode": mode}
    assert_within(out, 2 * REFERENCE.resize(wide(x), **options) - wide(old), 8)
    dx = dnn.resize_backward(viewed(old, view, dnn), x.shape, **options)
    assert_within(dx, REFERENCE.resize_backward(wide(old), x.shape, **options), 16)


def test_results_follow_their_input_and_can_be_captured(dnn):
    x = dnn.to_device(np.zeros((2, 8, 3, 3), "f2"), layout="channels_last")
    with dnn.capture() as graph:
        y = dnn.resize(dnn.pad(x, (1, 1), value=5), scale=2)
    new = normal(x.shape, "f2")
    x.copy_from(new)
    graph.launch()
    padded = np.pad(new, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=5)
    assert_equal(y, padded.repeat(2, 2).repeat(2, 3))
    assert host(y).strides[1] == 2


X = np.ones((2, 3, 4), "i1")


@pytest.mark.parametrize(
    ("method", "arguments", "options", "error", "message"),
    [
        ("pad", (X, 1.0), {}, TypeError, "padding must be an integer"),
        ("pad", (X, [(1, 2, 3)]), {}, ValueError, r"an int or \(before, after\)"),
        ("pad", (X, [1] * 4), {}, ValueError, "more axes than the 3"),
        ("pad", (X, [-3]), {}, ValueError, "leaves nothing to read on axis 2"),
        ("pad", (X, [(-4, 1)]), {"mode": "edge"}, ValueError, "leaves nothing to read"),
        ("pad", (X[:0], 1), {"mode": "wrap"}, ValueError, "leaves nothing to read on axis 0"),
        ("pad", (X, [2**30]), {}, ValueError, r"limit of 2\*\*30"),
        ("pad", (X, 0), {"mode": "mirror"}, ValueError, "mode is 'mirror'"),
        ("pad", (X, 0), {"value": 128}, ValueError, "value is out of range"),
        ("pad", (X, 0), {"value": 0.5}, TypeError, "value must be an integer"),
        ("pad", (X, 0), {"value": [1]}, TypeError, "value must be a number"),
        ("pad", (X, 0), {"alpha": 2}, TypeError, "need a floating result"),
        ("pad", (X, 1), {}, ValueError, r"out is \(2, 3, 4\)"),
        ("pad_backward", (X, 2), {}, ValueError, "smaller than the padding"),
        ("pad_backward", (X > 0, 0), {}, TypeError, "dy is bool"),
        ("tile", (X, -1), {}, ValueError, "repeats is -1"),
        ("tile", (X, [1] * 9), {}, ValueError, "repeats has rank 9"),
        ("resize", (X,), {}, TypeError, "size or scale must be given"),
        ("resize", (X, 4), {}, ValueError, "ambiguous"),
        ("resize", (X, [-1]), {}, ValueError, "size is -1"),
        ("resize", (X, [None]), {}, TypeError, "must have a value for each axis"),
        ("resize", (X, [2**24 + 1]), {}, ValueError, r"limit is 2\*\*24"),
        ("resize", (X[..., :0], [4]), {}, ValueError, "an empty axis"),
        ("resize", (X,), {"scale": [0]}, ValueError, "scale is 0.0"),
        ("resize", (X,), {"scale": [np.nan]}, ValueError, "scale is nan"),
        ("resize", (X, [4]), {"mode": "linear"}, TypeError, "x is int8"),
        ("resize", (X, [4]), {"mode": "area"}, ValueError, "mode is 'area'"),
        ("resize", (X, [4]), {"region": [(0, 1)]}, ValueError, "region needs coordinates"),
        (
            "resize",
            (X, [4]),
            {"coordinates": "tf_crop_and_resize", "region": [(1, 0)]},
            ValueError,
            "in rising order",
        ),
        ("resize_backward", (X, (3, 4)), {}, ValueError, "must have the rank of dy"),
    ],
)
def test_bad_input_writes_nothing(dnn, method, arguments, options, error, message):
    out = np.full_like(X, 7)
    with pytest.raises(error, match=f"^{method}: .*{message}"):
        getattr(dnn, method)(*arguments, out=out, **options)
    assert_equal(out, 7)


LONG_RUNS = [
    ("pad_backward", (2, 4, 90, 107), [(40, 45), (100, -2)], {"mode": "edge"}),
    ("pad_backward", (1, 8, 201, 30), [(100, 100), (12, 13)], {"mode": "edge"}),
    ("pad_backward", (5000, 4), [(0, 4999), 0], {"mode": "wrap"}),
    ("pad_backward", (2, 3, 50, 301), [(-1, 47), (150, 146)], {"mode": "reflect"}),
    ("resize_backward", (1, 3, 100, 120), (1, 3, 1, 1), {"mode": "linear"}),
    ("resize_backward", (2, 8, 3, 700), (2, 8, 7, 3), {"mode": "linear"}),
    ("resize_backward", (2, 2, 150, 9), (2, 2, 2, 4), {}),
    ("resize_backward", (2, 4, 1, 2), (2, 4, 20, 24), {"mode": "linear"}),
]


@pytest.mark.gpu
@pytest.mark.parametrize("turn", range(2))
@pytest.mark.parametrize("number", range(len(LONG_RUNS)))
def test_gradients_with_long_runs_of_readers(gpu, number, turn):
    name, shape, argument, options = LONG_RUNS[number]
    dtype, *views = LAYOUTS[(number + turn) % 4]
    how = {"views": views, "scaling": SCALINGS[(number + 3 * turn) % 4]}
    call, dy = method(name, argument, **options), normal(shape, dtype)
    terms = call(REFERENCE, abs(wide(dy)))
    check(call, gpu, dy, terms=terms / (64 if dy.itemsize == 2 else 1), **how)
    assert gpu.last_plan.algorithm == "remap, by axis"


@pytest.mark.parametrize("mode", ["edge", "wrap"])
def test_long_runs_of_integers_wrap_around(dnn, mode):
    dy = small_integers((3, 403), np.int8, most=100)
    places, expected = np.pad(np.arange(3), 200, mode), np.zeros((3, 3), np.int8)
    np.add.at(expected.T, places, dy.T)
    assert_equal(dnn.pad_backward(dy, [200], mode=mode), expected)

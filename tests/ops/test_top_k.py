"""The k largest elements, against NumPy's sort and against cases worked out here."""

import numpy as np
import pytest
from support import (
    FLOATS,
    REFERENCE,
    VIEWS,
    assert_equal,
    host,
    normal,
    put,
    small_integers,
    viewed,
    wide,
)


def compare(dnn, x, k, axis=-1, views=("first",) * 3):
    """For an x with no NaN. The outputs start out poisoned."""
    order = np.argsort(-wide(x), axis, kind="stable").take(range(k), axis)
    poisoned = np.full(order.shape, np.nan, x.dtype), np.full(order.shape, -1)
    on_x, *out = (viewed(array, view, dnn) for array, view in zip((x, *poisoned), views))
    values, indices = dnn.top_k(on_x, k, axis, out=tuple(out))
    assert_equal(indices, order)
    assert_equal(values, np.take_along_axis(x, order, axis))
    assert dnn.last_plan.copies == ()


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.parametrize(
    ("shape", "k"),
    [
        ((5, 1), 1),
        ((3000, 3), 2),
        ((700, 8), 8),
        ((41, 100), 5),
        ((3, 2048), 2048),
        ((3, 2049), 3),
        ((50_257,), 1),
        ((50_257,), 50),
        ((2, 151_936), 300),
        ((2, 9000), 1024),
        ((2, 9000), 1025),
        ((3, 4096), 4096),
        ((21_001,), 5000),
        ((2, 21_001), 21_001),
    ],
)
def test_each_series_of_launches(dnn, shape, k, dtype):
    """float16 has many ties at these sizes, and float64 none."""
    compare(dnn, normal(shape, dtype), k)


GROUPS, RADIX = "groups, select", "radix"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype", "k", "axis", "algorithm"),
    [
        ((305, 137), "float16", 1, 0, "sweep"),
        ((1, 300_001), "float32", 1, 1, "sweep in"),
        ((7, 151_937), "float16", 50, 1, GROUPS),
        ((2**20 + 1,), "float64", 2, 0, GROUPS),
        ((2100, 500), "float32", 131, 0, GROUPS),
        ((2, 530_001), "float32", 2500, 1, f"{GROUPS}, merge"),
        ((2, 270_001), "float16", 80_000, 1, RADIX),
        ((2**19,), "float32", 2**19, 0, RADIX),
        ((4097, 129), "float32", 600, 0, RADIX),
        ((3, 180_001), "float64", 50_000, 1, RADIX),
        ((530, 1000), "bfloat16", 999, 1, RADIX),
    ],
)
def test_each_way_through_a_large_array(gpu, shape, dtype, k, axis, algorithm):
    compare(gpu, normal(shape, dtype), k, axis)
    assert gpu.last_plan.algorithm.startswith(algorithm)


@pytest.mark.gpu
@pytest.mark.parametrize(("k", "algorithm"), [(1, "sweep"), (300, GROUPS), (150_000, RADIX)])
@pytest.mark.parametrize("dtype", ["float16", "float32", "bool", "int8", "int32", "uint64"])
def test_ties_and_extremes_in_a_large_array(gpu, dtype, k, algorithm):
    """One line is all the lowest value, whose key may be that of a tile's or a group's padding."""
    if np.dtype(dtype).kind == "f":
        choices = np.array([-np.inf, -1, -0.0, 0.0, np.inf, np.nan, -np.nan], dtype)
    elif dtype == "bool":
        choices = np.array([False, True])
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        choices = np.array([low, low + 1, 1, high - 1, high], dtype)
    x = np.random.default_rng(0).choice(choices, (4, 270_001))
    x[0], x[1, :-1] = choices[0], choices[0]
    values, indices = gpu.top_k(x, k)
    for got, expected in zip((values, indices), REFERENCE.top_k(x, k)):
        np.testing.assert_array_equal(got, expected, strict=True)
    assert gpu.last_plan.algorithm.startswith(algorithm)


def test_the_one_largest_keeps_the_sign_of_its_zero(dnn):
    x = np.zeros((2, 5000), np.float32)
    x[:, :700], x[0, 700], x[1, 701:] = -1, -0.0, -0.0
    values, indices = dnn.top_k(x, 1)
    assert_equal(indices, 700)
    assert np.signbit(values).tolist() == [[True], [False]]


@pytest.mark.parametrize("k", [1, 7, 3000])
def test_ties_go_to_the_lowest_index(dnn, k):
    compare(dnn, small_integers((2, 7000)), k)
    compare(dnn, np.full(7000, -np.inf, np.float32), k)


@pytest.mark.parametrize("turn", range(len(VIEWS)))
def test_any_axis_and_strides(dnn, turn):
    x, views = normal((6, 35, 9), FLOATS[turn % 4]), (VIEWS * 2)[turn : turn + 3]
    for k in (1, 4):
        compare(dnn, x, k, turn % 3, views)


def test_long_columns(dnn):
    for k in (6, 2500):
        compare(dnn, normal((2, 5000, 3)), k, 1)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_is_largest_and_the_zeros_tie(dnn, side, dtype):
    x = np.array([-0.0, -np.inf, -np.nan, 0.0, np.inf, np.nan, -1, -0.0], dtype)
    values, indices = dnn.top_k(put(dnn, side, x), 8)
    assert (values.dtype, indices.dtype) == (dtype, np.int64)
    assert_equal(indices, [2, 5, 4, 0, 3, 7, 6, 1])
    assert_equal(values, [np.nan, np.nan, np.inf, 0, 0, 0, -1, -np.inf])
    assert np.signbit(wide(values)[3:6]).tolist() == [True, False, True]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integers_are_exact_to_their_ends(dnn, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values, indices = dnn.top_k(np.array([low, high - 1, 1, high, low], dtype), 5)
    assert (values.tolist(), indices.tolist()) == ([high, high - 1, 1, low, low], [3, 1, 2, 0, 4])


def test_bools(dnn):
    assert_equal(dnn.top_k([False, True, False, True], 3)[1], [1, 3, 0])


def test_a_graph_reads_the_values_at_launch(dnn):
    x = dnn.zeros(5000, "float32")
    with dnn.capture() as graph:
        _, indices = dnn.top_k(x, 2)
    for seed in (1, 2):
        x.copy_from(normal((5000,), seed=seed))
        graph.launch()
        assert_equal(indices, np.argsort(-host(x))[:2])


def test_empty_arrays(dnn):
    for shape, k, expected in [((2, 3), 0, (2, 0)), ((0, 3), 2, (0, 2)), ((2, 0), 0, (2, 0))]:
        assert [each.shape for each in dnn.top_k(np.ones(shape), k)] == [expected] * 2


@pytest.mark.parametrize(
    ("k", "axis", "error", "message"),
    [
        (5, -1, ValueError, r"k is 5, but x is \(3, 4\), with 4 on axis -1"),
        (-1, -1, ValueError, "k is -1, but must be at least 0"),
        (2.0, -1, TypeError, "k must be an integer"),
        (2, 2, ValueError, "axis is 2"),
        (3, -1, ValueError, r"out\[0\] is \(3, 2\), but the result is \(3, 3\)"),
    ],
)
def test_bad_input_writes_nothing(dnn, k, axis, error, message):
    out = np.full((3, 2), 7.0)
    with pytest.raises(error, match=f"top_k: {message}"):
        dnn.top_k(np.ones((3, 4)), k, axis, out=(out, None))
    assert_equal(out, 7)

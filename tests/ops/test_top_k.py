"""The k largest elements, against NumPy's sort and against cases worked out here."""

import numpy as np
import pytest
from support import FLOATS, VIEWS, assert_equal, host, normal, put, small_integers, viewed, wide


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


@pytest.mark.parametrize("k", [7, 3000])
def test_ties_go_to_the_lowest_index(dnn, k):
    compare(dnn, small_integers((2, 7000)), k)
    compare(dnn, np.full(7000, -np.inf, np.float32), k)


@pytest.mark.parametrize("turn", range(len(VIEWS)))
def test_any_axis_and_strides(dnn, turn):
    compare(dnn, normal((6, 35, 9), FLOATS[turn % 4]), 4, turn % 3, (VIEWS * 2)[turn : turn + 3])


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

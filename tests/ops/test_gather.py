"""Gathers, concatenation and fills, against NumPy."""

import numpy as np
import pytest
from support import (
    BFLOAT16,
    REFERENCE,
    assert_equal,
    assert_within,
    host,
    normal,
    put,
    small_integers,
    viewed,
    wide,
)

from pycudnn import Cudnn, DeviceBuffer

EXTREMES = [-(2**63), -(2**32), -6, -5, 4, 5, 2**32 + 1, 2**63 - 1]
"""Indices into an axis of 5. Only -5 and 4 are in range."""


def some_indices(shape, size, dtype=np.int64):
    low = -size if np.dtype(dtype).kind == "i" else 0
    return np.asarray(np.random.default_rng(0).integers(low, size, shape)).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "index_shape", "axis", "dtype", "index_dtype", "view"),
    [
        ((50, 64), (7, 40), 0, "float32", "int64", "first"),
        ((50, 64), (33,), 0, "float16", "int32", "offset"),
        ((5, 30), (16,), -1, BFLOAT16, "int8", "first"),
        ((3, 8, 5, 4), (6,), 2, "float32", "uint8", "last"),
        ((3, 8, 5), (2, 3), 1, "float64", "uint64", "flipped"),
        ((4, 6), (), 1, "int64", "int16", "fortran"),
        ((9,), (3001,), 0, "int8", "int64", "sliced"),
    ],
)
def test_gather_is_numpys_take(dnn, shape, index_shape, axis, dtype, index_dtype, view):
    x = small_integers(shape, dtype, most=99)
    indices = some_indices(index_shape, shape[axis], index_dtype)
    on_device = viewed(indices, view, dnn)
    y = dnn.gather(viewed(x, view, dnn), on_device, axis)
    assert_equal(y, x.take(indices, axis))
    assert dnn.last_plan.copies == ()
    dy, expected = small_integers(y.shape, dtype), np.zeros(shape)
    np.add.at(expected, (*[slice(None)] * (axis % len(shape)), indices), wide(dy))
    dx = viewed(x, view, dnn)
    dnn.gather_backward(viewed(dy, view, dnn), on_device, shape, axis, out=dx)
    assert_equal(dx, expected.astype(dtype))


@pytest.mark.parametrize(
    ("index_shape", "axis", "dtype", "view"),
    [
        ((4, 6, 40), 2, "float32", "first"),
        ((9, 6, 8), 0, "float16", "first"),
        ((3, 11, 5), -2, "float64", "fortran"),
        ((1, 1, 1), 1, "uint32", "flipped"),
    ],
)
def test_gather_elements_is_numpys_take_along_axis(dnn, index_shape, axis, dtype, view):
    x = abs(small_integers((4, 6, 8), most=99)).astype(dtype)
    indices = some_indices(index_shape, x.shape[axis])
    index = list(np.indices(index_shape))
    index[axis] = indices
    y = dnn.gather_elements(viewed(x, view, dnn), viewed(indices, view, dnn), axis)
    assert_equal(y, x[tuple(index)])
    dy, expected = abs(small_integers(index_shape)).astype(dtype), np.zeros_like(x)
    np.add.at(expected, tuple(index), dy)
    assert_equal(dnn.gather_elements_backward(dy, indices, x.shape, axis), expected)


@pytest.mark.parametrize(
    ("dtype", "marker"), [("f4", np.nan), ("i4", -(2**31)), ("u8", 2**64 - 1), ("bool", True)]
)
def test_an_index_out_of_range_gives_the_marker(dnn, dtype, marker):
    x, expected = np.zeros(5, dtype), np.full(8, marker, dtype)
    expected[3:5] = 0
    assert_equal(dnn.gather(x, EXTREMES), expected)
    assert_equal(dnn.gather_elements(x, EXTREMES), expected)


def test_an_index_out_of_range_adds_nothing_and_is_never_hot(dnn):
    around = dnn.to_device(np.full(15, 7, "f4"))
    dnn.gather_backward(np.ones(8, "f4"), EXTREMES, 5, out=around[5:10])
    assert_equal(around, [7] * 5 + [1, 0, 0, 0, 1] + [7] * 5)
    assert np.argwhere(dnn.one_hot(EXTREMES, 5)).tolist() == [[3, 0], [4, 4]]
    huge = np.array([2**64 - 1, 2**63], np.uint64)
    assert np.isnan(dnn.gather(np.ones((5, 8), "f4"), huge)).all()
    assert not dnn.one_hot(huge, 5).any()


def test_half_gradients_are_summed_and_scaled_in_float32(dnn):
    out = np.float16([1, 2])
    dnn.gather_backward(np.ones(5000, "f2"), np.zeros(5000, int), 2, out=out, alpha=0.5, beta=2)
    assert_equal(out, [2502, 4])
    assert_equal(dnn.gather(out, [1, 1], out=np.ones(2, "f2"), alpha=2, beta=-1), [7, 7])


@pytest.mark.parametrize("method", ["gather_backward", "gather_elements_backward"])
def test_deterministic_gradients(device, method):
    dy = normal((3000, 33))
    indices = some_indices(dy.shape if "elements" in method else len(dy), 4)
    expected = np.zeros((4, 33))
    np.add.at(expected, (indices.reshape(len(dy), -1), np.arange(33)), dy)
    with Cudnn(device, deterministic=True) as dnn:
        first, *rest = (getattr(dnn, method)(dy, indices, expected.shape) for _ in range(4))
    assert_within(first, expected, abs(dy).sum(0))
    assert all(first.tobytes() == other.tobytes() for other in rest)


def test_a_graph_reads_the_indices_of_each_replay(dnn):
    x, indices = dnn.to_device(np.float32([3, 4, 5])), dnn.to_device(np.array([0, 0]))
    with dnn.capture() as graph:
        y = dnn.concatenate([dnn.gather(x, indices), dnn.full(1, 9, "f4")])
        dx = dnn.gather_backward(y[:2], indices, 3)
    for new, expected in [([2, 2], [0, 0, 10]), ([1, 0], [3, 4, 0])]:
        indices.copy_from(np.array(new))
        graph.launch()
        assert_equal(y, [*np.add(new, 3), 9])
        assert_equal(dx, expected)


def test_empty_arrays(dnn):
    assert dnn.gather(np.ones((3, 2)), []).shape == (0, 2)
    assert dnn.gather(np.ones((3, 0)), [1]).shape == (1, 0)
    assert_equal(dnn.gather_backward(np.ones((0, 2)), [], (3, 2)), np.zeros((3, 2)))
    assert dnn.concatenate([np.ones((0, 2))] * 2, 1).shape == (0, 4)
    assert dnn.one_hot([1], 0).shape == (1, 0)
    assert dnn.full((0, 3), 1, "f4").shape == (0, 3)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concatenate_is_numpys(dnn, side, axis):
    shapes = np.tile([2, 8, 3, 4], (4, 1))
    shapes[:, axis] = 8, 0, 3, 5
    arrays = [normal(shape.tolist()) for shape in shapes]
    given = [put(dnn, side, arrays[0]), arrays[1], viewed(arrays[2], "last", dnn), arrays[3]]
    y = dnn.concatenate(given, axis)
    assert isinstance(y, DeviceBuffer) == (side == "device")
    assert_equal(y, np.concatenate(arrays, axis))


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "axis"), [((7,), 0), ((3, 5, 4), 1)])
def test_an_ordered_sum_of_many_repeats_is_shared(shape, axis):
    indices = some_indices((3001,), shape[axis] + 1)
    dy = normal((*shape[:axis], 3001, *shape[axis + 1 :]))
    with Cudnn(deterministic=True) as dnn:
        first, second = (dnn.gather_backward(dy, indices, shape, axis) for _ in range(2))
        assert dnn.last_plan.temporaries > 10 * first.nbytes
    expected, terms = (
        REFERENCE.gather_backward(each, indices, shape, axis) for each in (wide(dy), abs(wide(dy)))
    )
    assert_within(first, expected, terms)
    assert_equal(first, second)


@pytest.mark.parametrize(("dtype", "axis"), [("int64", 0), ("float16", 1), ("bool", 2)])
def test_concatenate_hundreds_in_any_layouts(dnn, dtype, axis):
    shapes = np.tile([2, 3, 5], (230, 1))
    shapes[:, axis] = np.arange(230) % 7
    shapes[100, axis] = 250
    arrays = [small_integers(s.tolist(), dtype, n, 99) for n, s in enumerate(shapes)]
    if dtype == "int64":
        arrays = [array + 2**62 for array in arrays]
    views = ["first", "last", "flipped", "offset", "sliced"]
    given = [viewed(a, views[n % 5], dnn) if a.size else a for n, a in enumerate(arrays)]
    assert_equal(dnn.concatenate(given, axis), np.concatenate(arrays, axis))


def test_concatenate_a_large_array_among_small_ones(dnn):
    arrays = [normal((2**18 + 1 if n == 2 else n + 1, 2)) for n in range(7)]
    assert_equal(dnn.concatenate(arrays), np.concatenate(arrays))


def test_concatenate_many_into_a_strided_out(dnn):
    out = viewed(np.ones(60, "f4"), "flipped", dnn)
    dnn.concatenate([np.float32([n, n]) for n in range(30)], out=out, alpha=2, beta=1)
    assert_equal(out, 2 * np.arange(30).repeat(2) + 1)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("int64", [2**63 - 1, -(2**63), 2**53 + 1, np.int8(-1)]),
        ("uint64", [2**64 - 1, 0]),
        ("bool", [True, 0]),
        ("float16", [0.1, -0.0, np.inf, np.array(3)]),
        ("float64", [1e-320, -1e308, 2**70]),
    ],
)
def test_full_is_exact(dnn, dtype, values):
    for value in values:
        y = dnn.full((3, 7), value, dtype)
        assert host(y).tobytes() == np.full((3, 7), value, dtype).tobytes()


def test_full_into_a_view(dnn):
    around = dnn.zeros(7, "f4")
    dnn.full(3, np.nan, "f4", out=around[1::2])
    assert_equal(around, [0, np.nan] * 3 + [0])
    assert dnn.full((2, 3, 4), 1, "f4", layout="channels_last").strides == (48, 4, 12)


@pytest.mark.parametrize(
    ("axis", "dtype", "on"), [(-1, "f2", 0.5), (0, "i8", 2**62 + 1), (1, "?", 1)]
)
def test_one_hot(dnn, axis, dtype, on):
    indices = some_indices((20, 32), 24, np.int32)
    expected = np.moveaxis(np.eye(24, dtype=dtype)[indices] * np.array(on, dtype), -1, axis)
    assert_equal(dnn.one_hot(indices.T.copy().T, 24, axis, on=on, dtype=dtype), expected)


def test_new_values_make_no_new_plans(dnn):
    x = dnn.zeros(4, "f4")
    counts = set()
    for value in (0.5, -3.0, 1e30):
        dnn.full(4, value, "f4", out=x)
        dnn.pad(x, 2, value=value)
        dnn.one_hot([1], 4, on=value, off=-value)
        counts.add(dnn.usage().plans)
    assert len(counts) == 1


def test_broadcast_to_is_a_view(dnn):
    x = dnn.to_device(np.float32([[1], [2]]))
    view = x.broadcast_to((3, 2, 4))
    assert (view.ptr, view.strides) == (x.ptr, (0, 4, 0))
    assert_equal(view, np.broadcast_to(host(x), (3, 2, 4)))
    with pytest.raises(ValueError, match="overlaps itself"):
        view.copy_from(np.ones((3, 2, 4), "f4"))
    for shape in [(2,), (3, 4), (-1, 4), (1,) * 7 + (2, 1)]:
        with pytest.raises(ValueError, match=r"cannot be broadcast|at least 0|rank 9"):
            x.broadcast_to(shape)


X = np.ones((2, 3), "i1")


@pytest.mark.parametrize(
    ("method", "arguments", "error", "message"),
    [
        ("gather", (X, [0.0, 1.0]), TypeError, "indices is float64"),
        ("gather", (X, [True, False]), TypeError, "indices is bool"),
        ("gather", (X, [0, 1], 2), ValueError, "axis is 2"),
        ("gather", (X[:0], [0, 1]), ValueError, "nothing that an index could name"),
        ("gather", (X, [0]), ValueError, r"out is \(2, 3\)"),
        ("gather_elements", (X, [0, 1]), ValueError, "must have the rank of x"),
        ("gather_elements", (X, [[0] * 4]), ValueError, "no longer on any axis but 0"),
        ("gather_backward", (X, [0], (2, 3)), ValueError, r"dy is \(2, 3\), but must be \(1, 3\)"),
        ("gather_backward", (X > 0, [0, 1], (2, 3)), TypeError, "dy is bool"),
        ("concatenate", (X,), TypeError, "arrays must be a list"),
        ("concatenate", ([],), ValueError, "arrays is empty"),
        ("concatenate", ([X, None],), TypeError, r"arrays\[1\] is None"),
        ("concatenate", ([X, X.T],), ValueError, r"arrays\[1\] is \(3, 2\)"),
        ("concatenate", ([X, X[:, 0]], 1), ValueError, r"arrays\[1\] is \(2,\)"),
        ("concatenate", ([X, X > 0],), TypeError, r"arrays\[1\] is bool"),
        ("full", ((2, 3), 128, "i1"), ValueError, "value is out of range"),
        ("full", ((2, 3), -1, "u1"), ValueError, "value is out of range"),
        ("full", ((2, 3), 2, "bool"), ValueError, "value is out of range"),
        ("full", ((2, 3), 1.5, "i1"), TypeError, "value must be an integer"),
        ("full", ((2, 3), "1", "i1"), TypeError, "value must be a number"),
        ("full", ((2, 3), 1, "f4"), TypeError, "out is int8"),
        ("one_hot", ([0, 1], -1), ValueError, "depth is -1"),
        ("one_hot", ([0.5], 3), TypeError, "indices is float64"),
    ],
)
def test_bad_input_writes_nothing(dnn, method, arguments, error, message):
    out = np.full_like(X, 7)
    with pytest.raises(error, match=f"^{method}: .*{message}"):
        getattr(dnn, method)(*arguments, out=out)
    assert_equal(out, 7)


def test_out_may_overlap_no_input(dnn):
    x = dnn.to_device(np.arange(4))
    with pytest.raises(ValueError, match="out overlaps indices"):
        dnn.gather(np.arange(4), x, out=x)
    with pytest.raises(ValueError, match=r"out overlaps arrays\[1\]"):
        dnn.concatenate([np.arange(2), x[:2]], out=x)


@pytest.mark.gpu
def test_offsets_beyond_32_bits(gpu):
    x = gpu.full((2**16 + 1, 2**15), 1, "i1")
    gpu.full(2**15, 2, "i1", out=x[-1])
    assert_equal(gpu.gather(x, [-1, 0])[:, -1], [2, 1])
    assert_equal(gpu.pad(x, [(0, 1), 0], value=3)[-3:, -1], [1, 2, 3])

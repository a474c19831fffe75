"""Cumulative sums, against NumPy."""

import numpy as np
import pytest
from against_reference import SCALINGS, check, method
from support import FLOATS, VIEWS, assert_equal, assert_within, normal, small_integers, viewed, wide

from pycudnn import Cudnn


def exact(dnn, shape, axis, dtype=np.float32, views=("first", "first")):
    """Sums small integers into a poisoned output."""
    x = small_integers(shape, dtype)
    out = viewed(np.full(shape, np.nan, dtype), views[1], dnn)
    dnn.cumsum(viewed(x, views[0], dnn), axis, out=out)
    assert_equal(out, wide(x).cumsum(axis).astype(dtype))
    assert dnn.last_plan.copies == ()


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.parametrize(
    ("shape", "axis", "sliced"),
    [
        ((1,), 0, False),
        ((5000, 3), -1, False),
        ((70, 1), 1, False),
        ((1, 30, 50), 0, False),
        ((2, 1001), 0, False),
        ((1001, 2), 1, False),
        ((4, 1001), 0, False),
        ((37, 129), 1, False),
        ((9, 4096), 1, False),
        ((300_001,), 0, True),
        ((3, 40_000), 1, True),
        ((7, 1000), 0, False),
        ((5, 200, 40), 1, False),
        ((50_001, 3), 0, True),
        ((2, 3000, 70), 1, True),
    ],
)
def test_each_shape_of_kernel(dnn, shape, axis, sliced, dtype):
    exact(dnn, shape, axis, dtype)
    assert ("slices" in dnn.last_plan.algorithm) == (sliced and dnn.last_plan.engine == "kernel")


@pytest.mark.parametrize("turn", range(len(VIEWS)))
@pytest.mark.gpu
def test_any_strides_and_scaling(gpu, turn):
    x, views = normal((3, 20, 44), FLOATS[turn % 4]), VIEWS[turn:] + VIEWS[:turn]
    for axis in (1, 2):
        terms = abs(wide(x)).cumsum(axis) * (1 if x.itemsize > 2 else 1e-3)
        check(method("cumsum", axis), gpu, x, views=views, scaling=SCALINGS[turn % 4], terms=terms)


def test_slices_are_scaled_once(dnn):
    x, old = small_integers((40_000,)), small_integers((40_000,), seed=1)
    assert_equal(dnn.cumsum(x, 0, out=old.copy(), alpha=-2, beta=0.5), old / 2 - 2 * x.cumsum())


def test_an_axis_of_one_element_is_still_scaled_and_widened(dnn):
    x, old = small_integers((40, 1, 9)), small_integers((40, 1, 9), seed=1)
    assert_equal(dnn.cumsum(x, 1, out=old.copy(), alpha=-2, beta=0.5), old / 2 - 2 * x)
    for row in (np.int8([[-128, 127]]), np.uint64([[2**64 - 1]]), np.array([[True, False]])):
        np.testing.assert_array_equal(dnn.cumsum(row, 0), row.cumsum(0), strict=True)


def test_a_broadcast_array(dnn):
    row = dnn.to_device(np.float32([1, 2, 3]))
    for axis in (0, 1):
        assert_equal(dnn.cumsum(row.broadcast_to((50, 3)), axis), np.cumsum([[1, 2, 3]] * 50, axis))


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_half_types_are_summed_in_float32(dnn, dtype):
    """In its own type, a sum of ones would stop at 2048 or at 256."""
    for shape in [(20_000,), (5000, 40)]:
        assert_equal(dnn.cumsum(np.ones(shape, dtype), 0), np.ones(shape).cumsum(0).astype(dtype))


def test_a_long_sum_does_not_drift(dnn):
    x = abs(normal((2**20,)))
    assert_within(dnn.cumsum(x, 0), wide(x).cumsum())


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "int64", "uint64"])
def test_integers_follow_numpy(dnn, dtype):
    bits = np.random.default_rng(0).integers(0, 2**64, (3, 9000), np.uint64)
    x = bits % 2 == 0 if dtype == "bool" else bits.astype(dtype)
    for axis in (0, 1):
        np.testing.assert_array_equal(dnn.cumsum(x, axis), x.cumsum(axis), strict=True)


@pytest.mark.parametrize("axis", [0, 1])
def test_what_is_not_finite_spoils_only_later_sums(dnn, axis):
    x = np.ones((2, 30_000), np.float32)
    x[0, 17_001], x[0, 25_000], x[1, 6] = np.inf, -np.inf, np.nan
    x = x if axis else np.ascontiguousarray(x.T)
    with np.errstate(invalid="ignore"):
        assert_equal(dnn.cumsum(x, axis), x.cumsum(axis))


@pytest.mark.gpu
def test_it_runs_with_no_workspace():
    with Cudnn(workspace_limit=0) as dnn:
        exact(dnn, (40_000,), 0)
        assert dnn.last_plan.workspace + dnn.last_plan.temporaries == 0


def test_empty_arrays(dnn):
    for axis in (0, 1):
        assert dnn.cumsum(np.ones((3, 0)), axis).shape == (3, 0)


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (np.ones(3), {"axis": 1}, ValueError, "axis is 1, which is out of range for rank 1"),
        (np.ones(3), {"axis": None}, TypeError, "axis must be an integer"),
        (np.ones(4), {"axis": 0}, ValueError, r"out is \(3,\), but the result is \(4,\)"),
        (np.ones(3, "i4"), {"axis": 0}, TypeError, "out is float64, but the result is int64"),
        (np.ones(3, "i4"), {"axis": 0, "alpha": 2}, TypeError, "need a floating result"),
    ],
)
def test_bad_input_writes_nothing(dnn, x, options, error, message):
    out = np.full(3, 7.0)
    with pytest.raises(error, match=f"cumsum: .*{message}"):
        dnn.cumsum(x, out=out, **options)
    assert_equal(out, 7)

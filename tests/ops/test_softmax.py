import numpy as np
import pytest
import scipy.special
from against_reference import SCALINGS, check, each_engine, method
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FLOATS, REFERENCE, VIEWS, assert_equal, finite_difference, normal, wide

from pycudnn import Cudnn

held = each_engine("kernel", "classic")


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("axis", [0, 1, -1, (0, 2)])
def test_the_reference(cpu, axis, log):
    x, dy = normal((2, 3, 4), np.float64), normal((2, 3, 4), np.float64, 1)
    y = cpu.softmax(x, axis, log=log)
    np.testing.assert_allclose(
        y, (scipy.special.log_softmax if log else scipy.special.softmax)(x, axis)
    )
    expected = finite_difference(lambda value: cpu.softmax(value, axis, log=log), x, dy)
    np.testing.assert_allclose(cpu.softmax_backward(y, dy, axis, log=log), expected, atol=1e-8)


def test_large_and_infinite_values(held):
    np.testing.assert_allclose(
        held.softmax(np.float32([500, 501, 502])), [0.0900, 0.2447, 0.6652], atol=5e-5
    )
    assert_equal(held.softmax(np.float32([0, -np.inf, 0])), [0.5, 0, 0.5])
    assert_equal(held.softmax(np.float32([-np.inf, 3]), log=True), [-np.inf, 0])
    assert_equal(held.softmax(np.float32([-3e38, -3e38])), [0.5, 0.5])


@pytest.mark.parametrize("log", [False, True])
def test_a_row_with_no_answer_is_nan(held, log):
    rows = np.float32([[1, np.nan, 2], [1, np.inf, 2], [-np.inf] * 3, [0, 0, 0]])
    assert np.isnan(held.softmax(rows, log=log)).tolist() == [[True] * 3] * 3 + [[False] * 3]


def both_passes(dnn, shape, axis, dtype, log, **how):
    x, dy = normal(shape, dtype), normal(shape, dtype, 1)
    y = REFERENCE.softmax(x, axis, log=log)
    # The error of an exponential grows with its argument, which is up to about 8 here, and that
    # of a serial sum with the root of its length.
    ulps = None if x.itemsize == 2 else 32 + np.prod(np.take(shape, axis)) ** 0.5
    check(method("softmax", axis, log=log), dnn, x, terms=int(log), ulps=ulps, **how)
    p, pull = np.exp(wide(y)) if log else wide(y), abs(wide(dy))
    terms = pull + p * (pull if log else p * pull).sum(axis, keepdims=True)
    check(
        method("softmax_backward", axis, log=log),
        dnn,
        y,
        dy,
        terms=terms * (1 if log else p + 1e-3),
        ulps=ulps,
        **how,
    )


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["kernel", "classic"])
@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "log"),
    [
        ((37, 1000), -1, FLOATS[0], False),
        ((5, 4096), -1, FLOATS[1], True),
        ((5, 4096), -1, FLOATS[2], False),
        ((3, 40000), -1, FLOATS[0], True),
        ((2, 300001), -1, FLOATS[2], False),
        ((70000, 3), -1, FLOATS[2], True),
        ((70000, 8), 0, FLOATS[2], False),
        ((4, 21, 16, 16), 1, FLOATS[0], False),
        ((4, 300, 40), 1, FLOATS[2], True),
        ((3, 5, 7), (0, 2), FLOATS[3], False),
        ((6, 1), 1, FLOATS[3], True),
    ],
)
def test_each_shape_of_kernel(engine, shape, axis, dtype, log):
    with Cudnn(engine=engine) as dnn:
        both_passes(dnn, shape, axis, dtype, log)
        assert dnn.last_plan.engine == engine


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["kernel", "classic"])
@settings(max_examples=15)
@given(
    shape=st.lists(st.sampled_from([1, 2, 5, 8, 24]), min_size=2, max_size=4).map(tuple),
    axis=st.sampled_from([0, 1, -1]),
    dtype=st.sampled_from(FLOATS),
    log=st.booleans(),
    views=st.tuples(*[st.sampled_from(VIEWS)] * 3),
    scaling=st.sampled_from(SCALINGS),
)
def test_any_strides_and_scaling(engine, shape, axis, dtype, log, views, scaling):
    with Cudnn(engine=engine) as dnn:
        both_passes(dnn, shape, axis, dtype, log, views=views, scaling=scaling)


def test_bad_input_writes_nothing(dnn):
    x, out = np.ones((2, 3)), np.full((2, 3), 7.0)
    with pytest.raises(ValueError, match="softmax: axis is 2"):
        dnn.softmax(x, 2, out=out)
    with pytest.raises(TypeError, match="log must be True or False"):
        dnn.softmax(x, log=1, out=out)
    with pytest.raises(ValueError, match=r"dy is \(3, 2\)"):
        dnn.softmax_backward(x, x.T, out=out)
    assert_equal(out, 7)
    assert dnn.softmax(np.ones((0, 3))).shape == (0, 3)

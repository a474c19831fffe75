from typing import get_args

import numpy as np
import pytest
from against_reference import SCALINGS, check, each_engine, method
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    FLOATS,
    REFERENCE,
    VIEWS,
    assert_equal,
    finite_difference,
    normal,
    small_integers,
    wide,
)

from pycudnn import Cudnn, NotSupportedError
from pycudnn.ops.reduction.problem import ARG_OPS, ReduceOp

OPS = get_args(ReduceOp)
SMOOTH = [op for op in OPS if op not in ARG_OPS]
CLASSIC = [op for op in SMOOTH if op != "sum_squares"]
held = each_engine("kernel", "classic")


@pytest.mark.parametrize("op", SMOOTH)
@pytest.mark.parametrize("axis", [None, 1, (0, 2), ()])
def test_gradients_by_finite_differences(cpu, op, axis):
    x = normal((2, 3, 4), np.float64)
    y = cpu.reduce(x, op, axis)
    dy = normal(y.shape, np.float64, 1)
    expected = finite_difference(lambda value: cpu.reduce(value, op, axis), x, dy)
    np.testing.assert_allclose(cpu.reduce_backward(x, y, dy, op, axis), expected, atol=1e-7)


def test_an_axis_of_one_element_is_still_reduced(held):
    x = np.float32([[-3], [4]])
    for op in ("norm1", "norm2", "absmax"):
        assert_equal(held.reduce(x, op, 1), [3, 4])
    assert_equal(held.reduce(x, "sum", 1, alpha=2), [-6, 8])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_and_infinity(held, dtype):
    x = np.array([[1, np.nan, 3], [-np.inf] * 3, [np.inf] * 3, [2, -np.inf, 1]], dtype)
    assert_equal(held.reduce(x, "max", 1), [np.nan, -np.inf, np.inf, 2])
    assert_equal(held.reduce(x, "min", 1), [np.nan, -np.inf, np.inf, -np.inf])
    assert_equal(held.reduce(x, "absmax", 1), [np.nan, np.inf, np.inf, np.inf])
    assert_equal(held.reduce(x, "sum", 1), [np.nan, -np.inf, np.inf, -np.inf])


def test_half_types_accumulate_in_float32(held):
    x = np.ones(100000, np.float16)
    assert held.reduce(x, "sum", dtype="float32") == 100000
    assert held.reduce(x, "mean") == 1
    assert held.reduce(x, "sum", alpha=1 / 32) == np.float16(3125)


@pytest.mark.parametrize("shape", [(3, 7), (2, 300000)])
def test_the_first_extreme_or_nan_is_the_one_found(dnn, shape):
    x = np.zeros(shape, np.float32)
    x[0, [2, -1]], x[0, [3, -2]], x[1, [4, -1]], x[1, 0] = 5, -5, np.nan, np.inf
    for op in ARG_OPS:
        assert_equal(dnn.reduce(x, op, 1), getattr(x, op)(1))
        assert_equal(dnn.reduce(x.T.copy(), op, 0), getattr(x, op)(1))
        assert dnn.reduce(x[::-1], op) == getattr(x[::-1], op)()


def test_ties_share_a_gradient_and_zeros_keep_a_product(dnn):
    x = np.float32([[2, 0, 2, -2], [0, 3, 0, 1]])
    for op, expected in [
        ("max", [[0.5, 0, 0.5, 0], [0, 1, 0, 0]]),
        ("prod", [[0, -8, 0, 0], [0, 0, 0, 0]]),
    ]:
        assert_equal(dnn.reduce_backward(x, dnn.reduce(x, op, 1), [1, 1], op, 1), expected)
    assert_equal(dnn.reduce_backward(x * 0, 0, 1, "norm2"), np.zeros((2, 4)))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64"])
def test_integers_follow_numpy(dnn, dtype):
    x = small_integers((5, 333), np.int64, most=100).astype(dtype)
    for op in ("sum", "prod", "min", "max", "argmax"):
        np.testing.assert_array_equal(dnn.reduce(x, op, 1), getattr(x, op)(1), op, strict=True)


def test_empty_arrays(dnn):
    x = np.ones((0, 3))
    for op, value in [("sum", 0), ("prod", 1), ("mean", np.nan), ("norm2", 0)]:
        assert_equal(dnn.reduce(x, op, 0), [value] * 3)
    assert dnn.reduce(x, "max", 1).shape == (0,)
    with pytest.raises(ValueError, match="max of nothing"):
        dnn.reduce(x, "max", 0)


def both_passes(dnn, op, shape, axis, dtype, gradient=True, **how):
    x = normal(shape, np.float64)
    x = (1 + x / np.sqrt(x.size) if op == "prod" else x).astype(dtype)
    y = REFERENCE.reduce(x, op, axis)
    terms = REFERENCE.reduce(abs(wide(x)), op, axis) if op in ("sum", "mean") else 0
    ulps = 8 + x.size // y.size if op == "prod" and x.itemsize > 2 else None
    if op in ARG_OPS:
        how.pop("scaling", None)
    check(method("reduce", op, axis), dnn, x, terms=terms, ulps=ulps, **how)
    if gradient and op in SMOOTH:
        dy = normal(y.shape, dtype)
        check(method("reduce_backward", op, axis), dnn, x, y, dy, ulps=ulps, **how)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("engine", "op"), [*(("kernel", op) for op in OPS), *(("classic", op) for op in CLASSIC)]
)
def test_each_operation(engine, op, dtype):
    with Cudnn(engine=engine) as dnn:
        both_passes(dnn, op, (3, 10, 40), (0, 2), dtype, gradient=engine == "kernel")
        assert dnn.last_plan.engine == engine


@pytest.mark.gpu
@pytest.mark.parametrize("op", sorted(set(OPS) - set(CLASSIC)))
def test_what_the_classic_engine_lacks(op):
    with Cudnn(engine="classic") as dnn, pytest.raises(NotSupportedError, match=op):
        dnn.reduce(np.ones(3), op)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((1000003,), None),
        ((70001, 3), 1),
        ((70001, 67), 1),
        ((70001, 24), 0),
        ((3, 70000), 0),
        ((40, 4096), 1),
        ((6, 3000, 16), 1),
        ((2, 3, 2, 3, 2, 3, 2, 3), (0, 2, 4, 7)),
    ],
)
def test_sums_of_small_integers_are_exact(held, shape, axis):
    x = small_integers(shape, np.float16)
    assert_equal(held.reduce(x, "sum", axis, dtype="float32"), wide(x).sum(axis))
    assert_equal(
        held.reduce(x.astype("f4"), "sum", axis, keepdims=True), wide(x).sum(axis, keepdims=True)
    )


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("engine", "ops"), [("kernel", OPS), ("classic", CLASSIC)], ids=["kernel", "classic"]
)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@settings(max_examples=10)
@given(data=st.data())
def test_any_strides_and_scaling(engine, ops, dtype, data):
    shape = tuple(data.draw(st.lists(st.sampled_from([1, 2, 5, 8, 24]), min_size=1, max_size=4)))
    axis = tuple(data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1)))
    views = data.draw(st.tuples(*[st.sampled_from(VIEWS)] * 3))
    op, scaling = data.draw(st.sampled_from(ops)), data.draw(st.sampled_from(SCALINGS))
    with Cudnn(engine=engine) as dnn:
        both_passes(dnn, op, shape, axis, dtype, engine == "kernel", views=views, scaling=scaling)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
@pytest.mark.parametrize("columns", [16, 48, 2**21])
def test_a_short_first_axis_into_any_out(gpu, dtype, columns):
    x = small_integers((5, columns)).astype(dtype)
    for op in ("max", "argmin"):
        expected = getattr(x, op)(0)
        for start, step in ((0, 1), (1, 1), (0, 2)):  # Only the first is stored as vectors.
            whole = gpu.full(2 * columns + 16, 99, expected.dtype)
            place = slice(start, start + step * columns, step)
            gpu.reduce(gpu.to_device(x), op, 0, out=whole[place])
            wanted = np.full(whole.shape, 99, expected.dtype)
            wanted[place] = expected
            assert_equal(whole, wanted)


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements(gpu):
    x = gpu.zeros(2**31 + 5, "float16")
    x[-2:].copy_from([3, 1])
    assert gpu.reduce(x, "sum").item() == 4
    assert gpu.reduce(x, "argmax").item() == 2**31 + 3
    assert gpu.pointwise("add", x, 1, out=x)[-2].item() == 4
    assert gpu.pool(x[1:], 2)[-1].item() == 4


@pytest.mark.parametrize(
    ("op", "options", "error", "message"),
    [
        ("total", {}, ValueError, "op is 'total'"),
        ("sum", {"axis": 2}, ValueError, "axis is 2"),
        ("sum", {"axis": (1, -1)}, ValueError, "twice"),
        ("sum", {"axis": 1.0}, TypeError, "axis must be an integer"),
        ("sum", {"axis": 1, "dtype": "float16"}, TypeError, "dtype is float16"),
        ("sum", {"axis": 1, "keepdims": True}, ValueError, r"result is \(2, 1\)"),
        ("argmax", {"axis": 1, "alpha": 2}, TypeError, "floating result"),
    ],
)
def test_bad_input_writes_nothing(dnn, op, options, error, message):
    out = np.full(2, 7, np.float32)
    with pytest.raises(error, match=f"reduce: .*{message}"):
        dnn.reduce(np.ones((2, 3), np.float32), op, **options, out=out)
    assert_equal(out, 7)

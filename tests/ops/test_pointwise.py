from typing import get_args

import numpy as np
import pytest
from against_reference import SCALINGS, check, each_engine, exactly
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    FLOATS,
    REFERENCE,
    VIEWS,
    assert_equal,
    assert_within,
    finite_difference,
    normal,
    put,
    small_integers,
    viewed,
    wide,
)

from pycudnn import Cudnn, NotSupportedError
from pycudnn.ops.pointwise.problem import ALIASES, SIGNATURES, PointwiseOp

SMOOTH = [op for op, signature in SIGNATURES.items() if signature.gives == "smooth"]
CLASSIC = ["add", "subtract", "multiply", "minimum", "maximum", "sqrt"]
SPECIAL = [0.0, -0.0, 1, -1, 0.5, -2.5, 1.5, 3, -7, np.inf, -np.inf, np.nan]
held = each_engine("kernel", "classic")


def call(op):
    return lambda dnn, *operands, **more: dnn.pointwise(op, *operands, **more)


def every_combination(op, values, dtype):
    operands = [np.array(values).astype(dtype)] * SIGNATURES[op].arity
    operands = [each.ravel() for each in np.meshgrid(*operands)]
    return [operands[0] > 0, *operands[1:]] if op == "where" else operands


def inside_the_domain(op, shapes, dtype):
    random = np.random.default_rng(0)
    operands = [
        (random.uniform(0.1, 0.9, shape) + (op == "arccosh")).astype(dtype) for shape in shapes
    ]
    return ([operands[0] > 0.5, *operands[1:]] if op == "where" else operands)[
        : SIGNATURES[op].arity
    ]


def test_the_type_names_every_operation():
    assert set(get_args(PointwiseOp)) == {*SIGNATURES, *ALIASES}


@pytest.mark.parametrize("op", sorted(set(SIGNATURES) - {"erf", "rsqrt", "trunc_divide"}))
def test_the_reference_is_numpy(cpu, op):
    for dtype in {"float64", "int16", "uint8", "bool"} & set(SIGNATURES[op].dtypes):
        values = SPECIAL if dtype == "float64" else [0, 1, 2, 7, 100] + [-1, -9] * (op != "pow")
        operands = every_combination(op, values[op == "reciprocal" :], dtype)
        with np.errstate(all="ignore"):
            expected = getattr(np, {"pow": "power"}.get(op, op))(*operands)
        np.testing.assert_array_equal(cpu.pointwise(op, *operands), expected, dtype)


def test_rsqrt(dnn):
    x = np.array([0.25, 16, 0.0, -0.0, np.inf, -1])
    assert_within(dnn.pointwise("rsqrt", x), np.array([2, 0.25, np.inf, -np.inf, 0, np.nan]))


@pytest.mark.parametrize("op", SMOOTH)
def test_gradients_by_finite_differences(cpu, op):
    operands = inside_the_domain(op, [(2, 1, 4), (3, 1), (1,)], np.float64)
    dy = normal(cpu.pointwise(op, *operands).shape, np.float64)
    for place, gradient in enumerate(cpu.pointwise_backward(op, operands, dy)):
        if operands[place].dtype == bool:
            assert gradient is None
            continue

        def function(value, place=place):
            return cpu.pointwise(op, *operands[:place], value, *operands[place + 1 :])

        expected = finite_difference(function, operands[place], dy)
        np.testing.assert_allclose(gradient, expected, 1e-6, 1e-7, strict=True)


def test_powers(dnn):
    for exponent in (3, 3.0, np.float32([3]), np.int32([3])):
        assert_equal(dnn.pointwise("pow", np.float32([-2]), exponent), [-8])
        assert_equal(dnn.pointwise_backward("pow", (np.float32([-2]), exponent), [1])[0], [12])
    assert_equal(dnn.pointwise_backward("pow", (np.float32([0]), 0), [1])[0], [0])
    assert dnn.pointwise_backward("pow", (np.float32([0]), 0), [1])[1] is None
    assert_equal(dnn.pointwise("pow", np.float32([-1]), np.int64([2**40 + 1])), [-1])
    assert_equal(dnn.pointwise("pow", np.float32([-1, 4]), 0.5), [np.nan, 2])
    assert_equal(dnn.pointwise("pow", np.int64([3]), 39), [3**39])


@pytest.mark.gpu
@pytest.mark.parametrize("op", SIGNATURES)
def test_each_operation_on_special_values(gpu, op):
    turn = list(SIGNATURES).index(op)
    floats = ["float32", FLOATS[(0, 1, 3)[turn % 3]].name]
    integers = [
        ("int8", "int64", "int32")[turn % 3],
        ("uint8", "uint64", "uint16")[turn % 3],
        "bool",
    ]
    for dtype in (d for d in floats + integers if d in SIGNATURES[op].dtypes):
        values = SPECIAL
        if dtype in integers:
            least = 0 if dtype == "bool" else np.iinfo(dtype).min
            values = [0, 1, -1, 2, -3, 7, 31, 64, 100, least]
        check(call(op), gpu, *every_combination(op, values, dtype))
        assert gpu.last_plan.engine == "kernel"


@pytest.mark.gpu
@pytest.mark.parametrize("op", SMOOTH)
def test_each_gradient(gpu, op):
    dtype = FLOATS[SMOOTH.index(op) % 4]
    operands = inside_the_domain(op, [(3, 20, 16), (20, 1), (16,)], dtype)
    dy = normal((3, 20, 16), dtype)
    expected = REFERENCE.pointwise_backward(op, list(map(exactly, operands)), wide(dy))
    for result, wanted in zip(gpu.pointwise_backward(op, operands, dy), expected, strict=True):
        if wanted is not None:
            assert_within(result, wanted, abs(wanted) + 2 * (dy.size / wanted.size) ** 0.5)


@pytest.mark.gpu
@pytest.mark.parametrize("op", CLASSIC)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_classic_engine(op, dtype):
    with Cudnn(engine="classic") as dnn:
        check(call(op), dnn, *every_combination(op, SPECIAL, dtype))
        for shapes in ([(2, 3, 4, 5), (3, 1, 1)], [(5,), (4, 5)], [(2, 3, 4), (2, 1, 4)]):
            operands = inside_the_domain(op, shapes, dtype)
            check(call(op), dnn, *operands, views=["last"], scaling=SCALINGS[len(shapes[1])])
        assert dnn.last_plan.engine == "classic"


@pytest.mark.gpu
def test_what_the_classic_engine_lacks():
    x = np.ones((2, 1))
    with Cudnn(engine="classic") as dnn:
        for arguments in [("exp", x), ("add", x, 1), ("add", x, x.T), ("add", x > 0, x > 0)]:
            with pytest.raises(NotSupportedError):
                dnn.pointwise(*arguments)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@settings(max_examples=12)
@given(data=st.data())
def test_any_broadcast_strides_and_scaling(dtype, data):
    shape = data.draw(st.lists(st.sampled_from([1, 3, 8, 33]), max_size=4))
    shapes = [
        tuple(
            size if data.draw(st.booleans()) else 1
            for size in shape[data.draw(st.integers(0, 1)) :]
        )
        for _ in range(2)
    ]
    a, b = (small_integers(each, dtype, seed) for seed, each in enumerate(shapes))
    views = data.draw(st.tuples(*[st.sampled_from(VIEWS)] * 3))
    with Cudnn() as dnn:
        check(
            call("multiply"), dnn, a, b, views=views, scaling=data.draw(st.sampled_from(SCALINGS))
        )
        dy = small_integers(np.broadcast_shapes(*shapes), dtype, 2)
        *operands, on_dy = (viewed(each, view, dnn) for each, view in zip((a, b, dy), views))
        gradients = dnn.pointwise_backward("multiply", operands, on_dy)
        for pair in zip(gradients, REFERENCE.pointwise_backward("multiply", (a, b), dy)):
            assert_equal(*pair)


def test_gradients_accumulate(dnn, side):
    a, b, dy = np.ones((2, 3)), np.arange(3.0), np.full((2, 3), 2.0)
    out = put(dnn, side, a), put(dnn, side, b)
    dnn.pointwise_backward("multiply", (a, b), dy, accumulate=True, out=out)
    assert_equal(out[0], [[1, 3, 5]] * 2)
    assert_equal(out[1], [4, 5, 6])
    with pytest.raises(ValueError, match="accumulate needs out"):
        dnn.pointwise_backward("multiply", (a, b), dy, accumulate=True)


def test_in_place(held, side):
    x, row = put(held, side, np.ones((2, 3))), put(held, side, np.arange(3.0))
    held.pointwise("add", x, row, out=x)
    assert_equal(held.pointwise("multiply", x, x, out=x), [[1, 4, 9]] * 2)
    other = put(held, side, np.ones((2, 3)))
    assert_equal(held.pointwise("subtract", x, other, out=other), [[0, 3, 8]] * 2)
    with pytest.raises(ValueError, match="out overlaps b"):
        held.pointwise("add", x, x[0], out=x)


def test_the_value_of_a_scalar_makes_no_new_plan(dnn):
    x = np.float32([2])
    for value in (0.5, -3.0, 2.0, np.inf, np.float32(7)):
        assert dnn.pointwise("pow", x, value) == pytest.approx(2.0**value)
    assert dnn.usage().plans == 1


def test_scalars_take_the_dtype_of_the_arrays(dnn):
    assert_equal(dnn.pointwise("add", np.int64([1]), 2**62 + 1), [2**62 + 2])
    assert_equal(dnn.pointwise("subtract", 2**64 - 1, np.uint64([1])), np.uint64([2**64 - 2]))
    assert_equal(dnn.pointwise("equal", np.float16([0.1]), 0.1), [True])
    assert_equal(dnn.pointwise("where", [True, False], -5, np.int8([1, 2])), [-5, 2])


@pytest.mark.gpu
def test_no_scalar_triggers_a_compile(gpu):
    x, compiled = np.float32([2]), gpu._runner.queue.device.load_kernel.cache_info
    gpu.pointwise("add", x, 1)
    before = compiled().misses
    assert [gpu.pointwise("add", x, v).item() for v in (2**20, -7, 0.5)] == [2**20 + 2, -5, 2.5]
    assert compiled().misses == before


@pytest.mark.parametrize("size", [17, 170])
def test_a_broadcast_operand_that_lies_across_the_result(dnn, size):
    """The smaller one is read where it is, and the larger through tiles."""
    a, b = small_integers((3, 38, 5, size)), small_integers((1, 38, 1, size), seed=1)
    assert_equal(dnn.pointwise("add", viewed(a, "last", dnn), b), a + b)


X = np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("plus", X, X), ValueError, "op is 'plus'"),
        (("add", X), TypeError, "add takes 2 operands, not 1"),
        (("add", X, None), TypeError, "b is None"),
        (("add", X, X[:2]), ValueError, r"a is \(3,\), b is \(2,\)"),
        (("add", X, X.astype("f8")), TypeError, "b is float64"),
        (("add", X.astype("i1"), 300), ValueError, "out of range"),
        (("add", X.astype("i4"), 0.5), TypeError, "must be an integer that int32"),
        (("pow", X.astype("i4"), -1), ValueError, "no negative powers"),
        (("divide", X.astype("i4"), 2), TypeError, "see floor_divide"),
        (("where", X, X, X), TypeError, "condition must be bool"),
        (("less", X, X), TypeError, "the result is bool"),
    ],
)
def test_bad_input_writes_nothing(dnn, arguments, error, message):
    out = np.full(3, 7, np.float32)
    with pytest.raises(error, match=f"pointwise: .*{message}"):
        dnn.pointwise(*arguments, out=out)
    assert_equal(out, 7)

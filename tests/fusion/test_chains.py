"""Pointwise chains: what shares a kernel, its values, and the order of writes."""

import numpy as np
import pytest
from absent_gpu import h200
from support import (
    BFLOAT16,
    FLOATS,
    REFERENCE,
    VIEWS,
    assert_equal,
    host,
    normal,
    put,
    viewed,
    wide,
)

from pycudnn import Cudnn
from pycudnn.ops.activation.problem import MODES
from pycudnn.ops.pointwise.problem import SIGNATURES
from pycudnn.runner.choosing import choose

X, Y = normal((4, 6, 5, 8)), normal((4, 6, 5, 8), seed=1)


@pytest.fixture
def fused(dnn):
    """Runs a function fused. On the cpu, it also compiles the kernels that a GPU would run."""

    def run(function, *arguments):
        result = dnn.fuse(lambda *given: function(dnn, *given))(*arguments)
        if dnn.device == "cpu":
            call = dnn._runner.last_call
            parts = choose(call.op, call.problem, h200()).plan.parts
            assert len(parts) == len(dnn.last_plan.steps)
        return result

    return run


def algorithms(dnn):
    return [step.algorithm for step in dnn.last_plan.steps]


def adamw(dnn, w, m, v, dw, rate, step):
    dnn.copy(0.9 * m + 0.1 * dw, out=m)
    dnn.copy(0.999 * v + 0.001 * dw * dw, out=v)
    size = dnn.pointwise("sqrt", v / (1 - 0.999**step)) + 1e-8
    dnn.copy(w * (1 - rate * 0.01) - rate / (1 - 0.9**step) * m / size, out=w)


@pytest.mark.parametrize("view", VIEWS)
def test_adamw_is_one_kernel_in_any_layout(dnn, fused, view):
    w, m, v = (viewed(array, view, dnn) for array in (X, Y, X * X))
    fused(adamw, w, m, v, dnn.to_device(Y * X), 0.1, 3.0)
    assert len(dnn.last_plan.steps) == 1
    first, second = 0.9 * Y + 0.1 * X * Y, 0.999 * X * X + 0.001 * (X * Y) ** 2
    moved = X * 0.999 - 0.1 / (1 - 0.9**3) * first / (np.sqrt(second / (1 - 0.999**3)) + 1e-8)
    for result, expected in zip((w, m, v), (moved, first, second)):
        np.testing.assert_allclose(host(result), expected, 1e-5, 1e-6)


def test_each_parameter_of_an_optimiser_gets_at_most_one_kernel(dnn, fused):
    def update(dnn, groups):
        for group in groups:
            adamw(dnn, *group, 0.1, 1.0)

    shapes = [(8, 4), (8,), (8,), (8,), (8,), (8,), (3, 3)]
    groups = [[abs(normal(s, seed=4 * n + i)) for i in range(4)] for n, s in enumerate(shapes)]
    singly = [[array.copy() for array in group] for group in groups]
    fused(update, groups)
    assert len(dnn.last_plan.steps) <= len(shapes)
    assert dnn.last_plan.temporaries == 0 or dnn.device == "cpu"
    for group, expected in zip(groups, singly):
        REFERENCE.fuse(lambda *arrays: adamw(REFERENCE, *arrays, 0.1, 1.0))(*expected)
        np.testing.assert_allclose(group, expected, 1e-5, 1e-6)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16", "uint64", "bool"])
def test_every_pointwise_operation_as_a_link(dnn, fused, dtype):
    def every(dnn, condition, *operands):
        return [
            dnn.pointwise(op, *((condition, *operands[:2]) if op == "where" else operands[:arity]))
            for op, (arity, dtypes, _) in SIGNATURES.items()
            if dtype in dtypes
        ]

    operands = [normal((72,), "float64", seed) * 2 for seed in range(3)]
    if "float" in dtype:
        operands[0][:4], operands[1][2:6] = [[np.nan, np.inf, 0, -np.inf]] * 2
    operands = [(a if "float" in dtype else abs(a).astype(int)).astype(dtype) for a in operands]
    # Rows of an odd length are not read as vectors, so these long kernels compile sooner.
    rows = [dnn.to_device(each.reshape(3, 24))[:, :23] for each in (X.ravel()[:72] > 0, *operands)]
    results = fused(every, *rows)
    assert len(dnn.last_plan.steps) <= 2
    for result, expected in zip(results, every(REFERENCE, *map(host, rows))):
        assert result.dtype == expected.dtype
        share = 8 * np.finfo(dtype).eps if "float" in dtype else 0
        np.testing.assert_allclose(wide(result), wide(expected), share, share)


@pytest.mark.parametrize("dtype", [BFLOAT16, np.dtype("float64")], ids=str)
def test_the_other_elementwise_operations_as_links(dnn, fused, dtype):
    def every(dnn, x, dy, channel, mask):
        results = [dnn.batch_norm_inference(x, channel, None, channel, channel, eps=0.5)]
        results += [dnn.dropout_backward(dy, mask, 0.5), dnn.copy(x, dtype="int8")]
        for mode in MODES:
            results.append(y := dnn.activation(x, mode))
            results.append(dnn.activation_backward(x, y, dy, mode, alpha=0.5))
        ends = dnn.zeros(x.shape, dtype), dnn.full(8, 0.5, dtype)
        return [*results, dnn.pointwise("clip", x, *ends)]

    operands = X.astype(dtype), Y.astype(dtype), abs(normal((6,), dtype)), Y > 0
    results = fused(every, *operands)
    assert len(dnn.last_plan.steps) == 1
    share = 2**-6 if dtype == BFLOAT16 else 1e-13
    for result, expected in zip(results, every(REFERENCE, *operands), strict=True):
        assert result.dtype == expected.dtype
        np.testing.assert_allclose(wide(result), wide(expected), share, share)


def test_a_cast_rounds_and_an_integer_wraps_within_a_chain(dnn, fused):
    def casts(dnn, x, counts):
        half = dnn.copy(dnn.copy(x, dtype="float16"), dtype="float64")
        whole = dnn.copy(dnn.copy(x * 100, dtype="int8"), dtype="float32")
        return half, whole, (counts + 100) // 2, dnn.copy(counts, dtype="int64") + (2**62 + 1)

    counts = np.arange(X.size).astype("int8").reshape(X.shape)
    half, whole, wrapped, large = fused(casts, X, counts)
    assert len(dnn.last_plan.steps) == 1
    assert_equal(half, X.astype("float16"))
    assert_equal(whole, np.clip(X * 100, -128, 127).astype("int8"))
    assert_equal(wrapped, (counts + 100) // 2)
    assert_equal(large, counts.astype("int64") + (2**62 + 1))


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_a_later_link_sees_what_memory_holds(dnn, fused, dtype):
    def function(dnn, x, out):
        dnn.copy(x / 3, out=out)
        return dnn.copy(out, dtype="float32"), dnn.copy(out.broadcast_to(X.shape), dtype="float32")

    out = np.empty(X.shape[1:], dtype)
    for result in fused(function, X[0].astype(dtype), out):
        assert_equal(result, np.broadcast_to(out, result.shape))


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint16"])
def test_the_compiler_may_not_assume_that_integers_never_overflow(dnn, fused, dtype):
    def function(dnn, x, y):
        return x + 1 > x, x + y < x, x - y > x, x * y // y, -x < 0, x * x >= 0

    x, y = np.array([np.iinfo(dtype).max, np.iinfo(dtype).min, 50001], dtype), np.full(3, 2, dtype)
    for result, expected in zip(fused(function, x, y), function(None, x, y)):
        assert_equal(result, expected)


@pytest.mark.gpu
def test_half_intermediates_keep_float32(gpu):
    assert gpu.fuse(lambda x: x * x / 1000)(np.float16([1000])).tolist() == [1000]


def test_a_transposed_input_with_several_results(dnn, fused):
    def function(dnn, x, y):
        dnn.copy(x + y.T, out=x)
        return x * 2, x > 0

    a, b = normal((70, 90)), normal((90, 70))
    x = dnn.to_device(a)
    doubled, positive = fused(function, x, dnn.to_device(b))
    assert len(dnn.last_plan.steps) == 1
    for result, expected in [(x, a + b.T), (doubled, 2 * (a + b.T)), (positive, a + b.T > 0)]:
        assert_equal(result, expected)


def test_smaller_arrays_join_the_chain_that_broadcasts_them(dnn, fused):
    def function(dnn, x, gain, count):
        count += 1
        return x * (gain + 1) + (gain * count).broadcast_to(x.shape)

    gain, count = Y[0, :, :1, :1], np.float32([2])
    result = fused(function, X, gain, count)
    np.testing.assert_allclose(result, X * (gain + 1) + gain * 3, 1e-5, 1e-6)
    assert (count.tolist(), len(dnn.last_plan.steps)) == ([3], 2)


def test_a_chain_spans_calls_that_do_not_need_it_and_drops_what_nothing_needs(dnn, fused):
    def function(dnn, x, y):
        doubled, _ = x * 2, dnn.pointwise("exp", y)
        return doubled - dnn.reduce(y, "max", 1, keepdims=True)

    assert_equal(fused(function, X, Y), X * 2 - Y.max(1, keepdims=True))
    assert algorithms(dnn)[1:] == ["multiply, subtract"]


def test_a_long_chain_of_many_arrays_is_cut_into_several(dnn, fused):
    def function(dnn, rows):
        total = rows[0]
        for number in range(120):
            total = total * -1 + rows[number % 30]
        return total

    rows = np.arange(30 * 16, dtype="int32").reshape(30, 16) ** 2
    assert_equal(fused(function, rows), function(None, rows))
    assert 3 < len(dnn.last_plan.steps) < 16


def test_8_bit_arrays_and_their_scales(dnn, fused):
    def function(dnn, x, scale):
        q, found = dnn.quantize(x * 2, "float8_e4m3fn")
        rough = dnn.copy(dnn.dequantize(q, found) * scale, dtype="float8_e5m2")
        return dnn.dequantize(rough, 1 / scale) - x

    x = np.rint(X) * np.float32(56 / abs(np.rint(X)).max())  # Its scale is a power of two.
    error = fused(function, x, 0.5)
    assert "scale, multiply, copy, scale, subtract" in algorithms(dnn)
    q, found = REFERENCE.quantize(x * 2, "float8_e4m3fn")
    rough = REFERENCE.copy(REFERENCE.dequantize(q, found) / 2, dtype="float8_e5m2")
    assert_equal(error, wide(rough) * 2 - x)


def test_complex_numbers_run_call_by_call(dnn, fused):
    z = (X + 1j * Y).astype("complex64")
    result = fused(lambda dnn, z: abs(z * z) + z.real * z.imag, z)
    np.testing.assert_allclose(result, abs(z * z) + X * Y, 1e-5, 1e-6)


def shuffling(seed):
    """A program of exact steps on windows of its arguments, which reads and writes all over."""

    def program(dnn, *arrays):
        random, arrays = np.random.default_rng(seed), list(arrays)

        def window(size):
            array = arrays[random.choice([n for n, a in enumerate(arrays) if len(a) >= size])]
            start = random.choice([0, 0, len(array) - size, (len(array) - size) // 2])
            return array[start : start + size][:: random.choice([1, 1, 1, -1])]

        for _ in range(14):
            size, kind = random.choice([8, 8, 4, 1]), random.integers(6)
            a, b, out = window(size), window(random.choice([size, size, 1])), window(size)
            value = dnn.pointwise("add", dnn.pointwise("multiply", a, 3), b)
            value = dnn.cumsum(value, 0) if kind == 0 else value
            if kind < 3:
                dnn.copy(value, out=out)
            elif kind == 3:
                dnn.pointwise("subtract", out, value, out=out)
            else:
                arrays.append(value)
        return tuple(arrays[-2:])

    return program


@pytest.mark.parametrize("overlapping", [False, True])
def test_writes_keep_their_order_between_overlapping_views(dnn, side, overlapping):
    starts = [0, 0, 3, 9] if overlapping else [0, 12, 24, 36]
    for seed in range(60 if dnn.device == "cpu" else 4):
        program, outcomes = shuffling(seed), []
        for run in (dnn.fuse(lambda *given, p=program: p(dnn, *given)), None):
            memory = put(dnn, side, np.arange(48)) if run else np.arange(48)
            views = [memory[start : start + 12] for start in starts]
            results = run(*views) if run else program(REFERENCE, *views)
            outcomes.append([host(each).tolist() for each in (memory, *results)])
        assert outcomes[0] == outcomes[1], seed


def test_one_array_as_two_arguments(dnn, side):
    @dnn.fuse
    def function(a, b, out):
        dnn.softmax(a, out=out)
        return out, a + b

    x = put(dnn, side, X)
    for _ in range(2):
        expected = REFERENCE.softmax(host(x))
        same, doubled = function(x, x, x)
        assert same is x and type(doubled) is type(x)
        np.testing.assert_allclose(host(doubled), 2 * expected, 1e-5)


def test_one_byte_swapped_array_as_two_arguments(dnn):
    x = X.astype(">f4")
    assert dnn.fuse(lambda a, out: dnn.copy(a + 1, out=out))(x, x) is x
    assert_equal(x, X + 1)


def test_two_results_of_one_call_must_still_lie_apart(side):
    with Cudnn("cpu") as dnn, pytest.raises(ValueError, match="second overlaps first") as caught:
        out = put(dnn, side, X)
        dnn.fuse(
            lambda first, second, x: dnn.pointwise_backward("add", (x, x), x, out=(first, second))
        )(out, out, Y)
    assert caught.type is ValueError

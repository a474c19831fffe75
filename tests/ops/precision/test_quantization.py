"""quantize and dequantize."""

import ml_dtypes
import numpy as np
import pytest
from eight_bits import E4M3, INT8, QUANTIZED, assert_same, every_value, powers_of_two
from support import FLOATS, host, normal, put, viewed, wide

each_type = pytest.mark.parametrize("dtype", QUANTIZED, ids=str)


def largest(dtype):
    return 127.0 if dtype == INT8 else float(ml_dtypes.finfo(dtype).max)


def by_definition(x, scale, dtype):
    quotient = x.astype(np.float32) / scale
    if dtype == INT8:
        return np.rint(quotient).clip(-128, 127).astype(dtype)
    return quotient.clip(-largest(dtype), largest(dtype)).astype(dtype)


@each_type
@pytest.mark.parametrize("source", FLOATS[:3], ids=str)
def test_the_default_scale_fills_the_range(dnn, side, source, dtype):
    x = normal((300, 701), source)
    q, scale = dnn.quantize(put(dnn, side, x), dtype)
    assert isinstance(scale, np.ndarray) == isinstance(q, np.ndarray) == (side == "host")
    assert_same(scale, np.asarray(abs(wide(x)).max() / largest(dtype), np.float32))
    assert_same(q, by_definition(x, host(scale), dtype))
    assert abs(wide(q)).max() == largest(dtype)


@each_type
@pytest.mark.parametrize(("shape", "view"), [((), "first"), ((6, 1, 1), "last"), ((5,), "sliced")])
def test_an_array_of_scales_broadcasts_and_comes_back(dnn, dtype, shape, view):
    x, scale = normal((2, 6, 4, 5)), np.asarray(abs(normal(shape)) / 100)
    q, back = dnn.quantize(viewed(x, view, dnn), dtype, scale=viewed(scale, view, dnn))
    assert_same(q, by_definition(x, scale, dtype))
    assert_same(back, scale)


def test_ties_go_to_even(dnn):
    q, _ = dnn.quantize(np.float32([1, 3, 5, -1, -3, 255, -257]), "int8", scale=2)
    assert q.tolist() == [0, 2, 2, 0, -2, 127, -128]
    q, _ = dnn.quantize(np.float64([17, 19, 2**-10, 3 * 2**-10]), E4M3, scale=1)
    assert wide(q).tolist() == [16, 20, 0, 2**-8]


@each_type
@pytest.mark.parametrize("given", [None, 2.0])
def test_values_that_are_not_finite(dnn, dtype, given):
    most = largest(dtype)
    q, scale = dnn.quantize(np.float32([np.inf, -np.inf, np.nan, 2 * most]), dtype, scale=given)
    expected = [127, -128, 0, 127] if dtype == INT8 else [most, -most, np.nan, most]
    assert_same(q, np.array(expected).astype(dtype))
    assert scale == 2


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.float32([0, -0.0]), 1),
        (np.float32([np.nan]), 1),
        (np.float32([1e-45]), 2**-149),
        (np.float64([1e300]), np.finfo("f4").max),
        (np.float32(254), 2),
        (np.float32([]), 1),
    ],
)
def test_the_default_scale_is_always_positive_and_finite(dnn, x, expected):
    assert_same(dnn.quantize(np.asarray(x), "int8")[1], np.asarray(expected, np.float32))


def test_an_empty_array_gives_its_scale_back(dnn):
    x = np.zeros((0, 2), "f4")
    assert dnn.quantize(x, "int8", scale=0.5)[1] == 0.5
    assert dnn.quantize(x, E4M3, scale=[2, 3])[1].tolist() == [2, 3]


def test_scales_are_read_at_launch(dnn):
    x, scale = dnn.to_device(np.float32([8, 16])), dnn.to_device(np.float32(1))
    dnn.quantize(x, "int8", scale=2.0)
    plans = dnn.usage().plans
    q, _ = dnn.quantize(x, "int8", scale=4.0)
    assert dnn.usage().plans == plans
    assert host(q).tolist() == [2, 4]
    with dnn.capture() as graph:
        q, _ = dnn.quantize(x, "int8", scale=scale)
        back = dnn.dequantize(q, scale)
    scale.copy_from(np.float32(8))
    graph.launch()
    assert (host(q).tolist(), host(back).tolist()) == ([1, 2], [8, 16])


@each_type
@pytest.mark.parametrize("result", FLOATS, ids=str)
def test_dequantize_every_value(dnn, dtype, result):
    q, scale = every_value(dtype).reshape(16, 16), powers_of_two((16, 1))
    with np.errstate(all="ignore"):
        assert_same(dnn.dequantize(q, scale, result), (wide(q) * scale).astype(result))
        assert_same(dnn.dequantize(q, -0.25, result), (wide(q) * -0.25).astype(result))


def test_dequantize_accumulates(dnn):
    out = np.float32([1, 1])
    assert dnn.dequantize([2, -3], [1, 2], out=out, alpha=2, beta=3).tolist() == [7, -9]


X, Q = np.ones((2, 3), "f4"), np.ones((2, 3), "i1")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda d: d.quantize(X, "uint8"), TypeError, "dtype is uint8, but must be one of int8"),
        (lambda d: d.quantize(Q, "int8"), TypeError, "x is int8, but must be one of float16"),
        (lambda d: d.quantize(X, "int8", scale=0), ValueError, "scale is 0.0, but must be from"),
        (lambda d: d.quantize(X, "int8", scale=np.nan), ValueError, "scale is nan"),
        (lambda d: d.quantize(X, "int8", scale=np.ones(3)), TypeError, "must be float32"),
        (lambda d: d.quantize(X, "int8", scale=[1, 1]), ValueError, r"broadcast to \(2, 3\)"),
        (lambda d: d.dequantize(X, 1.0), TypeError, "q is float32, but must be one of int8"),
        (lambda d: d.dequantize(Q, None), TypeError, "scale must be a real number"),
        (lambda d: d.dequantize(Q, 1.0, E4M3), TypeError, "dtype is float8_e4m3fn, but must"),
    ],
)
def test_refusals(cpu, call, error, words):
    with pytest.raises(error, match=words):
        call(cpu)

"""`arange`, against NumPy's."""

import numpy as np
import pytest
from support import BFLOAT16, assert_equal, host

from pycudnn import DeviceBuffer


@pytest.mark.parametrize(
    "arguments",
    [
        *[(5,), (0,), (-3,), (2, 1031), (10, -7, -3), (3, 9, -1), (3, 4, 2**62), (np.int8(4),)],
        *[(2.5,), (0, 5.5), (-1, 1, 0.1), (1, 1.3, 0.1), (1e3, -1e3, -0.7), (0, 1e-300, 1e300)],
        (1e308, 1.1e308, 1e308),
    ],
)
def test_it_has_numpys_length_dtype_and_bits(dnn, arguments):
    y = dnn.arange(*arguments)
    with np.errstate(over="ignore"):
        expected = np.arange(*arguments)
    assert isinstance(y, DeviceBuffer)
    assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
    assert_equal(y, expected)


@pytest.mark.parametrize("dtype", ["float16", BFLOAT16, "float32"])
def test_floats_are_rounded_once(dnn, dtype):
    for arguments in [(1000, 1001, 0.001), (5003,)]:
        y = host(dnn.arange(*arguments, dtype=dtype))
        assert y.dtype == dtype
        assert_equal(y, np.arange(*arguments).astype(dtype))


@pytest.mark.parametrize(
    ("dtype", "arguments"),
    [
        ("int8", (127, -129, -1)),
        ("uint8", (255, -1, -255)),
        ("uint8", (-5, -9)),
        ("bool", (2,)),
        ("int64", (-(2**63), 2**63, 2**64 // 3)),
        ("int64", (2**62 + 1, 2**62 + 4)),
        ("uint64", (2**64 - 1, 0, -(2**62) - 1)),
    ],
)
def test_integers_are_exact(dnn, dtype, arguments):
    y = host(dnn.arange(*arguments, dtype=dtype))
    assert (y.dtype, y.tolist()) == (dtype, list(range(*arguments)))


def test_out_scaling_and_capture(dnn):
    around = dnn.full(9, 1, "f4")
    with dnn.capture() as graph:
        dnn.arange(4, dtype="f4", out=around[7::-2], alpha=2, beta=1)
    graph.launch()
    graph.launch()
    assert_equal(around, [1, 13, 1, 9, 1, 5, 1, 1, 1])
    out = np.zeros(3, "i8")
    assert dnn.arange(1, 3.5, dtype="i8", out=out) is out
    assert_equal(out, [1, 2, 3])


def test_ranges_of_one_length_share_a_plan(dnn):
    assert_equal(dnn.arange(300, 303), [300, 301, 302])
    plan = dnn.last_plan
    assert_equal(dnn.arange(900, 894, -2), [900, 898, 896])
    assert dnn.last_plan is plan


@pytest.mark.parametrize(
    ("arguments", "dtype", "error", "message"),
    [
        ((0, 4, 0), "i1", ValueError, "step is 0"),
        ((np.inf,), "i1", ValueError, "stop is inf, but must be finite"),
        ((np.nan, 4), "f4", ValueError, "start is nan"),
        ((4j,), "f4", TypeError, "stop is complex"),
        (([4],), "i1", TypeError, "stop must be a number"),
        ((0, 4, None), "i1", TypeError, "step must be a number"),
        ((0, 2, 0.5), "i1", TypeError, "start and step must be integers to go with int8"),
        ((125, 129), "i1", ValueError, "an element is out of range for int8"),
        ((2, -2, -1), "u1", ValueError, "an element is out of range for uint8"),
        ((2**63 - 2, 2**63 + 2), None, ValueError, "out of range for int64"),
        ((2**63,), None, ValueError, r"limit of 2\*\*48"),
        ((-1e308, 1e308), None, ValueError, r"limit of 2\*\*48"),
        ((4,), "c8", TypeError, "takes no complex numbers"),
        ((4,), None, TypeError, "out is int8, but the result is int64"),
        ((5,), "i1", ValueError, r"out is \(4,\)"),
    ],
)
def test_bad_input_writes_nothing(dnn, arguments, dtype, error, message):
    out = np.full(4, 7, "i1")
    with pytest.raises(error, match=f"^arange: .*{message}"):
        dnn.arange(*arguments, dtype=dtype, out=out)
    assert_equal(out, 7)

"""What the tests of the 8-bit types share."""

import ml_dtypes
import numpy as np
from support import host, normal, small_integers, wide

INT8, E4M3, E5M2 = map(np.dtype, (np.int8, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2))
FLOAT8S, QUANTIZED = [E4M3, E5M2], [INT8, E4M3, E5M2]


def every_value(dtype):
    return np.arange(256, dtype=np.uint8).view(dtype)


def spread(shape, dtype, seed=0):
    """Normal data that uses the whole range of int8."""
    values = normal(shape, "f8", seed) * 32
    return (np.rint(values).clip(-128, 127) if dtype == INT8 else values).astype(dtype)


def exact_factor(shape, dtype, seed=0):
    """Values whose sums of products even FP8's tensor cores do not round."""
    return small_integers(shape, "f4", seed, most=1).astype(dtype)


def powers_of_two(shape, seed=0):
    return np.asarray(2.0 ** small_integers(shape, "f4", seed), np.float32)


def assert_same(result, expected):
    """The same dtype, values and signs. All NaNs are alike."""
    result = host(result)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    found, wanted = wide(result), wide(expected)
    np.testing.assert_array_equal(found, wanted)
    assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


def relative_error(result, expected):
    return np.linalg.norm(wide(result) - wide(expected)) / np.linalg.norm(wide(expected))

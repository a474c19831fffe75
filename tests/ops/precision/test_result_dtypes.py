"""Convolutions whose call names the dtype of their result."""

import numpy as np
import pytest
from support import BFLOAT16, REFERENCE, assert_equal, host, small_integers, viewed, wide


@pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16], ids=str)
@pytest.mark.parametrize(("channels", "view"), [(16, "last"), (16, "first"), (2, "last")])
def test_a_float32_filter_gradient_is_never_rounded_to_half(convolver, dtype, channels, view):
    x, dy = (abs(small_integers((4, channels, 12, 12), dtype, seed, 40)) for seed in (0, 1))
    w_shape, given = (channels, channels, 3, 3), {"padding": 1, "dtype": "float32"}
    exact = REFERENCE.conv_backward_filter(wide(x), wide(dy), w_shape, padding=1)
    assert exact.min() > 65504
    x, dy = viewed(x, view, convolver), viewed(dy, view, convolver)
    dw = convolver.conv_backward_filter(x, dy, w_shape, **given)
    assert host(dw).dtype == np.float32
    assert_equal(dw, exact)
    assert_equal(convolver.conv_backward_filter(x, dy, w_shape, **given, out=dw, beta=1), 2 * exact)


@pytest.mark.parametrize("channels", [2, 16])
@pytest.mark.parametrize(
    ("dtype", "result"),
    [("f2", "f4"), ("f2", BFLOAT16), ("f2", "f8"), ("f4", "f2"), ("f8", "f4")],
    ids=str,
)
def test_conv_gives_any_float_type(convolver, dtype, result, channels):
    x = small_integers((2, channels, 12, 12), dtype, most=30)
    w, bias = small_integers((8, channels, 3, 3), dtype, 1, 30), small_integers((8,), result)
    found = convolver.conv(viewed(x, "last"), viewed(w, "last"), bias, dtype=result)
    assert found.dtype == result
    assert_equal(found, REFERENCE.conv(wide(x), wide(w), wide(bias)).astype(result))


def test_an_integer_image_with_a_boundary(dnn):
    x, w = np.arange(160 * 160, dtype="u2").reshape(160, 160) % 200, np.ones((3, 3), "f4")
    given = {"padding": 1, "boundary": "edge"}
    found = dnn.conv(x, w, **given, dtype="float16")
    assert found.dtype == np.float16
    assert_equal(found, REFERENCE.conv(x, w, **given))


def test_refusals(cpu):
    x = np.ones((3, 3), "f2")
    with pytest.raises(TypeError, match="dtype is int8, but a product of float16 gives"):
        cpu.conv_backward_filter(x, x, (1, 1), dtype="int8")
    with pytest.raises(TypeError, match="bias is float16, but must have the result's dtype"):
        cpu.conv(x, x, x[0, :1], dtype="float32")

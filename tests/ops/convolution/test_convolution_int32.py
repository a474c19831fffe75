"""Convolution in int32 is exact, and wraps around."""

import numpy as np
import pytest
from support import REFERENCE, assert_equal, host, small_integers, viewed

from pycudnn import Cudnn, NotSupportedError

OPTIONS = {"stride": (2, 1), "padding": ((1, 0), (2, 2)), "dilation": (1, 2), "groups": 2}


def any_int32(shape, seed):
    return small_integers(shape, np.int32, seed, most=2**31 - 1)


def wrapped(bilinear, a, b):
    """The result modulo 2**32, from float64 products of 16-bit halves, which are exact."""
    (a_high, a_low), (b_high, b_low) = (np.divmod(each.astype(float), 2**16) for each in (a, b))
    middle = (bilinear(a_high, b_low) + bilinear(a_low, b_high)) % 2**16
    return (bilinear(a_low, b_low) + middle * 2**16).astype(np.int64).astype(np.int32)


@pytest.mark.parametrize("view", ["first", "last", "flipped"])
def test_all_directions(dnn, view):
    x, w, dy = any_int32((2, 4, 7, 5), 0), any_int32((6, 2, 3, 3), 1), any_int32((2, 6, 3, 5), 2)
    for call, a, b in [
        (lambda on, x, w: on.conv(x, w, **OPTIONS), x, w),
        (lambda on, w, dy: on.conv_backward_data(w, dy, x.shape, **OPTIONS), w, dy),
        (lambda on, x, dy: on.conv_backward_filter(x, dy, w.shape, **OPTIONS), x, dy),
        (lambda on, dy, w: on.conv_transpose(dy, w, **OPTIONS), dy, w),
    ]:
        result = host(call(dnn, viewed(a, view, dnn), viewed(b, view, dnn)))
        assert result.dtype == np.int32
        assert_equal(result, wrapped(lambda a, b, call=call: call(REFERENCE, a, b), a, b))


def test_bias_and_residual(dnn):
    x, w, bias = any_int32((2, 4, 6), 0), any_int32((4, 4, 1), 1), any_int32((4,), 2)
    assert_equal(dnn.conv(x, w, bias, residual=x), w[..., 0] @ x + bias[:, None] + x)
    assert_equal(dnn.conv_backward_bias(x), x.sum((0, 2), np.int32))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"activation": "relu"}, "relu needs a floating"), ({"alpha": 2}, "need a floating result")],
)
def test_what_needs_floats_is_refused(dnn, options, message):
    with pytest.raises(TypeError, match=message):
        dnn.conv(np.ones(4, "i4"), np.ones(2, "i4"), **options)


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["graph", "classic"])
def test_cudnn_refuses_it(engine):
    with Cudnn(engine=engine) as dnn, pytest.raises(NotSupportedError):
        dnn.conv(np.ones(4, "i4"), np.ones(2, "i4"))

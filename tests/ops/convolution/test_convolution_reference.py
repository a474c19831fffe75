"""The NumPy reference, held against SciPy and finite differences."""

import numpy as np
import pytest
from scipy import signal
from support import assert_equal, finite_difference, normal


@pytest.mark.parametrize("padding", ["valid", "same", "full"])
@pytest.mark.parametrize(
    ("mode", "scipy"), [("convolution", signal.convolve), ("cross_correlation", signal.correlate)]
)
@pytest.mark.parametrize(
    ("size", "taps"), [((11,), (5,)), ((7, 9), (3, 5)), ((5, 6, 7), (3, 1, 3))]
)
def test_scipy(cpu, size, taps, mode, scipy, padding):
    x, w = normal((2, 3, *size), float), normal((4, 3, *taps), float)
    expected = [[sum(scipy(c, f, padding) for c, f in zip(n, k)) for k in w] for n in x]
    np.testing.assert_allclose(cpu.conv(x, w, padding=padding, mode=mode), expected, atol=1e-12)


def test_same_padding_puts_the_odd_element_after(cpu):
    assert_equal(cpu.conv([1, 2, 3], [1, 10], padding="same"), [21, 32, 3])
    assert_equal(cpu.conv([1, 2, 3, 4], [1, 10, 100], padding="same", stride=2), [321, 43])


GEOMETRIES = [
    ((2, 2, 7), (3, 2, 3), {"stride": 2, "padding": ((0, 2),), "mode": "convolution"}),
    ((1, 4, 5, 6), (4, 2, 2, 3), {"groups": 2, "dilation": (2, 1), "padding": "same"}),
    ((2, 3, 5, 4), (3, 1, 3, 2), {"groups": 3, "stride": (3, 2), "padding": "full"}),
    ((1, 2, 3, 4, 3), (2, 2, 2, 3, 1), {"stride": (1, 2, 2), "padding": (1, 0, 2)}),
]


@pytest.mark.parametrize(("x_shape", "w_shape", "options"), GEOMETRIES)
def test_gradients_by_finite_differences(cpu, x_shape, w_shape, options):
    x, w, b = (normal(shape, float) for shape in (x_shape, w_shape, w_shape[:1]))
    dy = normal(cpu.conv(x, w, **options).shape, float, seed=1)
    for gradient, function, at in [
        (cpu.conv_backward_data(w, dy, x_shape, **options), lambda v: cpu.conv(v, w, **options), x),
        (
            cpu.conv_backward_filter(x, dy, w_shape, **options),
            lambda v: cpu.conv(x, v, **options),
            w,
        ),
        (cpu.conv_backward_bias(dy), lambda v: cpu.conv(x, w, v, **options), b),
    ]:
        np.testing.assert_allclose(gradient, finite_difference(function, at, dy), atol=1e-7)


def test_the_transpose_is_the_adjoint(cpu):
    options = {"stride": (2, 3), "padding": ((1, 0), (2, 1)), "dilation": (2, 1), "groups": 2}
    x, w = normal((2, 4, 5, 4), float), normal((4, 3, 3, 2), float)
    y = cpu.conv_transpose(x, w, output_padding=(1, 2), **options)
    assert y.shape == (2, 6, 13, 10)
    z = normal(y.shape, float)
    assert np.vdot(y, z) == pytest.approx(np.vdot(x, cpu.conv(z, w, **options)))


def test_output_padding_may_pass_the_stride_below_the_dilation(convolver):
    y = convolver.conv_transpose([1, 2], [1, 10], dilation=3, output_padding=2)
    assert_equal(y, [1, 2, 0, 10, 20, 0, 0])

"""Each cuDNN engine, forced in turn, against the reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    FLOATS,
    REFERENCE,
    VIEWS,
    assert_equal,
    assert_within,
    normal,
    small_integers,
    viewed,
    wide,
)

from pycudnn import Cudnn, NotSupportedError
from pycudnn.ops.convolution.problem import ALGORITHMS

pytestmark = pytest.mark.gpu
ENGINES = ["graph", "classic"]
WITH_KERNEL = [*ENGINES, "kernel"]


def passes(x, w, dy):
    """Each pass as its method, its arrays, its other arguments and its result's shape."""
    return {
        "forward": ("conv", (x, w), (), dy.shape),
        "backward_data": ("conv_backward_data", (w, dy), (x.shape,), x.shape),
        "backward_filter": ("conv_backward_filter", (x, dy), (w.shape,), w.shape),
    }


def check(
    dnn, method, arrays, rest, shape, options, views=("first",) * 3, scaling=(1, 0), ulps=None
):
    alpha, beta = scaling
    dtype = arrays[0].dtype
    old = normal(shape, dtype, seed=3)
    out = viewed(old if beta else np.full(shape, np.nan, dtype), views[2], dnn)
    operands = [viewed(array, view, dnn) for array, view in zip(arrays, views)]
    getattr(dnn, method)(*operands, *rest, **options, out=out, alpha=alpha, beta=beta)
    reference = getattr(REFERENCE, method)
    expected = alpha * reference(*map(wide, arrays), *rest, **options) + beta * wide(old)
    terms = reference(*(abs(wide(array)) for array in arrays), *rest, **options)
    assert_within(out, expected, abs(alpha) * terms + abs(beta * wide(old)), ulps)


def operands(x_shape, w_shape, options, dtype, make=normal):
    x, w = make(x_shape, dtype), make(w_shape, dtype, seed=1)
    return x, w, make(REFERENCE.conv(x, w, **options).shape, dtype, seed=2)


GEOMETRIES = {
    "3x3": ((4, 32, 14, 14), (64, 32, 3, 3), {"padding": 1}),
    "stem": ((2, 3, 33, 33), (16, 3, 7, 7), {"stride": 2, "padding": 3}),
    "1-D": ((3, 8, 50), (16, 8, 4), {"padding": "same", "mode": "convolution"}),
    "3-D": ((2, 8, 6, 7, 8), (8, 8, 3, 2, 3), {"stride": (1, 2, 1), "padding": "same"}),
    "groups": ((2, 32, 12, 12), (16, 8, 3, 3), {"groups": 4, "dilation": 2, "padding": "full"}),
    "depthwise": ((2, 32, 14, 14), (32, 1, 3, 3), {"groups": 32, "stride": 2, "padding": "same"}),
    "wide padding": ((2, 8, 5, 5), (8, 8, 2, 2), {"padding": ((4, 1), (0, 3))}),
}


@pytest.mark.parametrize("name", GEOMETRIES)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("engine", ENGINES)
def test_each_pass_in_each_layout(engine, dtype, name):
    x_shape, w_shape, options = GEOMETRIES[name]
    with Cudnn(engine=engine) as dnn:
        for view in ("first", "last"):
            for case in passes(*operands(x_shape, w_shape, options, dtype)).values():
                for scaling in ((1, 0), (1, 1)):
                    check(dnn, *case, options, (view,) * 3, scaling)
                    assert dnn.last_plan.engine == engine
            exact = operands(x_shape, w_shape, options, dtype, small_integers)
            for method, arrays, rest, _ in passes(*exact).values():
                result = getattr(dnn, method)(*(viewed(a, view) for a in arrays), *rest, **options)
                assert_equal(result, getattr(REFERENCE, method)(*arrays, *rest, **options))


@st.composite
def geometries(draw):
    rank, groups = draw(st.integers(1, 3)), draw(st.sampled_from([1, 1, 2, 3]))

    def per_axis(low, high):
        return tuple(draw(st.integers(low, high)) for _ in range(rank))

    taps, stride, dilation = per_axis(1, 4), per_axis(1, 3), per_axis(1, 2)
    padding = tuple(zip(per_axis(0, 3), per_axis(0, 3)))
    size = [
        max((t - 1) * d + 1 - sum(pair), 1) + more
        for t, d, pair, more in zip(taps, dilation, padding, per_axis(0, 6))
    ]
    inputs, outputs = (draw(st.sampled_from([1, 2, 3, 8, 16])) for _ in range(2))
    mode = draw(st.sampled_from(["cross_correlation", "convolution"]))
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    x_shape = (draw(st.integers(1, 3)), groups * inputs, *size)
    return x_shape, (groups * outputs, inputs, *taps), options | {"mode": mode}


@pytest.mark.parametrize("direction", ALGORITHMS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("engine", WITH_KERNEL)
def test_drawn_shapes_strides_and_options(engine, dtype, direction):
    @settings(max_examples=15)
    @given(
        geometries(),
        st.tuples(*[st.sampled_from(["first", "last", *VIEWS])] * 3),
        st.sampled_from([(1, 0), (1, 1), (-0.75, 0), (0.5, 2)]),
    )
    def holds(geometry, views, scaling):
        check(dnn, *passes(*operands(*geometry, dtype))[direction], geometry[2], views, scaling)
        assert dnn.last_plan.engine == engine

    with Cudnn(engine=engine) as dnn:
        holds()


@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("engine", ENGINES)
def test_bias_with_scaling(engine, dtype, view):
    x, w, bias = normal((2, 8, 6, 6), dtype), normal((8, 8, 3, 3), dtype), normal((8,), dtype)
    with Cudnn(engine=engine) as dnn:
        for scaling in ((1, 0), (0.5, -2)):
            for method, shape in (("conv", (2, 8, 4, 4)), ("conv_transpose", (2, 8, 8, 8))):
                old = normal(shape, dtype)
                out = viewed(old, view, dnn)
                getattr(dnn, method)(
                    viewed(x, view), w, bias, out=out, alpha=scaling[0], beta=scaling[1]
                )
                expected, terms = (
                    getattr(REFERENCE, method)(
                        *(f(wide(a)) for a in (x, w, bias)),
                        out=f(wide(old)),
                        alpha=f(scaling[0]),
                        beta=f(scaling[1]),
                    )
                    for f in (np.positive, np.abs)
                )
                assert_within(out, expected, terms)


@pytest.mark.parametrize(
    "shape", [(5, 3), (3, 5, 17), (32, 64, 14, 14), (2, 8, 3, 4, 5), (70000, 2, 1, 1)]
)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("engine", ["kernel", "classic"])
def test_bias_gradient(engine, dtype, shape):
    dy = normal(shape, dtype)
    with Cudnn(engine=engine) as dnn:
        for view, scaling in (("first", (1, 0)), ("last", (1, 0)), ("sliced", (0.5, 2))):
            check(dnn, "conv_backward_bias", (dy,), (), shape[1:2], {}, (view,) * 3, scaling)
            assert dnn.last_plan.engine == engine


# cuDNN 9.19 has names for these, and no kernels for Hopper.
UNIMPLEMENTED = {("forward", "direct"), *((direction, "winograd") for direction in ALGORITHMS)}


@pytest.mark.parametrize(
    ("direction", "algorithm"), [(d, name) for d, names in ALGORITHMS.items() for name in names]
)
def test_each_named_algorithm(gpu, direction, algorithm):
    # The tiled FFT of the filter gradient is for one spatial axis.
    flat = (direction, algorithm) == ("backward_filter", "fft_tiling")
    shapes = ((4, 16, 64), (16, 16, 3)) if flat else ((4, 16, 12, 12), (16, 16, 3, 3))
    method, arrays, rest, _ = passes(*operands(*shapes, {}, np.float32))[direction]
    if (direction, algorithm) in UNIMPLEMENTED:
        with pytest.raises(NotSupportedError, match=algorithm) as caught:
            getattr(gpu, method)(*arrays, *rest, algorithm=algorithm)
        assert set(caught.value.reasons) == {"graph", "classic", "kernel"}
        assert "float32 (4, 16, 1" in caught.value.operands or "(16, 16" in caught.value.operands
        return
    result = getattr(gpu, method)(*arrays, *rest, algorithm=algorithm)
    assert (gpu.last_plan.engine, gpu.last_plan.algorithm) == ("classic", algorithm)
    expected = getattr(REFERENCE, method)(*map(wide, arrays), *rest)
    assert_within(result, expected, abs(expected).max(), ulps=200)


@pytest.mark.parametrize("engine", ENGINES)
def test_tf32_is_used_only_on_request(engine):
    x, w = normal((16, 64, 28, 28)), normal((64, 64, 3, 3))
    expected = REFERENCE.conv(wide(x), wide(w))
    errors = {}
    for tf32 in (False, True):
        with Cudnn(engine=engine, tf32=tf32) as dnn:
            errors[tf32] = np.linalg.norm(dnn.conv(x, w) - expected) / np.linalg.norm(expected)
    assert errors[False] < 3e-6 < 5e-5 < errors[True] < 2e-3


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("engine", ENGINES)
def test_deterministic_gives_the_same_bits(engine, dtype):
    with Cudnn(engine=engine, deterministic=True) as dnn:
        options = {"stride": 2, "padding": 2}
        arrays = map(dnn.to_device, operands((16, 6, 40, 40), (10, 6, 5, 5), options, dtype))
        for method, inputs, rest, _ in passes(*arrays).values():
            runs = {
                getattr(dnn, method)(*inputs, *rest, **options).to_host().tobytes()
                for _ in range(8)
            }
            assert len(runs) == 1


def test_deterministic_refuses_a_named_algorithm_that_is_not():
    x, w, dy = operands((2, 4, 8, 8), (4, 4, 3, 3), {}, np.float32)
    with Cudnn(deterministic=True) as dnn, pytest.raises(NotSupportedError, match="deterministic"):
        dnn.conv_backward_filter(x, dy, w.shape, algorithm="algo_0")


@pytest.mark.parametrize("limit", [2**20, 0])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("engine", ["auto", "classic"])
def test_workspace_limit(engine, dtype, limit):
    with Cudnn(engine=engine, workspace_limit=limit) as dnn:
        for case in passes(*operands((4, 64, 28, 28), (64, 64, 5, 5), {}, dtype)).values():
            check(dnn, *case, {})
            assert dnn.last_plan.workspace <= limit


def test_last_plan_tells_the_copies(gpu):
    x, w = normal((2, 16, 6, 6)), normal((16, 16, 3, 3))
    gpu.conv(viewed(x, "sliced", gpu), viewed(w, "flipped"))
    assert gpu.last_plan.engine == "graph"
    assert gpu.last_plan.copies == ("w: packed on the host", "x: packed")
    assert gpu.last_plan.temporaries >= x.nbytes

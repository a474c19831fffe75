"""Convolutions whose sums are too long, or whose batch is too large for the workspace."""

import warnings
from functools import partial

import numpy as np
import pytest
from absent_gpu import card
from against_reference import each_candidate
from convolution_passes import PASSES, Layer
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import BFLOAT16, REFERENCE, assert_equal, small_integers, viewed, wide

from pycudnn import Cudnn
from pycudnn.ops import convolution
from pycudnn.ops.convolution import pieces, reference


def run(dnn, direction, x, w, dy, **options):
    if direction == "forward":
        return dnn.conv(x, w, **options)
    if direction == "backward_data":
        return dnn.conv_backward_data(w, dy, x.shape, **options)
    return dnn.conv_backward_filter(x, dy, w.shape, **options)


def error(result, expected):
    return np.linalg.norm(wide(result) - wide(expected)) / np.linalg.norm(wide(expected))


def channels_last(dnn, shape, dtype, seed):
    drawn = dnn.random_normal((shape[0], *shape[2:], shape[1]), dtype, dnn.dropout_state(seed))
    return drawn.transpose(0, 3, 1, 2)


@st.composite
def layers(draw):
    def each(values):
        return tuple(draw(values) for _ in range(rank))

    rank, groups, small = draw(st.integers(1, 3)), draw(st.integers(1, 2)), st.integers(1, 3)
    options = {
        "stride": each(small),
        "dilation": each(small),
        "padding": each(st.tuples(st.integers(0, 5), st.integers(0, 5))),
        "groups": groups,
        "mode": draw(st.sampled_from(["convolution", "cross_correlation"])),
    }
    size, taps = each(st.integers(1, 7)), each(small)
    axes = zip(size, options["padding"], taps, options["dilation"])
    assume(all(n + sum(pair) > (count - 1) * gap for n, pair, count, gap in axes))
    inputs, outputs = (draw(st.sampled_from([1, 3, 20])) for _ in range(2))
    x = small_integers((draw(small), groups * inputs, *size))
    w = small_integers((groups * outputs, inputs, *taps))
    return x, w, small_integers(REFERENCE.conv(x, w, **options).shape), options


@pytest.mark.parametrize("direction", PASSES)
@settings(max_examples=150)
@given(layers(), st.sampled_from([24, 60]))
def test_the_pieces_of_a_sum_hold_each_term_once(direction, layer, longest):
    """On the reference engine, held to sums so short that every axis gets cut."""
    *arrays, options = layer
    expected, old = (run(REFERENCE, direction, *arrays, **options) for _ in range(2))
    with pytest.MonkeyPatch.context() as patch, Cudnn("cpu", tf32=True) as dnn:
        engine = pieces.where_needed(reference.plan, convolution._operation)
        patch.setitem(convolution.CONV.engines, "reference", engine)
        patch.setitem(pieces._MAX_DEPTH, "float32", longest)
        assert_equal(run(dnn, direction, *arrays, **options), expected)
        dy = arrays[2]
        if direction == "backward_filter" and dy.size // dy.shape[1] > longest:
            assert dnn.last_plan.algorithm.endswith("pieces")
        run(dnn, direction, *arrays, **options, out=old, alpha=2, beta=3)
        assert_equal(old, 5 * expected)


@pytest.mark.gpu
@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("batch", "taps"), [(3, 3), (1, 3), (1, 1)])
@pytest.mark.parametrize("direction", PASSES)
def test_cudnn_takes_the_pieces_of_a_sum(monkeypatch, direction, batch, taps, dtype, view):
    for each in (dtype, "float32"):  # An algorithm that would add in float16 runs widened.
        monkeypatch.setitem(pieces._MAX_DEPTH, each, 64)
    options = {"padding": taps // 2, "dilation": (2, 1), "mode": "convolution"}
    x, w = small_integers((batch, 80, 12, 9), dtype), small_integers((80, 80, taps, taps), dtype)
    dy = small_integers(REFERENCE.conv(x, w, **options).shape, dtype)
    expected = run(REFERENCE, direction, x, w, dy, **options)
    with Cudnn(tf32=True, engine="classic") as dnn:
        arrays = [viewed(each, view, dnn) for each in (x, w, dy)]
        out = run(dnn, direction, *arrays, **options)
        assert dnn.last_plan.algorithm.endswith("pieces")
        assert_equal(out, expected)
        assert_equal(run(dnn, direction, *arrays, **options, out=out, beta=1), 2 * expected)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_an_epilogue_comes_after_the_pieces(monkeypatch, dtype):
    monkeypatch.setitem(pieces._MAX_DEPTH, dtype, 128)
    x, w = small_integers((2, 32, 12, 9), dtype), small_integers((16, 32, 3, 3), dtype)
    options = {"bias": small_integers((16,), dtype), "padding": 1, "activation": "relu"}
    options["residual"] = small_integers((2, 16, 12, 9), dtype)
    with Cudnn(tf32=True, engine="graph") as dnn:
        arrays, algorithms = [viewed(each, "last", dnn) for each in (x, w)], []
        for result in each_candidate(dnn, partial(dnn.conv, *arrays, **options)):
            assert_equal(result, REFERENCE.conv(x, w, **options))
            algorithms.append(dnn.last_plan.algorithm)
        assert "in 3 pieces" in algorithms


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("x_shape", "taps", "dtype"),
    [
        ((48, 512, 128, 128), 3, "f4"),
        ((1, 512, 768, 1024), 3, "f4"),
        ((15, 1024, 512, 256), 1, "f2"),
    ],
)
@pytest.mark.whole_gpu
def test_a_long_filter_gradient_that_cudnn_does_not_split_meets_the_contract(
    gpu, x_shape, taps, dtype
):
    """Its filter fills the GPU with tiles. Unsplit, tensor cores would miss the bound."""
    x, dy = (channels_last(gpu, x_shape, dtype, seed) for seed in (0, 1))
    given = {"w_shape": (x_shape[1], x_shape[1], taps, taps), "padding": taps // 2}
    plain = (gpu.copy(each, dtype="f4", layout="channels_first") for each in (x, dy))
    expected = gpu.conv_backward_filter(*plain, **given)
    with Cudnn(tf32=True) as dnn:
        assert error(dnn.conv_backward_filter(x, dy, **given), expected) < 2e-3, dnn.last_plan


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("direction", "engine"),
    [("forward", "graph"), ("forward", "classic"), ("backward_data", "graph")],
)
@pytest.mark.parametrize(
    ("channels", "taps", "dtype", "tf32", "bound"),
    [(16, 256, "f4", True, 2e-3), (16, 384, "f2", True, 2e-3), (2**22, 2, "f4", False, 5e-5)],
)
def test_a_huge_filter_meets_the_contract(channels, taps, dtype, tf32, bound, direction, engine):
    """It covers the whole image, so the result is a product of matrices."""
    with Cudnn(tf32=tf32, engine=engine) as dnn, Cudnn() as exact:
        x, w = (channels_last(exact, (8, channels, taps, taps), dtype, seed) for seed in (0, 1))
        a, b = (exact.copy(each, dtype="f8", layout="channels_first") for each in (x, w))
        expected = exact.matmul(a.reshape(8, -1), b.reshape(8, -1).T)
        if direction == "forward":
            result = dnn.conv(x, w)
        else:
            result = dnn.conv_transpose(
                x, w.transpose(1, 0, 2, 3), padding=taps - 1, mode="convolution"
            )
        assert error(result.reshape(8, 8), expected) < bound, dnn.last_plan


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("direction", PASSES)
def test_a_batch_too_large_for_the_workspace_is_planned_in_pieces(direction, dtype):
    layer = Layer((64, 256, 128, 128), (256, 256, 3, 3))
    info = layer.prepared(direction, dtype, "channels_first", card(90, tf32=True)).info
    assert info.algorithm == f"in {3 if dtype == 'float32' else 2} pieces"
    assert 2**28 < info.workspace <= 2**30


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_tuning_times_the_pieces_once_and_else_only_plans_that_split_on_tensor_cores(dtype):
    layer, target = Layer((512, 64, 56, 56), (64, 64, 3, 3)), card(90, tf32=True)
    plans = layer.each_plan("backward_filter", dtype, "channels_last", target)
    whole = [plan for plan in plans if not plan.algorithm.endswith("pieces")]
    assert len(whole) == len(plans) - 1 > 0
    assert all(plan.tensor_cores and plan.split_k > 1 for plan in whole)


@pytest.mark.parametrize("direction", PASSES)
def test_a_sample_too_large_for_the_workspace_warns(direction):
    layer = Layer((1, 128, 2048, 2048), (128, 128, 3, 3))
    with pytest.warns(RuntimeWarning, match="(?s)many times slower.*workspace_limit"):
        layer.prepared(direction, "float16", "channels_first", card(90))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        layer.prepared(direction, "float16", "channels_first", card(90, workspace_limit=2**32))
        layer.prepared(direction, "float16", "channels_last", card(90))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16, np.float32], ids=["f2", "bf", "f4"])
@pytest.mark.parametrize("direction", PASSES)
def test_a_batch_too_large_for_the_workspace_gives_the_same_result(gpu, direction, dtype):
    shapes = (29, 128, 64, 64), (128, 128, 3, 3), (29, 128, 64, 64)
    arrays = [gpu.random_normal(s, dtype, gpu.dropout_state(n)) for n, s in enumerate(shapes)]
    expected = wide(run(gpu, direction, *(gpu.copy(a, dtype="f4") for a in arrays), padding=1))
    bound = 1e-2 if dtype == BFLOAT16 else 2e-3
    with Cudnn(tf32=True, workspace_limit=2**25) as dnn:
        out = run(dnn, direction, *arrays, padding=1)
        assert dnn.last_plan.algorithm.endswith("pieces")
        assert dnn.last_plan.workspace <= 2**25
        assert error(out, expected) < bound
        run(dnn, direction, *arrays, padding=1, out=out, alpha=0.5, beta=2)
        assert error(out, 2.5 * expected) < bound
        if direction == "forward":
            bias = small_integers((128,), dtype)
            out = dnn.conv(*arrays[:2], bias, padding=1, activation="relu")
            assert error(out, np.maximum(expected + wide(bias)[:, None, None], 0)) < bound

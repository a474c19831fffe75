"""Pointwise calls after a convolution or a matmul, which may become its epilogue."""

import numpy as np
import pytest
from support import BFLOAT16, REFERENCE, host, normal, viewed, wide

from pycudnn import Cudnn
from pycudnn.ops.convolution import pieces
from pycudnn.runner import compiling

SHAPE = (4, 32, 12, 12)


def operands(dtype, channels=32):
    x, skip = normal((4, channels, 12, 12), dtype), normal(SHAPE, dtype, 1)
    w = (normal((32, channels, 3, 3)) / 16).astype(dtype)
    return x, w, normal((32, 1, 1), dtype), normal((1, 32, 1, 1), dtype, 1), skip


def conv(dnn, x, w):
    return dnn.conv(x, w, padding=1)


PATTERNS = {
    "all": lambda dnn, y, gain, shift, skip: dnn.activation(y * gain + shift + skip, "swish"),
    "gain": lambda dnn, y, gain, shift, skip: gain * y,
    "gain, relu": lambda dnn, y, gain, shift, skip: dnn.activation(y * gain + shift, "relu"),
    "no gain": lambda dnn, y, gain, shift, skip: dnn.activation(skip + y + shift, "relu"),
    "gelu": lambda dnn, y, gain, shift, skip: dnn.activation(y + shift, "gelu"),
    # No epilogue has these forms.
    "late gain": lambda dnn, y, gain, shift, skip: (y + shift) * gain,
    "late skip": lambda dnn, y, gain, shift, skip: dnn.activation(y, "relu") + skip,
    "used twice": lambda dnn, y, gain, shift, skip: y * y + shift,
    "subtracted": lambda dnn, y, gain, shift, skip: skip - y,
    "by rows": lambda dnn, y, gain, shift, skip: y + skip[0, 0],
}


def block(dnn, pattern):
    return dnn.fuse(lambda x, w, *rest: PATTERNS[pattern](dnn, conv(dnn, x, w), *rest))


def expected_of(pattern, arrays):
    x, w, *rest = map(wide, arrays)
    with np.errstate(all="ignore"):
        return PATTERNS[pattern](REFERENCE, conv(REFERENCE, x, w), *rest)


def assert_near(result, expected):
    share = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 5e-5}[result.dtype.name]
    np.testing.assert_allclose(wide(result), expected, share, share)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(("dtype", "view"), [("float16", "last"), ("float32", "first")])
def test_each_pattern_is_right(dnn, pattern, dtype, view):
    arrays = operands(dtype)
    result = block(dnn, pattern)(*(viewed(a, view, dnn) for a in arrays))
    steps = [step.operation for step in dnn.last_plan.steps]
    assert_near(result, expected_of(pattern, arrays))
    folds = list(PATTERNS).index(pattern) < 5
    if not folds:
        assert steps == ["conv", "pointwise"]
    elif dnn.device == "cpu" and pattern in ("no gain", "gelu"):
        assert steps == ["conv"]
    elif dnn.device != "cpu" and dtype == "float16":
        assert steps == ["conv"] and dnn.last_plan.fused


@pytest.mark.gpu
@pytest.mark.parametrize("pattern", ["all", "gain, relu"])
def test_a_gain_keeps_what_is_not_finite(gpu, pattern):
    x, _, gain, _, skip = arrays = operands(BFLOAT16)
    x[0, 0, 5, 5], x[1, 0, 5, 5], gain[3], skip[2, 1] = np.nan, np.inf, 0, np.inf
    result = block(gpu, pattern)(*(viewed(a, "last", gpu) for a in arrays))
    assert_near(result, expected_of(pattern, arrays))


@pytest.mark.gpu
def test_a_gain_is_not_fused_into_a_sum_too_long_for_tensor_cores(monkeypatch):
    monkeypatch.setitem(pieces._MAX_DEPTH, "float16", 128)
    arrays = operands("float16")
    with Cudnn() as dnn:
        result = block(dnn, "all")(*(viewed(a, "last", dnn) for a in arrays))
        assert_near(result, expected_of("all", arrays))
        assert [step.operation for step in dnn.last_plan.steps] == ["conv", "pointwise"]
        assert dnn.last_plan.steps[0].algorithm == "in 3 pieces"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("settings", "channels", "view", "steps"),
    [
        ({"autotune": True}, 32, "last", None),
        ({"deterministic": True}, 32, "last", None),
        ({"engine": "classic"}, 32, "last", ["classic", "kernel"]),
        ({}, 3, "last", None),
        ({}, 32, "offset", None),
        ({}, 32, "sliced", None),
    ],
)
def test_it_runs_where_no_graph_does(settings, channels, view, steps):
    arrays = operands("float16", channels)
    with Cudnn(**settings) as dnn:
        result = block(dnn, "all")(*(viewed(a, view, dnn) for a in arrays))
        assert_near(result, expected_of("all", arrays))
        assert steps in (None, [step.engine for step in dnn.last_plan.steps])


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "bias_shape"),
    [
        ((2, 3, 4), (4, 3, 1), (4, 1)),
        ((2, 3, 4), (4, 3, 1), (4,)),
        ((3, 4, 4), (4, 3, 1, 1), (4, 1, 1)),
        ((6, 6), (3, 3), (1,)),
        ((6, 6), (3, 3), (4, 4)),
        ((1, 2, 3, 3, 3), (2, 2, 2, 2, 2), (2, 1, 1, 1)),
    ],
)
def test_a_bias_is_told_from_other_broadcasts_at_every_rank(dnn, x_shape, w_shape, bias_shape):
    x, w, bias = map(normal, (x_shape, w_shape, bias_shape))
    result = dnn.fuse(lambda x, w, bias: dnn.conv(x, w) + bias)(x, w, bias)
    assert_near(result, REFERENCE.conv(x, w) + bias)


@pytest.mark.parametrize("shapes", [((2, 8, 8), (8, 8)), ((8,), (8, 8)), ((8, 8), (8,))])
def test_two_products_with_an_activation_between_are_two_steps(dnn, shapes):
    def network(a, b, bias):
        hidden = dnn.activation(dnn.matmul(a, b) + bias, "relu")
        return hidden + dnn.matmul(hidden, bias.broadcast_to((8, 8)).T)

    a, b, bias = *map(normal, shapes), normal((8,), seed=1)
    hidden = np.maximum(a @ b + bias, 0)
    assert_near(dnn.fuse(network)(a, b, bias), hidden + hidden @ np.broadcast_to(bias, (8, 8)).T)
    assert [step.operation for step in dnn.last_plan.steps].count("matmul") == 2
    assert len(dnn.last_plan.steps) == 2 or dnn.device != "cpu"


def test_the_scale_of_an_8_bit_product_may_be_a_float_argument(dnn):
    fused = dnn.fuse(lambda a, scale: dnn.matmul(a, a.T, scales=(scale, 2 * scale)) + 1)
    a = np.arange(-32, 32, dtype="int8").reshape(4, 16)
    for scale in (0.5, 0.25):
        assert_near(fused(a, scale), wide(a) @ wide(a).T * 2 * scale**2 + 1)


def test_a_capture_plans_again_what_ran_with_no_compile(cpu, monkeypatch):
    monkeypatch.setattr(compiling, "FIRST_SHAPES", 0)
    fused, x = cpu.fuse(lambda x: cpu.conv(x, x) * 2), cpu.zeros((3, 3), "float32")
    fused(x)
    assert cpu._runner.last_call.chosen.uncompiled
    with cpu.capture():
        fused(x)
    assert not cpu._runner.last_call.chosen.uncompiled


def test_a_product_does_not_move_past_a_write_to_its_operands(dnn):
    @dnn.fuse
    def function(a, b, bias, total):
        y = dnn.matmul(a, b)
        dnn.softmax(b, out=a)
        dnn.pointwise("add", y, bias, out=b)
        dnn.pointwise("add", dnn.matmul(a, b), total, out=total)
        dnn.pointwise("add", dnn.matmul(a, b), bias, out=a)

    a, b, bias, total = arrays = [normal((8, 8), seed=n)[0 if n == 2 else ...] for n in range(4)]
    buffers = list(map(dnn.to_device, arrays))
    function(*buffers)
    a, b = REFERENCE.softmax(b), a @ b + bias
    for result, expected in zip(buffers, (a @ b + bias, b, bias, a @ b + total)):
        assert_near(host(result), expected)

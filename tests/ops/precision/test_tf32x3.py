"""float32 as three TF32 products."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from eight_bits import assert_same, relative_error
from support import REFERENCE, assert_equal, host, normal, viewed, wide

from pycudnn import Cudnn
from pycudnn.ops import convolution, matmul, tf32x3
from pycudnn.ops.convolution import one_tap
from pycudnn.runner import choosing

CONTRACT = 5e-5
PASSES = {
    "forward": lambda dnn, x, w, dy, **more: dnn.conv(x, w, **more),
    "data": lambda dnn, x, w, dy, **more: dnn.conv_backward_data(w, dy, x.shape, **more),
    "filter": lambda dnn, x, w, dy, **more: dnn.conv_backward_filter(x, dy, w.shape, **more),
}
each_pass = pytest.mark.parametrize("name", PASSES)


@pytest.fixture
def x3():
    with Cudnn(tf32="x3") as dnn:
        if dnn._runner.queue.device.architecture not in tf32x3.ARCHITECTURES:
            pytest.skip("on this GPU the plain path is faster")
        yield dnn


@pytest.fixture
def always(device, monkeypatch):
    """A handle that splits every product. On the cpu, each step runs on the reference."""
    search = choosing._search

    def splitting(op, problem, target, barred):
        whole = getattr(problem.params, "exact_in_tf32", target.settings.tf32) is False
        if whole and problem.output.dtype == "float32" and op.name.startswith(("conv", "matmul")):
            family = matmul if op.name == "matmul" else convolution
            op = replace(op, engines={"composition": family._in_three})
        return search(op, problem, target, barred)

    monkeypatch.setattr(choosing, "_search", splitting)
    with Cudnn(device, tf32="x3") as dnn:
        yield dnn
        assert dnn.last_plan.algorithm.startswith(tf32x3.ALGORITHM)


def layer(x_shape, w_shape, **options):
    y_shape = REFERENCE.conv(np.ones((0, *x_shape[1:])), np.ones(w_shape), **options).shape[1:]
    return normal(x_shape), normal(w_shape, seed=1), normal((x_shape[0], *y_shape), seed=2)


def test_the_parts_are_exact_in_tf32_and_add_up(dnn):
    top = np.finfo("f4").max
    x = np.append(normal((1000,)) * 2 ** (20 * normal((1000,))), np.float32([0, top, -top]))
    low, finite_high, high = dnn._run(tf32x3.SPLIT, (x, None), (False,))
    assert not ((low.view("u4") | high.view("u4")) & 0x1FFF).any()
    assert_equal(finite_high, high)
    assert (abs(wide(low) + wide(high) - wide(x)) <= 2.0**-21 * abs(wide(x))).all()
    assert_equal(dnn._run(tf32x3.SPLIT, (x, None), (True,)), np.stack([high, low, high]))


@each_pass
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "view", "options"),
    [
        ((4, 32, 20, 20), (24, 32, 3, 3), "first", {"padding": 1}),
        ((3, 19, 9, 8), (17, 19, 2, 3), "sliced", {"padding": "same", "mode": "convolution"}),
        ((2, 3, 17, 17), (16, 3, 7, 7), "last", {"padding": 3, "stride": 2}),
        ((6, 16, 60, 60), (16, 16, 1, 1), "last", {}),
        ((2, 470, 5, 5), (470, 470, 3, 3), "first", {}),
        ((2, 16, 4, 5, 6), (16, 16, 3, 3, 3), "first", {"padding": 1}),
        ((2, 16, 50), (16, 16, 5), "offset", {"dilation": 2}),
    ],
)
def test_any_convolution(always, name, x_shape, w_shape, view, options):
    arrays = layer(x_shape, w_shape, **options)
    exact = PASSES[name](REFERENCE, *map(wide, arrays), **options)
    old = normal(exact.shape, seed=3)
    *operands, out = (viewed(each, view, always) for each in (*arrays, old))
    assert relative_error(PASSES[name](always, *operands, **options), exact) < CONTRACT
    PASSES[name](always, *operands, **options, out=out, alpha=0.5, beta=-20)
    assert relative_error(out, exact / 2 - 20 * wide(old)) < CONTRACT


@each_pass
@pytest.mark.parametrize("view", ["first", "last", "sliced"])
@pytest.mark.parametrize(
    ("x_shape", "stride"), [((3, 32, 16, 12), 1), ((2, 32, 31, 32), 2), ((2, 32, 256), 1)]
)
def test_a_layer_with_one_tap_is_a_matmul(device, monkeypatch, name, view, x_shape, stride):
    monkeypatch.setattr(one_tap, "_MIN_PRODUCTS", 0)
    if device == "cpu":  # Each step then runs on the reference.
        for op in (convolution.CONV, convolution.BACKWARD_DATA, convolution.BACKWARD_FILTER):
            reference = op.engines["reference"]
            monkeypatch.setitem(
                op.engines,
                "reference",
                lambda p, t, plain=reference: (
                    one_tap.plan(p) if t.settings.tf32x3 and one_tap.serves(p) else plain(p, t)
                ),
            )
    arrays = layer(x_shape, (40, 32, *[1] * len(x_shape[2:])), stride=stride)
    exact = PASSES[name](REFERENCE, *map(wide, arrays), stride=stride)
    old = normal(exact.shape, seed=3)
    with Cudnn(device, tf32="x3") as dnn:
        *operands, out = (viewed(each, view, dnn) for each in (*arrays, old))
        assert relative_error(PASSES[name](dnn, *operands, stride=stride), exact) < 1e-6
        assert (dnn.last_plan.algorithm == one_tap.ALGORITHM) == (name != "data" or stride == 1)
        PASSES[name](dnn, *operands, stride=stride, out=out, alpha=0.5, beta=-20)
        assert relative_error(out, exact / 2 - 20 * wide(old)) < 1e-6


@pytest.mark.parametrize("activation", ["relu", "gelu_tanh"])
def test_an_epilogue(always, activation):
    x, w, residual = layer((2, 32, 8, 8), (16, 32, 3, 3))
    a, b, bias = normal((40, 64)) / 8, normal((64, 16)), normal((16,))

    def both(dnn, x, w, residual, a, b, bias):
        y = dnn.conv(x, w, bias, residual=residual, activation=activation)
        return y, dnn.matmul(a, b, bias, activation=activation)

    arrays = x, w / 16, residual, a, b, bias
    for found, exact in zip(both(always, *arrays), both(REFERENCE, *map(wide, arrays))):
        assert relative_error(found, exact) < 5e-6


@pytest.mark.parametrize("view", ["first", "fortran", "sliced"])
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((64, 128), (128, 96)),
        ((3, 33, 71), (71, 5)),
        ((2, 1, 8, 9), (3, 9, 4)),
        ((8, 20001), (20001, 8)),
    ],
)
def test_any_matmul(always, a_shape, b_shape, view):
    a, b = normal(a_shape), normal(b_shape, seed=1)
    found = always.matmul(viewed(a, view, always), viewed(b, view, always), alpha=2)
    assert relative_error(found, 2 * wide(a) @ wide(b)) < CONTRACT


def test_infinities_keep_their_signs_and_nan_its_place(always):
    a, b = normal((16, 32)), normal((32, 16), seed=1)
    b[:, 0] = 1  # Its low part is 0.
    a[0, 3], a[1, 4], a[2, 5], b[6, 7] = np.inf, -np.inf, np.nan, np.inf
    a[3, 6] = np.uint32(0x7F800001).view("f4")  # Only its low bits make it a NaN.
    with np.errstate(all="ignore"):
        exact = wide(a) @ wide(b)
    special = ~np.isfinite(exact)
    y = always.conv(a.reshape(1, 4, 4, 32).transpose(0, 3, 1, 2), b.T[..., None, None])
    for found in (always.matmul(a, b), y.reshape(16, 16).T):
        assert_equal(found[special], exact[special])
        assert relative_error(found[~special], exact[~special]) < CONTRACT


@pytest.mark.gpu
@each_pass
@pytest.mark.parametrize(
    ("x_shape", "w_shape"),
    [((64, 128, 56, 56), (128, 128, 3, 3)), ((128, 448, 8, 8), (448, 448, 3, 3))],
)
def test_a_large_layer_meets_the_contract_also_when_tuned(name, x_shape, w_shape, x3):
    """The second has the longest sums that run in one piece."""
    state = x3.dropout_state(0)
    arrays = [x3.random_normal(shape, "f4", state) for shape in (x_shape, w_shape, x_shape)]
    # With the channels first, the gradients would take Winograd's method.
    arrays = [x3.copy(each, layout="channels_last") for each in arrays]
    call = partial(PASSES[name], x3, padding=1)
    exact = host(call(*(x3.copy(each, dtype="f8") for each in arrays)))
    assert relative_error(call(*arrays), exact) < CONTRACT
    assert x3.last_plan.algorithm.startswith(tf32x3.ALGORITHM)
    with Cudnn(tf32="x3", autotune=True) as tuned:
        assert relative_error(PASSES[name](tuned, *arrays, padding=1), exact) < CONTRACT


@pytest.mark.gpu
@pytest.mark.parametrize("depth", [tf32x3.MAX_DEPTH, 2**16 + 1])
def test_a_long_matmul_meets_the_contract(x3, depth):
    state = x3.dropout_state(0)
    a, b = (x3.random_normal(shape, "f4", state) for shape in ((2048, depth), (depth, 2048)))
    exact = x3.matmul(a, b, dtype="float64")
    assert relative_error(x3.matmul(a, b), exact) < CONTRACT
    assert x3.last_plan.algorithm.startswith(tf32x3.ALGORITHM)


@pytest.mark.gpu
def test_the_parts_keep_to_workspace_limit(x3):
    a, limit = x3.random_normal((2048, 2048), "f4", x3.dropout_state(0)), 2**25
    with Cudnn(tf32="x3", workspace_limit=limit) as dnn:
        assert relative_error(dnn.matmul(a, a), x3.matmul(a, a, dtype="float64")) < CONTRACT
        assert dnn.last_plan.temporaries <= limit


def test_what_would_not_pay_runs_as_without_it(device):
    x, w, _ = layer((2, 8, 8, 8), (8, 8, 3, 3))
    with Cudnn(device, tf32="x3") as dnn, Cudnn(device) as plain:
        for call in (lambda d: d.conv(x, w), lambda d: d.matmul(x, x)):
            assert_same(call(dnn), call(plain))
            assert dnn.last_plan == plain.last_plan


@pytest.mark.gpu
def test_it_is_never_chosen_unasked():
    with Cudnn() as dnn:
        a = dnn.zeros((2048, 2048), "f4")
        dnn.matmul(a, a)
        assert not any("x3" in candidate.route for candidate in dnn.candidates())


def test_another_word_is_refused():
    with pytest.raises(TypeError, match="tf32 must be True or False, or 'x3', not 'x2'"):
        Cudnn("cpu", tf32="x2")

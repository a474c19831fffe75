"""The guide's accuracy contract, and its promises about values that are not finite."""

import json
from functools import partial

import numpy as np
import pytest
from against_reference import each_candidate
from support import FLOATS, REFERENCE, assert_equal, host, normal, small_integers, viewed, wide

from pycudnn import Cudnn, NotSupportedError, RnnDescriptor, disk_cache

X, W, DY = normal((16, 192, 28, 28)), normal((32, 192, 5, 5)), normal((16, 32, 28, 28))
PASSES = {
    "forward": lambda dnn, x, w, dy, **more: dnn.conv(x, w, padding=2, **more),
    "data": lambda dnn, x, w, dy: dnn.conv_backward_data(w, dy, x.shape, padding=2),
    "filter": lambda dnn, x, w, dy: dnn.conv_backward_filter(x, dy, w.shape, padding=2),
}


def error(result, expected):
    return np.linalg.norm(wide(result) - expected) / np.linalg.norm(expected)


@pytest.mark.gpu
@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("name", PASSES)
def test_every_plan_of_a_large_5x5_layer_meets_the_contract(name, deterministic):
    expected = PASSES[name](REFERENCE, *map(wide, (X, W, DY)))
    with Cudnn(deterministic=deterministic) as dnn:
        arrays = [dnn.to_device(each) for each in (X, W, DY)]
        for result in each_candidate(dnn, lambda: PASSES[name](dnn, *arrays)):
            assert error(result, expected) < 5e-5, dnn.last_plan


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options"),
    [
        ((3, 1, 10, 29), (8, 1, 7, 9), {"padding": "full", "dilation": (1, 3)}),
        ((2, 32, 70), (32, 32, 4), {"padding": 24, "dilation": 8}),
        ((2, 16, 9, 12), (16, 16, 3, 3), {"padding": ((1, 1), (0, 17))}),
        ((2, 16, 30, 9), (32, 16, 9, 1), {"padding": (20, 0), "dilation": 3, "stride": 2}),
    ],
)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("engine", ["auto", "classic"])
def test_every_data_gradient_is_right_under_a_wide_padding(
    device, engine, dtype, x_shape, w_shape, options
):
    """Two of Hopper's engines keep only five bits of it."""
    w = small_integers(w_shape).astype(dtype)
    dy = small_integers(REFERENCE.conv(np.ones(x_shape, dtype), w, **options).shape).astype(dtype)
    expected = REFERENCE.conv_backward_data(wide(w), wide(dy), x_shape, **options)
    with Cudnn(device, tf32=True, engine="auto" if device == "cpu" else engine) as dnn:
        call = partial(dnn.conv_backward_data, w, dy, x_shape, **options)
        for result in each_candidate(dnn, call):
            assert error(result, expected) < 1e-2, dnn.last_plan


@pytest.mark.gpu
def test_a_coarse_choice_on_disk_is_not_followed(monkeypatch):
    record = json.dumps({"engine": "classic", "route": ["", "winograd_nonfused"]}).encode()
    monkeypatch.setattr(disk_cache, "read", lambda kind, key: record if kind == "tuning" else None)
    expected = PASSES["forward"](REFERENCE, *map(wide, (X, W, DY)))
    with Cudnn(autotune=True) as dnn:
        assert error(PASSES["forward"](dnn, X, W, DY), expected) < 5e-5
        assert dnn.last_plan.chosen_by == "tuning"
        named = PASSES["forward"](dnn, X, W, DY, algorithm="winograd_nonfused")
        assert 5e-5 < error(named, expected) < 1e-2


@pytest.mark.gpu
@pytest.mark.parametrize("value", [-np.inf, np.inf, np.nan])
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options"),
    [((1, 4, 16, 16), (16, 4, 3, 3), {}), ((2, 3, 224, 224), (64, 3, 7, 7), {"stride": 2})],
)
@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_no_plan_of_a_half_stem_loses_a_value(gpu, dtype, x_shape, w_shape, options, value):
    x, w = np.ones(x_shape, dtype), np.ones(w_shape, dtype)
    x[0, 0, 8, 8] = value
    expected = wide(REFERENCE.conv(x, w, **options))
    reached = ~np.isfinite(expected)
    operands = [viewed(each, "last", gpu) for each in (x, w)]
    for result in each_candidate(gpu, lambda: gpu.conv(*operands, **options)):
        assert_equal(wide(result)[reached], expected[reached])


@pytest.mark.gpu
@pytest.mark.parametrize("value", [1, -np.inf, -40000, np.inf, np.nan])
def test_a_large_float16_layer_of_few_filters_keeps_every_value_with_no_copy(gpu, value):
    """-40000 overflows in the sum. The zeros in x give true zeros, which must stay."""
    x, w = small_integers((2, 36, 192, 192), "f2", most=1), np.full((18, 36, 2, 2), 2, "f2")
    x[0, 5, 9, 9], x[1, :, :30] = value, 0
    with np.errstate(over="ignore"):
        expected = REFERENCE.conv(wide(x), wide(w), stride=3).astype("f2")
    assert_equal(gpu.conv(viewed(x, "last", gpu), viewed(w, "last", gpu), stride=3), expected)
    assert (gpu.last_plan.copies, gpu.last_plan.workspace < x.nbytes) == ((), True)


@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_nan_reaches_its_group_and_stays_in_its_sample(dnn, dtype, view):
    x, w = normal((2, 32, 8, 8), dtype), normal((32, 4, 3, 3), dtype)
    x[0, 0, 4, 4] = np.nan
    y = wide(dnn.conv(viewed(x, view, dnn), viewed(w, view, dnn), padding=1, groups=8))
    assert np.isnan(y[0, :4, 3:6, 3:6]).all()
    assert np.isfinite(y[1]).all()


def test_a_nan_in_the_filter_reaches_every_result_that_it_meets_the_image_for(convolver):
    w = np.ones((1, 1, 3, 3), "f4")
    w[0, 0, 0, 0] = np.nan
    assert np.isnan(convolver.conv(np.ones((1, 1, 5, 5), "f4"), w, padding=1)[0, 0, 1:, 1:]).all()


@pytest.mark.parametrize("method", ["layer_norm", "rms_norm", "instance_norm"])
def test_norms_take_float32_up_to_where_the_squares_overflow(dnn, method):
    x = np.float32([[[3e18, -3e18, 3e18, -3e18]]])
    np.testing.assert_allclose(getattr(dnn, method)(x)[0], np.sign(x), rtol=1e-6)
    for value in (np.nan, np.inf):
        x[0, 0, 0] = value
        assert np.isnan(getattr(dnn, method)(x)[0][0, 0, 0])


def test_only_the_cpu_takes_more_than_65535_recurrent_steps(dnn):
    rnn = RnnDescriptor("relu", 1, 1, bias=False)
    x, w = np.ones((65536, 1, 1), "f4"), np.ones(2, "f4")
    if dnn.device == "cpu":
        assert host(dnn.rnn(x, w, rnn)[1]).item() == 65536
    else:
        with pytest.raises(NotSupportedError, match="65535 steps"):
            dnn.rnn(x, w, rnn)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "bound"), [("f4", 5e-5), ("f2", 2e-3)])
@pytest.mark.parametrize("shape", [(256, 8, 128, 128), (64, 24, 64, 64), (1, 2, 4096, 2048)])
def test_every_plan_of_a_long_filter_gradient_meets_the_contract(gpu, shape, dtype, bound):
    x, dy = (gpu.random_normal(shape, dtype, gpu.dropout_state(seed)) for seed in (0, 1))
    given = {"w_shape": (shape[1], shape[1], 3, 3), "padding": 1}
    expected = wide(gpu.conv_backward_filter(*(gpu.copy(a, dtype="f8") for a in (x, dy)), **given))
    for result in each_candidate(gpu, lambda: gpu.conv_backward_filter(x, dy, **given)):
        assert error(result, expected) < bound, gpu.last_plan


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "batch"), [("f2", 128), ("f4", 64)])
def test_every_plan_of_a_wide_layers_long_filter_gradient_meets_the_contract(dtype, batch):
    """Some of cuDNN's plans do not split these sums, which tensor cores then truncate by 3e-3."""
    given = {"w_shape": (256, 256, 3, 3), "padding": 1}
    with Cudnn(tf32=True) as dnn:
        draw = partial(dnn.random_normal, (batch, 128, 128, 256), dtype)
        x, dy = (draw(dnn.dropout_state(seed)).transpose(0, 3, 1, 2) for seed in (0, 1))
        # With the channels last, float64 may get cuDNN's naive engine.
        exact = (dnn.copy(each, dtype="f8", layout="channels_first") for each in (x, dy))
        expected = wide(dnn.conv_backward_filter(*exact, **given))
        for result in each_candidate(dnn, lambda: dnn.conv_backward_filter(x, dy, **given)):
            assert error(result, expected) < 2e-3, dnn.last_plan


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "k", "bound"), [("f4", 2**23, 5e-5), ("f2", 2**20, 2e-3)])
def test_every_plan_of_a_long_product_meets_the_contract(gpu, dtype, k, bound):
    a, b = normal((8, k), dtype), normal((k, 8), dtype)
    expected, operands = wide(a) @ wide(b), [gpu.to_device(each) for each in (a, b)]
    for result in each_candidate(gpu, lambda: gpu.matmul(*operands)):
        assert error(result, expected) < bound, gpu.last_plan


@pytest.mark.gpu
@pytest.mark.parametrize("activation", [None, "relu"])
@pytest.mark.parametrize("engine", ["classic", "graph"])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_tensor_cores_meet_the_contract_with_no_workspace_to_split_a_sum(dtype, engine, activation):
    """They truncate as they add, which over all of this sum would cost 3e-3, or 6e-3 in TF32."""
    k = 2**21 + 8
    a, b, bias = normal((8, k), dtype), normal((k, 8), dtype, 1), normal((8,), dtype, 2)
    expected = wide(a) @ wide(b)
    expected = np.maximum(expected + wide(bias), 0) if activation else expected
    with Cudnn(engine=engine, tf32=True, workspace_limit=0) as dnn:
        operands = [dnn.to_device(each) for each in (a, b, bias)[: 3 if activation else 2]]
        for result in each_candidate(dnn, lambda: dnn.matmul(*operands, activation=activation)):
            assert error(result, expected) < 2e-3, dnn.last_plan

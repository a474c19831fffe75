import numpy as np
import pytest
from against_reference import SCALINGS, check, each_engine, method
from support import FLOATS, REFERENCE, VIEWS, assert_equal, finite_difference, normal, put

from pycudnn import ActivationDescriptor, Cudnn, NotSupportedError
from pycudnn.ops.activation.problem import MODES

CLASSIC = ["sigmoid", "relu", "tanh", "clipped_relu", "elu", "swish", "silu"]
COEF = {
    "clipped_relu": 1.5,
    "elu": 0.5,
    "swish": 1.5,
    "silu": 0.5,
    "leaky_relu": 0.25,
    "softplus": 2,
    "hard_sigmoid": 0.25,
}
held = each_engine("kernel", "classic")


@pytest.mark.parametrize("mode", MODES)
def test_gradients_by_finite_differences(cpu, mode):
    x, dy, coef = 2 * normal((40,), np.float64), normal((40,), np.float64, 1), COEF.get(mode)
    dx = cpu.activation_backward(x, cpu.activation(x, mode, coef=coef), dy, mode, coef=coef)
    expected = finite_difference(lambda value: cpu.activation(value, mode, coef=coef), x, dy)
    np.testing.assert_allclose(dx, expected, atol=1e-8)


def test_tanh_gelu_mish_and_silu_follow_their_definitions(dnn):
    x = np.linspace(-40, 40, 801)
    for mode, expected in {
        "gelu_tanh": x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
        "mish": x * np.tanh(np.log1p(np.exp(x))),
        "silu": x / (1 + np.exp(-x)),
    }.items():
        np.testing.assert_allclose(dnn.activation(x, mode), expected, 1e-14, 1e-15)


@pytest.mark.parametrize("mode", ["gelu_tanh", "mish"])
def test_slopes_stay_finite_far_from_zero(dnn, mode):
    x = np.float32([-1e30, -200, 200, 1e30])
    dx = dnn.activation_backward(x, x, np.ones_like(x), mode)
    np.testing.assert_allclose(dx, [0, 0, 1, 1], atol=1e-6)


def both_passes(dnn, mode, shape, dtype, **how):
    x, dy = (3 * normal(shape, np.float64)).astype(dtype), normal(shape, dtype, 1)
    y = REFERENCE.activation(x, mode, coef=COEF.get(mode))
    check(method("activation", mode, coef=COEF.get(mode)), dnn, x, terms=1, **how)
    check(method("activation_backward", mode, coef=COEF.get(mode)), dnn, x, y, dy, terms=2, **how)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("engine", "mode"), [*(("kernel", m) for m in MODES), *(("classic", m) for m in CLASSIC)]
)
def test_each_mode(engine, mode, dtype):
    with Cudnn(engine=engine) as dnn:
        both_passes(dnn, mode, (3, 5, 67), dtype)
        assert dnn.last_plan.engine == engine


@pytest.mark.gpu
@pytest.mark.parametrize("mode", sorted(set(MODES) - set(CLASSIC)))
def test_what_the_classic_engine_lacks(mode):
    with Cudnn(engine="classic") as dnn, pytest.raises(NotSupportedError, match=mode):
        dnn.activation(np.ones(3), mode)


@pytest.mark.parametrize("turn", range(len(VIEWS)))
def test_any_strides_and_scaling(held, turn):
    how = {"views": VIEWS[turn:] + VIEWS[:turn], "scaling": SCALINGS[turn % 4]}
    both_passes(held, "elu", (2, 24, 5, 20), FLOATS[turn % 3], **how)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_relu_keeps_nan(held, dtype):
    x = np.array([np.nan, -1, 2, np.inf, -np.inf], dtype)
    assert_equal(held.activation(x, "relu"), [np.nan, 0, 2, np.inf, 0])
    assert_equal(held.activation(x, "clipped_relu"), [np.nan, 0, 2, 6, 0])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.gpu
def test_large_values_do_not_overflow(dnn, mode):
    x = np.float32([-1e30, -200, -0.0, 200, 1e30, np.nan])
    check(method("activation", mode), dnn, x, terms=1e-7)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_no_gradient_passes_at_a_kink(held, dtype):
    x = np.array([0, 1, 1.5], dtype)
    dx = held.activation_backward(x, x, np.ones(3, dtype), "clipped_relu", coef=1.5)
    assert_equal(dx, [0, 1, 0])


def test_in_place(held, side):
    x = normal((4, 33))
    y, dy = put(held, side, x), put(held, side, x + 1)
    assert held.activation(y, "relu", out=y) is y
    held.activation_backward(y, y, dy, "relu", out=dy)
    assert_equal(y, np.maximum(x, 0))
    assert_equal(dy, (x + 1) * (x > 0))


def test_a_new_coefficient_makes_no_new_plan(held):
    for ceiling in (1, 2.5, np.float32(4)):
        assert held.activation(np.float32([9]), "clipped_relu", coef=ceiling) == ceiling
    assert held.usage().plans == 1


@pytest.mark.parametrize(
    ("x", "mode", "coef", "error", "message"),
    [
        (np.ones(3), "rleu", None, ValueError, "'rleu', but must be one of"),
        (np.ones(3), None, None, TypeError, "must be one of"),
        (np.ones(3), "relu", 1, ValueError, "relu has no coefficient"),
        (np.ones(3), "clipped_relu", -1, ValueError, "coef is -1.0"),
        (np.ones(3), "elu", "1", TypeError, "coef must be a real"),
        (np.ones(3, int), "relu", None, TypeError, "x is int64"),
        (np.ones(4), "relu", None, ValueError, r"out is \(3,\)"),
    ],
)
def test_bad_input_writes_nothing(dnn, x, mode, coef, error, message):
    out = np.full(3, 7.0)
    with pytest.raises(error, match=f"activation: .*{message}"):
        dnn.activation(x, mode, coef=coef, out=out)
    assert_equal(out, 7)


def test_the_descriptor_is_a_checked_value():
    assert ActivationDescriptor("elu") == ActivationDescriptor("elu", coef=1)
    assert ActivationDescriptor("silu", coef=2) == ActivationDescriptor("swish", coef=2)
    with pytest.raises(ValueError, match="no coefficient"):
        ActivationDescriptor("tanh", coef=2)

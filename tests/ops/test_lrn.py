import numpy as np
import pytest
from against_reference import each_engine
from support import (
    FLOATS,
    REFERENCE,
    assert_equal,
    assert_within,
    finite_difference,
    normal,
    viewed,
    wide,
)

from pycudnn import Cudnn, NotSupportedError

STRONG = {"coef": 0.8, "power": 0.6, "offset": 1.5}


def test_an_even_window_reaches_further_ahead(dnn):
    y = dnn.lrn(np.array([[1.0, 2, 3]]), 2, coef=2, power=1, offset=1)
    assert_within(y, np.array([[1 / 6, 2 / 14, 3 / 10]]))


@pytest.mark.parametrize("size", [1, 3, 4, 20])
def test_gradient_by_finite_differences(cpu, size):
    x, dy = normal((2, 6, 2), np.float64), normal((2, 6, 2), np.float64, 1)
    dx = cpu.lrn_backward(x, cpu.lrn(x, size, **STRONG), dy, size, **STRONG)
    expected = finite_difference(lambda value: cpu.lrn(value, size, **STRONG), x, dy)
    np.testing.assert_allclose(dx, expected, atol=1e-8)


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["kernel", "classic"])
@pytest.mark.parametrize(
    ("shape", "size", "dtype", "view", "alpha", "beta"),
    [
        ((2, 37, 5, 7), 5, FLOATS[0], "first", 1, 0),
        ((2, 9, 5, 7), 4, FLOATS[1], "last", 1, 1),
        ((2, 9, 5, 7), 3, FLOATS[0], "first", 1, 1),
        ((70000, 3), 16, FLOATS[2], "first", 0.5, -2),
        ((2, 33, 2, 3, 4), 2, FLOATS[2], "flipped", 1, 0),
        ((2, 35, 3, 2), 12, FLOATS[0], "first", -2, 0.25),
        ((3, 17, 4), 7, FLOATS[3], "sliced", 3, 0),
    ],
)
def test_engines(engine, shape, size, dtype, view, alpha, beta):
    x, dy, old = (normal(shape, dtype, seed) for seed in range(3))
    y = REFERENCE.lrn(x, size, **STRONG)
    with Cudnn(engine=engine) as dnn:
        for method, inputs in [("lrn", (x,)), ("lrn_backward", (x, y, dy))]:
            plain = getattr(REFERENCE, method)(*map(wide, inputs), size, **STRONG)
            out = viewed(old if beta else np.full_like(old, np.nan), view, dnn)
            operands = [viewed(each, view, dnn) for each in inputs]
            getattr(dnn, method)(*operands, size, **STRONG, out=out, alpha=alpha, beta=beta)
            assert dnn.last_plan.engine == engine
            expected = alpha * plain + beta * wide(old)
            assert_within(out, expected, abs(alpha) * (1 + abs(plain)) + abs(beta * wide(old)))


held = each_engine("kernel", "classic")


@pytest.mark.parametrize("channels", [3, 40])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_reaches_its_windows_and_no_others(held, value, channels):
    x, dy = (normal((2, channels, 5), seed=seed) for seed in range(2))
    x[0, 2, 1] = dy[1, 0, 3] = value
    y = held.lrn(x, 3, **STRONG)
    reached = [1, 2, 3][: channels - 1] if np.isnan(value) else [2]
    assert np.argwhere(np.isnan(y)).tolist() == [[0, channel, 1] for channel in reached]
    exact = REFERENCE.lrn(wide(x), 3, **STRONG)
    assert_within(y, exact, 1 + abs(exact))
    exact = REFERENCE.lrn_backward(wide(x), wide(y), wide(dy), 3, **STRONG)
    dx, finite = held.lrn_backward(x, y, dy, 3, **STRONG), np.isfinite(exact)
    assert_equal(np.isfinite(dx), finite)
    assert_within(dx[finite], exact[finite], 1 + abs(exact[finite]))


@pytest.mark.parametrize(
    "engine",
    ["reference", *(pytest.param(e, marks=pytest.mark.gpu) for e in ("kernel", "classic"))],
)
def test_scalars_make_no_new_plan(engine):
    with Cudnn("cpu") if engine == "reference" else Cudnn(engine=engine) as dnn:
        for coef, power, offset in [(1, 1, 1), (0.5, 2, 3), (0, 0.5, 4)]:
            y = dnn.lrn(np.float32([[2]]), 1, coef=coef, power=power, offset=offset)
            assert y.item() == pytest.approx(2 / (offset + 4 * coef) ** power)
        assert dnn.usage().plans == 1


@pytest.mark.gpu
def test_only_the_classic_engine_limits_the_size(gpu):
    x = normal((2, 40, 3))
    assert_within(gpu.lrn(x, 17, **STRONG), REFERENCE.lrn(wide(x), 17, **STRONG))
    with Cudnn(engine="classic") as dnn, pytest.raises(NotSupportedError, match="size is 16"):
        dnn.lrn(x, 17)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"size": 0}, ValueError, "size is 0"),
        ({"size": 3.0}, TypeError, "size must be an integer"),
        ({"offset": 0}, ValueError, "offset is 0.0"),
        ({"power": -1}, ValueError, "power is -1.0"),
        ({"coef": None}, TypeError, "coef must be a real"),
    ],
)
def test_bad_options_write_nothing(dnn, options, error, message):
    out = np.full((2, 3), 7.0)
    with pytest.raises(error, match=f"lrn: {message}"):
        dnn.lrn(np.ones((2, 3)), **options, out=out)
    assert_equal(out, 7)


def test_bad_shapes(dnn):
    x = np.ones((2, 3))
    with pytest.raises(ValueError, match="rank 2 to 5"):
        dnn.lrn(x[0])
    with pytest.raises(ValueError, match=r"y is \(3, 2\), but must be \(2, 3\)"):
        dnn.lrn_backward(x, x.T, x)

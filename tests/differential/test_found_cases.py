"""What long runs have found, each widened to its kind."""

import pytest

from differential.cases import Case
from differential.judge import check

pytestmark = pytest.mark.gpu
TUNED = {"mode": "tuned", "settings": {"engine": "auto", "tf32": True}}


def with_coefs(call, arrays, mode, **how):
    """A coefficient that hides a fault comes first, since verdicts on kernels are kept."""
    for coef in {"clipped_relu": ("1e9", 0.5), "leaky_relu": (0, 0.5)}[mode]:
        activation = f"ActivationDescriptor({mode!r}, coef={coef})"
        assert check(Case(call.format(activation), arrays, "products", **TUNED, **how)) > 1


@pytest.mark.parametrize("mode", ["clipped_relu", "leaky_relu"])
@pytest.mark.parametrize(
    ("dtype", "m", "k"), [("float16", 64, 256), ("float32", 64, 256), ("float16", 8, 2**16)]
)
def test_no_candidate_of_a_matmul_ignores_a_coefficient(mode, dtype, m, k):
    arrays = {"a": f"data(({m}, {k}), {dtype!r})"}
    arrays["b"] = f"data(({k}, {m}), {dtype!r}, 'normal', 1, {k**-0.5})"
    with_coefs("dnn.matmul(a, b, activation={})", arrays, mode)


@pytest.mark.parametrize("mode", ["clipped_relu", "leaky_relu"])
@pytest.mark.parametrize("taps", [1, 3])
def test_no_candidate_of_a_convolution_ignores_a_coefficient(mode, taps):
    arrays = {"x": "data((4, 32, 12, 12), 'float16')", "bias": "data((32,), 'float16')"}
    arrays["w"] = f"data((32, 32, {taps}, {taps}), 'float16', 'normal', 1, 0.125)"
    with_coefs("dnn.conv(x, w, bias, activation={})", arrays, mode, views=("last",))


def test_a_clipped_relu_holds_down_infinity():
    arrays = {"a": "data((8, 2**20), 'float16', 'special', 340)"}
    arrays["b"] = "data((2**20, 8), 'float16', 'special', 94, 2**-10)"
    assert check(Case("dnn.matmul(a, b, activation='clipped_relu')", arrays, "products", **TUNED))


@pytest.mark.parametrize("scaling", [(1, 0), (-2, 0.25)])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_classic_gradient_of_elu_keeps_its_digits(dtype, scaling):
    arrays = {"x": f"data((31, 1000), {dtype!r}, 'normal', 2, 2)"}
    arrays |= {"y": "cpu.activation(x, 'elu', coef=2)", "dy": "data_like(x, 'normal', 0)"}
    call, held = "dnn.activation_backward(x, y, dy, 'elu', coef=2)", {"engine": "classic"}
    assert check(Case(call, arrays, views=("last",), out=True, scaling=scaling, settings=held))


@pytest.mark.parametrize("coef", [0.5, 2, 0, -1])
def test_the_classic_gradient_of_elu_at_zero(coef):
    arrays = {"x": "data((200,), 'float32', 'integers')", "dy": "data_like(x, 'normal', 1)"}
    arrays["y"] = f"cpu.activation(x, 'elu', coef={coef})"
    call = f"dnn.activation_backward(x, y, dy, 'elu', coef={coef})"
    assert check(Case(call, arrays, settings={"engine": "classic"}))


@pytest.mark.parametrize("call", ["lrn(x, 3)", "activation(x, 'tanh')", "softmax(x, 1)"])
def test_a_classic_half_result_is_rounded_once_when_it_is_added_to_a_view(call):
    how = {"views": ("first", "sliced"), "out": True, "scaling": (1, 1)}
    arrays, held = {"x": "data((512, 5), 'float16')"}, {"engine": "classic"}
    assert check(Case(f"dnn.{call}", arrays, "terms", settings=held, **how))


@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_classic_batch_norm_finds_no_variance_in_a_constant(dtype, view):
    arrays = {"x": f"data((33, 1000, 4), {dtype!r}, 'constant', 355)"}
    arrays |= dict.fromkeys(("scale", "mean", "var"), f"data((1000,), {dtype!r}, 'near 1')")
    call = "dnn.batch_norm_training(x, scale, scale, mean, var)"
    assert check(Case(call, arrays, "terms", (view,), settings={"engine": "classic"}))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("scale", [1, 50])
@pytest.mark.parametrize("width", [1024, 1000, 4099])
def test_graph_layer_norm_finds_no_variance_in_a_constant(width, scale, dtype):
    arrays = {"x": f"data((1, 1, 8, 16, {width}), {dtype!r}, 'constant', 899, {scale})"}
    arrays["scale"] = f"data(({width},), 'float32', 'near 1')"
    call = "dnn.layer_norm(x, scale, scale)"
    assert check(Case(call, arrays, "terms", settings={"engine": "graph"}))

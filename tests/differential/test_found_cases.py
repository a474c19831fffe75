"""What long runs have found, each widened to its kind."""

import numpy as np
import pytest
from against_reference import assert_every_candidate_gives
from support import REFERENCE, small_integers

from differential.arrays import data, shape_of_conv
from differential.cases import Case
from differential.judge import NAMES, check
from pycudnn import ActivationDescriptor, Cudnn

pytestmark = pytest.mark.gpu
TUNED = {"mode": "tuned", "settings": {"engine": "auto", "tf32": True}}
GRAPH, CLASSIC = {"engine": "graph"}, {"engine": "classic"}


def constants(each, shape, dtype):
    """The expression of an array whose rows or channels are constants from 1 to 60000."""
    values = f"np.geomspace(1, 60000, {each[0]}).astype({dtype!r}).reshape({each})"
    return f"np.broadcast_to({values}, {shape}).copy()"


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
@pytest.mark.parametrize("values", ["constant", "special"])
@pytest.mark.parametrize("width", [2, 1024, 1000, 4099])
def test_graph_layer_norm_of_constant_or_infinite_rows(width, values, dtype):
    arrays = {"x": constants((128, 1), (128, width), dtype)}
    if values == "special":
        arrays["x"] = f"np.where(np.eye(128, {width}), np.inf, 1).astype({dtype!r})"
    arrays["scale"] = f"data(({width},), 'float32', 'near 1')"
    assert check(Case("dnn.layer_norm(x, scale, scale)", arrays, "terms", settings=GRAPH))


@pytest.mark.parametrize(
    ("dtype", "engine", "shape"),
    [
        ("float16", "auto", (7, 1000, 37, 41)),
        ("bfloat16", "auto", (11, 256, 56, 56)),
        ("float16", "auto", (16, 8, 256, 256)),
        ("bfloat16", "auto", (11, 64, 112, 112)),
        ("float16", "graph", (33, 64, 4, 1)),
        ("float32", "graph", (33, 64, 4, 1)),
    ],
)
def test_graph_batch_norm_finds_no_variance_in_constant_channels(dtype, engine, shape):
    x = eval(constants((shape[1], 1, 1), shape, dtype), NAMES)
    x[:, ::3] = data(x[:, ::3].shape, dtype)
    with Cudnn(engine=engine) as dnn:
        given = dnn.to_device(x, layout="channels_last")
        y, saved = dnn.batch_norm_training(given, *np.float32([[1], [0]]).repeat(shape[1], 1))
        assert dnn.last_plan.engine == "graph"
        y, inverse = y.to_host().astype(np.float32), saved.inverse_deviation.to_host().ravel()
    variance = x.astype(np.float64).var((0, 2, 3))
    np.testing.assert_allclose(inverse, (variance + 1e-5) ** -0.5, rtol=1e-5)
    assert abs(y[:, variance == 0]).max() < 1e-3
    np.testing.assert_allclose(y[:, ::3].std((0, 2, 3), np.float64), 1, rtol=1e-2)


@pytest.mark.parametrize("limit", [0, 2**12, 2**30])
@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_repair_in_slices_takes_just_the_channels_with_a_large_mean(dtype, layout, limit):
    """Only the block of the last channel has work, and its slices have different means."""
    x = data((9, 24, 67, 71), dtype)
    x[:, -1] += 1e5 + np.arange(9, dtype=dtype)[:, None, None]
    scale, bias = data((24,), dtype, "near 1"), data((24,), dtype, "normal", 1)
    centred = x.astype(float)
    centred[:, -1] -= 1e5  # This is exact, and spares the reference a rounding of its own.
    expected, kept = REFERENCE.batch_norm_training(centred, scale.astype(float), bias.astype(float))
    with Cudnn(engine="classic", workspace_limit=limit) as dnn:
        y, saved = dnn.batch_norm_training(dnn.to_device(x, layout=layout), scale, bias)
        y, inverse = y.to_host(), saved.inverse_deviation.to_host()
    np.testing.assert_allclose(inverse, kept.inverse_deviation, rtol=1e-5)
    np.testing.assert_allclose(y[:, :-1], expected[:, :-1], atol=1e-4)
    # The mean itself is rounded, by up to half of a unit in the last place of 1e5.
    last_place = np.spacing(x.dtype.type(1e5))
    np.testing.assert_allclose(y[:, -1], expected[:, -1], atol=last_place)


@pytest.mark.parametrize("scaling", [(1, 0), (-2, 0.25)])
@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize("window", [(2, 2), (13, 10)])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_classic_gradient_of_max_pooling_reaches_masked_windows(dtype, window, view, scaling):
    options = f"{window}, stride=(3, 2)"
    arrays = {"z": f"data((2, 16, 24, 15), {dtype!r})"}
    arrays["x"] = "np.where(np.arange(24)[:, None] < 17, -np.inf, z).astype(z.dtype)"
    arrays |= {"y": f"cpu.pool(x, {options})", "dy": "data_like(y, 'normal', 1)"}
    call = f"dnn.pool_backward(x, y, dy, {options})"
    assert check(Case(call, arrays, "terms", (view,), True, scaling, settings=CLASSIC))


@pytest.mark.parametrize("far", ["np.inf", "-np.inf", "np.nan", "3e9"])
@pytest.mark.parametrize("call", ["grid_sample(x, grid", "grid_sample_backward(x, grid, dy"])
@pytest.mark.parametrize("mode", ["direct", "capture"])
def test_the_classic_sampler_with_a_point_far_outside(mode, call, far):
    arrays = {"x": "data((2, 3, 20, 14), 'float32')", "dy": "data((2, 3, 3, 10), 'float32')"}
    arrays["grid"] = f"np.where(np.eye(10, 2), {far}, data((2, 3, 10, 2), 'f4')).astype('f4')"
    call = f"dnn.{call}, align_corners=True)"
    assert check(Case(call, arrays, "terms", mode=mode, settings=CLASSIC))


@pytest.mark.parametrize("values", ["tiny", "huge"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_a_long_classic_2_norm_whose_squares_leave_their_range(dtype, values):
    arrays = {"x": f"data((64, 31, 1000), {dtype!r}, {values!r})"}
    assert check(Case("dnn.reduce(x, 'norm2')", arrays, "terms", settings=CLASSIC))


@pytest.mark.parametrize("special", ["x", "dy"])
@pytest.mark.parametrize("width", [1, 5])
def test_the_classic_sampler_passes_over_infinity_where_its_slope_is_zero(width, special):
    kinds = {"x": "normal", "dy": "normal", special: "special"}
    arrays = {"x": f"data((2, 3, 3, {width}), 'float32', {kinds['x']!r}, 978)"}
    arrays["grid"] = "data((2, 4, 11, 2), 'float32', 'integers')"
    arrays["dy"] = f"data((2, 3, 4, 11), 'float32', {kinds['dy']!r})"
    call = "dnn.grid_sample_backward(x, grid, dy, align_corners=True)"
    assert check(Case(call, arrays, "terms", settings=CLASSIC))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_classic_log_softmax_of_a_large_constant(dtype):
    arrays = {"x": f"data((7, 4099, 4), {dtype!r}, 'constant', 381)"}
    assert check(Case("dnn.softmax(x, 1, log=True)", arrays, "terms", settings=CLASSIC))


def test_classic_ctc_has_no_gradient_where_scores_bar_every_alignment():
    arrays = {"x": "np.where(np.arange(10).reshape(5, 1, 2) == 2, -np.inf, data((5, 1, 2), 'f8'))"}
    assert check(Case("dnn.ctc_loss(x, [[1, 1, 1]])", arrays, "terms", settings=CLASSIC))


@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize("shape", [(70000, 1, 2), (70000, 2, 1), (70000, 3), (3000, 5, 2, 3)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_classic_bias_gradient_of_a_long_batch(dtype, shape, view):
    arrays = {"dy": f"np.cumsum(data({shape}, {dtype!r}, 'constant', 104), 1)"}
    assert check(Case("dnn.conv_backward_bias(dy)", arrays, "terms", (view,), settings=CLASSIC))


@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize("scaling", [(1, 0), (-2, 0.25)])
@pytest.mark.parametrize("shape", [(2**21, 2), (32, 3, 256, 256), (1, 2, 3000, 3000)])
def test_the_classic_bias_gradient_of_millions_of_values(shape, scaling, view):
    arrays = {"dy": f"np.cumsum(data({shape}, 'float32', 'constant', 104), 1)"}
    more = {"scaling": scaling, "out": bool(scaling[1]), "settings": CLASSIC}
    assert check(Case("dnn.conv_backward_bias(dy)", arrays, "terms", (view,), **more))


@pytest.mark.parametrize("engine", ["auto", "graph", "classic"])
@pytest.mark.parametrize(
    ("x", "w"),
    [
        ((10, 1, 3000), (128, 1, 11)),
        ((4, 3, 20, 20), (32, 3, 5, 5)),
        ((4, 32, 20, 20), (32, 32, 5, 5)),
        ((4, 33, 20, 20), (31, 33, 5, 5)),
        ((2, 36, 600), (60, 36, 11)),
    ],
)
def test_every_candidate_rounds_a_float16_data_gradient_once(x, w, engine):
    y = x[0], w[0], *(size - taps + 1 for size, taps in zip(x[2:], w[2:]))
    w, dy = data(w, "float16", "integers", scale=8), data(y, "float16", "integers", 1, 9)
    w += 1  # The sums are exact in float32, and have more bits than float16 does.
    expected = REFERENCE.conv_backward_data(w.astype(float), dy.astype(float), x).astype(w.dtype)
    with Cudnn(engine=engine) as dnn:
        assert_every_candidate_gives(dnn, lambda: dnn.conv_backward_data(w, dy, x), expected)


def assert_every_candidate_is_exact(x, dy, w, options, engine, layout):
    expected = REFERENCE.conv_backward_filter(x, dy, w, **options)
    with Cudnn(engine=engine) as dnn:
        x, dy = (dnn.to_device(array, layout=layout) for array in (x, dy))
        assert_every_candidate_gives(
            dnn, lambda: dnn.conv_backward_filter(x, dy, w, **options), expected
        )


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("taps", [1, 3, 5])
@pytest.mark.parametrize(
    ("dtype", "engine"),
    [("float16", "auto"), ("float16", "classic"), ("bfloat16", "auto"), ("float32", "auto")],
)
def test_every_candidate_rounds_a_depthwise_filter_gradient_once(dtype, engine, taps, layout):
    """The sums are exact in float32, and have more bits than a half type does."""
    shape, options = (668, 32, 14, 14), {"padding": taps // 2, "groups": 32}
    x, dy = data(shape, dtype, "integers"), data(shape, dtype, "integers", 1, 9)
    assert_every_candidate_is_exact(x, dy, (32, 1, taps, taps), options, engine, layout)


@pytest.mark.filterwarnings("ignore:.*a classic call may run that engine")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("channels", "rank"), [(1, 3), (4, 3), (1, 2)])
def test_every_classic_candidate_rounds_a_strided_filter_gradient_once(channels, rank, dtype):
    """cuDNN 9.19 offers algo_3 for the first of these. The sums are exact in float32."""
    x, w = (19, 32, *[12] * rank), (32, channels, *[2] * rank)
    options = {"stride": 2, "padding": 1, "groups": 32 // channels}
    y = shape_of_conv(x, w, **options)
    x, dy = data(x, dtype, "integers"), data(y, dtype, "integers", 1, 33)
    assert_every_candidate_is_exact(x, dy, w, options, "classic", "channels_first")


@pytest.mark.filterwarnings("ignore:engine (24|47) of cuDNN's backward_filter")
@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("engine", ["auto", "classic"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("x", "w", "stride"),
    [
        ((19, 208, 14, 14), (56, 208, 10, 10), 2),
        ((4, 256, 14, 14), (120, 256, 5, 5), 3),
        ((24, 64, 28, 28), (256, 64, 7, 7), 1),
        ((16, 3, 224, 224), (64, 3, 7, 7), 2),
    ],
)
def test_every_candidate_rounds_a_split_filter_gradient_once(x, w, stride, dtype, engine, layout):
    """On Hopper, cuDNN 9.19 puts engine 47 first for two of these layers, and second for the third.
    For the stem it puts engine 63 first, which has the same note of low precision.

    The sums are exact in float32, and have more bits than a half type does.
    """
    options = {"stride": stride, "padding": w[2] // 2}
    y = shape_of_conv(x, w, **options)
    scale = 9 if w[1] == 3 else 33  # The stem's long sums must not overflow.
    x, dy = data(x, dtype, "integers"), data(y, dtype, "integers", 1, scale)
    assert_every_candidate_is_exact(x, dy, w, options, engine, layout)


@pytest.mark.parametrize("activation", [None, "relu"])
@pytest.mark.parametrize("scales", [("scale", 0.25), (0.25, "scale")], ids=str)
@pytest.mark.parametrize("method", ["matmul", "conv"])
def test_every_candidate_of_fp8_with_one_scale_on_the_device(method, scales, activation):
    a, b = ((8, 32), (32, 64)) if method == "matmul" else ((2, 32, 8, 8), (64, 32, 1, 1))
    arrays = {"a": f"data({a}, 'float8_e5m2')", "b": f"data({b}, 'float8_e4m3fn', 'integers')"}
    arrays["scale"], rest = "np.array(0.3, 'f4')", f"activation={activation!r}, dtype='bfloat16'"
    call = "dnn.{}(a, b, scales=({}, {}), {})".format(method, *scales, rest)
    meaning = "dnn.{}(widest(a) * {}, widest(b) * {}, {})".format(method, *scales, rest)
    views = ("first",) if method == "matmul" else ("last",)
    assert check(Case(call, arrays, "products", views, meaning=meaning, **TUNED)) > 1


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
def test_a_grouped_classic_float16_data_gradient_needs_no_workspace(layout):
    w, dy = (data(shape, "float16", "integers") for shape in ((16, 6, 5, 5), (8, 16, 10, 10)))
    expected = REFERENCE.conv_backward_data(w, dy, (8, 12, 14, 14), groups=2)
    with Cudnn(engine="classic", deterministic=True, workspace_limit=0) as dnn:
        w, dy = (dnn.to_device(array, layout=layout) for array in (w, dy))
        dx = dnn.conv_backward_data(w, dy, (8, 12, 14, 14), groups=2)
        np.testing.assert_array_equal(dx.to_host(), expected)


@pytest.mark.parametrize("workspace_limit", [0, 2**30])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float8_e4m3fn", "int8"])
@pytest.mark.parametrize("epilogue", ["none", "residual", "activation"])
@pytest.mark.parametrize(
    ("x", "w"),
    [
        ((8, 64, 1, 1), (32, 64, 1, 1)),
        ((3, 48, 1), (24, 48, 1)),
        ((8, 1, 3, 3), (32, 1, 3, 3)),
        ((5, 16, 1, 3), (64, 16, 1, 3)),
        ((5, 65, 4, 4), (1, 65, 1, 1)),
    ],
)
def test_every_candidate_places_a_result_that_lies_in_both_layouts(
    x, w, epilogue, dtype, workspace_limit
):
    y = shape_of_conv(x, w)
    x, w = small_integers(x, dtype), small_integers(w, dtype)
    more = {
        "none": {},
        "residual": {"residual": small_integers(y, np.float16 if x.itemsize < 4 else dtype)},
        "activation": {"activation": ActivationDescriptor("leaky_relu", coef=0.5)},
    }[epilogue] | ({"dtype": "float16"} if x.itemsize == 1 else {})
    expected = REFERENCE.conv(x, w, **more)
    with Cudnn(tf32=True, engine="graph", workspace_limit=workspace_limit) as dnn:
        assert_every_candidate_gives(dnn, lambda: dnn.conv(x, w, **more), expected)


def test_ragged_attention_of_one_query_on_one_key_heeds_its_mask():
    arrays = {"q": "data((3, 6, 1, 5), 'bfloat16')", "k": "data((3, 3, 1, 5), 'bfloat16')"}
    arrays["v"] = "data((3, 3, 1, 33), 'bfloat16', 'normal', 676)"
    arrays["mask"] = "data((6, 1, 1), 'bool', 'normal', 722)"
    call, held = "dnn.attention(q, k, v, scale=0.1, mask=mask)", {"deterministic": True}
    assert check(Case(call, arrays, "steps", mode="uncompiled", settings=held | {"engine": "auto"}))


@pytest.mark.parametrize("mode", ["direct", "uncompiled"])
@pytest.mark.parametrize(
    ("width", "value_width"),
    [(200, 104), (256, 128), (197, 33), (256, 136), (192, 128), (136, 72), (104, 200)],
)
def test_the_gradient_of_attention_with_two_head_sizes(width, value_width, mode):
    shapes = {"q": (6, width), "k": (2, width), "v": (2, value_width), "dy": (6, value_width)}
    arrays = {
        name: f"data((3, {heads}, 520, {size}), 'float16', 'normal', {seed})"
        for seed, (name, (heads, size)) in enumerate(shapes.items())
    }
    call = "dnn.attention_backward(dy, dnn.attention_training(q, k, v)[1])"
    assert check(Case(call, arrays, "steps", mode=mode, settings={"engine": "auto"}))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(16, 4099, 5), (16, 4096, 5), (16, 4096, 8), (49, 9, 456), (2100, 13, 408)]
)
def test_no_candidate_of_a_half_matmul_rounds_its_partial_sums(dtype, m, k, n):
    arrays = {"a": f"data(({m}, {k}), {dtype!r}, 'normal', 5)"}
    arrays["b"] = f"data(({k}, {n}), {dtype!r}, 'normal', 304, 1 / 64)"
    assert check(Case("dnn.matmul(a, b)", arrays, "products", **TUNED)) > 1


def test_the_gradient_of_h0_through_a_saturated_tanh():
    arrays = {"rnn": "RnnDescriptor('tanh', 16, 16, bias=False)"}
    arrays["x"] = "data((6, 5, 16), 'bfloat16', 'constant', 391)"
    arrays["w"] = "data((rnn.weight_size,), 'bfloat16', 'normal', 132, 0.125)"
    arrays["dy"] = "data((6, 5, 16), 'bfloat16', 'normal', 227)"
    call = "dnn.rnn_backward(dy, dnn.rnn_training(x, w, rnn)[3])"
    assert check(Case(call, arrays, "steps", settings={"engine": "auto"}))


def test_the_only_key_of_attention_has_no_gradient():
    shapes = {"q": (2, 7, 128), "k": (1, 1, 128), "v": (1, 1, 8), "dy": (2, 7, 8)}
    arrays = {
        name: f"data({(2, *shape)}, 'float32', 'normal', {seed}, {3 if name == 'q' else 1})"
        for seed, (name, shape) in zip((378, 963, 119, 495), shapes.items())
    }
    arrays["state"] = "np.array([5, 9], 'uint64')"
    saved = "dnn.attention_training(q, k, v, dropout=0.25, state=state)[1]"
    call = f"dnn.attention_backward(dy, {saved})"
    assert check(Case(call, arrays, "steps", settings={"engine": "auto"}))

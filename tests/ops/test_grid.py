import numpy as np
import pytest
from against_reference import check, method
from support import (
    FLOATS,
    REFERENCE,
    assert_equal,
    assert_within,
    finite_difference,
    normal,
    onnx_cases,
    viewed,
    wide,
)

from pycudnn import Cudnn, NotSupportedError

MODES, PADDINGS = ["nearest", "linear", "cubic"], ["zeros", "border", "reflection"]
IMAGE, VOLUME = ((2, 3, 4, 5), (2, 6, 3, 2)), ((2, 2, 3, 1, 4), (2, 2, 3, 4, 3))
CORNERS = {"align_corners": True}


def data(x_shape, grid_shape, dtype=np.float64):
    """x, a grid with many points outside it, and dy."""
    shapes = x_shape, grid_shape, x_shape[:2] + grid_shape[1:-1]
    return [normal(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def test_onnx_grid_sample(dnn):
    for name, (x, grid), attributes, (y,) in onnx_cases("GridSample"):
        result = dnn.grid_sample(
            x,
            grid,
            mode=attributes.get("mode", "linear"),
            padding=attributes.get("padding_mode", "zeros"),
            align_corners=bool(attributes.get("align_corners")),
        )
        # Some of the cases are written out to four decimals.
        np.testing.assert_allclose(result, y, 1e-4, 1e-4, err_msg=name)


def test_onnx_affine_grid(dnn):
    for name, (theta, size), attributes, (grid,) in onnx_cases("AffineGrid"):
        result = dnn.affine_grid(theta, size[2:], align_corners=bool(attributes["align_corners"]))
        np.testing.assert_allclose(result, grid, 1e-5, 1e-5, err_msg=name)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(
    ("shapes", "mode"), [*((IMAGE, mode) for mode in MODES), *((VOLUME, m) for m in MODES[:2])]
)
def test_sampling_like_pytorch(dnn, shapes, mode, padding):
    torch = pytest.importorskip("torch")
    x, grid, dy = data(*shapes)
    grid[1] *= 3
    for align_corners in (False, True):
        leaves = [torch.tensor(each, requires_grad=True) for each in (x, grid)]
        name = mode if mode == "nearest" else f"bi{mode}"
        y = torch.nn.functional.grid_sample(*leaves, name, padding, align_corners)
        theirs = y.detach(), *torch.autograd.grad(y, leaves, torch.tensor(dy))
        options = {"mode": mode, "padding": padding, "align_corners": align_corners}
        ours = (
            dnn.grid_sample(x, grid, **options),
            *dnn.grid_sample_backward(x, grid, dy, **options),
        )
        for name, result, expected in zip(("y", "dx", "dgrid"), ours, theirs):
            np.testing.assert_allclose(result, expected, 0, 1e-11, err_msg=f"{name}, {options}")


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("size", [(5, 7), (3, 2, 4)])
def test_affine_grids_like_pytorch(dnn, size, align_corners):
    torch = pytest.importorskip("torch")
    theta, dgrid = (
        normal(s, np.float64) for s in [(2, len(size), len(size) + 1), (2, *size, len(size))]
    )
    leaf = torch.tensor(theta, requires_grad=True)
    grid = torch.nn.functional.affine_grid(leaf, (2, 1, *size), align_corners)
    grid.backward(torch.tensor(dgrid))
    ours = dnn.affine_grid(theta, size, align_corners=align_corners)
    np.testing.assert_allclose(ours, grid.detach(), 0, 1e-12)
    ours = dnn.affine_grid_backward(dgrid, align_corners=align_corners)
    np.testing.assert_allclose(ours, leaf.grad, 0, 1e-12)


@pytest.mark.parametrize(("mode", "padding"), [("linear", "zeros"), ("cubic", "reflection")])
def test_gradients_by_finite_differences(cpu, mode, padding):
    (x, _, dy), theta = data((1, 1, 2, 3, 2), (1, 2, 1, 2, 3)), normal((1, 3, 4), np.float64) / 2
    options = {"mode": mode, "padding": padding}

    def transformed(x, theta):
        return cpu.grid_sample(x, cpu.affine_grid(theta, (2, 1, 2)), **options)

    dx, dgrid = cpu.grid_sample_backward(x, cpu.affine_grid(theta, (2, 1, 2)), dy, **options)
    expected = finite_difference(lambda value: transformed(value, theta), x, dy)
    np.testing.assert_allclose(dx, expected, atol=1e-8)
    expected = finite_difference(lambda value: transformed(x, value), theta, dy)
    np.testing.assert_allclose(cpu.affine_grid_backward(dgrid), expected, atol=1e-8)


def assert_scaled(dnn, method, inputs, view, alpha, beta, *arguments, **options):
    plain = getattr(REFERENCE, method)(*map(wide, inputs), *arguments, **options)
    old = normal(plain.shape, inputs[0].dtype)
    out = viewed(old if beta else np.full_like(old, np.nan), view, dnn)
    operands = [viewed(each, view, dnn) for each in inputs]
    getattr(dnn, method)(*operands, *arguments, **options, out=out, alpha=alpha, beta=beta)
    assert_near(out, alpha * plain + beta * wide(old))


def assert_near(result, expected):
    """A coordinate's rounding is magnified by the size of the image."""
    ulps = 1 if result.dtype.itemsize == 2 else 64
    assert_within(result, expected, abs(expected).max(), ulps)


def assert_sampling(dnn, shapes, dtype, view, alpha=1, beta=0, **options):
    x, grid, dy = inputs = data(*shapes, dtype)
    assert_scaled(dnn, "grid_sample", (x, grid), view, alpha, beta, **options)
    out = tuple(viewed(np.full_like(each, np.nan), view, dnn) for each in (x, grid))
    dnn.grid_sample_backward(*(viewed(each, view, dnn) for each in inputs), **options, out=out)
    expected = REFERENCE.grid_sample_backward(*map(wide, (x, grid, dy)), **options)
    for result, right in zip(out, expected):
        assert_near(result, right)


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["kernel", "classic"])
@pytest.mark.parametrize(
    ("shapes", "dtype", "view", "alpha", "beta"),
    [
        (IMAGE, FLOATS[0], "first", 1, 0),
        (IMAGE, FLOATS[1], "last", 1, 0),
        (((3, 37, 9, 11), (3, 20, 17, 2)), FLOATS[2], "flipped", 0.5, -2),
        (((70000, 1, 2, 3), (70000, 2, 2, 2)), FLOATS[3], "first", 1, 0),
    ],
)
def test_engines(engine, shapes, dtype, view, alpha, beta):
    batch, *size, _ = shapes[1]
    theta, dgrid = normal((batch, 2, 3), dtype), normal(shapes[1], dtype)
    with Cudnn(engine=engine) as dnn:
        assert_sampling(dnn, shapes, dtype, view, alpha, beta, **CORNERS)
        assert dnn.last_plan.engine == engine
        assert_scaled(dnn, "affine_grid", [theta], view, alpha, beta, size, **CORNERS)
        assert_scaled(dnn, "affine_grid_backward", [dgrid], view, alpha, beta, **CORNERS)
        assert dnn.last_plan.engine == engine


@pytest.mark.gpu
@pytest.mark.parametrize(("channels", "deterministic"), [(5, False), (11, True), (150, False)])
def test_threads_share_the_channels_of_a_point(channels, deterministic):
    shapes = (3, channels, 9, 11), (3, 7, 13, 2)
    with Cudnn(deterministic=deterministic) as dnn:
        assert_sampling(dnn, shapes, np.float32, "last", 0.5, -2)


@pytest.mark.gpu
def test_the_kernel_is_cubic_in_three_axes(gpu):
    assert_sampling(gpu, VOLUME, np.float64, "first", mode="cubic", padding="border")
    assert gpu.last_plan.engine == "kernel"


@pytest.mark.gpu
def test_a_deterministic_gradient():
    shapes = (2, 3, 2, 2), (2, 40, 40, 2)
    with Cudnn(deterministic=True) as dnn:
        assert_sampling(dnn, shapes, np.float32, "first")
        assert_equal(*(dnn.grid_sample_backward(*data(*shapes, np.float32))[0] for _ in range(2)))
    refusal = pytest.raises(NotSupportedError, match="not deterministic")
    with Cudnn(deterministic=True, engine="classic") as dnn, refusal:
        dnn.grid_sample_backward(*data(*shapes), **CORNERS)


@pytest.mark.gpu
def test_what_the_classic_engine_refuses():
    x, grid, _ = data(*IMAGE)
    with Cudnn(engine="classic") as dnn:
        for call in (
            lambda: dnn.grid_sample(x, grid),
            lambda: dnn.grid_sample(x, grid, padding="border", **CORNERS),
            lambda: dnn.affine_grid(np.ones((1, 2, 3)), (1, 4), **CORNERS),
        ):
            with pytest.raises(NotSupportedError, match="align_corners=True"):
                call()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("padding", "expected"),
    [("zeros", [0, 0, 0]), ("border", [3, 1, 3]), ("reflection", [np.nan, np.nan])],
)
def test_points_that_are_not_finite(dnn, mode, padding, expected):
    x, options = np.array([[[[1.0, 2, 3]]]]), {"mode": mode, "padding": padding}
    grid = np.array([[[[each, 0] for each in (np.nan, np.inf, -np.inf, 1e300)]]])
    y = dnn.grid_sample(x, grid, **options)
    np.testing.assert_allclose(y.ravel()[: 1 + len(expected)], [np.nan, *expected])
    dx, dgrid = dnn.grid_sample_backward(x, grid, np.ones_like(y), **options)
    assert np.isfinite(dx).all() and np.isnan(dgrid[0, 0, 0]).all()


def test_a_captured_identity_transform(dnn):
    x, theta = dnn.zeros((1, 2, 4, 8), "float32"), dnn.to_device(np.eye(2, 3, dtype="f")[None])
    with dnn.capture() as graph:
        grid = dnn.affine_grid(theta, (4, 8))
        y = dnn.grid_sample(x, grid)
        dx, _ = dnn.grid_sample_backward(x, grid, y)
    x.copy_from(normal(x.shape))
    graph.launch()
    graph.launch()
    assert_equal(y, x)
    assert_equal(dx, x)


def test_a_result_follows_the_layout_of_x(dnn):
    x, grid, _ = data(*IMAGE)
    assert dnn.grid_sample(dnn.to_device(x, layout="channels_last"), grid).strides[1] == 8


def test_empty_arrays(dnn):
    x, grid, dy = data((2, 3, 4, 5), (2, 0, 3, 2))
    assert dnn.grid_sample(x, grid).shape == (2, 3, 0, 3)
    assert_equal(dnn.grid_sample_backward(x, grid, dy)[0], np.zeros(x.shape))
    assert_equal(dnn.affine_grid_backward(grid), np.zeros((2, 2, 3)))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": np.ones((1, 3, 4, 5))}, ValueError, r"x is \(1, 3, 4, 5\), but grid is"),
        ({"x": np.ones((2, 3, 0, 5))}, ValueError, "x is .* sizes of 1 or more"),
        ({"grid": np.ones((2, 6, 3, 3))}, ValueError, r"grid is \(2, 6, 3, 3\)"),
        ({"grid": np.ones((2, 6, 3, 2), "f")}, TypeError, "grid is float32, but x is float64"),
        ({"mode": "bilinear"}, ValueError, "mode is 'bilinear', but must be one of"),
        ({"padding": 0}, TypeError, "padding is 0"),
        ({"align_corners": 1}, TypeError, "align_corners must be True or False"),
    ],
)
def test_bad_input_writes_nothing(dnn, change, error, message):
    x, grid, out = data(*IMAGE)
    with pytest.raises(error, match=f"grid_sample: {message}"):
        dnn.grid_sample(**{"x": x, "grid": grid, "out": out} | change)
    assert_equal(out, data(*IMAGE)[2])


def test_bad_shapes(dnn):
    x, grid, _ = data(*IMAGE)
    with pytest.raises(ValueError, match=r"dy is \(2, 3, 4, 5\), but must be \(2, 3, 6, 3\)"):
        dnn.grid_sample_backward(x, grid, x)
    with pytest.raises(ValueError, match=r"theta is \(2, 3\)"):
        dnn.affine_grid(np.ones((2, 3)), (4, 5))
    with pytest.raises(ValueError, match=r"size is \(1, 3, 4, 5\), but must be \(H, W\)"):
        dnn.affine_grid(np.ones((1, 2, 3)), (1, 3, 4, 5))
    with pytest.raises(ValueError, match=r"dgrid is \(2, 3, 4, 5\)"):
        dnn.affine_grid_backward(x)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype", "view", "scaling"),
    [
        ((1, 20, 24, 21, 3), "f4", "first", (1, 0)),
        ((3, 90, 101, 2), "f8", "last", (-2, 0.25)),
        ((70, 1, 5, 2), "f2", "first", (1, 0)),
    ],
)
def test_threads_share_the_points_of_an_affine_gradient(gpu, shape, dtype, view, scaling):
    call, dgrid = method("affine_grid_backward", align_corners=dtype == "f8"), normal(shape, dtype)
    check(call, gpu, dgrid, views=(view,), scaling=scaling, terms=np.prod(shape[1:-1]) ** 0.75)
